"""`sum`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

from tilewise.arrays import common_framework
from tilewise.arrays.framework import Framework
from tilewise.arrays.numpy_types import parse_dtype
from tilewise.arrays.view import Layout
from tilewise.dtypes import DType, Kind
from tilewise.ops import promotion
from tilewise.ops.job import Call, find_job, run
from tilewise.ops.options import check_precision, parse_axes
from tilewise.ops.problem import Axis, Backend, Plan, Precision, Reduction, count, simplify


def sum(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision = "full",
    device: Any = None,
) -> Any:
    """Add up `x` over some axes, or all: integers in 64 bits, floats in float64, rounded once.

    Args:
        x: A NumPy, PyTorch or CuPy array, of any number type and strides.
        axis: The axes to add up, as in NumPy.
        keepdims: Leave those axes in the result, with size one.
        out: An array to hold the result. It may overlap `x`.
        dtype: The result's type. By default integers give 64 bits, and floats keep their type.
        precision: "full" and "fast" are the same. "reproducible" and "exact" take integers only.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
    """
    result = run(*prepare_sum(x, axis, keepdims, out, dtype, precision, device))
    return result if out is None else out


def prepare_sum(
    x: Any, axis: Any, keepdims: bool, out: Any, dtype: Any, precision: Precision, device: Any
) -> Call:
    if out is None:
        framework, target = common_framework(type(x)), None
    else:
        framework = common_framework(type(x), type(out))
        target = framework.output(out, "out")
    operands = (framework.operand(x),)
    operation = _Sum(
        parse_axes(axis),
        bool(keepdims),
        None if dtype is None else parse_dtype(dtype),
        check_precision(precision),
    )
    return find_job(operation, framework, operands, target, device), framework, operands, target, ()


class _Sum(NamedTuple):
    axes: tuple[int, ...] | None
    keepdims: bool
    dtype: DType | None
    precision: Precision
    reads_result: bool = False

    def _reduced_axes(self, rank: int) -> tuple[int, ...]:
        if self.axes is None or (rank == 0 and self.axes in ((0,), (-1,))):
            return tuple(range(rank))
        return normalize_axis_tuple(self.axes, rank)

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        (x,) = operands
        reduced = self._reduced_axes(len(x.shape))
        shape = tuple(
            1 if axis in reduced else size
            for axis, size in enumerate(x.shape)
            if self.keepdims or axis not in reduced
        )
        if out is not None and out.shape != shape:
            raise ValueError(
                f"shape {x.shape} over axes {reduced} gives {shape}, but out has shape {out.shape}"
            )
        dtype = promotion.named_result([x.dtype], self.dtype, None if out is None else out.dtype)
        dtype = dtype or promotion.default_result([x.dtype], framework.shuns_uint64)
        if self.precision in ("reproducible", "exact") and dtype.kind >= Kind.FLOAT:
            raise ValueError(f"precision={self.precision!r} is not available for a {dtype} sum")
        return shape, dtype

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        (x,) = operands
        reduced_axes = self._reduced_axes(len(x.shape))
        kept_axes = [axis for axis in range(len(x.shape)) if axis not in reduced_axes]
        kept = [
            Axis(x.shape[axis], (x.strides[axis], result.strides[axis if self.keepdims else at]))
            for at, axis in enumerate(kept_axes)
        ]
        reduced = [Axis(x.shape[axis], (x.strides[axis],)) for axis in sorted(reduced_axes)]
        problem = Reduction(
            kept=simplify(kept, order_by=0),
            reduced=simplify(reduced, order_by=0) if count(reduced) else (Axis(0, (0,)),),
            operand=x.encoding,
            alignment=x.alignment,
            result=result.dtype,
            accumulator=promotion.reduction_accumulator([x.dtype], result.dtype),
        )
        return backend.plan_reduction(problem)
