"""The contract between the operations and the two back ends.

A Problem is checked and normalised, so a back end refuses nothing. Strides count bytes and may be
negative or zero. Operands may be unaligned and have any Encoding. The result is never empty, is
aligned, has a plain Encoding, and overlaps neither itself nor an operand.
"""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Literal, NamedTuple

from tilewise.core.activation import Activation
from tilewise.core.dtypes import DType, Kind
from tilewise.core.formats import Format
from tilewise.core.sizes import maximum, where
from tilewise.core.view import Encoding

Precision = Literal["full", "fast", "invariant", "reproducible", "exact"]


class Role(IntEnum):
    """What an array is to a plan, which gets its address under this name."""

    A = 0  # Or x.
    B = 1  # Or y.
    C = 2  # The result.
    RESUMED = 3
    BIAS = 4
    A_SCALES = 5
    B_SCALES = 6
    ENDS = 7
    WORKSPACE = 8  # The executor provides it.


class Axis(NamedTuple):
    """One loop over several arrays, with a stride for each. Lists put the outermost first."""

    size: int
    strides: tuple[int, ...]


class Coding(NamedTuple):
    """Makes a Matrix one of codes, whose values are (code − zero point) · scale in float32.

    Each block has a float32 scale, and after it any zero point, a whole float32. A stride of the
    scales is zero if they have one block that way. The matrix whose codes lie i · `matrix_stride`
    after the first has its scales i · `scale_matrix_stride` after the first.
    """

    format: Format
    block_rows: int
    block_columns: int
    scale_row_stride: int
    scale_column_stride: int
    matrix_stride: int  # Zero if there is one matrix.
    scale_matrix_stride: int
    has_zero_points: bool = False
    # Chunks of 4-bit codes (formats.py) run along rows, or else down columns. Each such line starts
    # with a whole, aligned chunk, and the Matrix's stride along it means nothing.
    packs_rows: bool = True

    def transposed(self) -> "Coding":
        return self._replace(
            block_rows=self.block_columns,
            block_columns=self.block_rows,
            scale_row_stride=self.scale_column_stride,
            scale_column_stride=self.scale_row_stride,
            packs_rows=not self.packs_rows,
        )


class Modes(NamedTuple):
    """Makes a Matrix one whose rows and columns are each several axes of a tensor, with one stride
    for each. The Matrix's own strides are those of the innermost."""

    rows: tuple[Axis, ...]
    columns: tuple[Axis, ...]


class Matrix(NamedTuple):
    """The stride of an axis of size one is zero.

    If `tabled`, its pointer and the batch's strides lead to an entry in a table of addresses, on
    the device, and the matrix starts `shift` bytes after that address. Its elements are aligned.
    """

    encoding: Encoding
    row_stride: int
    column_stride: int
    alignment: int  # Of the first element.
    tabled: bool = False
    shift: int = 0
    coding: Coding | None = None
    modes: Modes | None = None  # Only a back end's `plan_contraction` meets these.

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype

    def transposed(self) -> "Matrix":
        strides = self.column_stride, self.row_stride
        coding = self.coding and self.coding.transposed()
        modes = self.modes and Modes(self.modes.columns, self.modes.rows)
        return Matrix(
            self.encoding, *strides, self.alignment, self.tabled, self.shift, coding, modes
        )


class Epilogue(NamedTuple):
    """From a finished sum to the result: activation(alpha·sum + beta·addend), rounded once.

    The addend is the `bias`, or c itself, or absent. All is done in the accumulator's type, to
    which the addend is first converted. Only a real float result has an activation.

    With a `modulus`, the result is the residue of the true sum + addend, and nothing is scaled.
    """

    # Plans take the scalars (alpha, beta), and compute fma(alpha, sum, round(beta·addend)), with +0
    # for the last term if there is no addend. Without them, a bias is simply added.
    scaled: bool = False
    reads_c: bool = False  # Only if `scaled` or with a modulus, and there is no bias.
    bias: Matrix | None = None  # Like an operand, and of no higher kind than c.
    activation: Activation | None = None
    # For alpha and beta: None, or the type of a scalar on the GPU, whose address is passed instead.
    # The kernels then ignore the sums if alpha is zero, and do not read c if beta is.
    device_scalars: tuple[DType | None, ...] = ()
    modulus: int = 0

    @property
    def only_rounds(self) -> bool:
        return not (self.scaled or self.bias or self.activation or self.modulus)


class Cut(IntEnum):
    """The axis that Groups share out. The values are those of the kernels' `enum class Cut`."""

    ROWS = 1
    COLUMNS = 2
    K = 3


