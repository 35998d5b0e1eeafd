"""`matmul` and `gemm`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

from tilewise.arrays import common_framework
from tilewise.arrays.framework import Framework
from tilewise.arrays.numpy_types import parse_dtype
from tilewise.arrays.view import Layout
from tilewise.dtypes import BOOL, DType, Kind
from tilewise.integrations import integration_for
from tilewise.ops import ladder, promotion
from tilewise.ops.defaults import Choice, resolve
from tilewise.ops.job import Call, find_job, run
from tilewise.ops.options import parse_scalar
from tilewise.ops.problem import Axis, Backend, Matrix, Plan, Precision, Product, simplify
from tilewise.ops.shapes import broadcast


def matmul(
    a: Any,
    b: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Return the matrix product `a @ b`, with NumPy's rules for shapes.

    Args:
        a, b: Arrays of one framework (NumPy, PyTorch, CuPy, JAX, ...), of any types and strides.
        out: An array to hold the result. It may overlap an operand.
        dtype: The result's type. By default integers give 64 bits, and floats keep their type.
        precision: "full" (the default); "fast", which may round float32 operands to 11 bits;
            "reproducible", for the same bits on every device; or "exact", which refuses floats.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
        kernel: One of the names in `kernels`. By default the fastest is chosen.
    """
    if integration := integration_for(a, b, out):
        return integration.matmul(a, b, out, dtype, precision, device, kernel)
    result = run(*prepare_matmul(a, b, out, dtype, precision, device, kernel))
    return result if out is None else out


