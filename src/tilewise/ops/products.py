"""The Operation behind `matmul` and `gemm`: their shapes, their types and their Problem."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tilewise.core.activation import Activation
from tilewise.core.dtypes import BOOL, DType, Kind
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Axis, Epilogue, Matrix, Precision, Product, Role, simplify
from tilewise.core.sizes import where
from tilewise.core.view import Layout
from tilewise.ops import promotion
from tilewise.ops.defaults import resolve
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice, Family
from tilewise.ops.options import check_activation
from tilewise.ops.shapes import broadcast, broadcast_strides


class Multiply(NamedTuple):
    dtype: DType | None
    choice: Choice
    scaled: bool = False
    reads_operands: bool = True
    reads_result: bool = False
    has_bias: bool = False  # It is the third operand.
    activation: Activation | None = None

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role.A, Role.B, Role.BIAS) if self.has_bias else (Role.A, Role.B)

    @property
    def family(self) -> Family:
        return "products"

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        a, b = operands[:2]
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
        if self.has_bias:
            _check_bias(operands[2], shape, dtype)
        if self.activation:
            _check_activation(self.activation, dtype, self.choice.precision)
        return shape, dtype

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        return backend.plan_product(self.problem(operands, result))

    def problem(self, operands: Sequence[Layout], result: Layout) -> Product:
        a, b, c = _as_matrices(operands[0], operands[1], result)
        arrays = [a, b, c]
        if self.has_bias:
            strides = broadcast_strides(operands[2], len(result.shape))
            stretched = operands[2]._replace(shape=result.shape, strides=strides)
            arrays.append(_as_matrices(operands[0], operands[1], stretched)[2])
        bias = matrix_of(arrays[3]) if self.has_bias else None
        problem = Product(
            m=c.shape[-2],
            n=c.shape[-1],
            k=a.shape[-1] if self.reads_operands else 0,
            batch=_batch_axes(arrays, c.shape),
            a=matrix_of(a),
            b=matrix_of(b),
            c=matrix_of(c),
            accumulator=promotion.product_accumulator(a.dtype, b.dtype, c.dtype),
            precision=self.choice.precision if c.dtype.kind >= Kind.FLOAT else "full",
            epilogue=Epilogue(self.scaled, self.reads_result, bias, self.activation),
        )
        return fold_batch(problem)


# A look-up is quicker than a NamedTuple's constructor.
_multiply = cache(Multiply)


def matmul_operation(
    dtype: Any,
    precision: Precision | None,
    kernel: str | None,
    activation: Activation | None = None,
    has_bias: bool = False,
) -> Multiply:
    return _multiply(
        dtype if dtype is None else parse_dtype(dtype),
        resolve(precision, kernel),
        has_bias=has_bias,
        activation=check_activation(activation),
    )


def gemm_operation(
    has_alpha: bool, has_beta: bool, precision: Precision | None, kernel: str | None
) -> Multiply:
    """The flags say whether each is nonzero."""
    return _multiply(None, resolve(precision, kernel), True, has_alpha, has_beta)


def _check_bias(bias: Layout, shape: tuple[int, ...], dtype: DType) -> None:
    if broadcast(bias.shape, shape) != shape:
        raise ValueError(f"a bias of shape {bias.shape} does not broadcast to the result's {shape}")
    if bias.dtype.kind > dtype.kind:
        raise TypeError(
            f"cannot add a bias of {bias.dtype} to a result of {dtype}, which is a lower kind; "
            "choose another with dtype="
        )


def _check_activation(activation: Activation, dtype: DType, precision: Precision) -> None:
    if dtype.kind is not Kind.FLOAT:
        raise TypeError(f"activation={activation!r} needs a real float result, not {dtype}")
    if precision == "reproducible" and activation != "relu":
        raise ValueError(
            f"activation={activation!r} has other bits on each device, "
            "so precision='reproducible' takes only 'relu'"
        )


def _result_shape(
    a: tuple[int, ...], b: tuple[int, ...], out: tuple[int, ...] | None
) -> tuple[int, ...]:

    def refusal(cause: str) -> ValueError:
        return ValueError(f"cannot multiply shapes {a} and {b}: {cause}")

    if not a or not b:
        raise refusal("an operand is a scalar")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise refusal(f"the inner sizes {a[-1]} and {inner} differ")
    batch = broadcast(a[:-2], b[:-2])
    if batch is None:
        raise refusal("the batch axes do not broadcast")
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
    if -axis > len(layout.shape):
        return 0
    return where(layout.shape[axis] > 1, layout.strides[axis], 0)


def matrix_of(layout: Layout) -> Matrix:
    return Matrix(layout.encoding, _stride(layout, -2), _stride(layout, -1), layout.alignment)


def _batch_axes(arrays: Sequence[Layout], shape: tuple[int, ...]) -> tuple[Axis, ...]:
    axes = [
        Axis(shape[axis], tuple(_stride(array, axis) for array in arrays))
        for axis in range(-len(shape), -2)
    ]
    return simplify(axes, order_by=2)


def _fold_into_rows(problem: Product) -> Product:
    """Turn a batch that shares one `b` into more rows, where the strides allow."""
    if not problem.batch:
        return problem
    size, (a_stride, b_stride, *result_strides) = problem.batch[-1]
    if b_stride != 0:
        return problem
    m, epilogue, strides = problem.m, problem.epilogue, [a_stride, *result_strides]
    matrices = [problem.a, problem.c, *filter(None, [epilogue.bias])]
    if m == 1:
        pairs = zip(matrices, strides, strict=True)
        matrices = [matrix._replace(row_stride=stride) for matrix, stride in pairs]
    elif strides != [m * matrix.row_stride for matrix in matrices]:
        return problem
    a, c, *bias = matrices
    epilogue = epilogue._replace(bias=next(iter(bias), None))
    return problem._replace(m=m * size, batch=problem.batch[:-1], a=a, c=c, epilogue=epilogue)


def fold_batch(problem: Product) -> Product:
    """Into rows; and into columns, which is the same for the transposed product."""
    if not problem.batch:
        return problem
    return _fold_into_rows(_fold_into_rows(problem).transposed()).transposed()
