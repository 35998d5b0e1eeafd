"""Plans for reductions. They depend on the shape and strides alone, and so do the result's bits.

A tile holds `groups × columns` outputs. Each of its rows adds `fold` terms to each of them.
native/reduce/lanes.cpp says how that serves every layout.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Axis, Method, Reduction, Term, count, nests, spacing
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, where
from tilewise.cpu.machine import ISA_NUMBERS, Description
from tilewise.cpu.tiling import (
    BRIEF_ELEMENTS,
    COLUMN,
    ELEMENTS_PER_TASK,
    FOLD,
    GROUP,
    ONCE,
    Input,
    Side,
    kernel_isa,
    widen,
)

# In lanes. Their sums should stay in the cache, but long rows stream from memory faster.
_WIDEST_TILE = 4096
_NARROWEST_FOLD, _WIDEST_FOLD = 1024, 4096
_WIDEST_GROUP = 512
_NARROWEST_TILE = 8

_LONGEST_SHORT_ROW = 4096
_SHORT_ROWS_TILE = 8000  # In terms. A power of two would put its quarters in one set of the cache.
_MOST_GROUPS = 1000
_GROUPS_AT_ONCE = 4

_ROWS_PER_PASS = 8
_ROWS_PER_SLICE = 64  # At least, so that folding and merging cost little.
_ENOUGH_TASKS = 256
_RESULT_BYTES_PER_TASK = 4 << 20

_EXACT_RUN = 1024
_EXACT_COLUMNS = 16
_MERGED_COLUMNS = 512

# For native/reduce/moments.cpp.
_SAMPLE_RUN = 1 << 13
_SHORTEST_SAMPLE_RUN = {Method.MOMENTS: 24, Method.WIDE_MOMENTS: 96}
_NARROWEST_SAMPLE_FOLD, _WIDEST_SAMPLE_FOLD = 64, 2048
_WIDEST_GATHER = 256
_SAMPLE_ROWS_PER_SLICE = 1024  # Each lane ends with a merge, which takes a division.
_ENOUGH_SAMPLE_TASKS, _NARROWEST_SHARED_TILE = 32, 1024


class _Sides(NamedTuple):
    groups: Axis = ONCE
    fold: Axis = ONCE
    columns: Axis = ONCE


class Tiling(NamedTuple):
    x: Input
    y: Input
    start: tuple[int, ...]
    groups: Side
    fold: Side
    columns: Side
    tiles: list[Axis]
    rows: list[Axis]
    tiles_per_task: int
    rows_per_slice: int  # With fewer than all, each slice of each tile is a task.
    by_group: bool  # The fold is a run of terms, which goes straight to its one sum.


def _columns_are_inner(problem: Reduction) -> bool:
    kept, reduced = problem.kept, problem.reduced
    return bool(kept) and (not reduced or spacing(kept[-1]) < spacing(reduced[-1]))


def _long_axis(axes: Sequence[Axis]) -> Axis:
    """The closest axis among those long enough for an inner loop, or else the longest."""
    return min(axes, key=lambda axis: (-minimum(axis.size, 64), spacing(axis)), default=ONCE)


def _has_short_rows(problem: Reduction) -> bool:
    """Whether several outputs have a few rows of terms, too few to be added lane by lane."""
    is_complex_sum = problem.parts > 1 and problem.term is Term.VALUE
    if not problem.kept or _columns_are_inner(problem) or is_complex_sum:
        return False
    length, rows = problem.reduced[-1].size, count(problem.reduced[:-1])
    enough = problem.kept[-1].size >= _GROUPS_AT_ONCE
    return enough and 1 < length <= _LONGEST_SHORT_ROW and rows < _ROWS_PER_PASS


def _lane_axes(problem: Reduction) -> _Sides:
    """The innermost axes, for as long as each carries on where the one inside it ends."""
    kept, reduced = list(problem.kept), problem.reduced
    columns = kept.pop() if _columns_are_inner(problem) else ONCE
    fold = groups = ONCE
    if reduced and (columns is ONCE or nests(reduced[-1], columns)):
        fold = reduced[-1] if 2 * columns.size <= _NARROWEST_FOLD else ONCE
    inner = columns if fold is ONCE else fold
    if kept and 0 < fold.size * columns.size <= _WIDEST_GROUP and nests(kept[-1], inner):
        groups = kept[-1]
    sides = _Sides(groups, fold, columns)
    longest = _long_axis([*problem.kept, *reduced])
    if count(sides) >= minimum(_NARROWEST_TILE, longest.size):
        return sides
    # Gathering along a long axis beats a tile of a few lanes.
    return _Sides(fold=longest) if longest in reduced else _Sides(columns=longest)


def _lane_sides(problem: Reduction, axes: _Sides) -> tuple[Side, Side, Side]:
    widest = _WIDEST_TILE // problem.parts
    tiles_across = ceil_div(axes.columns.size, widest)
    columns = Side.of(axes.columns, ceil_div(axes.columns.size, 64 * tiles_across) * 64)
    length = axes.fold.size
    if axes.groups is not ONCE or length * columns.piece <= 128:
        piece = length
    else:
        # Short enough to give a full pass of rows, and if possible a whole number of vectors.
        terms = count(problem.reduced)
        # A wide fold makes long tasks, so it is for jobs that still have many of them.
        lanes = terms * count(problem.kept) // (_ENOUGH_TASKS // 4 * _ROWS_PER_SLICE)
        lanes = minimum(maximum(lanes, _NARROWEST_FOLD), _WIDEST_FOLD)
        piece = minimum(length, terms // _ROWS_PER_PASS, lanes // columns.piece)
        piece -= where((piece > 16) & (piece < length), piece % 16, 0)
    fold = Side.of(axes.fold, piece)
    return Side.of(axes.groups, widest // (fold.piece * columns.piece)), fold, columns


def _short_row_sides(axes: _Sides) -> tuple[Side, Side, Side]:
    length = axes.fold.size
    groups = minimum(_SHORT_ROWS_TILE // length, _MOST_GROUPS)
    groups = maximum(groups // _GROUPS_AT_ONCE, 1) * _GROUPS_AT_ONCE
    return Side.of(axes.groups, groups), Side.of(axes.fold, length), Side.of(ONCE, 1)


def _exact_axes(problem: Reduction) -> _Sides:
    """A run along the fold goes to one output. A few outputs take turns if they share lines."""
    fold = _long_axis(problem.reduced)
    shares_lines = problem.kept and (_columns_are_inner(problem) or fold.size < 64)
    return _Sides(fold=fold, columns=problem.kept[-1] if shares_lines else ONCE)


def _exact_sides(axes: _Sides) -> tuple[Side, Side, Side]:
    run = _EXACT_RUN if axes.columns is ONCE else _EXACT_RUN // 4
    return Side.of(ONCE, 1), Side.of(axes.fold, run), Side.of(axes.columns, _EXACT_COLUMNS)


def _sample_axes(problem: Reduction) -> _Sides:
    """Long runs go to one output each, as groups. Else the outputs are the lanes."""
    kept, reduced = problem.kept, problem.reduced
    if reduced and _columns_are_inner(problem) and nests(reduced[-1], kept[-1]):
        folds = kept[-1].size <= _WIDEST_SAMPLE_FOLD // 2 and reduced[-1].size >= _ROWS_PER_SLICE
        if folds:
            return _Sides(fold=reduced[-1], columns=kept[-1])
    run, columns = _long_axis(reduced), _long_axis(kept)
    is_short = run.size < _SHORTEST_SAMPLE_RUN[problem.method] and columns.size > 1
    is_outer = columns.size >= _NARROWEST_TILE and spacing(columns) < spacing(run)
    if is_outer or (is_short and columns.size >= minimum(run.size, _NARROWEST_TILE)):
        return _Sides(columns=columns)
    return _Sides(groups=kept[-1] if kept else ONCE, fold=run)


def _sample_sides(problem: Reduction, axes: _Sides) -> tuple[Side, Side, Side]:
    if axes.columns is ONCE:
        groups = minimum(_SAMPLE_RUN // maximum(axes.fold.size, 1), _MOST_GROUPS)
        return Side.of(axes.groups, groups), Side.of(axes.fold, _SAMPLE_RUN), Side.of(ONCE, 1)
    # The lines of a gathered row must stay in the cache for the rows after it.
    is_gathered = spacing(axes.columns) > problem.x.dtype.itemsize
    # The sums of 16-bit samples are sixteen times their size, and should stay near the core.
    widest = _WIDEST_TILE // (2 if problem.x.dtype.itemsize == 2 else 1)
    # Their slices are long, so it takes narrower tiles to give many threads a task.
    slices = maximum(count(problem.reduced) // _SAMPLE_ROWS_PER_SLICE, 1)
    share = count(problem.kept) * problem.parts * slices // _ENOUGH_SAMPLE_TASKS
    widest = minimum(widest, maximum(share, _NARROWEST_SHARED_TILE))
    widest = (_WIDEST_GATHER if is_gathered else widest) // problem.parts
    tiles_across = ceil_div(axes.columns.size, widest)
    columns = Side.of(axes.columns, ceil_div(axes.columns.size, 64 * tiles_across) * 64)
    # Wide rows stream from memory faster, but should leave a few slices.
    lanes = axes.fold.size * columns.piece // (8 * _SAMPLE_ROWS_PER_SLICE)
    fold = minimum(maximum(lanes, _NARROWEST_SAMPLE_FOLD), _WIDEST_SAMPLE_FOLD) // columns.piece
    fold = minimum(fold, axes.fold.size // _ROWS_PER_PASS)
    return Side.of(ONCE, 1), Side.of(axes.fold, fold - where(fold > 8, fold % 8, 0)), columns


def _in_memory_order(others: Sequence[Axis], sides: Sequence[Axis]) -> list[Axis]:
    loops = [axis for axis in (*map(widen, others), *sides) if axis.size != 1]
    return sorted(loops, key=spacing, reverse=True)


def _without(axes: Sequence[Axis], *taken: Axis) -> list[Axis]:
    return [axis for axis in axes if not any(axis is other for other in taken)]


def tile(problem: Reduction) -> Tiling:
    exact = problem.method is Method.EXACT
    has_moments = problem.method in (Method.MOMENTS, Method.WIDE_MOMENTS)
    by_group = not (exact or has_moments or problem.merges) and _has_short_rows(problem)
    if problem.merges:
        axes = _Sides(columns=problem.kept[-1] if problem.kept else ONCE)
        groups = fold = Side.of(ONCE, 1)
        columns = Side.of(axes.columns, _EXACT_COLUMNS if exact else _MERGED_COLUMNS)
    elif exact:
        axes = _exact_axes(problem)
        groups, fold, columns = _exact_sides(axes)
    elif has_moments:
        axes = _sample_axes(problem)
        groups, fold, columns = _sample_sides(problem, axes)
        by_group = axes.columns is ONCE
    elif by_group:
        axes = _Sides(groups=problem.kept[-1], fold=problem.reduced[-1])
        groups, fold, columns = _short_row_sides(axes)
    else:
        axes = _lane_axes(problem)
        groups, fold, columns = _lane_sides(problem, axes)
    lanes = axes.fold if exact or axes.columns is ONCE else axes.columns
    tiles = _in_memory_order(
        _without(problem.kept, *axes), [groups.loop(GROUP), columns.loop(COLUMN)]
    )
    rows = _in_memory_order(_without(problem.reduced, *axes), [fold.loop(FOLD)])

    width = groups.piece * fold.piece * columns.piece
    slices = ceil_div(_ENOUGH_TASKS, count(tiles))
    fewest_rows = _ROWS_PER_SLICE
    if has_moments and not problem.merges:
        fewest_rows = _ROWS_PER_PASS if by_group else _SAMPLE_ROWS_PER_SLICE
    rows_per_slice = maximum(count(rows) // slices, fewest_rows, ELEMENTS_PER_TASK // width)
    if slices == 1:
        rows_per_slice = maximum(count(rows), 1)
    every_axis = (*problem.kept, *problem.reduced)
    return Tiling(
        x=Input.of(problem.x, 0, lanes, every_axis),
        y=Input.of(problem.y, 1, lanes, every_axis),
        start=(*problem.offsets, 0, 0, 0),
        groups=groups,
        fold=fold,
        columns=columns,
        tiles=tiles,
        rows=rows,
        tiles_per_task=_tiles_per_task(
            count(tiles), width * maximum(count(rows), 1), count(problem.kept) * problem.result_size
        ),
        rows_per_slice=round_up(rows_per_slice, _ROWS_PER_PASS),
        by_group=by_group,
    )


def _tiles_per_task(tiles: int, elements_per_tile: int, result_bytes: int) -> int:
    """A large result gets large tasks, so that threads seldom fault in the same huge page."""
    tasks = maximum(result_bytes // _RESULT_BYTES_PER_TASK, _ENOUGH_TASKS // 8)
    if result_bytes < _RESULT_BYTES_PER_TASK:
        tasks = _ENOUGH_TASKS
    return maximum(tiles // tasks, ELEMENTS_PER_TASK // elements_per_tile, 1)


class ReductionPlan(NativePlan):
    def __init__(self, problem: Reduction, machine: Description, threads: int) -> None:
        self.problem = problem.fit_for_records()
        self.tiling, self.isa, self._threads = tile(self.problem), kernel_isa(machine), threads

    def describe(self) -> list[str]:
        tiling = self.tiling
        rows = count(tiling.rows)
        slices = ceil_div(rows, tiling.rows_per_slice)
        return [
            f"{self.problem.method.description}, with {self.isa} kernels",
            f"{count(tiling.tiles)} tile(s) of {tiling.groups.piece}×{tiling.columns.piece} "
            f"outputs, each of which gets {tiling.fold.piece} term(s) from each of {rows} row(s)",
            f"the rows of a tile are shared out in {slices} slice(s)",
        ]

    def encode(self) -> Encoded:
        problem = self.problem
        elements = count(problem.kept) * maximum(count(problem.reduced), 1)
        brief = problem.method is not Method.EXACT and bool(elements <= BRIEF_ELEMENTS)
        return (
            *(PlanKind.REDUCTION, ISA_NUMBERS[self.isa], problem.term, problem.method),
            *(problem.root, problem.partial, problem.merges, problem.sums, problem.result),
            *(self.tiling, problem.statistic, problem.y_role, 1 if brief else self._threads, brief),
        )
