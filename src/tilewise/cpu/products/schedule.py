"""Cuts a product into tasks for the threads, and a task into blocks for the caches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tilewise.core.dtypes import Kind
from tilewise.core.plan import Encoded
from tilewise.core.problem import Product
from tilewise.core.sizes import (
    ceil_div,
    gcd,
    index_of_least,
    maximum,
    minimum,
    round_up,
    subroutine,
)
from tilewise.cpu.encoding import encode_product
from tilewise.cpu.machine import ISA_NUMBERS
from tilewise.cpu.products.kernels import Kernel
from tilewise.cpu.products.route import Route

CYCLES_WORTH_A_THREAD = 20_000
CYCLES_WORTH_THE_GIL = 30_000  # Getting it back can take far longer than a short product.
_MOST_CYCLES_IN_A_GROUP = 20_000_000  # Of items of a batch.
_MERGE_CYCLES = 4_000
_STREAM_START_CYCLES = 150
_CYCLES_WORTH_BALANCING = 2_000_000
_BALANCE_ALLOWANCE = 1.01  # Finer tasks also read A more often, which their cycles leave out.

# Bytes of memory: for each thread's packed rows and unfinished sums, and for all partial results.
_MOST_PACKED = 2 << 20
_MOST_SUMS = 2 << 20
_MOST_PARTIALS = 8 << 20

# A virtual machine may hide that two threads share a cache, and larger blocks gain nothing.
_MOST_CACHED = 512 << 10

_STREAMED_ROWS = 8  # Of B, side by side, when it is read only once.
_STREAMED_BYTES = 16 << 10
_LIKELY_CACHED = 2 << 20


class Schedule(NamedTuple):
    """native/gemm/plan.h explains the fields."""

    packs_a: bool
    packs_b: bool
    direct: bool
    symmetric: bool
    stacked: bool
    task_items: int
    task_rows: int
    task_columns: int
    task_depth: int
    block_depth: int
    block_columns: int
    strip_rows: int
    pack_rows: int
    threads: int
    brief: bool  # The call keeps the GIL.


def encode_route(
    kernel: Kernel, swapped: bool, problem: Product, schedule: Schedule, weight: int | None = None
) -> Encoded:
    way = swapped, ISA_NUMBERS[kernel.isa], kernel.index, weight is not None and (True, weight)
    return way, encode_product(problem), schedule[:-1]


class _Cut(NamedTuple):
    """The sides of one task."""

    rows: int
    columns: int
    depth: int


def even_part(size: int, most: int, unit: int) -> int:
    """The size of equal parts, as few as possible, that are at most about `most`."""
    return _share(size, ceil_div(size, maximum(most // unit, 1) * unit), unit)


def _share(size: int, parts: int, unit: int) -> int:
    return round_up(ceil_div(size, parts), unit)


def _column_unit(route: Route) -> int:
    return route.kernel.columns if route.kernel.dot else route.kernel.columns // route.parts


def _b_lies_in_rows(problem: Product) -> bool:
    return abs(problem.b.column_stride) <= abs(problem.b.row_stride)


def _b_is_large(problem: Product) -> bool:
    return problem.k * abs(problem.b.row_stride) > _LIKELY_CACHED


def _streams_b(route: Route, cut: _Cut) -> bool:
    """Whether A has so few rows that B is best read just once, a few of its rows at a time."""
    kernel = route.kernel
    few_rows = cut.rows <= kernel.rows * (1 if route.packs_b else 2)
    return few_rows and not kernel.dot and kernel.padded == 1 and _b_lies_in_rows(route.problem)


def _blocks(route: Route, cut: _Cut, l2_size: int) -> tuple[int, int]:
    """The depth and the columns of a block of B."""
    kernel, problem = route.kernel, route.problem
    most_depth = kernel.block_steps * kernel.group // route.parts
    word = kernel.lane.itemsize * route.parts
    cache = minimum(l2_size // 2, _MOST_CACHED)
    row_bytes = 8192 if route.direct else 2048  # Sums in a buffer should stay in the cache.
    if kernel.dot:
        most_depth = minimum(most_depth, cache // (cut.columns * word * route.parts) * kernel.group)
    elif _streams_b(route, cut):
        cache, row_bytes = _STREAMED_BYTES * (1 if route.packs_b else 4), 8192
        rows = _STREAMED_BYTES // maximum(abs(problem.b.row_stride), cut.columns * word)
        least = _STREAMED_ROWS * (kernel.group if route.packs_b or _b_is_large(problem) else 4)
        most_depth = minimum(most_depth, maximum(rows, least))
    elif cut.rows <= 64 and cut.columns >= 512 and kernel.padded == 1 and _b_lies_in_rows(problem):
        # Reading B is much of the work, and goes faster in long runs.
        most_depth //= 4
    depth = even_part(cut.depth, most_depth, kernel.group * kernel.padded)
    line_bytes = ceil_div(depth, kernel.group) * word * route.parts
    most_columns = minimum(cache // line_bytes, row_bytes // word)
    return depth, even_part(cut.columns, most_columns, _column_unit(route))


def _fits_memory(route: Route, cut: _Cut, l2_size: int) -> bool:
    depth, columns = _blocks(route, cut, l2_size)
    word = route.kernel.lane.itemsize * route.parts
    packed = cut.rows * round_up(depth * word // route.kernel.group, 64)
    keeps_a = route.packs_a and columns < cut.columns
    keeps_sums = (
        not route.direct and depth < cut.depth and route.problem.accumulator.kind >= Kind.FLOAT
    )
    return not (keeps_a and packed > _MOST_PACKED) and not (
        keeps_sums and cut.rows * cut.columns * word > _MOST_SUMS
    )


def _divisors(number: int) -> list[int]:
    return [factor for factor in range(1, number + 1) if number % factor == 0]


def _depth_cuts(route: Route, pieces: int) -> Iterator[tuple[int, int]]:
    """Each number of parts that K may be cut into, with their depth."""
    problem = route.problem
    depth = maximum(problem.k, 1)
    yield 1, depth
    if problem.precision == "reproducible":
        return
    partial = problem.batch_size * problem.m * problem.n * problem.accumulator.itemsize
    for parts in _divisors(pieces)[1:]:
        if parts * partial <= _MOST_PARTIALS and depth >= 64 * parts:
            yield parts, _share(depth, parts, 16 * route.kernel.group)


def _task_cycles(route: Route, cut: _Cut) -> float:
    problem, cycles = route.problem, route.cycles(*cut)
    if cut.depth < problem.k:
        # The parts are merged row by row, so few rows leave most threads waiting.
        rows = maximum(cut.rows, ceil_div(problem.k, cut.depth))
        cycles += _MERGE_CYCLES + rows * cut.columns * problem.accumulator.itemsize / 3
    if cut.columns < problem.n and _streams_b(route, cut) and _b_is_large(problem):
        cycles += cut.depth * _STREAM_START_CYCLES
    return cycles


def _rectangles(route: Route, pieces: int, l2_size: int) -> _Cut:
    """The quickest cut of one product into this many tasks, or a multiple if memory needs it."""
    m, n = route.problem.m, route.problem.n

    def cut(down: int, across: int, depth: int) -> _Cut:
        unit = route.kernel.lanes // route.parts if route.kernel.padded == 1 else 32
        columns = _share(n, across, 1 if route.kernel.dot else unit)
        return _Cut(minimum(m, _share(m, down, route.kernel.rows)), minimum(n, columns), depth)

    grids = [
        (down, pieces // parts // down, depth)
        for parts, depth in _depth_cuts(route, pieces)
        for down in _divisors(pieces // parts)
    ]
    down, across, depth = grids[index_of_least([_task_cycles(route, cut(*g)) for g in grids])]
    while not _fits_memory(route, best := cut(down, across, depth), l2_size):
        if best.rows >= best.columns or best.rows > 1024:
            down *= 2
        else:
            across *= 2
    return best


def _balanced_rectangles(route: Route, pieces: int, l2_size: int) -> _Cut:
    """Cores differ in speed and are shared, so long tasks are cut further while that is cheap."""

    def cycles_per_step(cut: _Cut) -> float:
        return _task_cycles(route, cut) / math.prod(cut)

    best = _rectangles(route, pieces, l2_size)
    allowed = _BALANCE_ALLOWANCE * cycles_per_step(best)
    for factor in (2, 4):
        if _task_cycles(route, best) < _CYCLES_WORTH_BALANCING:
            break
        finer = _rectangles(route, factor * pieces, l2_size)
        if cycles_per_step(finer) <= allowed:
            best = finer
    return best


def _squares(route: Route, pieces: int, l2_size: int) -> _Cut:
    """The quickest cut of a lower triangle. A square on the diagonal is about half a task."""
    n = route.problem.n

    def waves(cut: _Cut) -> float:
        parts, sides = ceil_div(maximum(route.problem.k, 1), cut.depth), ceil_div(n, cut.rows)
        whole, halves = parts * sides * (sides - 1) // 2, parts * sides
        halves = maximum(0, halves - 2 * (-whole % pieces))
        return ceil_div(whole, pieces) + 0.55 * ceil_div(halves, pieces)

    cuts = []
    for _, depth in _depth_cuts(route, pieces):
        least = 1
        while not _fits_memory(route, _Cut(side := ceil_div(n, least), side, depth), l2_size):
            least *= 2
        for sides in range(least, least + 2 * math.isqrt(2 * pieces) if pieces > 1 else least + 1):
            side = minimum(n, _share(n, sides, maximum(_column_unit(route), 8)))
            cuts.append(_Cut(side, side, depth))
    return cuts[index_of_least([waves(cut) * _task_cycles(route, cut) for cut in cuts])]


def make_schedule(route: Route, threads: int, symmetric: bool, l2_size: int) -> Schedule:
    return Schedule(*_schedule(route, threads, symmetric, l2_size))


@subroutine
def _schedule(route: Route, threads: int, symmetric: bool, l2_size: int) -> Schedule:
    problem, kernel = route.problem, route.kernel
    items, cycles = problem.batch_size, route.total_cycles
    workers = maximum(1, minimum(threads, math.floor(cycles / CYCLES_WORTH_A_THREAD)))
    whole_items = route.stacked or items >= 4 * workers
    pieces = 1 if whole_items else workers // gcd(workers, items)
    symmetric &= not route.stacked
    if symmetric:
        cut = _squares(route, pieces, l2_size)
    elif workers > 1:
        cut = _balanced_rectangles(route, pieces, l2_size)
    else:
        cut = _rectangles(route, 1, l2_size)

    task_items = 1
    if cut[:2] == (problem.m, problem.n):
        groups = round_up(math.ceil(cycles / _MOST_CYCLES_IN_A_GROUP), workers)
        task_items = ceil_div(items, groups) if pieces == 1 else 1

    depth, columns = _blocks(route, cut, l2_size)
    # A strip is worth a call, yet stays in the cache on its way from packing to finishing.
    strip_bytes = kernel.lane.itemsize * route.parts * (depth // kernel.group + columns)
    strip_rows = kernel.rows * maximum(1, minimum(16, (48 << 10) // (strip_bytes * kernel.rows)))
    pack_rows = strip_rows
    if route.packs_a & (abs(problem.a.column_stride) > abs(problem.a.row_stride)):
        # Such an A is read across its rows, so short packs would use little of each page.
        pack_rows = round_up(minimum(cut.rows, maximum(48, (192 << 10) // strip_bytes)), strip_rows)
    return Schedule(
        *(route.packs_a, route.packs_b, route.direct, symmetric, route.stacked),
        *(task_items, *cut, depth, columns, strip_rows, pack_rows),
        threads=threads if workers > 1 else 1,
        brief=(workers == 1) & (cycles < CYCLES_WORTH_THE_GIL),
    )
