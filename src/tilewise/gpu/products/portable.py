"""Plans for the portable kernels, which take any types and strides as they lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewise.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, UINT32, UINT64
from tilewise.gpu.arguments import Workspace, ceil_div
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import RUN, THREADS, ProductKernel
from tilewise.gpu.products.piece import (
    Array,
    Piece,
    operand_struct,
    output_struct,
    same_bits,
    shape_struct,
    tile_count,
)

# The time of a multiply-add beside float32's.
_WEIGHTS = {FLOAT32: 1, UINT32: 1.6, FLOAT64: 2, COMPLEX64: 4, UINT64: 6, COMPLEX128: 8}
_LOG_THREADS = THREADS.bit_length() - 1
_LOG_COALESCED_THREADS = 3
_LONGEST_CARELESS_K = 64


def _has_whole_runs(rows: Array) -> bool:
    return rows.row_alignment >= min(16, RUN * rows.dtype.itemsize)


def _along_denser_axis(operand: Array) -> Array:
    return operand if operand.rows_are_denser else operand.transposed()


@dataclass(frozen=True)
class Tiled:
    tile: ProductKernel

    def describe(self, piece: Piece) -> str:
        return f"{piece.sum_type} multiply-adds in {self.tile.rows}×{self.tile.columns} tiles"

    def cost(self, piece: Piece) -> Cost:
        tile, sums = self.tile, piece.sum_type
        whole_runs = all(
            same_bits(operand.dtype, sums) and _along_denser_axis(operand).has_aligned_rows
            for operand in (piece.a, piece.b)
        )
        # The timings are float32's, whose large tile is 128×128×8 and small one 32×32×16.
        large = tile.timing == "large"
        weight = _WEIGHTS[sums] * (tile.rows * tile.columns / 128**2 if large else 1)
        return Cost(
            tile.timing,
            tile_count(piece.problem, tile),
            tile.kernel.resident_blocks,
            terms_per_step=8 if large else 16,
            vector_loads=whole_runs,
            vector_stores=piece.stores_whole_runs,
            weight=weight,
        )

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        return [self.launch(piece, structs.Redo())]

    def launch(self, piece: Piece, redo: structs.Redo) -> Launch:
        arguments = structs.TiledArguments(
            a=operand_struct(piece.a, piece.sum_type),
            b=operand_struct(piece.b, piece.sum_type),
            output=output_struct(piece, piece.stores_whole_runs),
            redo=redo,
            two_level=piece.problem.precision != "reproducible",
            shape=shape_struct(piece, self.tile),
        )
        return Launch(self.tile.kernel, arguments.shape.tiles, arguments)


@dataclass(frozen=True)
class Thin:
    """The rows of `a` are the vectors."""

    tile: ProductKernel
    along_k: bool
    log_threads_along_k: int
    terms_per_step: int

    def describe(self, piece: Piece) -> str:
        return (
            f"{piece.sum_type} multiply-adds, {self.tile.rows} vector(s) to a pass over the matrix"
        )

    def cost(self, piece: Piece) -> Cost:
        sums = piece.sum_type
        return Cost(
            self.tile.timing,
            tile_count(piece.problem, self.tile),
            self.tile.kernel.resident_blocks,
            self.terms_per_step,
            vector_loads=_has_whole_runs(piece.b if self.along_k else piece.b.transposed()),
            vector_stores=piece.c.rows_are_denser,
            weight=_WEIGHTS[sums] ** 0.5,
        )

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        arguments = structs.ThinArguments(
            a=operand_struct(piece.a, piece.sum_type, k_is_inner=True),
            b=operand_struct(piece.b, piece.sum_type, k_is_inner=self.along_k),
            output=output_struct(piece, direct=False),
            log_threads_along_k=self.log_threads_along_k,
            prefetches=piece.b.dtype.itemsize <= 2,
            shape=shape_struct(piece, self.tile),
        )
        return [Launch(self.tile.kernel, arguments.shape.tiles, arguments)]


def thin_methods(piece: Piece) -> Iterator[Thin]:
    """One for each way to spread a block's threads that keeps their loads coalesced."""
    problem, sums, along_k = piece.problem, piece.sum_type, piece.b.rows_are_denser
    vectors = 4 if problem.m > 1 and (sums, 4, along_k) in kernels.THIN else 1
    lines = 8 if sums.itemsize == 4 else 4
    own_rows, own_terms = (lines, RUN) if along_k else (RUN, lines)
    runs = ceil_div(problem.k if along_k else problem.n, RUN)
    most = min((runs - 1).bit_length(), _LOG_THREADS)
    for log_inner in range(min(_LOG_COALESCED_THREADS, most), most + 1):
        log_k = log_inner if along_k else _LOG_THREADS - log_inner
        width = own_rows << _LOG_THREADS - log_k
        tile = ProductKernel(
            kernels.THIN[sums, vectors, along_k], vectors, width, f"thin {vectors}"
        )
        yield Thin(tile, along_k, log_k, own_terms << log_k)


@dataclass(frozen=True)
class Tiny:
    careful: bool  # As a matrix times a vector must be.

    def _tile(self, piece: Piece) -> ProductKernel:
        return ProductKernel(kernels.TINY[piece.sum_type], 1, RUN)

    def describe(self, piece: Piece) -> str:
        return f"{piece.sum_type} multiply-adds, a thread for each {RUN} elements of the result"

    def cost(self, piece: Piece) -> Cost:
        tile = self._tile(piece)
        return Cost(
            "tiny",
            ceil_div(tile_count(piece.problem, tile), THREADS),
            tile.kernel.resident_blocks,
            terms_per_step=RUN,
            vector_loads=_has_whole_runs(piece.b.transposed()),
            vector_stores=piece.stores_whole_runs,
            weight=_WEIGHTS[piece.sum_type] ** 0.5 * (3 if _reads_apart(piece) else 1),
        )

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        problem, tile = piece.problem, self._tile(piece)
        long = problem.k > _LONGEST_CARELESS_K and problem.precision != "reproducible"
        arguments = structs.TinyArguments(
            a=operand_struct(piece.a, piece.sum_type, k_is_inner=True),
            b=operand_struct(piece.b, piece.sum_type, k_is_inner=False),
            output=output_struct(piece, piece.stores_whole_runs),
            careful=self.careful or long,
            shape=shape_struct(piece, tile),
        )
        return [Launch(tile.kernel, ceil_div(arguments.shape.tiles, THREADS), arguments)]


def _reads_apart(piece: Piece) -> bool:
    """Whether neighbouring threads of the tiny kernel touch lines of memory that are far apart."""
    b, c = piece.problem.b, piece.problem.c
    return piece.problem.n > RUN and max(abs(b.column_stride), abs(c.column_stride)) > 32
