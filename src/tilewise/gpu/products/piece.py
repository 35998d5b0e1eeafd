"""A product, or a panel of one, with its addresses; and the structs that all kernels share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tilewise.arrays.view import alignment_of
from tilewise.dtypes import DType, Kind
from tilewise.gpu.arguments import Encoding, Workspace, ceil_div
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.kernels import ProductKernel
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
    def distinct_batch(self) -> list[tuple[int, int]]:
        return [(size, stride) for size, stride in self.batch if stride]

    def transposed(self) -> "Array":
        return Array(self.address, self.matrix.transposed(), self.columns, self.rows, self.batch)

    def alignment(self, *strides: int) -> int:
        """Of every matrix's first element, and of every step by these strides from there."""
        return alignment_of(
            [self.matrix.alignment, *(stride for _, stride in self.batch), *strides]
        )

    @property
    def has_aligned_rows(self) -> bool:
        """Whether each row is dense, starts at a multiple of 16 bytes, and has a plain encoding."""
        matrix = self.matrix
        dense = matrix.column_stride == self.dtype.itemsize or self.columns == 1
        return dense and matrix.encoding.plain and self.alignment(matrix.row_stride) == 16


@dataclass(frozen=True)
class Piece:
    problem: Product
    addresses: tuple[int, int, int]
    earlier: int = 0  # The address of sums over earlier panels of k, dense, to start from.

    def _array(self, which: int, matrix: Matrix, rows: int, columns: int) -> Array:
        batch = tuple((axis.size, axis.strides[which]) for axis in self.problem.batch)
        return Array(self.addresses[which], matrix, rows, columns, batch)

    @property
    def a(self) -> Array:
        return self._array(0, self.problem.a, self.problem.m, self.problem.k)

    @property
    def b(self) -> Array:
        return self._array(1, self.problem.b, self.problem.k, self.problem.n).transposed()

    @property
    def c(self) -> Array:
        return self._array(2, self.problem.c, self.problem.m, self.problem.n)

    @property
    def stores_sums_as_they_are(self) -> bool:
        return not (self.problem.scaled or self.earlier)

    def transposed(self) -> "Piece":
        """The same work as cᵀ = bᵀ @ aᵀ."""
        old = self.problem
        problem = replace(
            old,
            m=old.n,
            n=old.m,
            a=old.b.transposed(),
            b=old.a.transposed(),
            c=old.c.transposed(),
            batch=tuple(Axis(size, (b, a, c)) for size, (a, b, c) in old.batch),
        )
        a, b, c = self.addresses
        return Piece(problem, (b, a, c))


class Method(Protocol):
    """One way to compute a product."""

    def describe(self, piece: Piece) -> str: ...

    def estimate(self, piece: Piece) -> float:
        """A rough time in microseconds, good enough to choose between methods."""

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]: ...


def tile_count(problem: Product, kernel: ProductKernel) -> int:
    per_matrix = ceil_div(problem.m, kernel.rows) * ceil_div(problem.n, kernel.columns)
    return problem.batch_size * per_matrix


def shape_struct(
    problem: Product, kernel: ProductKernel, strides: Sequence[Sequence[int]]
) -> structs.Shape:
    """`strides` has the fields of Offsets for each batch axis."""
    shape = structs.Shape(
        m=problem.m,
        n=problem.n,
        k=problem.k,
        tiles=tile_count(problem, kernel),
        tile_rows=ceil_div(problem.m, kernel.rows),
        tile_columns=ceil_div(problem.n, kernel.columns),
        axis_count=len(problem.batch),
    )
    for at, (axis, steps) in enumerate(zip(problem.batch[::-1], strides[::-1], strict=True)):
        shape.axes[at] = structs.BatchAxis(axis.size, structs.Offsets(*steps))
    return shape


def operand_struct(operand: Array, accumulator: DType) -> structs.Operand:
    matrix = operand.matrix
    row_stride, k_stride = matrix.row_stride, matrix.column_stride
    k_is_inner = row_stride == 0 or 0 < abs(k_stride) <= abs(row_stride)
    runs = operand if k_is_inner else operand.transposed()
    return structs.Operand(
        data=operand.address,
        row_stride=row_stride,
        k_stride=k_stride,
        encoding=Encoding.of(matrix.encoding, operand.alignment(row_stride, k_stride)),
        k_is_inner=k_is_inner,
        vectorized=same_bits(operand.dtype, accumulator) and runs.has_aligned_rows,
    )


def same_bits(first: DType, second: DType) -> bool:
    """Whether values convert from one type to the other by being copied."""
    integers = first.kind is second.kind is Kind.INTEGER
    return first is second or (integers and first.itemsize == second.itemsize)


def output_struct(piece: Piece, direct: bool) -> structs.Output:
    problem = piece.problem
    return structs.Output(
        data=piece.c.address,
        row_stride=problem.c.row_stride,
        column_stride=problem.c.column_stride,
        earlier=piece.earlier,
        type=problem.c.dtype.code,
        earlier_type=problem.accumulator.code,
        earlier_itemsize=problem.accumulator.itemsize,
        scaled=problem.scaled,
        reads_c=problem.reads_c,
        direct=direct,
    )