def gemm(
    a: Any,
    b: Any,
    c: Any,
    *,
    alpha: complex = 1,
    beta: complex,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Set `c = alpha * (a @ b) + beta * c` in place, and return `c`.

    `beta=0` never reads `c`, and `alpha=0` never reads `a` or `b`. All else is as for `matmul`.
    """
    if integration := integration_for(a, b, c):
        return integration.gemm(a, b, c, alpha, beta, precision, device, kernel)
    run(*prepare_gemm(a, b, c, alpha, beta, precision, device, kernel))
    return c


def prepare_matmul(
    a: Any,
    b: Any,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Call:
    if out is None:
        framework, target = common_framework(type(a), type(b)), None
    else:
        framework = common_framework(type(a), type(b), type(out))
        target = framework.output(out, "out")
    operands = framework.operand(a), framework.operand(b)
    operation = matmul_operation(dtype, precision, kernel)
    return find_job(operation, framework, operands, target, device), framework, operands, target, ()


def prepare_gemm(
    a: Any,
    b: Any,
    c: Any,
    alpha: complex,
    beta: complex,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Call:
    framework = common_framework(type(a), type(b), type(c))
    operands = framework.operand(a), framework.operand(b)
    target = framework.output(c, "c")
    dtype = target.layout.dtype
    scalars = parse_scalar("alpha", alpha, dtype), parse_scalar("beta", beta, dtype)
    operation = Multiply(
        None,
        resolve(precision, kernel),
        scaled=True,
        reads_operands=scalars[0] != 0,
        reads_result=scalars[1] != 0,
    )
    job = find_job(operation, framework, operands, target, device)
    return job, framework, operands, target, scalars


class Multiply(NamedTuple):
    dtype: DType | None
    choice: Choice
    scaled: bool = False
    reads_operands: bool = True
    reads_result: bool = False

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        a, b = operands
        shape = _result_shape(a.shape, b.shape, None if out is None else out.shape)
        types = a.dtype, b.dtype
        dtype = promotion.named_result(types, self.dtype, None if out is None else out.dtype)
        if dtype is None and types == (BOOL, BOOL):
            dtype = BOOL
        elif dtype is None:
            dtype = promotion.default_result(types, framework.shuns_uint64)
        if self.choice.precision == "exact" and dtype.kind >= Kind.FLOAT:
            raise TypeError(
                f"precision='exact' is for integer products, not {a.dtype} @ {b.dtype} → {dtype}; "
                "'reproducible' gives floats the same bits everywhere"
            )
        return shape, dtype

    def settled(self, site: ladder.Site) -> Self:
        return self._replace(choice=ladder.settle(self.choice, "products", site))

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        if self.choice.kernel == ladder.VENDOR:
            from tilewise.ops.vendor import VendorProduct

            return VendorProduct(operands, result)
        return backend.plan_product(self.problem(operands, result))

    def problem(self, operands: Sequence[Layout], result: Layout) -> Product:
        a, b, c = _as_matrices(operands[0], operands[1], result)
        problem = Product(
            m=c.shape[-2],
            n=c.shape[-1],
            k=a.shape[-1] if self.reads_operands else 0,
            batch=_batch_axes(a, b, c),
            a=matrix_of(a),
            b=matrix_of(b),
            c=matrix_of(c),
            accumulator=promotion.product_accumulator(a.dtype, b.dtype, c.dtype),
            precision=self.choice.precision if c.dtype.kind >= Kind.FLOAT else "full",
            scaled=self.scaled,
            reads_c=self.reads_result,
            kernel=self.choice.kernel,
        )
        return fold_batch(problem)


# A look-up is quicker than a NamedTuple's constructor.
_multiply = cache(Multiply)


def matmul_operation(dtype: Any, precision: Precision | None, kernel: str | None) -> Multiply:
    return _multiply(dtype if dtype is None else parse_dtype(dtype), resolve(precision, kernel))


def _result_shape(
    a: tuple[int, ...], b: tuple[int, ...], out: tuple[int, ...] | None
) -> tuple[int, ...]:
    refusal = f"cannot multiply shapes {a} and {b}"
    if not a or not b:
        raise ValueError(f"{refusal}: an operand is a scalar")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ValueError(f"{refusal}: the inner sizes {a[-1]} and {inner} differ")
    batch = broadcast(a[:-2], b[:-2])
    if batch is None:
        raise ValueError(f"{refusal}: the batch axes do not broadcast")
    core = a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    if out is None:
        return batch + core
    # As in NumPy, the operands may broadcast to an output with a larger batch.
    out_batch = out[: max(len(out) - len(core), 0)]
    if out != out_batch + core or broadcast(batch, out_batch) != out_batch:
        raise ValueError(f"shapes {a} and {b} give {batch + core}, but the output has shape {out}")
    return out


def _with_unit_axis(layout: Layout, from_end: int) -> Layout:
    at = len(layout.shape) - from_end
    shape, strides = layout.shape, layout.strides
    return layout._replace(
        shape=(*shape[:at], 1, *shape[at:]), strides=(*strides[:at], 0, *strides[at:])
    )


def _as_matrices(a: Layout, b: Layout, c: Layout) -> tuple[Layout, Layout, Layout]:
    """Make a 1-D `b` a column, and a 1-D `a` a row."""
    if len(b.shape) == 1:
        b, c = _with_unit_axis(b, 0), _with_unit_axis(c, 0)
    if len(a.shape) == 1:
        a, c = _with_unit_axis(a, 1), _with_unit_axis(c, 1)
    return a, b, c


def _stride(layout: Layout, axis: int) -> int:
    """Along a negative axis, with broadcasting."""
    return layout.strides[axis] if -axis <= len(layout.shape) and layout.shape[axis] > 1 else 0


def matrix_of(layout: Layout) -> Matrix:
    return Matrix(layout.encoding, _stride(layout, -2), _stride(layout, -1), layout.alignment)


def _batch_axes(a: Layout, b: Layout, c: Layout) -> tuple[Axis, ...]:
    axes = [
        Axis(c.shape[axis], (_stride(a, axis), _stride(b, axis), _stride(c, axis)))
        for axis in range(-len(c.shape), -2)
    ]
    return simplify(axes, order_by=2)


def _fold_into_rows(problem: Product) -> Product:
    """Turn a batch that shares one `b` into more rows, where the strides allow."""
    if not problem.batch:
        return problem
    size, (a_stride, b_stride, c_stride) = problem.batch[-1]
    m, a, c = problem.m, problem.a, problem.c
    if b_stride != 0:
        return problem
    if m == 1:
        a, c = replace(a, row_stride=a_stride), replace(c, row_stride=c_stride)
    elif (a_stride, c_stride) != (m * a.row_stride, m * c.row_stride):
        return problem
    return replace(problem, m=m * size, batch=problem.batch[:-1], a=a, c=c)


def fold_batch(problem: Product) -> Product:
    """Into rows; and into columns, which is the same for the transposed product."""
    return _fold_into_rows(_fold_into_rows(problem).transposed()).transposed()
