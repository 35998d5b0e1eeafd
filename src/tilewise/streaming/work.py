"""A Problem as loops over its arrays, and the plans that do one panel of those loops.

Where the reduced loops are cut, the panels of one part of the result follow each other, and the
sums between them stay unrounded in scratch memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilewise.core.plan import Plan, Scalar
from tilewise.core.problem import Axis, Elements, Matrix, Role, merge
from tilewise.core.sizes import round_up
from tilewise.core.view import MAX_ALIGNMENT

Sizes = tuple[int, ...]
"""One for each loop."""


class LoopArray(NamedTuple):
    """An operand or the result, whole or in a panel's buffer."""

    itemsize: int
    strides: Sizes
    alignment: int
    offset: int = 0  # From the pointer that the caller passes.


class Panel(NamedTuple):
    sizes: Sizes
    arrays: tuple[LoopArray, ...]
    part: int  # Which of the panels that add up to one part of the result ...
    parts: int  # ... and how many there are.

    @property
    def is_last(self) -> bool:
        return self.part == self.parts - 1

    def axes(self, arrays: Sequence[int], loops: slice) -> tuple[Axis, ...]:
        strides = zip(*(self.arrays[at].strides for at in arrays), strict=True)
        return merge(list(map(Axis, self.sizes, strides))[loops])


SCRATCH = -1
Pointer = tuple[int, int]
"""The index of an array, or SCRATCH; and an offset."""


class Step(NamedTuple):
    plan: Plan
    places: dict[Role, Pointer]
    scalars: Callable[[Sequence[Scalar]], Sequence[Scalar]] = tuple  # From those of the call.


def padded(size: int) -> int:
    """So that the next buffer is aligned."""
    return round_up(size, 256)


@dataclass
class Work(ABC):
    sizes: Sizes
    kept: int  # This many loops come first, and the others are reduced.
    arrays: tuple[LoopArray, ...]  # The result is last.
    roles: tuple[Role, ...]  # Of those.
    reads_result: bool

    def may_cut_sums(self, sizes: Sizes) -> bool:
        """Whether panels of this shape may cover only a part of the reduced loops."""
        return False

    def scratch(self, sizes: Sizes, parts: int) -> int:
        """The bytes that carry the sums between several parts."""
        return 0

    @abstractmethod
    def steps(self, panel: Panel) -> list[Step]: ...


def dense(itemsize: int, order: Sequence[int], sizes: Sizes) -> LoopArray:
    """An array in a buffer of its own, with these loops from outermost to innermost."""
    strides, step = [0] * len(sizes), itemsize
    for loop in reversed(order):
        strides[loop], step = step, step * sizes[loop]
    return LoopArray(itemsize, tuple(strides), MAX_ALIGNMENT)


def describe_loops(
    loops: Sequence[Axis], arrays: Sequence[Matrix | Elements]
) -> tuple[Sizes, tuple[LoopArray, ...]]:
    return tuple(loop.size for loop in loops), tuple(
        LoopArray(array.dtype.itemsize, tuple(loop.strides[at] for loop in loops), array.alignment)
        for at, array in enumerate(arrays)
    )
