"""A GPU plan: launches in order on one stream, and the workspace that they share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.gpu.arguments import encode_struct
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.runtime import binaries

_LAUNCHES_SHOWN = 8


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    arguments: Any  # Of the kernel's class for them.
    fewer_threads: int | None = None  # Than the kernel is compiled for.
    less_shared_memory: int | None = None
    cluster: int = 1

    @property
    def threads(self) -> int:
        return self.kernel.threads if self.fewer_threads is None else self.fewer_threads

    @property
    def shared_memory(self) -> int:
        less = self.less_shared_memory
        return self.kernel.shared_memory if less is None else less

    def __str__(self) -> str:
        return f"{self.kernel.name}: {self.blocks} blocks of {self.threads} threads"


class LaunchPlan(NativePlan):
    """`notes` says what method this is, and why. It is a function, as only `explain` may ask: to
    put a size into words is to use its value."""

    def __init__(
        self, card: Card, launches: Sequence[Launch], workspace: int, notes: Callable[[], list[str]]
    ) -> None:
        self.card, self.launches, self.workspace, self.notes = card, launches, workspace, notes

    def describe(self) -> list[str]:
        lines = [*self.notes(), *map(str, self.launches[:_LAUNCHES_SHOWN])]
        if len(self.launches) > _LAUNCHES_SHOWN:
            lines.append(f"and {len(self.launches) - _LAUNCHES_SHOWN} more launches")
        return [*lines, f"workspace: {self.workspace:,} bytes"]

    def encode(self) -> Encoded:
        return self.encode_with(binaries.load((each.kernel for each in self.launches), self.card))

    def encode_with(self, loaded: Mapping[Kernel, object]) -> Encoded:
        """For another process, a kernel is its position among those that are loaded there."""
        launches = [
            (
                *(loaded[launch.kernel], launch.blocks, launch.threads),
                *(launch.shared_memory, launch.cluster, self.card.overlaps_launches),
                launch.kernel.tier == "wgmma",
                encode_struct(launch.arguments),
            )
            for launch in self.launches
        ]
        return PlanKind.LAUNCHES, self.card.index, self.workspace, launches, bool(self.leaner)
