"""A product, or a part of one, with its addresses; and the structs that all kernels share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Protocol

from tilewise.core import view
from tilewise.core.activation import LONG_POLYNOMIAL, code_of, tail_of
from tilewise.core.dtypes import BOOL, UINT32, UINT64, DType, Kind
from tilewise.core.problem import Axis, Cut, Epilogue, Matrix, Product, Role
from tilewise.core.sizes import ceil_div, maximum, minimum, where
from tilewise.core.view import MAX_ALIGNMENT, Layout, alignment_of
from tilewise.gpu.arguments import Encoding, Workspace, pointer
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.structs import Divisor

_BAND = 8  # Of tile rows.

BAND_BYTES = 16
BANDS = pointer(Role.WORKSPACE) + BAND_BYTES
"""Those of a grouped product come first in its workspace, after their count."""


@dataclass
class Array:
    """A batch of matrices. An operand is seen as rows × k, so `b` is transposed."""

    address: int
    matrix: Matrix
    rows: int
    columns: int
    batch: tuple[tuple[int, int], ...]  # Size and stride.

    @property
    def dtype(self) -> DType:
        return self.matrix.dtype

    @property
    def data(self) -> int:
        """What a kernel adds a matrix's offset to."""
        return 0 if self.matrix.tabled else self.address

    @property
    def table(self) -> structs.Table:
        return structs.Table(self.address if self.matrix.tabled else 0, self.matrix.shift)

    @property
    def distinct_batch(self) -> list[tuple[int, int]]:
        return [(size, stride) for size, stride in self.batch if stride]

    def transposed(self) -> "Array":
        return Array(self.address, self.matrix.transposed(), self.columns, self.rows, self.batch)

    def alignment(self, *strides: int) -> int:
        """Of every matrix's first element, and of every step by these strides from there.

        Of those in a table it is the best that can be, and the kernels check each.
        """
        if self.matrix.tabled:
            return alignment_of(strides)
        return alignment_of(
            [self.matrix.alignment, *(stride for _, stride in self.batch), *strides]
        )

    @property
    def rows_are_denser(self) -> bool:
        """Whether neighbours in a row are closer in memory than neighbours in a column."""
        row_stride, column_stride = abs(self.matrix.row_stride), abs(self.matrix.column_stride)
        return (row_stride == 0) | ((column_stride > 0) & (column_stride <= row_stride))

    @property
    def has_dense_rows(self) -> bool:
        return (self.matrix.column_stride == self.dtype.itemsize) | (self.columns == 1)

    @property
    def has_dense_lines(self) -> bool:
        """Whether its rows are dense, or else its columns."""
        return self.has_dense_rows | self.transposed().has_dense_rows

    @cached_property
    def line_alignment(self) -> int:
        return where(self.has_dense_rows, self.row_alignment, self.transposed().row_alignment)

    @cached_property
    def row_alignment(self) -> int:
        """Of the start of every row, if rows are dense; else 0."""
        return where(self.has_dense_rows, self.alignment(self.matrix.row_stride), 0)

    @property
    def has_aligned_rows(self) -> bool:
        """Whether each row is dense, starts at a multiple of 16 bytes, and has a plain encoding."""
        return self.matrix.encoding.plain and self.row_alignment == 16

    def holds(self, dtype: DType) -> bool:
        """Whether each element can be read as a plain value of this type."""
        plain = self.matrix.encoding.plain and same_bits(self.dtype, dtype)
        strides = self.matrix.row_stride, self.matrix.column_stride
        return plain and self.alignment(*strides) >= dtype.itemsize

    @cached_property
    def matrix_count(self) -> int:
        return math.prod(size for size, _ in self.distinct_batch)

    @cached_property
    def size(self) -> int:
        """In bytes."""
        count, coding = self.matrix_count * self.rows * self.columns, self.matrix.coding
        return count * coding.format.bits // 8 if coding else count * self.dtype.itemsize


class AddendForm(IntEnum):
    """product/epilogue.cuh explains them."""

    NONE = 0
    PER_ROW = 1
    SHARED_ROW = 2
    DENSE = 3
    OTHER = 4


