"""Chooses the size of panels: the least traffic that fits the memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from tilewise.core.box import Box
from tilewise.core.sizes import ceil_div, round_up
from tilewise.streaming.places import Store
from tilewise.streaming.work import Sizes, Work, padded

_GRAIN = 256  # Panels start at multiples of this where they can, which keeps tiles whole.

# A cost is a time, given as the number of bytes that could be copied in it.
_PANEL_COST = 4 << 20
_READING_COST = 0.03  # For each byte that a panel's kernels touch.
_RESULT_WEIGHT = 2  # Writing the result often faults its pages in.


class Cutter:
    """`stores` has None for an array that the kernels read in place. A Station that `overlaps`
    copying with computing needs two buffers for each array that changes."""

    def __init__(self, work: Work, stores: Sequence[Store | None], overlaps: bool) -> None:
        self._work, self._overlaps = work, overlaps
        self.stores = {at: store for at, store in enumerate(stores) if store is not None}
        self.orders = [
            sorted(
                (loop for loop, stride in enumerate(array.strides) if stride),
                key=lambda loop: -abs(array.strides[loop]),
            )
            for array in work.arrays
        ]
        """The loops that each array depends on, in the order of its memory."""

    def counts(self, sizes: Sizes) -> list[int]:
        """Of panels along each loop."""
        pairs = zip(self._work.sizes, sizes, strict=True)
        return [ceil_div(total, size) if total else 1 for total, size in pairs]

    def box(self, at: int, address: int, sizes: Sizes) -> Box:
        array = self._work.arrays[at]
        if 0 in sizes and at < min(2, len(self.orders) - 1):  # An empty sum reads no operand.
            return Box(address, 0)
        loops = ((sizes[loop], array.strides[loop]) for loop in self.orders[at])
        return Box.of(address, array.itemsize, loops)

    def slots(self, at: int, sizes: Sizes) -> int:
        changes = any(sizes[loop] < self._work.sizes[loop] for loop in self.orders[at])
        return 2 if changes and self._overlaps else 1

    def scratch(self, sizes: Sizes) -> int:
        parts = math.prod(self.counts(sizes)[self._work.kept :])
        return self._work.scratch(sizes, parts) if parts > 1 else 0

    def memory(self, sizes: Sizes) -> int:
        buffers = (
            padded(self.box(at, 0, sizes).size) * self.slots(at, sizes) for at in self.stores
        )
        return sum(buffers) + self.scratch(sizes)

    def _cost(self, sizes: Sizes) -> float:
        counts, last = self.counts(sizes), len(self.orders) - 1
        panels = math.prod(counts)
        cost = panels * (_PANEL_COST + 2 * _READING_COST * self.scratch(sizes))
        for at, order in enumerate(self.orders):
            box = self.box(at, 0, sizes)
            cost += panels * _READING_COST * box.size
            if at not in self.stores or not box.run:
                continue
            # A box stays in its slot until a loop that it depends on moves.
            innermost = max((loop for loop in order if counts[loop] > 1), default=-1)
            # Nothing hides the copies of the first panel, and of the last result.
            trips = math.prod(counts[: innermost + 1]) + self._overlaps
            moving = box.size * (1 + self.stores[at].run_cost / box.run)
            cost += trips * moving * (_RESULT_WEIGHT if at == last else 1)
        return cost

    def _is_allowed(self, sizes: Sizes) -> bool:
        work = self._work
        return sizes[work.kept :] == work.sizes[work.kept :] or work.may_cut_sums(sizes)

    def _sizes(self, halvings: Sizes) -> Sizes:
        sizes = (
            ceil_div(total, 1 << times)
            for total, times in zip(self._work.sizes, halvings, strict=True)
        )
        rounded = (round_up(size, _GRAIN) if size > 4 * _GRAIN else size for size in sizes)
        return tuple(map(min, rounded, self._work.sizes))

    def _moves(self, halvings: Sizes, doubled: Sequence[int | None]) -> Iterator[Sizes]:
        """The neighbours of a cut: halve one loop or none, and double one loop of `doubled`."""
        most = [max(total - 1, 0).bit_length() for total in self._work.sizes]
        for less, more in product([*range(len(most)), None], doubled):
            moved = tuple(n + (at == less) - (at == more) for at, n in enumerate(halvings))
            within = all(0 <= times <= limit for times, limit in zip(moved, most, strict=True))
            if less != more and within and self._is_allowed(self._sizes(moved)):
                yield moved

    def _bulk(self, halvings: Sizes) -> tuple[int, float]:
        sizes = self._sizes(halvings)
        boxes = (self.box(at, 0, sizes).size for at in range(len(self.orders)))
        return sum(boxes) + self.scratch(sizes), self._cost(sizes)

    def cut(self, room: int) -> Sizes:
        """Halve until the panels fit, then trade halvings while that lowers the cost.

        If nothing fits, the result is the smallest panel.
        """
        if self.memory(self._work.sizes) <= min(room, 2 * _PANEL_COST):
            return self._work.sizes
        best = (0,) * len(self._work.sizes)
        while self.memory(self._sizes(best)) > room:
            if not (smaller := list(self._moves(best, [None]))):
                return self._sizes(best)
            best = min(smaller, key=self._bulk)

        def cost(halvings: Sizes) -> float:
            sizes = self._sizes(halvings)
            return self._cost(sizes) if self.memory(sizes) <= room else math.inf

        loops = [*range(len(best)), None]
        while cost(better := min(self._moves(best, loops), key=cost, default=best)) < cost(best):
            best = better
        return self._sizes(best)
