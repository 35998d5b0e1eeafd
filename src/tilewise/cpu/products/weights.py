"""Few rows times weights: a `b` whose columns run along K. native/gemm/weights.h has the idea."""

import math
from typing import NamedTuple

from tilewise.core import formats
from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, where
from tilewise.cpu.machine import ISA_NUMBERS
from tilewise.cpu.products.kernels import Kernel
from tilewise.cpu.products.methods import ALWAYS, usable_kernels
from tilewise.cpu.products.route import orientations
from tilewise.cpu.products.schedule import (
    CYCLES_WORTH_A_THREAD,
    CYCLES_WORTH_THE_GIL,
    Schedule,
    encode_route,
)

# The values of `enum class Weight`, which starts with the formats.
_FLOAT8 = {format.dtype: format.code for format in (formats.E4M3, formats.E5M2)}
_WIDER = {FLOAT16: 5, BFLOAT16: 6, FLOAT32: 7}

MOST_ROWS = 96
_MOST_PACKED = 2 << 20  # Bytes of `a`, as float32.
_LONGEST_K = 1 << 16  # A panel's scales are gathered at once.
_LEAST_COLUMNS = 8
_WIDEST_PANEL = 64
_DECODE_CYCLES = 0.2  # For each weight.


class Weights(NamedTuple):
    """A route, like those of route.py."""

    kernel: Kernel
    problem: Product
    swapped: bool
    weight: int

    @property
    def total_cycles(self) -> float:
        problem = self.problem
        each = _DECODE_CYCLES + problem.m * self.kernel.cycles / self.kernel.lanes
        return problem.batch_size * problem.n * problem.k * each

    def schedule(self, threads: int) -> Schedule:
        problem, cycles = self.problem, self.total_cycles
        workers = maximum(1, minimum(threads, math.floor(cycles / CYCLES_WORTH_A_THREAD)))
        # A task's first panel is not fetched ahead, so tasks are few unless they are long.
        tasks = workers * where(cycles > 100 * workers * CYCLES_WORTH_A_THREAD, 4, 1)
        pieces = ceil_div(where(workers > 1, tasks, 1), problem.batch_size)
        columns = round_up(ceil_div(problem.n, pieces), _WIDEST_PANEL)
        items = ceil_div(problem.batch_size, 4 * workers)
        rows = ceil_div(problem.m, ceil_div(problem.m, _MOST_PACKED // (4 * problem.k)))
        return Schedule(
            *(True, True, False, False, False),
            *(items, rows, columns, problem.k, problem.k, columns, rows, rows),
            threads=where(workers > 1, threads, 1),
            brief=(workers == 1) & (cycles < CYCLES_WORTH_THE_GIL),
        )

    def __str__(self) -> str:
        b = self.problem.b
        name = b.coding.format if b.coding else b.dtype
        return f"{self.kernel}, on panels of {name} that are read once and decoded in the cache"


def _weight_of(problem: Product) -> int | None:
    b, coding = problem.b, problem.b.coding
    if coding:
        whole_chunks = coding.block_rows % coding.format.per_chunk == 0
        fits = not coding.packs_rows and (whole_chunks | (coding.block_rows >= problem.k))
        return coding.format.code if fits else None
    # Wider floats have quicker kernels where the order is free, and the usual ones for more rows.
    ordered = problem.precision == "reproducible"
    weight = _FLOAT8.get(b.dtype, _WIDER.get(b.dtype) if ordered else None)
    fits = weight is not None and b.encoding.plain and b.row_stride == b.dtype.itemsize
    return weight if fits else None


def find_weights(problem: Product, isa: str) -> Weights | None:
    """The route, if the product is of this kind in either orientation."""
    if problem.accumulator is not FLOAT32 or problem.resumed:
        return None
    for way, swapped in orientations(problem):
        if (weight := _weight_of(way)) is None:
            continue
        wide = way.n >= maximum(_LEAST_COLUMNS, minimum(way.m, _WIDEST_PANEL))
        if wide & (way.m <= MOST_ROWS) & (way.k >= 64) & (way.k <= _LONGEST_K):
            usable = (each for each in usable_kernels(way, isa) if each.group == 1 and not each.dot)
            return Weights(min(usable, key=lambda each: each.cycles), way, swapped, weight)
    return None


class WeightsPlan(NativePlan):
    def __init__(self, route: Weights, isa: str, threads: int) -> None:
        self.route, self._isa, self.schedule = route, isa, route.schedule(threads)

    def encode(self) -> Encoded:
        route, schedule = self.route, self.schedule
        encoded = encode_route(route.kernel, route.swapped, route.problem, schedule, route.weight)
        routes = [(ALWAYS.encode(), encoded, False)]
        return PlanKind.PRODUCT, ISA_NUMBERS[self._isa], routes, [], 1, schedule.brief

    def describe(self) -> list[str]:
        schedule = self.schedule
        threads = "one thread" if schedule.threads == 1 else f"{schedule.threads} threads"
        return [f"kernel: {self.route}", f"{threads}, in tasks of {schedule.task_columns} columns"]