class Groups(NamedTuple):
    """Makes a Product grouped. Its batch is then one axis of any size, even zero, and product g of
    it takes only ends[g − 1]:ends[g] of the rows, the columns or the terms.

    Results in no group are zero. Ends that fall, or lie outside the axis, are refused by the CPU
    before it writes, and clamped by a GPU.
    """

    cut: Cut
    dtype: DType  # Of the ends: int32 or int64.
    stride: int

    def transposed(self) -> "Groups":
        other = {Cut.ROWS: Cut.COLUMNS, Cut.COLUMNS: Cut.ROWS, Cut.K: Cut.K}
        return self._replace(cut=other[self.cut])


class Product(NamedTuple):
    """c = epilogue(a @ b) for each index of the batch, with a of m×k and b of k×n; k may be zero.

    A product of floats with no batch may have `resumed` sums: the unrounded ones over an earlier
    part of k, in the accumulator's type. They may be c itself. A product with
    codes or groups has none, and no alpha, beta or tables. Nor has an "exact" one, whose epilogue
    only rounds.
    """

    m: int
    n: int
    k: int
    batch: tuple[Axis, ...]  # Strides of a, b, c and, if there is one, the bias.
    a: Matrix
    b: Matrix
    c: Matrix
    accumulator: DType  # bool (or of ands), uint32, uint64, float32, float64 or a complex type.
    precision: Precision  # "full" for every integer product, since all methods are exact.
    epilogue: Epilogue = Epilogue()
    resumed: Matrix | None = None
    groups: Groups | None = None

    @property
    def batch_size(self) -> int:
        return count(self.batch)

    @property
    def has_modes(self) -> bool:
        return bool(self.a.modes or self.b.modes)

    def with_epilogue(self, epilogue: Epilogue) -> "Product":
        """The same product with another epilogue, which must have no bias."""
        batch = tuple(Axis(size, strides[:3]) for size, strides in self.batch)
        return self._replace(batch=batch, epilogue=epilogue)

    def transposed(self) -> "Product":
        """The same work as cᵀ = bᵀ @ aᵀ."""
        bias = self.epilogue.bias
        return self._replace(
            m=self.n,
            n=self.m,
            a=self.b.transposed(),
            b=self.a.transposed(),
            c=self.c.transposed(),
            resumed=self.resumed and self.resumed.transposed(),
            groups=self.groups and self.groups.transposed(),
            epilogue=self.epilogue._replace(bias=bias and bias.transposed()),
            batch=tuple(Axis(size, (b, a, *rest)) for size, (a, b, *rest) in self.batch),
        )


class Elements(NamedTuple):
    """The type and alignment of an operand. Its strides are in the Problem's axes."""

    encoding: Encoding
    alignment: int  # Of the first element, after any offset.

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype


class Term(IntEnum):
    """What a reduction adds up. The values are those of the kernels' `enum class Term`."""

    VALUE = 0  # x
    SQUARE = 1  # |x|²
    PRODUCT = 2  # conj(x)·y
    MEAN = 3  # x, to be divided by their count.
    VARIANCE = 4  # |x − mean|², likewise.

    @property
    def is_statistic(self) -> bool:
        return self >= Term.MEAN


class Method(IntEnum):
    """How it adds. The values are those of the CPU kernels' `enum class Method`."""

    INTEGER = 0  # Modulo 2⁶⁴. With a float result, the sum is known to fit int64.
    PLAIN = 1  # In float64.
    COMPENSATED = 2  # In float64, with a second sum of the rounding errors.
    SCALED = 3  # Likewise, for squares, times a power of two that keeps them in range.
    EXACT = 4  # In fixed point wide enough for every product of two float64.
    MOMENTS = 5  # For a statistic: a count, and float64 sums about a pivot.
    WIDE_MOMENTS = 6  # Likewise, compensated, and scaled if they might overflow.

    @property
    def description(self) -> str:
        return (
            "64-bit integer sums",
            "float64 sums",
            "compensated float64 sums",
            "compensated float64 sums, scaled to stay in range",
            "exact fixed-point sums",
            "counts, and float64 sums about a pivot",
            "counts, and compensated float64 sums about a pivot, scaled to stay in range",
        )[self]


FIXED_POINT_WORDS = 139
_SUM_WORDS = 1, 1, 2, 3, FIXED_POINT_WORDS, 4, 7  # By Method.


