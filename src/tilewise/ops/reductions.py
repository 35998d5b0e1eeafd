"""The Operation behind `sum`, `vecdot`, `norm`, `mean` and `var`: shapes, types and the Problem."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

from tilewise.core.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    REAL_TYPES,
    UINT64,
    DType,
    Kind,
)
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import (
    Axis,
    Elements,
    Method,
    Precision,
    Reduction,
    Role,
    Statistic,
    Term,
    count,
    walk_forwards,
)
from tilewise.core.view import Layout, alignment_of
from tilewise.ops import promotion
from tilewise.ops.defaults import resolve
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice, Family
from tilewise.ops.options import parse_axes, parse_correction
from tilewise.ops.shapes import broadcast, broadcast_strides


class Reduce(NamedTuple):
    term: Term
    root: bool
    axes: tuple[int, ...] | None
    keepdims: bool
    dtype: DType | None
    choice: Choice
    reads_result: bool = False
    streams: bool = True
    correction: float = 0.0
    skip_nan: bool = False

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role.A, Role.B) if self.term is Term.PRODUCT else (Role.A,)

    @property
    def family(self) -> Family:
        return "reductions"

    @property
    def exact(self) -> bool:
        return self.choice.precision in ("exact", "reproducible", "invariant")

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        kept, _ = self._loops(operands[0], operands[-1])
        shape = [axis.size for axis in kept]
        if self.keepdims:
            for axis in sorted(self.reduced_axes(max(len(each.shape) for each in operands))):
                shape.insert(axis, 1)
        if out is not None and out.shape != tuple(shape):
            raise ValueError(
                f"reducing {' and '.join(str(each.shape) for each in operands)} over "
                f"{self._axes_in_words()} gives {tuple(shape)}, but out has shape {out.shape}"
            )
        types = [operand.dtype for operand in operands]
        return tuple(shape), self._result_type(types, None if out is None else out.dtype, framework)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        return backend.plan_reduction(self.problem(operands, result))

    def problem(self, operands: Sequence[Layout], result: Layout) -> Reduction:
        x, y = operands[0], operands[-1]
        kept, reduced = self._loops(x, y)
        if self.keepdims:
            result, _ = self._split(result)
        kept = [
            Axis(axis.size, (*axis.strides, stride))
            for axis, stride in zip(kept, result.strides, strict=True)
        ]
        offsets = [0, 0, 0]
        return Reduction(
            term=self.term,
            method=self.method(x.dtype, y.dtype, result.dtype, count(reduced)),
            root=self.root,
            kept=walk_forwards(kept, offsets),
            reduced=walk_forwards(reduced, offsets) if count(reduced) else (Axis(0, (0, 0)),),
            offsets=tuple(offsets),
            x=Elements(x.encoding, alignment_of([x.alignment, offsets[0]])),
            y=Elements(y.encoding, alignment_of([y.alignment, offsets[1]])),
            result=result.dtype,
            statistic=Statistic(self.correction, count(reduced), self.skip_nan),
        )

    def _axes_in_words(self) -> str:
        return "all axes" if self.axes is None else f"axes {self.axes}"

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        # NumPy lets a scalar be summed along its first or last axis.
        if self.axes is None or (
            rank == 0 and self.term is not Term.PRODUCT and self.axes in ((0,), (-1,))
        ):
            return tuple(range(rank))
        return normalize_axis_tuple(self.axes, rank)

    def _split(self, layout: Layout) -> tuple[Layout, Layout]:
        """The kept axes, and the reduced ones."""

        def select(axes: Sequence[int]) -> Layout:
            shape = tuple(layout.shape[axis] for axis in axes)
            return layout._replace(shape=shape, strides=tuple(layout.strides[at] for at in axes))

        reduced = self.reduced_axes(len(layout.shape))
        kept = [axis for axis in range(len(layout.shape)) if axis not in reduced]
        return select(kept), select(reduced)

    def _loops(self, x: Layout, y: Layout) -> tuple[list[Axis], list[Axis]]:
        """The kept and the reduced axes, with the strides of x and y."""
        (x_kept, x_reduced), (y_kept, y_reduced) = self._split(x), self._split(y)

        def refusal(cause: str) -> ValueError:
            shapes = f"{x.shape} and {y.shape}"
            return ValueError(
                f"cannot reduce shapes {shapes} over {self._axes_in_words()}: {cause}"
            )

        if x_reduced.shape != y_reduced.shape:
            raise refusal(f"the sizes {x_reduced.shape} and {y_reduced.shape} differ")
        shape = broadcast(x_kept.shape, y_kept.shape)
        if shape is None:
            raise refusal("the other axes do not broadcast")
        return _pair(shape, x_kept, y_kept), _pair(x_reduced.shape, x_reduced, y_reduced)

    def _result_type(self, types: list[DType], out: DType | None, framework: Framework) -> DType:
        if self.term in (Term.SQUARE, Term.VARIANCE):
            types = [REAL_TYPES.get(types[0], types[0])]
        named = promotion.named_result(types, self.dtype, out)
        if named is not None:
            if self.root and named.kind < Kind.FLOAT:
                raise TypeError(f"a norm is a float, not {named}; squared=True keeps integers")
            if self.term.is_statistic and named.kind < Kind.FLOAT:
                raise TypeError(f"a {self.term.name.lower()} is a float, not {named}")
            return named
        if (self.root or self.term.is_statistic) and types[0].kind < Kind.FLOAT:
            return FLOAT64
        if types == [BOOL, BOOL]:
            return BOOL
        return promotion.default_result(types, framework.shuns_uint64)

    def method(self, x: DType, y: DType, result: DType, terms: int) -> Method:
        if self.term.is_statistic:
            return self._statistic_method(x, result)
        if result.kind <= Kind.INTEGER:
            return Method.INTEGER
        # Integers may pass through int64. To be rounded only once, the sum must also fit float64.
        largest = _largest(x) * (1 if self.term is Term.VALUE else _largest(y))
        if largest * terms < 2 ** (53 if self.exact else 63) and not (self.exact and self.root):
            return Method.INTEGER
        if self.exact:
            return Method.EXACT
        if all(dtype.real_itemsize < 8 for dtype in (x, y, result)):
            return Method.PLAIN
        if self.term is Term.SQUARE and x in (FLOAT64, COMPLEX128):
            return Method.SCALED
        return Method.COMPENSATED

    def _statistic_method(self, x: DType, result: DType) -> Method:
        # As float64, long integers would lose the low bits that hold a small variance.
        if self.exact or (self.term is Term.VARIANCE and x in (INT64, UINT64)):
            return Method.EXACT
        if x.itemsize > 2 and x is not FLOAT32:
            return Method.WIDE_MOMENTS
        adds_exactly = self.term is Term.MEAN and x.kind <= Kind.INTEGER
        return Method.MOMENTS if adds_exactly or result.real_itemsize < 8 else Method.WIDE_MOMENTS


def reduce_operation(
    term: Term,
    root: bool,
    axis: Any,
    keepdims: bool,
    dtype: Any,
    precision: Precision | None,
    kernel: str | None,
) -> Reduce:
    dtype = None if dtype is None else parse_dtype(dtype)
    return Reduce(term, root, parse_axes(axis), bool(keepdims), dtype, resolve(precision, kernel))


sum_operation = partial(reduce_operation, Term.VALUE, False)
vecdot_operation = partial(reduce_operation, Term.PRODUCT, False)


def norm_operation(squared: bool, *options: Any) -> Reduce:
    return reduce_operation(Term.SQUARE, not squared, *options)


def statistic_operation(
    term: Term,
    correction: Any,
    skip_nan: bool,
    axis: Any,
    keepdims: bool,
    dtype: Any,
    precision: Precision | None,
) -> Reduce:
    """No kernel of the ladder takes it, so one that `defaults` names is dropped."""
    operation = reduce_operation(term, False, axis, keepdims, dtype, precision, None)
    return operation._replace(
        choice=Choice(operation.choice.precision),
        correction=parse_correction(correction),
        skip_nan=bool(skip_nan),
    )


mean_operation = partial(statistic_operation, Term.MEAN, 0)
var_operation = partial(statistic_operation, Term.VARIANCE)


def _largest(dtype: DType) -> float:
    """A bound on the size of an integer."""
    return math.inf if dtype.kind >= Kind.FLOAT else 256.0**dtype.itemsize


def _pair(shape: tuple[int, ...], x: Layout, y: Layout) -> list[Axis]:
    strides = zip(broadcast_strides(x, len(shape)), broadcast_strides(y, len(shape)), strict=True)
    return list(map(Axis, shape, strides))
