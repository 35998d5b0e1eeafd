"""A reduction in pieces: each piece gives records, and records merge and are rounded once.

An array of records is an int64 array whose last axis, which is dense, holds the words of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewise.arrays.framework import Framework
from tilewise.arrays.view import Layout
from tilewise.dtypes import INT64, DType
from tilewise.ops.defaults import Choice
from tilewise.ops.problem import Backend, Plan, Reduction, Term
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
        if words.shape[-1] != size or (size > 1 and words.strides[-1] != INT64.itemsize):
            raise ValueError(f"a record is {size} words without gaps, but got {words}")
        shape, _ = self._as_sum.check([_records(words)], None, framework)
        return (shape, self.whole.result) if self.finishes else ((*shape, size), INT64)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        target = result if self.finishes else _records(result)
        loops = self._as_sum.problem([_records(operands[0])], target)
        problem = replace(self.whole, kept=loops.kept, reduced=loops.reduced, offsets=loops.offsets)
        return backend.plan_reduction(replace(problem, merges=True, partial=not self.finishes))
