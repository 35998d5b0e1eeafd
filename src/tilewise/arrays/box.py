"""Strided bytes, as something to copy to or from dense memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple, Self

Loop = tuple[int, int]
"""A size and a stride."""


class Box(NamedTuple):
    """Runs of `run` bytes, and the loops that find them, outermost first."""

    address: int
    run: int
    loops: tuple[Loop, ...] = ()

    @classmethod
    def of(cls, address: int, itemsize: int, loops: Iterable[Loop]) -> Self:
        """Keep the order of the elements, with runs as long and loops as few as can be."""
        merged: list[Loop] = []
        for size, stride in (*(loop for loop in loops if loop[0] != 1), (itemsize, 1)):
            if merged and merged[-1][1] == size * stride:
                size *= merged.pop()[0]
            merged.append((size, stride))
        return cls(address, merged[-1][0], tuple(merged[:-1]))

    @property
    def size(self) -> int:
        """In bytes."""
        return self.run * math.prod(size for size, _ in self.loops)

    def starts(self) -> Iterator[int]:
        """The address of each run."""
        offsets = (range(0, size * stride, stride) for size, stride in self.loops)
        return (sum(each, self.address) for each in product(*offsets))
