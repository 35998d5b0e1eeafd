"""Plans for the portable kernels, which take any types and strides as they lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewise.dtypes import (
    BFLOAT16,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    UINT8,
    UINT32,
    UINT64,
)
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
    shape_struct,
    tile_count,
)

# The time of a multiply-add beside float32's.
_WEIGHTS = {FLOAT32: 1, UINT32: 1.6, FLOAT64: 2, COMPLEX64: 4, UINT64: 6, COMPLEX128: 8}
_STREAMED = INT8, UINT8, FLOAT16, BFLOAT16
_STREAMING_WEIGHT = 0.5
_SCATTERED_WEIGHT = 3  # Where neighbouring threads touch lines of memory that are far apart.
_LOG_THREADS = THREADS.bit_length() - 1
# The bytes that neighbouring threads of the thin kernel cover, for a small and a large matrix.
_SHORTEST_SPAN, _SHORTEST_STREAMED_SPAN = 64, 256
_CACHED_BYTES = 16 << 20
_LONGEST_CARELESS_K = 64
_MOST_LAYERED_RESULTS = 2**18


def _has_whole_runs(rows: Array) -> bool:
    return rows.row_alignment >= min(16, RUN * rows.dtype.itemsize)


@dataclass(frozen=True)
class Tiled:
    tile: ProductKernel

    def describe(self, piece: Piece) -> str:
        return f"{piece.sum_type} multiply-adds in {self.tile.rows}×{self.tile.columns} tiles"

    def cost(self, piece: Piece) -> Cost:
        tile, sums = self.tile, piece.sum_type
        as_is = all(operand.holds(sums) for operand in (piece.a, piece.b))
        # The timings are float32's, whose large tile is 128×128×8 and small one 32×32×16.
        large = tile.timing == "large"
        weight = _WEIGHTS[sums] * (tile.rows * tile.columns / 128**2 if large else 1)
        return Cost(
            tile.timing,
            tile_count(piece.problem, tile),
            tile.kernel.resident_blocks,
            terms_per_step=8 if large else 16,
            vector_loads=as_is,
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
        if not arguments.two_level:
            arguments.start, arguments.output.earlier = piece.earlier, 0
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

    def _lines(self, piece: Piece) -> Array:
        return piece.b if self.along_k else piece.b.transposed()

    def _streams(self, piece: Piece) -> bool:
        """Whether the kernel's loop for a matrix of narrow values applies."""
        a, b, sums = piece.a, self._lines(piece), piece.sum_type
        narrow = b.dtype in _STREAMED and sums.itemsize == 4 and b.matrix.encoding.plain
        vectors = a.has_aligned_rows and (a.dtype is b.dtype or a.holds(sums))
        return narrow and vectors and _has_whole_runs(b) and not b.matrix.tabled

    def _load_weight(self, piece: Piece) -> float:
        if self._streams(piece):
            return _STREAMING_WEIGHT
        return _SCATTERED_WEIGHT if self.along_k and not piece.a.rows_are_denser else 1

    def cost(self, piece: Piece) -> Cost:
        sums = piece.sum_type
        return Cost(
            self.tile.timing,
            tile_count(piece.problem, self.tile),
            self.tile.kernel.resident_blocks,
            self.terms_per_step,
            vector_loads=_has_whole_runs(self._lines(piece)),
            vector_stores=piece.c.rows_are_denser,
            weight=_WEIGHTS[sums] ** 0.5 * self._load_weight(piece),
        )

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        arguments = structs.ThinArguments(
            a=operand_struct(piece.a, piece.sum_type, k_is_inner=True),
            b=operand_struct(piece.b, piece.sum_type, k_is_inner=self.along_k),
            output=output_struct(piece, direct=False),
            log_threads_along_k=self.log_threads_along_k,
            streams=self._streams(piece),
            shape=shape_struct(piece, self.tile),
        )
        return [Launch(self.tile.kernel, arguments.shape.tiles, arguments)]


