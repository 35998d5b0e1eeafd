"""The Operations for work that comes in pieces, and must be rounded only once.

Each piece of a reduction gives records, which merge. An array of records is an aligned int64 array
whose last axis, which is dense, holds the words of one. A product resumes from its earlier sums.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewise.arrays.framework import Framework, Resources
from tilewise.arrays.view import Layout, alignment_of
from tilewise.dtypes import INT64, DType
from tilewise.ops.defaults import Choice
from tilewise.ops.problem import Axis, Backend, Matrix, Plan, Reduction, Scalar, Term, count
from tilewise.ops.products import Multiply
from tilewise.ops.reduce import Reduce


def outline(operation: Reduce, operands: Sequence[Layout], result: Layout) -> Reduction:
    """What all the pieces of a reduction share: its Problem without the loops."""
    problem = operation.problem(operands, result)
    return replace(problem, kept=(), reduced=(), offsets=(0, 0, 0), kernel=None)


def record_words(whole: Reduction) -> int:
    return whole.record_size // INT64.itemsize


def _records(words: Layout) -> Layout:
    """The layout with one element for each record."""
    return words._replace(shape=words.shape[:-1], strides=words.strides[:-1])


@dataclass(frozen=True)
class Partial:
    """The Operation from a piece of the operands to its records."""

    whole: Reduction
    operation: Reduce
    reads_result = False

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        shape, _ = self.operation.check(operands, None, framework)
        return (*shape, record_words(self.whole)), INT64

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        piece = self.operation.problem(operands, _records(result))
        whole = self.whole
        return backend.plan_reduction(
            replace(piece, method=whole.method, result=whole.result, kernel=None, partial=True)
        )


@dataclass(frozen=True)
class Merge:
    """The Operation that merges records along some axes, into records or into the result."""

    whole: Reduction
    axes: tuple[int, ...]
    keepdims: bool
    finishes: bool
    reads_result = False

    @property
    def _as_sum(self) -> Reduce:
        return Reduce(Term.VALUE, False, self.axes, self.keepdims, None, Choice())

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        (words,) = operands
        size = record_words(self.whole)
        has_gaps = size > 1 and 0 not in words.shape and words.strides[-1] != INT64.itemsize
        if words.shape[-1] != size or has_gaps:
            raise ValueError(f"a record is {size} words without gaps, but got {words}")
        shape, _ = self._as_sum.check([_records(words)], None, framework)
        return (shape, self.whole.result) if self.finishes else ((*shape, size), INT64)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        target = result if self.finishes else _records(result)
        loops = self._as_sum.problem([_records(operands[0])], target)
        problem = replace(self.whole, kept=loops.kept, reduced=loops.reduced, offsets=loops.offsets)
        return backend.plan_reduction(replace(problem, merges=True, partial=not self.finishes))


@dataclass(frozen=True)
class Resume:
    """The Operation that carries on a product of floats over more of K, into a fresh result.

    Its third operand has the sums so far: dense, aligned, and of the accumulator's type.
    """

    operation: Multiply
    reads_result = False

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        return self.operation.check(operands[:2], None, framework)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        problem, sums = self.operation.problem(operands[:2], result), operands[2]

        def in_sums(stride: int) -> int:
            return stride // result.dtype.itemsize * sums.dtype.itemsize

        c = problem.c
        earlier = Matrix(
            sums.encoding, in_sums(c.row_stride), in_sums(c.column_stride), sums.alignment
        )
        batch = tuple(Axis(size, (*steps, in_sums(steps[2]))) for size, steps in problem.batch)
        a, b, c, earlier = (
            replace(m, alignment=alignment_of([m.alignment, *(axis.strides[at] for axis in batch)]))
            for at, m in enumerate((problem.a, problem.b, c, earlier))
        )
        single = replace(problem, batch=(), a=a, b=b, c=c, earlier=earlier)
        return _OneByOne(backend.plan_product(single), batch)


@dataclass(frozen=True)
class _OneByOne:
    """A back end resumes one product at a time."""

    plan: Plan
    batch: tuple[Axis, ...]  # Strides of a, b, c and the earlier sums.

    def describe(self) -> list[str]:
        return [f"{count(self.batch)} product(s) resume, one by one", *self.plan.describe()]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        a, b, earlier, c = pointers
        for index in itertools.product(*(range(axis.size) for axis in self.batch)):
            moved = [
                pointer
                + sum(i * axis.strides[at] for i, axis in zip(index, self.batch, strict=True))
                for at, pointer in enumerate((a, b, c, earlier))
            ]
            self.plan.run(moved, scalars, resources)
