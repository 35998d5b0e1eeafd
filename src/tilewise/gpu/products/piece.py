"""A product, or a panel of one, with its addresses; and the structs that all kernels share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from tilewise.arrays import view
from tilewise.arrays.view import MAX_ALIGNMENT, Layout, alignment_of
from tilewise.dtypes import BOOL, FLOAT32, UINT32, UINT64, DType, Kind
from tilewise.gpu.arguments import Encoding, Workspace, ceil_div, round_up
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import PREPASS_TILE, ProductKernel
from tilewise.ops.problem import Axis, Matrix, Product


@dataclass(frozen=True)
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
        return row_stride == 0 or 0 < column_stride <= row_stride

    @cached_property
    def row_alignment(self) -> int:
        """Of the start of every row, if rows are dense; else 0."""
        dense = self.matrix.column_stride == self.dtype.itemsize or self.columns == 1
        return self.alignment(self.matrix.row_stride) if dense else 0

    @property
    def has_aligned_rows(self) -> bool:
        """Whether each row is dense, starts at a multiple of 16 bytes, and has a plain encoding."""
        return self.row_alignment == 16 and self.matrix.encoding.plain

    def holds(self, dtype: DType) -> bool:
        """Whether each element can be read as a plain value of this type."""
        plain = self.matrix.encoding.plain and same_bits(self.dtype, dtype)
        strides = self.matrix.row_stride, self.matrix.column_stride
        return plain and self.alignment(*strides) >= dtype.itemsize

    @property
    def matrix_count(self) -> int:
        return math.prod(size for size, _ in self.distinct_batch)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.matrix_count * self.rows * self.columns * self.dtype.itemsize


@dataclass(frozen=True)
class Piece:
    problem: Product
    addresses: tuple[int, int, int]
    earlier: int = 0  # The address of `problem.earlier`. With a batch, each matrix is dense.
    slab: int = 0  # If set, the first batch axis runs over slabs of k that are this long.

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

    @property
    def stores_sums_as_they_are(self) -> bool:
        return not (self.problem.scaled or self.earlier)

    @property
    def adds_a_shared_row(self) -> bool:
        """Whether the only change is that all rows resume from one, such as a bias.

        It must be dense, and of the operands' type; float32 sums can then take it in registers.
        """
        problem, row = self.problem, self.problem.earlier
        if not self.earlier or row is None or problem.scaled or problem.accumulator is not FLOAT32:
            return False
        dense = (row.row_stride, row.column_stride, row.alignment) == (0, row.dtype.itemsize, 16)
        return dense and row.dtype is problem.a.dtype is problem.b.dtype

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

    def into_buffer(self, address: int, dtype: DType, row_length: int) -> "Piece":
        """Store the bare sums in a dense array of their own."""
        old = self.problem
        shape = (*(axis.size for axis in old.batch), old.m, row_length)
        *strides, row_stride, column_stride = Layout.dense(shape, dtype, 0).strides
        batch = tuple(
            Axis(axis.size, (*axis.strides[:2], stride))
            for axis, stride in zip(old.batch, strides, strict=True)
        )
        c = Matrix(view.Encoding(dtype), row_stride, column_stride, MAX_ALIGNMENT)
        problem = replace(old, batch=batch, c=c, scaled=False, reads_c=False)
        return replace(self, problem=problem, addresses=(*self.addresses[:2], address))

    def transposed(self) -> "Piece":
        a, b, c = self.addresses
        return Piece(self.problem.transposed(), (b, a, c), self.earlier)

    def resuming_from_buffer(self, address: int) -> "Piece":
        sums = self.into_buffer(address, self.problem.accumulator, self.problem.n).problem.c
        return replace(self, problem=replace(self.problem, earlier=sums), earlier=address)


class Method(Protocol):
    """One way to compute a product."""

    def describe(self, piece: Piece) -> str: ...

    def cost(self, piece: Piece) -> Cost: ...

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]: ...


def tile_count(problem: Product, tile: ProductKernel) -> int:
    return problem.batch_size * ceil_div(problem.m, tile.rows) * ceil_div(problem.n, tile.columns)


def shape_struct(
    piece: Piece, tile: ProductKernel, strides: Sequence[Sequence[int]] | None = None, step: int = 1
) -> structs.Shape:
    """`strides` has the fields of Offsets for each batch axis. A unit of k is `step` terms."""
    problem = piece.problem
    # Planes are padded with zeros, and the split takes its stages in pairs.
    k = problem.k if step == 1 else ceil_div(round_up(problem.k, PREPASS_TILE), step)
    shape = structs.Shape(
        m=problem.m,
        n=problem.n,
        k=k,
        slab=piece.slab // step or k,
        tiles=tile_count(problem, tile),
        tile_rows=ceil_div(problem.m, tile.rows),
        tile_columns=ceil_div(problem.n, tile.columns),
        axis_count=len(problem.batch),
        has_tables=problem.a.tabled or problem.c.tabled,
        c_table=piece.c.table,
    )
    if strides is None:  # Otherwise the pre-pass has followed the operands' tables.
        shape.a_table, shape.b_table = piece.a.table, piece.b.table
    for at, axis in enumerate(problem.batch):
        offsets = structs.Offsets(*(axis.strides if strides is None else strides[at]))
        offsets.k = piece.slab // step if at == 0 else 0
        shape.axes[len(problem.batch) - 1 - at] = structs.BatchAxis(axis.size, offsets)
    return shape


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


def output_struct(piece: Piece, direct: bool) -> structs.Output:
    problem = piece.problem
    earlier = problem.earlier or problem.c
    return structs.Output(
        data=piece.c.data,
        row_stride=problem.c.row_stride,
        column_stride=problem.c.column_stride,
        earlier=piece.earlier,
        earlier_row_stride=earlier.row_stride,
        earlier_column_stride=earlier.column_stride,
        type=problem.c.dtype.code,
        earlier_type=earlier.dtype.code,
        earlier_itemsize=problem.accumulator.itemsize,
        scaled=problem.scaled,
        reads_c=problem.reads_c,
        direct=direct,
        scalar_sizes=tuple(dtype.itemsize if dtype else 0 for dtype in problem.device_scalars),
    )
