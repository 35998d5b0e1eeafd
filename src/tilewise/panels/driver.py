"""A Backend whose plans take arrays from Stores, and bring them to a device panel by panel."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from tilewise import hardware
from tilewise.arrays.framework import Resources
from tilewise.arrays.view import HOST, device_name
from tilewise.ops.problem import Product, Reduction, Scalar, Update
from tilewise.panels.cutting import Cutter
from tilewise.panels.places import CpuSite, Site, Store
from tilewise.panels.products import ProductWork
from tilewise.panels.reductions import ReductionWork, UpdateWork
from tilewise.panels.schedule import Progress, Schedule
from tilewise.panels.work import Work

_CPU_ROOM = 256 << 20
_SHARE_OF_A_GPU = 8
_VARIABLE = "TILEWISE_MEMORY_LIMIT"


def _memory_limit() -> int | None:
    if not (text := os.environ.get(_VARIABLE)):
        return None
    if not (match := re.fullmatch(r"([0-9]+) ?(?:([KMG])(?:i?B)?)?", text.strip(), re.I)):
        raise ValueError(f"{_VARIABLE} must be a number of bytes, as in 4096 or 512M, not {text!r}")
    return int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())


@dataclass(frozen=True)
class PanelBackend:
    device: int
    stores: Sequence[Store | None]  # For each operand and the result; None if it is on the device.
    progress: Progress = lambda done, count: None

    def plan_product(self, problem: Product) -> "PanelPlan":
        return PanelPlan(ProductWork(problem, hardware.backend(self.device)), self)

    def plan_reduction(self, problem: Reduction) -> "PanelPlan":
        return PanelPlan(ReductionWork(problem, hardware.backend(self.device)), self)

    def plan_update(self, problem: Update) -> "PanelPlan":
        return PanelPlan(UpdateWork(problem, hardware.backend(self.device)), self)


class PanelPlan:
    def __init__(self, work: Work, backend: PanelBackend) -> None:
        self._work, self._backend = work, backend
        self._cutter = Cutter(work, backend.stores, overlaps=backend.device != HOST)
        self._within = cache(self._fit)
        # Not the memory that is free, or the panels, and so the bits, would vary from run to run.
        self._default_room = _CPU_ROOM
        if backend.device != HOST:
            from tilewise import gpu

            self._default_room = gpu.description(backend.device).memory // _SHARE_OF_A_GPU

    def _fit(self, room: int) -> Schedule | None:
        """Shrink the buffers until the plans' workspace fits beside them."""
        for_buffers = room
        while True:
            schedule = Schedule(self._work, self._cutter, self._cutter.cut(for_buffers))
            if schedule.memory <= room:
                return schedule
            if schedule.buffers > for_buffers:
                return None
            for_buffers = schedule.buffers * 3 // 4 - 1

    def schedule(self) -> Schedule:
        limit = _memory_limit()
        room = self._default_room if limit is None else limit
        if schedule := self._within(room):
            return schedule
        raise MemoryError(
            f"no panel of this call fits in {room:,} bytes on {device_name(self._backend.device)}; "
            f"raise {_VARIABLE}, or leave out kernel=, with which a sum cannot be cut"
        )

    def describe(self) -> list[str]:
        schedule = self.schedule()
        shape = "×".join(map(str, schedule.sizes)) or "one element"
        lines = [
            f"host arrays are copied there in {schedule.count} panel(s) of {shape}, "
            f"through {schedule.memory:,} bytes"
        ]
        if schedule.parts > 1:
            lines.append(f"each sum has {schedule.parts} parts, and is rounded after the last")
        return lines + schedule.steps(schedule.sizes, 0)[0].plan.describe()

    def _open(self, schedule: Schedule, resources: Resources) -> Site:
        device = self._backend.device
        if device == HOST:
            return CpuSite(schedule.buffers)
        from tilewise.gpu.pipeline import Pipeline

        # A framework that has no array on the GPU may know nothing of streams.
        stream = resources.stream(device) if None in self._backend.stores else None
        return Pipeline(device, schedule.buffers, schedule.workspace, stream)

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        """Returns when the result is complete."""
        schedule = self.schedule()
        while True:
            try:
                site = self._open(schedule, resources)
                break
            except MemoryError:
                # Others hold the memory. Small panels are better than none.
                smaller = schedule.memory > 4 << 20 and self._within(schedule.memory // 2)
                if not smaller:
                    raise
                schedule = smaller
        with site:
            schedule.run(site, self._work.in_order(pointers), scalars, self._backend.progress)
