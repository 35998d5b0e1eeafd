"""A Backend whose plans take arrays from Stores, and bring them to a device panel by panel."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache

from tilewise.core.contraction import Contraction, lowered
from tilewise.core.exact import dot_products, wants_dot_products
from tilewise.core.plan import Addresses, Backend, Plan, Resources, Scalar
from tilewise.core.problem import Product, Reduction, Role, Update
from tilewise.core.view import HOST, device_name
from tilewise.streaming.contractions import ContractionWork
from tilewise.streaming.cutting import Cutter
from tilewise.streaming.loop import PanelLoop, Progress
from tilewise.streaming.places import CpuStation, Station, Store
from tilewise.streaming.products import ProductWork
from tilewise.streaming.reductions import ReductionWork, UpdateWork
from tilewise.streaming.work import Work

_CPU_ROOM = 256 << 20
_SHARE_OF_A_GPU = 8
_VARIABLE = "TILEWISE_MEMORY_LIMIT"


def _memory_limit() -> int | None:
    if not (text := os.environ.get(_VARIABLE)):
        return None
    if not (match := re.fullmatch(r"([0-9]+) ?(?:([KMG])(?:i?B)?)?", text.strip(), re.I)):
        raise ValueError(f"{_VARIABLE} must be a number of bytes, as in 4096 or 512M, not {text!r}")
    return int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())


class PanelBackend(Backend):
    """An array that has no Store is on the device already."""

    def __init__(
        self, base: Backend, stores: Mapping[Role, Store], progress: Progress = lambda *_: None
    ) -> None:
        self.base, self.device, self.stores, self.progress = base, base.device, stores, progress

    def plan_product(self, problem: Product) -> "PanelPlan":
        if wants_dot_products(problem):  # Their partial sums are exact, so k can be cut.
            return self.plan_reduction(dot_products(problem))
        return PanelPlan(ProductWork(problem, self.base), self)

    def plan_contraction(self, problem: Contraction) -> "PanelPlan":
        found = lowered(problem)
        if isinstance(found, Reduction):
            return self.plan_reduction(found)
        if found.has_modes:
            return PanelPlan(ContractionWork(problem, self.base), self)
        return self.plan_product(found)

    def plan_reduction(self, problem: Reduction) -> "PanelPlan":
        return PanelPlan(ReductionWork(problem, self.base), self)

    def plan_update(self, problem: Update) -> "PanelPlan":
        return PanelPlan(UpdateWork(problem, self.base), self)


class PanelPlan(Plan):
    def __init__(self, work: Work, backend: PanelBackend) -> None:
        self._work, self._backend = work, backend
        self._stores = [backend.stores.get(role) for role in work.roles]
        self._cutter = Cutter(work, self._stores, overlaps=backend.device != HOST)
        self._within = cache(self._fit)
        # A fixed amount. If it followed the free memory, panels and bits would vary between runs.
        self._default_room = _CPU_ROOM
        if backend.device != HOST:
            from tilewise import gpu

            self._default_room = gpu.description(backend.device).memory // _SHARE_OF_A_GPU

    def _fit(self, room: int) -> PanelLoop | None:
        """Shrink the buffers until the plans' workspace fits beside them."""
        for_buffers = room
        while True:
            loop = PanelLoop(self._work, self._cutter, self._cutter.cut(for_buffers))
            if loop.memory <= room:
                return loop
            if loop.buffers > for_buffers:
                return None
            for_buffers = loop.buffers * 3 // 4 - 1

    def loop(self) -> PanelLoop:
        limit = _memory_limit()
        room = self._default_room if limit is None else limit
        if loop := self._within(room):
            return loop
        raise MemoryError(
            f"no panel of this call fits in {room:,} bytes on {device_name(self._backend.device)}; "
            f"raise {_VARIABLE}, or leave out kernel= or precision='invariant' or 'exact', "
            "with which a sum cannot be cut"
        )

    def describe(self) -> list[str]:
        loop = self.loop()
        shape = "×".join(map(str, loop.sizes)) or "one element"
        lines = [
            f"host arrays are copied there in {loop.count} panel(s) of {shape}, "
            f"through {loop.memory:,} bytes"
        ]
        if loop.parts > 1:
            lines.append(f"each sum has {loop.parts} parts, and is rounded after the last")
        return lines + loop.steps(loop.sizes, 0)[0].plan.describe()

    def _open(self, loop: PanelLoop, resources: Resources) -> Station:
        device = self._backend.device
        if device == HOST:
            return CpuStation(loop.buffers)
        from tilewise.streaming.pipeline import Pipeline

        # A framework that has no array on the GPU may know nothing of streams.
        stream = resources.stream(device) if None in self._stores else None
        return Pipeline(device, loop.buffers, loop.workspace, stream)

    def run(self, addresses: Addresses, scalars: Sequence[Scalar], resources: Resources) -> None:
        """Returns when the result is complete."""
        loop = self.loop()
        while True:
            try:
                station = self._open(loop, resources)
                break
            except MemoryError:
                # Other programs hold the memory, so try again with smaller panels.
                smaller = loop.memory > 4 << 20 and self._within(loop.memory // 2)
                if not smaller:
                    raise
                loop = smaller
        pointers = [addresses[role] for role in self._work.roles]
        with station:
            loop.run(station, pointers, scalars, self._backend.progress)