@dataclass
class Subproblem:
    problem: Product
    addresses: tuple[int, ...]  # Of a, b, c and the bias.
    resumed: int = 0  # The address of those sums. A batch of them is dense.
    part_k: int | None = None  # In split-K, the first batch axis runs over parts this long.
    streamed: bool = False  # By stream-K.

    @classmethod
    def whole(cls, problem: Product) -> "Subproblem":
        addresses = tuple(map(pointer, (Role.A, Role.B, Role.C, Role.BIAS)))
        return cls(problem, addresses, pointer(Role.RESUMED) if problem.resumed else 0)

    def _array(self, which: int, matrix: Matrix, rows: int, columns: int) -> Array:
        batch = tuple((axis.size, axis.strides[which]) for axis in self.problem.batch)
        return Array(self.addresses[which], matrix, rows, columns, batch)

    @cached_property
    def a(self) -> Array:
        return self._array(0, self.problem.a, self.problem.m, self.problem.k)

    @cached_property
    def b(self) -> Array:
        return self._array(1, self.problem.b, self.problem.k, self.problem.n).transposed()

    @cached_property
    def c(self) -> Array:
        return self._array(2, self.problem.c, self.problem.m, self.problem.n)

    @cached_property
    def addend(self) -> Array | None:
        problem = self.problem
        if bias := problem.epilogue.bias:
            return self._array(3, bias, problem.m, problem.n)
        return self.c if problem.epilogue.reads_c else None

    @property
    def reads_addend_bytewise(self) -> bool:
        """Whether it is unlike any result that these sums could have. A bias may be."""
        addend, sums = self.addend, self.sum_type
        if addend is None or not self.problem.epilogue.bias:
            return False
        dtype = addend.dtype
        alike = max(dtype.kind, Kind.INTEGER) is sums.kind and dtype.itemsize <= sums.itemsize
        # The kernels load an integer as if it had no sign.
        needs_sign = dtype.kind is Kind.INTEGER and dtype.itemsize < self.c.dtype.itemsize
        return not (alike and not (needs_sign and dtype.signed) and addend.holds(dtype))

    @cached_property
    def addend_form(self) -> int:
        """An AddendForm."""
        addend, epilogue = self.addend, self.problem.epilogue
        if addend is None:
            return AddendForm.NONE.value
        if self.reads_addend_bytewise:
            return AddendForm.OTHER.value
        is_shared = (addend.matrix.row_stride == 0) & (not epilogue.scaled)
        form = where(is_shared, AddendForm.SHARED_ROW.value, AddendForm.DENSE.value)
        form = where(addend.row_alignment == 16, form, AddendForm.OTHER.value)
        return where(addend.matrix.column_stride == 0, AddendForm.PER_ROW.value, form)

    @property
    def stores_sums_as_they_are(self) -> bool:
        return self.problem.epilogue.only_rounds and not self.problem.resumed

    @property
    def workspace_limit(self) -> int:
        return minimum(2 << 30, maximum(2 * (self.a.size + self.b.size), 32 << 20))

    @cached_property
    def traffic(self) -> int:
        return self.a.size + self.b.size + self.c.size

    @property
    def sum_type(self) -> DType:
        if self.problem.accumulator is BOOL:  # Counted, in a type that cannot wrap to zero.
            return UINT32 if self.problem.k < 2**32 - 1 else UINT64
        return self.problem.accumulator

    @cached_property
    def stores_whole_runs(self) -> bool:
        """Whether sums of `sum_type` can go to the result 16 bytes at a time."""
        plain = self.stores_sums_as_they_are and same_bits(self.c.dtype, self.sum_type)
        return plain and self.c.has_aligned_rows

    def into_buffer(self, address: int, dtype: DType, row_length: int) -> "Subproblem":
        """Store the bare sums in a dense array of their own."""
        old = self.problem
        shape = (*(axis.size for axis in old.batch), old.m, row_length)
        *strides, row_stride, column_stride = Layout.dense(shape, dtype, 0).strides
        batch = tuple(
            Axis(axis.size, (*axis.strides[:2], stride))
            for axis, stride in zip(old.batch, strides, strict=True)
        )
        c = Matrix(view.Encoding(dtype), row_stride, column_stride, MAX_ALIGNMENT)
        problem = old._replace(batch=batch, c=c, epilogue=Epilogue())
        return replace(self, problem=problem, addresses=(*self.addresses[:2], address))

    def transposed(self) -> "Subproblem":
        a, b, *others = self.addresses
        return Subproblem(self.problem.transposed(), (b, a, *others), self.resumed)

    def resuming_from_buffer(self, address: int) -> "Subproblem":
        sums = self.into_buffer(address, self.problem.accumulator, self.problem.n).problem.c
        return replace(self, problem=self.problem._replace(resumed=sums), resumed=address)


class Method(Protocol):
    """One way to compute a product."""

    def describe(self, subproblem: Subproblem) -> str: ...

    def cost(self, subproblem: Subproblem) -> Cost: ...

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]: ...