def thin_methods(piece: Piece) -> Iterator[Thin]:
    """One for each way to spread a block's threads that keeps their loads coalesced."""
    problem, sums, along_k = piece.problem, piece.sum_type, piece.b.rows_are_denser
    vectors = 4 if problem.m > 1 and (sums, 4, along_k) in kernels.THIN else 1
    lines = 8 if sums.itemsize == 4 and vectors == 1 else 4
    own_rows, own_terms = (lines, RUN) if along_k else (RUN, lines)
    runs = ceil_div(problem.k if along_k else problem.n, RUN)
    most = min((runs - 1).bit_length(), _LOG_THREADS)
    span = _SHORTEST_STREAMED_SPAN if piece.b.size > _CACHED_BYTES else _SHORTEST_SPAN
    least = (span // min(RUN * piece.b.dtype.itemsize, _SHORTEST_SPAN)).bit_length() - 1
    for log_inner in range(min(least, most), most + 1):
        log_k = log_inner if along_k else _LOG_THREADS - log_inner
        width = own_rows << _LOG_THREADS - log_k
        tile = ProductKernel(
            kernels.THIN[sums, vectors, along_k], vectors, width, f"thin {vectors}"
        )
        yield Thin(tile, along_k, log_k, own_terms << log_k)


@dataclass(frozen=True)
class Tiny:
    careful: bool  # As a matrix times a vector must be.
    log_threads_along_k: int

    def _tile(self, piece: Piece) -> ProductKernel:
        return ProductKernel(kernels.TINY[piece.sum_type], 1, RUN)

    def _is_scattered(self, piece: Piece) -> bool:
        a, b, c = piece.problem.a, piece.problem.b, piece.problem.c
        runs = min(ceil_div(piece.problem.n, RUN), THREADS >> self.log_threads_along_k)
        if runs >= 8:
            strides = b.column_stride, c.column_stride
        elif self.log_threads_along_k >= 5:
            strides = a.column_stride, b.row_stride
        else:
            strides = a.row_stride, b.column_stride
        return max(map(abs, strides)) > _SHORTEST_SPAN

    def _blocks(self, piece: Piece) -> int:
        runs = tile_count(piece.problem, self._tile(piece))
        return ceil_div(runs, THREADS >> self.log_threads_along_k)

    def describe(self, piece: Piece) -> str:
        threads = 1 << self.log_threads_along_k
        return f"{piece.sum_type} multiply-adds, {threads} thread(s) to {RUN} results"

    def cost(self, piece: Piece) -> Cost:
        tile = self._tile(piece)
        return Cost(
            "tiny in layers" if self.log_threads_along_k else "tiny",
            self._blocks(piece),
            tile.kernel.resident_blocks,
            terms_per_step=RUN << self.log_threads_along_k,
            vector_loads=_has_whole_runs(piece.b.transposed()),
            vector_stores=piece.stores_whole_runs,
            weight=_WEIGHTS[piece.sum_type] ** 0.5
            * (_SCATTERED_WEIGHT if self._is_scattered(piece) else 1),
        )

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        problem, tile = piece.problem, self._tile(piece)
        long = problem.k > _LONGEST_CARELESS_K and problem.precision != "reproducible"
        arguments = structs.TinyArguments(
            a=operand_struct(piece.a, piece.sum_type, k_is_inner=True),
            b=operand_struct(piece.b, piece.sum_type, k_is_inner=False),
            output=output_struct(piece, piece.stores_whole_runs),
            careful=self.careful or long or self.log_threads_along_k > 0,
            log_runs=_LOG_THREADS - self.log_threads_along_k,
            shape=shape_struct(piece, tile),
        )
        return [Launch(tile.kernel, self._blocks(piece), arguments)]


def tiny_methods(piece: Piece, careful: bool) -> Iterator[Tiny]:
    yield Tiny(careful, 0)
    problem = piece.problem
    if (
        problem.precision != "reproducible"
        and problem.batch_size * problem.m * problem.n <= _MOST_LAYERED_RESULTS
    ):
        most = min((ceil_div(problem.k, RUN) - 1).bit_length(), _LOG_THREADS) if problem.k else 0
        yield from (Tiny(careful, log) for log in range(max(most - 3, 1), most + 1))