class Statistic(NamedTuple):
    """How the sums of a mean or a variance become its result. Their records leave NaNs out."""

    correction: float = 0.0  # The divisor is the count less this.
    terms: int = 0  # For each result, NaNs included.
    skip_nan: bool = False  # If not, a count below `terms` gives NaN.


class Reduction(NamedTuple):
    """For each index of `kept`, add up a term over `reduced`.

    Where there is no y, its fields repeat those of x.

    A reduction can be done in pieces, through records: partial sums as they are, unrounded. They
    are aligned to 8 bytes, and the same on every device. Each piece has the term, the method, the
    root, the Statistic and the types of the whole.
    """

    term: Term
    method: Method
    root: bool  # Store the square root of the sum.
    kept: tuple[Axis, ...]  # Strides of x, y and the result.
    reduced: tuple[Axis, ...]  # Strides of x and y. One axis of size zero for an empty sum.
    offsets: tuple[int, ...]  # To add to the three addresses, as reversed axes are walked forwards.
    x: Elements
    y: Elements
    result: DType  # A bool is whether the sum is nonzero.
    partial: bool = False  # Store a record in place of each result.
    merges: bool = False  # x is records, whatever its encoding says. They merge in a fixed order.
    statistic: Statistic = Statistic()

    @property
    def parts(self) -> int:
        """Two if the sum is complex, else one."""
        has_complex = Kind.COMPLEX in (self.x.dtype.kind, self.y.dtype.kind)
        return 2 if has_complex and self.term is not Term.SQUARE else 1

    @property
    def sums(self) -> int:
        """In a record: one for each part, and for an exact variance one of the squares."""
        return self.parts + (self.term is Term.VARIANCE and self.method is Method.EXACT)

    @property
    def y_role(self) -> Role:
        return Role.B if self.term is Term.PRODUCT and not self.merges else Role.A

    @property
    def record_size(self) -> int:
        """In bytes. Its sums are those of sums.cuh, moments.cuh or fixed_point.cuh."""
        return self.sums * _SUM_WORDS[self._record_method] * 8

    @property
    def result_size(self) -> int:
        """The bytes that are stored for each index of `kept`."""
        return self.record_size if self.partial else self.result.itemsize

    def fit_for_records(self) -> "Reduction":
        """If records are read or stored, the same problem with the method whose sums they hold."""
        return self._replace(method=self._record_method) if self.partial or self.merges else self

    @property
    def _record_method(self) -> Method:
        # The GPU has one kind of complex sum that may round.
        is_plain_complex = self.method is Method.PLAIN and self.parts == 2
        return Method.COMPENSATED if is_plain_complex else self.method


class Update(NamedTuple):
    """y = fma(alpha, x, y) for each index of `axes`.

    Plans take the scalar alpha, and y is their result.
    """

    axes: tuple[Axis, ...]  # Strides of x and y. There is at least one.
    x: Elements
    y: Elements
    accumulator: DType  # As for a Product.


def count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def simplify(axes: Iterable[Axis], order_by: int) -> tuple[Axis, ...]:
    """Sort loops by the stride of one array, and merge them."""
    return merge(sorted(axes, key=lambda axis: -abs(axis.strides[order_by])))


def merge(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Drop loops of size one, and join neighbours that nest."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        if merged and merged[-1].strides == tuple(axis.size * stride for stride in axis.strides):
            merged[-1] = Axis(merged[-1].size * axis.size, axis.strides)
        else:
            merged.append(axis)
    return tuple(merged)


def spacing(axis: Axis) -> float:
    """How far apart an axis of a Reduction puts its operands' elements. Repeats count as far."""
    widest = maximum(abs(axis.strides[0]), abs(axis.strides[1]))
    return where(widest, widest, math.inf)


def walk_forwards(axes: Iterable[Axis], offsets: list[int]) -> tuple[Axis, ...]:
    """Merge a Reduction's loops, in the order of memory. Turning one round moves the `offsets`."""
    forwards = []
    for size, strides in axes:
        if (strides[0] <= 0) & (strides[1] <= 0) & (strides[0] + strides[1] < 0):
            for array, stride in enumerate(strides):
                offsets[array] += (size - 1) * stride
            strides = tuple(-stride for stride in strides)
        forwards.append(Axis(size, strides))
    return merge(sorted(forwards, key=spacing, reverse=True))


def nests(outer: Axis, inner: Axis) -> bool:
    """Whether, in both operands of a Reduction, `outer` carries on where `inner` ends."""
    return outer.strides[:2] == tuple(inner.size * stride for stride in inner.strides[:2])
