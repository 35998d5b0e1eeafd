"""Plans for the portable kernels, which take any types and strides as they lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, UINT8
from tilewise.core.sizes import ceil_div, maximum, minimum, where
from tilewise.gpu import float_float
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import RUN, THREADS, ProductKernel
from tilewise.gpu.products.subproblem import (
    Array,
    Subproblem,
    operand_struct,
    output_struct,
    shape_struct,
    tile_count,
)

_STREAMED = INT8, UINT8, FLOAT16, BFLOAT16
_LOG_THREADS = THREADS.bit_length() - 1
# The bytes that neighbouring threads of the thin kernel cover, for a small and a large matrix.
_SHORTEST_SPAN, _SHORTEST_STREAMED_SPAN = 64, 256
_SECTOR_BYTES = 32
_CACHED_BYTES = 16 << 20
_LONGEST_CARELESS_K = 64
_MOST_LAYERED_RESULTS = 2**18
_MOST_LAYERED_BYTES = 256 << 20  # The thin kernel reads more at the memory's rate.
_FEWEST_FLOAT_FLOAT_BYTES = 2 << 20  # With less, a bare kernel's quick start counts for more.
_SHORTEST_FLOAT_FLOAT_SIDE = 64


def _has_whole_runs(rows: Array) -> bool:
    return rows.row_alignment >= min(16, RUN * rows.dtype.itemsize)


@dataclass(frozen=True)
class Tiled:
    tile: ProductKernel

    def describe(self, subproblem: Subproblem) -> str:
        return f"{subproblem.sum_type} multiply-adds in {self.tile.rows}×{self.tile.columns} tiles"

    def cost(self, subproblem: Subproblem) -> Cost:
        tile, sums = self.tile, subproblem.sum_type
        as_is = subproblem.a.holds(sums) & subproblem.b.holds(sums)
        return Cost(
            tile.row,
            tile_count(subproblem.problem, tile),
            tile.kernel.resident_blocks,
            terms_per_step=tile.depth,
            vector_loads=as_is,
            vector_stores=subproblem.stores_whole_runs,
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        return [self.launch(subproblem, structs.Redo())]

    def launch(self, subproblem: Subproblem, redo: structs.Redo) -> Launch:
        arguments = structs.TiledArguments(
            a=operand_struct(subproblem.a, subproblem.sum_type),
            b=operand_struct(subproblem.b, subproblem.sum_type),
            output=output_struct(subproblem, subproblem.stores_whole_runs),
            redo=redo,
            two_level=subproblem.problem.precision != "reproducible",
            shape=shape_struct(subproblem, self.tile),
        )
        if not arguments.two_level:
            resumed = arguments.output.resumed._replace(data=0)
            output = arguments.output._replace(resumed=resumed)
            arguments = arguments._replace(start=subproblem.resumed, output=output)
        return Launch(self.tile.kernel, arguments.shape.tiles, arguments)


@dataclass(frozen=True)
class Thin:
    """The rows of `a` are the vectors."""

    card: Card
    tile: ProductKernel
    along_k: bool
    log_threads_along_k: int
    terms_per_step: int

    def describe(self, subproblem: Subproblem) -> str:
        sums, vectors = subproblem.sum_type, self.tile.rows
        text = f"{sums} multiply-adds, {vectors} vector(s) to a pass over the matrix"
        is_usual = self._kernel(subproblem) is self.tile.kernel
        return text if is_usual else f"{text}; {float_float.DESCRIPTION}"

    def _kernel(self, subproblem: Subproblem) -> Kernel:
        """The usual one takes a conversion and an addition in float64 for each two terms."""
        usual, b = self.tile.kernel, subproblem.b
        takes_other = usual in kernels.FLOAT_FLOAT_THIN and float_float.is_wanted(
            self.card, 1 / b.dtype.itemsize, is_large=b.size >= _FEWEST_FLOAT_FLOAT_BYTES
        )
        return kernels.FLOAT_FLOAT_THIN[usual] if takes_other else usual

    def _lines(self, subproblem: Subproblem) -> Array:
        return subproblem.b if self.along_k else subproblem.b.transposed()

    def _streams(self, subproblem: Subproblem) -> bool:
        """Whether the kernel's loop for a matrix of narrow values applies."""
        a, b, sums = subproblem.a, self._lines(subproblem), subproblem.sum_type
        narrow = b.dtype in _STREAMED and sums.itemsize == 4 and b.matrix.encoding.plain
        if not narrow or b.matrix.tabled:
            return False
        return a.has_aligned_rows & (a.dtype is b.dtype or a.holds(sums)) & _has_whole_runs(b)

    def _sector_bytes(self, subproblem: Subproblem) -> int:
        """That a block's loads touch in a step. Short lines waste most of each sector."""
        problem, a, b = subproblem.problem, subproblem.a, subproblem.b
        terms, columns = (
            minimum(self.terms_per_step, problem.k),
            minimum(self.tile.columns, problem.n),
        )
        lines, length = (columns, terms) if self.along_k else (terms, columns)
        of_term = where(a.rows_are_denser, a.dtype.itemsize, _SECTOR_BYTES)
        of_vectors = minimum(self.tile.rows, problem.m) * terms * of_term
        return lines * maximum(length * b.dtype.itemsize, 2 * _SECTOR_BYTES) + of_vectors

    def cost(self, subproblem: Subproblem) -> Cost:
        streams = self._streams(subproblem)
        return Cost(
            self.tile.row,
            tile_count(subproblem.problem, self.tile),
            self.tile.kernel.resident_blocks,
            self.terms_per_step,
            vector_loads=_has_whole_runs(self._lines(subproblem)),
            vector_stores=subproblem.c.rows_are_denser,
            scattered=where(streams | subproblem.a.rows_are_denser, False, self.along_k),
            streamed=streams,
            fetched=self._sector_bytes(subproblem),
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        arguments = structs.ThinArguments(
            a=operand_struct(subproblem.a, subproblem.sum_type, k_is_inner=True),
            b=operand_struct(subproblem.b, subproblem.sum_type, k_is_inner=self.along_k),
            output=output_struct(subproblem, direct=False),
            log_threads_along_k=self.log_threads_along_k,
            streams=self._streams(subproblem),
            shape=shape_struct(subproblem, self.tile),
        )
        return [Launch(self._kernel(subproblem), arguments.shape.tiles, arguments)]


def thin_methods(subproblem: Subproblem, card: Card) -> Iterator[Thin]:
    """One for each way to spread a block's threads that keeps their loads coalesced."""
    problem, sums, along_k = (
        subproblem.problem,
        subproblem.sum_type,
        bool(subproblem.b.rows_are_denser),
    )
    vectors = 4 if problem.m > 1 and (sums, 4, along_k) in kernels.THIN else 1
    lines = 8 if sums.itemsize == 4 and vectors == 1 else 4
    own_rows, own_terms = (lines, RUN) if along_k else (RUN, lines)
    runs = ceil_div(problem.k if along_k else problem.n, RUN)
    most = minimum((runs - 1).bit_length(), _LOG_THREADS)
    span = where(subproblem.b.size > _CACHED_BYTES, _SHORTEST_STREAMED_SPAN, _SHORTEST_SPAN)
    least = (span // min(RUN * subproblem.b.dtype.itemsize, _SHORTEST_SPAN)).bit_length() - 1
    for log_inner in range(minimum(least, most), most + 1):
        log_k = log_inner if along_k else _LOG_THREADS - log_inner
        width = own_rows << _LOG_THREADS - log_k
        tile = ProductKernel(
            kernels.THIN[sums, vectors, along_k], vectors, width, kernels.THIN_PRIORS[sums, vectors]
        )
        yield Thin(card, tile, along_k, log_k, own_terms << log_k)


@dataclass(frozen=True)
class Tiny:
    careful: bool  # As a matrix times a vector must be.
    log_threads_along_k: int

    def _tile(self, subproblem: Subproblem) -> ProductKernel:
        return ProductKernel(kernels.TINY[subproblem.sum_type], 1, RUN)

    def _is_scattered(self, subproblem: Subproblem) -> bool:
        a, b, c = subproblem.problem.a, subproblem.problem.b, subproblem.problem.c
        runs = minimum(ceil_div(subproblem.problem.n, RUN), THREADS >> self.log_threads_along_k)
        if self.log_threads_along_k >= 5:
            with_few_runs = maximum(abs(a.column_stride), abs(b.row_stride))
        else:
            with_few_runs = maximum(abs(a.row_stride), abs(b.column_stride))
        with_many = maximum(abs(b.column_stride), abs(c.column_stride))
        return where(runs >= 8, with_many, with_few_runs) > _SHORTEST_SPAN

    def _sector_bytes(self, subproblem: Subproblem) -> int:
        """Of `b`, that a block touches in a step."""
        problem, size = subproblem.problem, subproblem.b.dtype.itemsize
        terms = minimum(RUN << self.log_threads_along_k, problem.k)
        columns = minimum(RUN * THREADS >> self.log_threads_along_k, problem.n)
        by_rows = terms * maximum(columns * size, _SECTOR_BYTES)
        by_columns = columns * maximum(terms * size, _SECTOR_BYTES)
        return where(subproblem.b.rows_are_denser, by_columns, by_rows)

    def _blocks(self, subproblem: Subproblem) -> int:
        runs = tile_count(subproblem.problem, self._tile(subproblem))
        return ceil_div(runs, THREADS >> self.log_threads_along_k)

    def describe(self, subproblem: Subproblem) -> str:
        threads = 1 << self.log_threads_along_k
        return f"{subproblem.sum_type} multiply-adds, {threads} thread(s) to {RUN} results"

    def cost(self, subproblem: Subproblem) -> Cost:
        tile = self._tile(subproblem)
        return Cost(
            kernels.TINY_ROWS[subproblem.sum_type, bool(self.log_threads_along_k)],
            self._blocks(subproblem),
            tile.kernel.resident_blocks,
            terms_per_step=RUN << self.log_threads_along_k,
            vector_loads=_has_whole_runs(subproblem.b.transposed()),
            vector_stores=subproblem.stores_whole_runs,
            scattered=self._is_scattered(subproblem),
            fetched=self._sector_bytes(subproblem),
            turned=abs(subproblem.problem.c.column_stride) > _SHORTEST_SPAN,
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        problem, tile = subproblem.problem, self._tile(subproblem)
        long = problem.precision != "reproducible" and problem.k > _LONGEST_CARELESS_K
        arguments = structs.TinyArguments(
            a=operand_struct(subproblem.a, subproblem.sum_type, k_is_inner=True),
            b=operand_struct(subproblem.b, subproblem.sum_type, k_is_inner=False),
            output=output_struct(subproblem, subproblem.stores_whole_runs),
            careful=self.log_threads_along_k > 0 or self.careful or long,
            log_runs=_LOG_THREADS - self.log_threads_along_k,
            shape=shape_struct(subproblem, tile),
        )
        return [Launch(tile.kernel, self._blocks(subproblem), arguments)]


def float64_slows_tiny(subproblem: Subproblem, card: Card) -> bool:
    """For a large matrix times a vector. The cost model does not count the totals' float64."""
    problem = subproblem.problem
    may_be_thin = subproblem.sum_type is FLOAT32 and problem.precision != "reproducible"
    if not (may_be_thin and float_float.is_considered(card) and 1 in (problem.m, problem.n)):
        return False
    # A thread adds up a whole run of columns, even if the result has only one.
    matrix, per_term = (subproblem.b, 1) if problem.m == 1 else (subproblem.a, RUN)
    side, size = problem.m * problem.n, matrix.dtype.itemsize
    return (
        minimum(side, problem.k) >= _SHORTEST_FLOAT_FLOAT_SIDE
        and side * problem.k * size >= _FEWEST_FLOAT_FLOAT_BYTES
        and float_float.is_wanted(card, per_term / size)
    )


def tiny_methods(subproblem: Subproblem, careful: bool) -> Iterator[Tiny]:
    yield Tiny(careful, 0)
    problem = subproblem.problem
    has_few_results = problem.batch_size * problem.m * problem.n <= _MOST_LAYERED_RESULTS
    if problem.precision != "reproducible" and has_few_results & (
        subproblem.traffic <= _MOST_LAYERED_BYTES
    ):
        most = (
            minimum((ceil_div(problem.k, RUN) - 1).bit_length(), _LOG_THREADS) if problem.k else 0
        )
        yield from (Tiny(careful, log) for log in range(maximum(most - 3, 1), most + 1))
