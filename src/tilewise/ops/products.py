"""The Operation behind `matmul` and `gemm`: their shapes, their types and their Problem."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from tilewise.core.activation import Activation
from tilewise.core.caching import recent
from tilewise.core.dtypes import BOOL, FLOAT8, FLOAT32, DType, Kind
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Axis, Epilogue, Matrix, Precision, Product, Role
from tilewise.core.view import Layout
from tilewise.ops import promotion
from tilewise.ops.defaults import resolve
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice, Family
from tilewise.ops.options import check_activation, parse_modulus
from tilewise.ops.scheme import Scheme
from tilewise.ops.shapes import batch_axes, broadcast, broadcast_strides, matrix_of, with_unit_axis


class Multiply(NamedTuple):
    """Its operands are a and b, then any bias, and then the scales of each that is quantised."""

    dtype: DType | None
    choice: Choice
    scaled: bool = False
    reads_operands: bool = True
    reads_result: bool = False
    has_bias: bool = False
    activation: Activation | None = None
    schemes: tuple[Scheme | None, Scheme | None] = (None, None)
    modulus: int = 0

    @property
    def roles(self) -> tuple[Role, ...]:
        optional = Role.BIAS, Role.A_SCALES, Role.B_SCALES
        return Role.A, Role.B, *compress(optional, (self.has_bias, *self.schemes))

    @property
    def family(self) -> Family:
        return "products"

    @property
    def streams(self) -> bool:
        return not any(self.schemes)

    def values(self, operands: Sequence[Layout]) -> tuple[Layout, Layout]:
        """a and b, as the caller sees them."""
        pairs = zip(self.schemes, operands, strict=False)
        a, b = (scheme.values(layout) if scheme else layout for scheme, layout in pairs)
        return a, b

    def _types(self, operands: Sequence[Layout]) -> tuple[DType, DType]:
        pairs = zip(self.schemes, operands, strict=False)
        a, b = (FLOAT32 if scheme else layout.dtype for scheme, layout in pairs)
        return a, b

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        a, b = self.values(operands)
        shape = _result_shape(a.shape, b.shape, None if out is None else out.shape)
        dtype = self.result_type(operands, out, framework)
        if self.has_bias and broadcast(bias := operands[2].shape, shape) != shape:
            raise ValueError(f"a bias of shape {bias} does not broadcast to the result's {shape}")
        return shape, dtype

    def result_type(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> DType:
        """The result's type. Refuses one that does not suit the precision or the epilogue."""
        a, b = types = self._types(operands)
        dtype = promotion.named_result(types, self.dtype, None if out is None else out.dtype)
        if self.modulus:
            dtype = promotion.residue_type(types, dtype, self.modulus, framework.shuns_uint64)
        elif dtype is None and any(self.schemes):
            dtype = promotion.beside_quantized(b if self.schemes[0] else a)
        elif dtype is None and types == (BOOL, BOOL):
            dtype = BOOL
        elif dtype is None:
            dtype = promotion.default_result(types, framework.shuns_uint64)
        if self.choice.precision == "exact" and dtype.kind >= Kind.FLOAT:
            self._check_exact()
        if self.has_bias:
            _check_bias(operands[2].dtype, dtype)
        if self.activation:
            _check_activation(self.activation, dtype, self.choice.precision)
        return dtype

    def _check_exact(self) -> None:
        extras = {
            "gemm": self.scaled,
            "a bias": self.has_bias,
            "an activation": self.activation,
            "a Quantized": any(self.schemes),
        }
        if found := next(compress(extras, extras.values()), None):
            raise TypeError(
                f"for floats, precision='exact' does not go with {found}; "
                "'reproducible' gives the same bits everywhere too"
            )

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        return backend.plan_product(self.problem(operands, result))

    def problem(self, operands: Sequence[Layout], result: Layout) -> Product:
        given = self.values(operands)
        a, b, c = _as_matrices(*given, result)
        bias = None
        if self.has_bias:
            strides = broadcast_strides(operands[2], len(result.shape))
            stretched = operands[2]._replace(shape=result.shape, strides=strides)
            bias = _as_matrices(*given, stretched)[2]
        batch = batch_axes([a, b, c, *filter(None, [bias])], c.shape, order_by=2)
        return fold_batch(self.assemble(operands, (a, b), c, bias, batch))

    def assemble(
        self,
        operands: Sequence[Layout],
        values: tuple[Layout, Layout],
        c: Layout,
        bias: Layout | None,
        batch: tuple[Axis, ...],
    ) -> Product:
        """From layouts whose last two axes are those of the matrices."""
        scales = iter(operands[2 + self.has_bias :])
        a, b = (
            scheme.matrix(codes, next(scales)) if scheme else matrix_of(layout)
            for scheme, codes, layout in zip(self.schemes, operands, values, strict=False)
        )
        return Product(
            m=c.shape[-2],
            n=c.shape[-1],
            k=values[0].shape[-1] if self.reads_operands else 0,
            batch=batch,
            a=a,
            b=b,
            c=matrix_of(c),
            accumulator=promotion.product_accumulator(*self._types(operands), c.dtype),
            precision=self.choice.precision if c.dtype.kind >= Kind.FLOAT else "full",
            epilogue=Epilogue(
                *(self.scaled, self.reads_result, bias and matrix_of(bias), self.activation),
                modulus=self.modulus,
            ),
        )


