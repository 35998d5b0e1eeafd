"""Panels of one size, with their buffers and plans, and the loop over them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product

from tilewise.core.box import Box
from tilewise.core.plan import Scalar
from tilewise.core.view import alignment_of
from tilewise.streaming.cutting import Cutter
from tilewise.streaming.places import Station
from tilewise.streaming.work import LoopArray, Panel, Sizes, Step, Work, dense, padded

Progress = Callable[[int, int], None]
"""Takes the number of panels that are done, and of all."""


class _Slots:
    """The buffers of one array, which take turns."""

    def __init__(self, addresses: list[int]) -> None:
        self._addresses = addresses
        self.box: Box | None = None

    @property
    def address(self) -> int:
        return self._addresses[0]

    def turn_to(self, box: Box) -> bool:
        """Switch to the other buffer if the box is new. Return whether it must be loaded."""
        if box == self.box:
            return False
        self.box = box
        self._addresses.reverse()
        return True


class PanelLoop:
    def __init__(self, work: Work, cutter: Cutter, sizes: Sizes) -> None:
        self._work, self._cutter, self.sizes = work, cutter, sizes
        self._counts = cutter.counts(sizes)
        self.count = math.prod(self._counts)
        self.parts = math.prod(self._counts[work.kept :])
        self.steps = lru_cache(maxsize=64)(self._steps)
        self.buffers = cutter.memory(sizes)
        # The first, a middle and the last panel along each loop have all the plans that there are.
        samples = product(*({0, count // 2, count - 1} for count in self._counts))
        plans = (step.plan for indices in samples for step in self.steps(*self._shape(indices)))
        self.workspace = max(plan.workspace for plan in plans)

    @property
    def memory(self) -> int:
        return self.buffers + self.workspace

    def _shape(self, indices: Sequence[int]) -> tuple[Sizes, int]:
        """A panel's sizes, and which part of the sums it is."""
        part, kept = 0, self._work.kept
        for index, count in zip(indices[kept:], self._counts[kept:], strict=True):
            part = part * count + index
        loops = zip(self._work.sizes, self.sizes, indices, strict=True)
        return tuple(min(size, total - index * size) for total, size, index in loops), part

    def _in_place(self, array: LoopArray) -> LoopArray:
        loops = zip(self.sizes, array.strides, self._counts, strict=True)
        jumps = (size * stride for size, stride, count in loops if count > 1)
        return array._replace(alignment=alignment_of([array.alignment, *jumps]))

    def _steps(self, sizes: Sizes, part: int) -> list[Step]:
        arrays = tuple(
            dense(array.itemsize, self._cutter.orders[at], sizes)
            if at in self._cutter.stores
            else self._in_place(array)
            for at, array in enumerate(self._work.arrays)
        )
        return self._work.steps(Panel(sizes, arrays, part, self.parts))

    def _lay_out(self, address: int) -> tuple[dict[int, _Slots], int]:
        """The slots of each array that travels, and the address of the scratch memory."""
        slots = {}
        for at in self._cutter.stores:
            size = padded(self._cutter.box(at, 0, self.sizes).size)
            count = self._cutter.slots(at, self.sizes)
            slots[at] = _Slots([address + turn * size for turn in range(count)])
            address += count * size
        return slots, address

    def _panels(self, pointers: Sequence[int]) -> Iterator[tuple[Sizes, int, list[int]]]:
        """Each panel's shape, and where it starts in each array."""
        for indices in product(*map(range, self._counts)):
            starts = [
                pointer
                + array.offset
                + sum(map(math.prod, zip(indices, self.sizes, array.strides)))  # noqa: B905
                for pointer, array in zip(pointers, self._work.arrays, strict=True)
            ]
            yield *self._shape(indices), starts

    def run(
        self,
        station: Station,
        pointers: Sequence[int],
        scalars: Sequence[Scalar],
        progress: Progress,
    ) -> None:
        stores, result = self._cutter.stores, len(pointers) - 1
        slots, scratch = self._lay_out(station.address)
        # A result that has two slots leaves one panel late, so that the next one loads meanwhile.
        leaves_late = result in stores and self._cutter.slots(result, self.sizes) > 1
        leaving: list[tuple[Box, int]] = []
        for done, (sizes, part, addresses) in enumerate(self._panels(pointers)):
            progress(done, self.count)
            for at, own in slots.items():
                box = self._cutter.box(at, addresses[at], sizes)
                if 0 < at < result and stores.get(0) is stores[at] and box == slots[0].box:
                    addresses[at] = addresses[0]  # As in a @ a.T.
                    continue
                if own.turn_to(box) and box.run and (at < result or self._work.reads_result):
                    station.load(stores[at], box, own.address)
                addresses[at] = own.address
            with station.using([addresses[at] for at in slots]):
                bases = [*addresses, scratch]
                for plan, places, scalars_of in self.steps(sizes, part):
                    found = {role: bases[at] + offset for role, (at, offset) in places.items()}
                    plan.run(found, scalars_of(scalars), station)
            if result in stores and part == self.parts - 1:
                leaving.append((box, addresses[result]))
                if len(leaving) > leaves_late:
                    station.unload(stores[result], *leaving.pop(0))
        for box, slot in leaving:
            station.unload(stores[result], box, slot)
        progress(self.count, self.count)
