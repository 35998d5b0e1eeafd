"""The Operations for work that comes in pieces, and must be rounded only once.

Each piece of a reduction gives records, which merge. An array of records is an aligned int64 array
whose last axis, which is dense, holds the words of one. A product resumes from its earlier sums.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tilewise.core.dtypes import INT64, DType
from tilewise.core.plan import Addresses, Backend, Plan, Resources, Scalar
from tilewise.core.problem import Axis, Matrix, Reduction, Role, Term, count
from tilewise.core.view import Layout, alignment_of
from tilewise.ops import ladder
from tilewise.ops.backends import parse_device
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.products import Multiply
from tilewise.ops.reductions import Reduce

Whole = TypeVar("Whole", Multiply, Reduce)


def check_whole(
    operation: Whole, framework: Framework, operands: Sequence[Layout], device: str | None
) -> tuple[Whole, Layout]:
    """Check the whole call, which needs no device.

    Return the operation with its kernel settled, and the result's layout.
    """
    shape, dtype = operation.check(operands, None, framework)
    home = operands[0].device
    number = home if device is None else parse_device(device, (home,))
    choice = ladder.settle(operation, ladder.Placement(number, framework, operands, dtype))
    return operation._replace(choice=choice), Layout.dense(shape, dtype, home)


def wants_whole_sums(operation: Multiply | Reduce) -> bool:
    """True for a kernel chosen by name, which can neither store records nor resume sums."""
    return operation.choice.kernel not in (None, "tuned")


def allow_pieces(operation: Whole, terms: int) -> Whole:
    """Drop the named kernel, as no block holds a whole sum; or refuse, if the call named it."""
    if operation.choice.insists:
        raise ValueError(
            f"kernel={operation.choice.kernel!r} needs all {terms} terms of a sum in one block; "
            "rechunk the array, or name no kernel"
        )
    return operation._replace(choice=operation.choice._replace(kernel=None))


def outline(operation: Reduce, operands: Sequence[Layout], result: Layout) -> Reduction:
    """What all the pieces of a reduction share: its Problem without the loops."""
    problem = operation.problem(operands, result)
    return problem._replace(kept=(), reduced=(), offsets=(0, 0, 0))


def record_words(whole: Reduction) -> int:
    return whole.record_size // INT64.itemsize


def _records(words: Layout) -> Layout:
    """The layout with one element for each record."""
    return words._replace(shape=words.shape[:-1], strides=words.strides[:-1])


class _Piecewise:
    """These operations write a fresh result, and take no named kernel."""

    reads_result = False
    streams = True
    family = None
    choice = Choice()


@dataclass(frozen=True)
class Partial(_Piecewise):
    """The Operation from a piece of the operands to its records."""

    whole: Reduction
    operation: Reduce

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.operation.roles

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        shape, _ = self.operation.check(operands, None, framework)
        return (*shape, record_words(self.whole)), INT64

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        piece = self.operation.problem(operands, _records(result))
        whole = self.whole
        return backend.plan_reduction(
            piece._replace(method=whole.method, result=whole.result, partial=True)
        )


@dataclass(frozen=True)
class Merge(_Piecewise):
    """The Operation that merges records along some axes, into records or into the result."""

    whole: Reduction
    axes: tuple[int, ...]
    keepdims: bool
    finishes: bool
    roles = (Role.A,)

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
        problem = self.whole._replace(kept=loops.kept, reduced=loops.reduced, offsets=loops.offsets)
        return backend.plan_reduction(problem._replace(merges=True, partial=not self.finishes))


@dataclass(frozen=True)
class Resume(_Piecewise):
    """The Operation that carries on a product of floats over more of K, into a fresh result.

    Its last operand has the sums so far: dense, aligned, and of the accumulator's type.
    """

    operation: Multiply

    @property
    def roles(self) -> tuple[Role, ...]:
        return *self.operation.roles, Role.RESUMED

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        return self.operation.check(operands[:-1], None, framework)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        problem, sums = self.operation.problem(operands[:-1], result), operands[-1]

        def in_sums(stride: int) -> int:
            return stride // result.dtype.itemsize * sums.dtype.itemsize

        c = problem.c
        resumed = Matrix(
            sums.encoding, in_sums(c.row_stride), in_sums(c.column_stride), sums.alignment
        )
        batch = tuple(Axis(size, (*steps, in_sums(steps[2]))) for size, steps in problem.batch)
        matrices = problem.a, problem.b, c, *filter(None, [problem.epilogue.bias]), resumed
        a, b, c, *bias, resumed = (
            m._replace(alignment=alignment_of([m.alignment, *(axis.strides[at] for axis in batch)]))
            for at, m in enumerate(matrices)
        )
        epilogue = problem.epilogue._replace(bias=next(iter(bias), None))
        single = problem._replace(batch=(), a=a, b=b, c=c, epilogue=epilogue, resumed=resumed)
        roles = Role.A, Role.B, Role.C, *self.roles[2:]
        return _OneByOne(backend.plan_product(single), batch, roles)


@dataclass(frozen=True)
class _OneByOne(Plan):
    """Runs a batch as a loop, as a back end can resume the sums of only a single product."""

    plan: Plan
    batch: tuple[Axis, ...]
    roles: tuple[Role, ...]  # Of the batch's strides.

    def describe(self) -> list[str]:
        return [f"{count(self.batch)} product(s) resume, one by one", *self.plan.describe()]

    def run(self, addresses: Addresses, scalars: Sequence[Scalar], resources: Resources) -> None:
        for index in itertools.product(*(range(axis.size) for axis in self.batch)):
            moved = {
                role: addresses[role]
                + sum(i * axis.strides[at] for i, axis in zip(index, self.batch, strict=True))
                for at, role in enumerate(self.roles)
            }
            self.plan.run(moved, scalars, resources)
