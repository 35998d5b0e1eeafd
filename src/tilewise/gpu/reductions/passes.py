"""One launch of the reduction engine: the choice of its reader, and its arguments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilewise.core.problem import FIXED_POINT_WORDS, Axis, Method, Reduction, Term, count, spacing
from tilewise.core.sizes import ceil_div, maximum, minimum
from tilewise.core.view import alignment_of
from tilewise.gpu import float_float
from tilewise.gpu.arguments import Encoding
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.reductions.division import RoleExtent, WorkDivision, divide
from tilewise.gpu.reductions.kernels import FLOAT_FLOAT, THREADS, VECTOR_BYTES, Family, Reader
from tilewise.gpu.reductions.structs import (
    Loop,
    ReduceArguments,
    Role,
    Statistic,
    StatisticArguments,
    loop_table,
)

_ONCE = Axis(1, (0, 0, 0))

SCATTERED_PASS = 8
_SHORTEST_ROW_BYTES = 64
_SHORTEST_RAGGED_ROW_BYTES = 256  # The ends of such a row are read element by element.
_FEW_TERMS = 16
_MANY_OUTPUTS = 1 << 14
_FULL_WAVE = 0.85  # One wave of blocks is best, if it can be about this full.
_WAVES = 4  # Otherwise this many, so that the last one counts for little.
_MERGED_TOGETHER = 4  # Neighbouring outputs to a block: few, so that many blocks share the merging.
_MERGE_DEPTH = 4
_MOST_PARTIAL_BYTES = 24 << 20
_TERMS_PER_PARTIAL = 256  # At least, where partial sums are many.
_MOST_EXACT_TERMS = 1 << 25  # For one block and output: its fixed-point words must not overflow.
_MOST_TERMS_PER_PIVOT = 1 << 13  # If that is an outlier, the error grows as their square.
# With fewer, the error bound has no room for float-float. See kernels/reduce/stretches.cuh.
_FEWEST_FLOAT_FLOAT_TERMS, _SHORTEST_FLOAT_FLOAT_RUN = 1024, 128
_FLOAT64_OPERATIONS = {Term.VALUE: 2, Term.SQUARE: 3, Term.PRODUCT: 2}  # For each element read.


class Addresses(NamedTuple):
    x: int
    y: int
    out: int


@dataclass(frozen=True)
class Pass:
    problem: Reduction
    family: Family
    reader: Reader
    along: Axis  # The reduced axis that the reader walks.
    depth: int  # The elements along it that a thread takes at a time.
    card: Card
    may_slice: bool = True

    @property
    def most_outputs(self) -> int:
        return self.family.most_outputs

    @property
    def runs(self) -> list[Axis]:
        return [axis for axis in self.problem.reduced if axis is not self.along]

    @property
    def kept(self) -> list[Axis]:
        """In places, each of which has the reader's count of neighbouring outputs."""
        if not self.problem.kept:
            return []
        *outer, (size, strides) = self.problem.kept
        width = self.reader.neighbours
        return [*outer, Axis(size // width, tuple(width * stride for stride in strides))]

    @cached_property
    def division(self) -> WorkDivision:
        def extent(axes: list[Axis], at_a_time: int) -> RoleExtent:
            inner = axes[-1] if axes else _ONCE
            size = maximum(ceil_div(count(axes), at_a_time), 1)
            return RoleExtent(size, minimum(inner.size, size), spacing(inner))

        outputs, runs = extent(self.kept, self.reader.places), extent(self.runs, 1)
        along = extent([self.along], self.depth)
        if self.reader is self.family.merge:
            outputs = outputs._replace(even=minimum(outputs.even, _MERGED_TOGETHER))
            if self.problem.method is Method.EXACT:
                along = RoleExtent(FIXED_POINT_WORDS * self.along.size, FIXED_POINT_WORDS, 0)
        return divide(outputs, runs, along, self.most_outputs, self._slices_for)

    def _slices_for(self, tiles: int) -> int:
        if not self.may_slice:
            return 1
        outputs, terms = count(self.problem.kept), count(self.problem.reduced)
        exact = self.problem.method is Method.EXACT
        wave = self.card.multiprocessors * self.reader.kernel.resident_blocks
        slices = wave // tiles
        if slices * tiles < _FULL_WAVE * wave and not exact:
            slices = maximum(slices, minimum(_WAVES * wave // tiles, terms // _TERMS_PER_PARTIAL))
        slices = minimum(slices, _MOST_PARTIAL_BYTES // (outputs * self.family.sum_size))
        if self.problem.term is Term.VARIANCE and self.problem.method is Method.MOMENTS:
            pivots = tiles * THREADS * self.reader.places * self.reader.neighbours
            slices = maximum(slices, ceil_div(outputs * terms, pivots * _MOST_TERMS_PER_PIVOT))
        return maximum(slices, 2 * ceil_div(terms, _MOST_EXACT_TERMS) - 1 if exact else 1, 1)

    def launch(self, at: Addresses, slice_stride: int | None = None) -> Launch:
        """With a `slice_stride`, it stores the partial sums of each slice."""
        problem, division, kept, runs = self.problem, self.division, self.kept, self.runs
        arguments: ReduceArguments | StatisticArguments
        arguments = ReduceArguments(
            x=at.x,
            y=at.y,
            out=at.out,
            x_encoding=Encoding.of(problem.x.encoding, _alignment(problem, 0)),
            y_encoding=Encoding.of(problem.y.encoding, _alignment(problem, 1)),
            result=problem.result.code,
            term=problem.term,
            root=problem.root,
            partial=problem.partial or slice_stride is not None,
            output_role=Role(division.outputs.shift, division.outputs.bits),
            run_role=Role(division.runs.shift, division.runs.bits),
            along_role=Role(division.along.shift, division.along.bits),
            tiles=division.outputs.blocks,
            run_slices=division.runs.blocks,
            along_slices=division.along.blocks,
            kept_loops=len(kept),
            all_loops=len(kept) + len(runs),
            outputs=count(kept),
            runs=count(runs),
            slice_stride=0 if slice_stride is None else slice_stride,
            neighbour_stride=problem.kept[-1].strides[2] if kept else 0,
            along=Loop.of(self.along),
            loops=loop_table([*kept, *runs]),
        )
        if problem.term.is_statistic:
            arguments = StatisticArguments(arguments, Statistic.of(problem.statistic))
        return Launch(self.reader.kernel, division.outputs.blocks * division.slices, arguments)


def _alignment(problem: Reduction, operand: int, but: Axis | None = None) -> int:
    """Of each element; or, leaving one axis out, of each run along it."""
    strides = (
        axis.strides[operand] for axis in (*problem.kept, *problem.reduced) if axis is not but
    )
    return alignment_of([(problem.x, problem.y)[operand].alignment, *strides])


def _is_typed(problem: Reduction, family: Family) -> bool:
    """Whether the operands suit the readers that have their type compiled in."""
    x, y = problem.x.encoding, problem.y.encoding
    aligned = minimum(_alignment(problem, 0), _alignment(problem, 1)) >= x.dtype.itemsize
    return x == y and x.plain and x.dtype in family.types and aligned


def _is_dense(problem: Reduction, family: Family, axis: Axis) -> bool:
    return _is_typed(problem, family) and axis.strides[:2] == (problem.x.dtype.itemsize,) * 2


def _rows_fit(problem: Reduction, family: Family, along: Axis) -> bool:
    if problem.term not in family.rows or not _is_dense(problem, family, along):
        return False
    row_bytes = along.size * problem.x.dtype.itemsize
    ragged = minimum(_alignment(problem, 0, but=along), alignment_of([row_bytes])) < VECTOR_BYTES
    if row_bytes < (_SHORTEST_RAGGED_ROW_BYTES if ragged else _SHORTEST_ROW_BYTES):
        return False
    # The vectors of x and y must start at the same element.
    return problem.term is not Term.PRODUCT or (
        problem.x.alignment == problem.y.alignment >= VECTOR_BYTES // 2
        and all(
            (axis.strides[0] - axis.strides[1]) % VECTOR_BYTES == 0
            for axis in (*problem.kept, *problem.reduced)
        )
    )


def columns_fit(problem: Reduction, family: Family) -> bool:
    if problem.term not in family.columns or not problem.kept:
        return False
    columns, width = problem.kept[-1], family.columns[problem.term].neighbours
    needed = minimum(width * problem.x.dtype.itemsize, VECTOR_BYTES)
    return (
        _is_dense(problem, family, columns)
        and columns.size % width == 0
        and minimum(_alignment(problem, 0, but=columns), _alignment(problem, 1, but=columns))
        >= needed
    )


def merging_pass(problem: Reduction, family: Family, card: Card) -> Pass:
    """The pass that reads partial sums."""
    along = max(problem.reduced, key=lambda axis: axis.size, default=_ONCE)
    return Pass(problem, family, family.merge, along, _MERGE_DEPTH, card, may_slice=False)


def inner_axis(problem: Reduction) -> Axis:
    """A short axis makes a poor inner loop, however close its elements are."""
    return min(
        problem.reduced, key=lambda axis: (-minimum(axis.size, 64), spacing(axis)), default=_ONCE
    )


def _dense_pass(
    problem: Reduction, family: Family, reader: Reader, along: Axis, depth: int, card: Card
) -> Pass:
    if (
        reader in FLOAT_FLOAT
        and float_float.is_wanted(
            card, _FLOAT64_OPERATIONS[problem.term] / problem.x.dtype.itemsize
        )
        and count(problem.reduced) >= _FEWEST_FLOAT_FLOAT_TERMS
        and along.size >= _SHORTEST_FLOAT_FLOAT_RUN
    ):
        reader = FLOAT_FLOAT[reader]
    return Pass(problem, family, reader, along, depth, card)


def first_pass(problem: Reduction, family: Family, card: Card) -> Pass:
    """The pass that reads the operands, with the fastest reader that can."""
    reduced = problem.reduced or (_ONCE,)
    along = inner_axis(problem)
    term_bytes = problem.x.dtype.itemsize * (2 if problem.term is Term.PRODUCT else 1)
    if _rows_fit(problem, family, reduced[-1]):
        reader = family.rows[problem.term]
        # Moments are slow to merge, so half as many threads share a row.
        depth = reader.pass_bytes // term_bytes * (1 + problem.term.is_statistic)
        return _dense_pass(problem, family, reader, reduced[-1], depth, card)
    if columns_fit(problem, family):
        reader = family.columns[problem.term]
        depth = reader.pass_bytes // term_bytes // reader.neighbours
        return _dense_pass(problem, family, reader, along, depth, card)
    reader = family.scattered
    has_outputs_to_spare = count(reduced) <= _FEW_TERMS or count(problem.kept) >= _MANY_OUTPUTS
    if has_outputs_to_spare and problem.term in family.short and _is_typed(problem, family):
        reader = family.short[problem.term]
    return Pass(problem, family, reader, along, SCATTERED_PASS, card)
