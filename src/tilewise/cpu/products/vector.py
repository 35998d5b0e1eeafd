"""Plans for a matrix times a vector, whose error must not grow with K.

The kernels see the vector on the left, so the matrix is k×n. native/gemm/vector.cpp has the loops.
"""

import math
from typing import NamedTuple

from tilewise.core.dtypes import FLOAT32, INT8, DType, Kind
from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div, maximum, minimum
from tilewise.cpu.encoding import encode_product
from tilewise.cpu.machine import ISA_NUMBERS
from tilewise.cpu.products.route import holds, orientations
from tilewise.cpu.products.schedule import CYCLES_WORTH_A_THREAD, CYCLES_WORTH_THE_GIL, even_part

_MOST_PLAIN_TERMS = 4  # So few stay within 4u on any kernel.
_CYCLES_PER_BYTE = 0.08  # Of the matrix, in the accumulator's type.
_CYCLES_PER_ITEM = 50

_MOST_RESULT_BYTES = 32 << 10  # Of a task, so that its totals stay in the cache.
_DEPTH_WORTH_A_PART = 256
_COLUMNS_WORTH_FINISHING = 512
_DOT_BYTES = 32 << 10  # Of a column, in a block.
_DOT_COLUMNS = 4
_STREAMED_ROWS = 8
_BLOCK_BYTES = 16 << 10


class VectorSchedule(NamedTuple):
    """native/gemm/vector.h explains the fields."""

    dot: bool
    element: DType
    packs_vector: bool
    packs_matrix: bool
    task_items: int
    task_columns: int
    task_depth: int
    block_columns: int
    block_depth: int
    threads: int
    brief: bool  # The call keeps the GIL.


def needs_compensation(problem: Product) -> bool:
    return (
        1 in (problem.m, problem.n)
        and problem.k > _MOST_PLAIN_TERMS
        and problem.accumulator.kind >= Kind.FLOAT
        and problem.c.dtype.itemsize > 2
        and problem.precision != "reproducible"
        and not (problem.resumed or problem.a.coding or problem.b.coding)
    )


class VectorPlan(NativePlan):
    def __init__(self, problem: Product, isa: str, threads: int) -> None:
        problem, self._swapped = next(way for way in orientations(problem) if way[0].m == 1)
        self._problem, self._isa = problem, isa
        matrix, accumulator = problem.b, problem.accumulator
        self._dot = problem.n == 1 or 0 < abs(matrix.row_stride) <= abs(matrix.column_stride)
        self._element = INT8 if matrix.dtype is INT8 and accumulator is FLOAT32 else accumulator
        item_bytes = problem.n * problem.k * accumulator.itemsize
        self._cycles = problem.batch_size * (_CYCLES_PER_ITEM + item_bytes * _CYCLES_PER_BYTE)
        self.schedule = self._schedule(threads if self._cycles >= 2 * CYCLES_WORTH_A_THREAD else 1)

    def _task(self, workers: int) -> tuple[int, int, int]:
        """Its items, its columns and its depth."""
        problem = self._problem
        items, n, k = problem.batch_size, problem.n, problem.k
        pieces = minimum(workers, ceil_div(4 * workers, items))
        # Threads do best to take whole runs of the matrix: columns for dot products, else rows.
        cuts_k = n < 4 * _DOT_COLUMNS * pieces or (
            not self._dot and k >= _DEPTH_WORTH_A_PART * pieces
        )
        most = minimum(
            ceil_div(n, 1 if cuts_k else pieces),
            _MOST_RESULT_BYTES // problem.accumulator.itemsize,
        )
        columns = minimum(n, even_part(n, most, _DOT_COLUMNS))
        if (bands := ceil_div(n, columns)) < pieces:
            return 1, columns, ceil_div(k, pieces // bands)
        together = minimum(ceil_div(items, 4 * workers), ceil_div(_COLUMNS_WORTH_FINISHING, n))
        evenly_spaced = problem.batch and not problem.c.tabled
        return minimum(together, problem.batch[-1].size) if evenly_spaced else 1, columns, k

    def _block(self, columns: int, depth: int, reads_once: bool) -> tuple[int, int]:
        """Its columns and its depth. A block that is packed, or read twice, stays in the cache."""
        size = self._problem.accumulator.itemsize
        if self._dot:
            depth = minimum(depth, _DOT_BYTES // size)
            most = 16 * _BLOCK_BYTES if reads_once else _BLOCK_BYTES
            return minimum(
                columns, _DOT_COLUMNS * ceil_div(most, _DOT_COLUMNS * depth * size)
            ), depth
        if not reads_once:
            columns = minimum(columns, _BLOCK_BYTES // (_STREAMED_ROWS * size))
        # With long rows of float32 the memory is the limit, and it is quicker with fewer streams.
        memory_bound = self._element is FLOAT32 and columns * size >= _BLOCK_BYTES
        least = _STREAMED_ROWS // 2 if memory_bound else _STREAMED_ROWS
        return columns, minimum(depth, maximum(least, _BLOCK_BYTES // (columns * size) // 2 * 2))

    def _schedule(self, threads: int) -> VectorSchedule:
        vector, matrix, accumulator = self._problem.a, self._problem.b, self._problem.accumulator
        is_complex = accumulator.kind is Kind.COMPLEX
        packs_vector = not holds(vector, accumulator) or (
            self._dot and (is_complex or vector.column_stride != accumulator.itemsize)
        )
        inner_stride = matrix.row_stride if self._dot else matrix.column_stride
        packs_matrix = not holds(matrix, self._element) or inner_stride != self._element.itemsize
        workers = maximum(1, minimum(threads, math.floor(self._cycles / CYCLES_WORTH_A_THREAD)))
        items, columns, depth = self._task(workers)
        return VectorSchedule(
            *(self._dot, self._element, packs_vector, packs_matrix),
            *(items, columns, depth),
            *self._block(columns, depth, reads_once=not (packs_matrix or is_complex)),
            threads=threads if workers > 1 else 1,
            brief=(workers == 1) & (self._cycles < CYCLES_WORTH_THE_GIL),
        )

    def encode(self) -> Encoded:
        problem = encode_product(self._problem)
        return PlanKind.VECTOR, ISA_NUMBERS[self._isa], self._swapped, problem, self.schedule

    def describe(self) -> list[str]:
        schedule = self.schedule
        totals = (
            "compensated float64" if self._problem.accumulator.real_itemsize == 8 else "float64"
        )
        form = "dot products" if schedule.dot else "outer products"
        parts = ceil_div(self._problem.k, schedule.task_depth)
        threads = "one thread" if schedule.threads == 1 else f"{schedule.threads} threads"
        return [
            f"kernel: {self._isa} matrix times vector ({form} into {totals} totals)",
            "the matrix is " + ("packed" if schedule.packs_matrix else "read in place"),
            threads + f", with K in {parts} parts" * (parts > 1),
        ]