# A look-up is quicker than a NamedTuple's constructor.
_multiply = recent(Multiply)


def matmul_operation(
    dtype: Any,
    precision: Precision | None,
    kernel: str | None,
    activation: Activation | None = None,
    has_bias: bool = False,
    a_scheme: Scheme | None = None,
    b_scheme: Scheme | None = None,
    *,
    modulus: int | None = None,
) -> Multiply:
    return _multiply(
        dtype if dtype is None else parse_dtype(dtype),
        resolve(precision, kernel),
        has_bias=has_bias,
        activation=check_activation(activation),
        schemes=(a_scheme, b_scheme),
        modulus=0 if modulus is None else parse_modulus(modulus),
    )


def gemm_operation(
    has_alpha: bool, has_beta: bool, precision: Precision | None, kernel: str | None
) -> Multiply:
    """`has_alpha` and `has_beta` say whether that scalar is nonzero."""
    return _multiply(None, resolve(precision, kernel), True, has_alpha, has_beta)


def _check_bias(bias: DType, dtype: DType) -> None:
    if bias in FLOAT8:
        raise TypeError(f"a bias cannot be {bias}; convert it to a wider float")
    if bias.kind > dtype.kind:
        raise TypeError(
            f"cannot add a bias of {bias} to a result of {dtype}, which is a lower kind; "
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


def _as_matrices(a: Layout, b: Layout, c: Layout) -> tuple[Layout, Layout, Layout]:
    """Make a 1-D `b` a column, and a 1-D `a` a row."""
    if len(b.shape) == 1:
        b, c = with_unit_axis(b, 0), with_unit_axis(c, 0)
    if len(a.shape) == 1:
        a, c = with_unit_axis(a, 1), with_unit_axis(c, 1)
    return a, b, c


def _codes_fold(a: Matrix, m: int, stride: int) -> Matrix | None:
    """`a` with its batch folded into its rows, or None if its scales' strides do not allow it."""
    coding = a.coding
    assert coding
    if coding.block_rows != 1 or not coding.packs_rows or stride != coding.matrix_stride:
        return None
    if m == 1:
        return a._replace(coding=coding._replace(scale_row_stride=coding.scale_matrix_stride))
    return a if coding.scale_matrix_stride == m * coding.scale_row_stride else None


def _fold_into_rows(problem: Product) -> Product:
    """Turn a batch that shares one `b` into more rows, where the strides allow."""
    if not problem.batch:
        return problem
    size, (a_stride, b_stride, *result_strides) = problem.batch[-1]
    if b_stride != 0:
        return problem
    m, epilogue, strides = problem.m, problem.epilogue, [a_stride, *result_strides]
    first = _codes_fold(problem.a, m, a_stride) if problem.a.coding else problem.a
    if first is None:
        return problem
    matrices = [first, problem.c, *filter(None, [epilogue.bias])]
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