class Tile(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def columns(self) -> int: ...


def band_length(problem: Product, tile: Tile) -> int:
    """Of a grouped product. Zero if each group is one band."""
    assert problem.groups
    return {Cut.ROWS: tile.rows, Cut.COLUMNS: tile.columns, Cut.K: 0}[problem.groups.cut]


def band_count(problem: Product, tile: Tile) -> int:
    """The most that the groups can make."""
    assert problem.groups
    if problem.groups.cut is Cut.K:
        return problem.batch_size
    size = problem.m if problem.groups.cut is Cut.ROWS else problem.n
    filled = minimum(problem.batch_size, size)
    return filled + (size - filled) // band_length(problem, tile)


def _tiles_in_a_matrix(problem: Product, tile: Tile) -> tuple[int, int]:
    """Down and across. In a grouped product, each band is a matrix."""
    cut = problem.groups and problem.groups.cut
    rows, columns = ceil_div(problem.m, tile.rows), ceil_div(problem.n, tile.columns)
    return 1 if cut is Cut.ROWS else rows, 1 if cut is Cut.COLUMNS else columns


def tile_count(problem: Product, tile: Tile) -> int:
    rows, columns = _tiles_in_a_matrix(problem, tile)
    return (band_count(problem, tile) if problem.groups else problem.batch_size) * rows * columns


def typical(problem: Product) -> Product:
    """For choosing tiles: a batch in place of groups, on the long side since those are uneven."""
    if not problem.groups:
        return problem
    field = {Cut.ROWS: "m", Cut.COLUMNS: "n", Cut.K: "k"}[problem.groups.cut]
    size = getattr(problem, field)
    longer: dict[str, Any] = {field: minimum(size, ceil_div(3 * size, 2 * problem.batch_size))}
    return problem._replace(groups=None, **longer)


def shape_struct(
    subproblem: Subproblem,
    tile: Tile,
    strides: Sequence[Sequence[int]] | None = None,
    step: int = 1,
    follows_tables: bool = True,
) -> structs.Shape:
    """`strides` has a, b, c and any c_matrix of each batch axis. A unit of k is `step` terms."""
    problem = subproblem.problem
    k = ceil_div(problem.k, step)
    part_k = None if subproblem.part_k is None else subproblem.part_k // step
    axes = []
    for at, (size, own) in enumerate(problem.batch):
        of_a, of_b, of_c, c_matrix = (*(strides[at] if strides else own[:3]), 0)[:4]
        axes.append(structs.BatchAxis(Divisor.of(size), c_matrix, of_a, of_b, of_c, 0, *own[3:]))
    if part_k is not None:
        axes[0] = axes[0]._replace(k=part_k)
    a, b = subproblem.a, subproblem.b
    tables = (a.table, b.table) if follows_tables else (structs.Table(), structs.Table())
    rows, columns = _tiles_in_a_matrix(problem, tile)
    return structs.Shape(
        m=problem.m,
        n=problem.n,
        k=k,
        part_k=k if part_k is None else part_k,
        tiles=tile_count(problem, tile),
        whole_bands=rows // _BAND,
        per_matrix=Divisor.of(rows * columns),
        tile_columns=Divisor.of(columns),
        last_band=Divisor.of(maximum(rows % _BAND, 1)),
        axis_count=len(problem.batch),
        has_tables=problem.a.tabled or problem.c.tabled,
        a_table=tables[0],
        b_table=tables[1],
        c_table=subproblem.c.table,
        axes=axes[::-1],
        cut=problem.groups.cut if problem.groups else 0,
        bands=BANDS if problem.groups else 0,
    )


def operand_struct(operand: Array, sums: DType, k_is_inner: bool | None = None) -> structs.Operand:
    """By default, a kernel reads along the denser axis."""
    matrix = operand.matrix
    if k_is_inner is None:
        k_is_inner = operand.rows_are_denser
    runs = operand if k_is_inner else operand.transposed()
    alignment = operand.alignment(matrix.row_stride, matrix.column_stride)
    return structs.Operand(
        data=operand.data,
        row_stride=matrix.row_stride,
        k_stride=matrix.column_stride,
        encoding=Encoding.of(matrix.encoding, alignment),
        run_alignment=runs.row_alignment,
        k_is_inner=k_is_inner,
        holds_sums=runs.holds(sums),
    )


def same_bits(first: DType, second: DType) -> bool:
    """Whether values convert from one type to the other by being copied."""
    integers = first.kind is second.kind is Kind.INTEGER
    return first is second or (integers and first.itemsize == second.itemsize)


def _addend_struct(address: int, matrix: Matrix, bytewise: bool = False) -> structs.Addend:
    encoding = Encoding.of(matrix.encoding, MAX_ALIGNMENT)
    return structs.Addend(address, matrix.row_stride, matrix.column_stride, encoding, bytewise)


def output_struct(subproblem: Subproblem, direct: bool) -> structs.Output:
    problem, addend = subproblem.problem, subproblem.addend
    epilogue = problem.epilogue
    coefficients, logistic = tail_of(epilogue.activation, problem.c.dtype)
    output = structs.Output(
        data=subproblem.c.data,
        row_stride=problem.c.row_stride,
        column_stride=problem.c.column_stride,
        activation=structs.Activation(
            code_of(epilogue.activation),
            coefficients,
            len(coefficients) == LONG_POLYNOMIAL,
            logistic,
        ),
        type=problem.c.dtype.code,
        resumed_itemsize=problem.accumulator.itemsize,
        addend_form=subproblem.addend_form,
        only_rounds=epilogue.only_rounds,
        scaled=epilogue.scaled,
        reads_c=epilogue.reads_c,
        bias_has_batch=sum(stride != 0 for axis in problem.batch for stride in axis.strides[3:])
        > 0,
        direct=direct,
        scalar_sizes=tuple(dtype.itemsize if dtype else 0 for dtype in epilogue.device_scalars),
    )
    if problem.resumed:
        output = output._replace(resumed=_addend_struct(subproblem.resumed, problem.resumed))
    if addend:
        bytewise = subproblem.reads_addend_bytewise
        output = output._replace(addend=_addend_struct(addend.data, addend.matrix, bytewise))
    return output
