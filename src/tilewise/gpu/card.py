"""All that a plan may know about a GPU."""

from dataclasses import dataclass
from functools import cached_property

from tilewise.gpu.timings import Timings
from tilewise.gpu.timings.rates import H200, Rates
from tilewise.gpu.timings.table import Table

TIERS = ("portable", "mma", "wgmma")
"""Families of kernels, from the one that runs everywhere to the fastest."""

OLDEST_CAPABILITY = (7, 5)
NO_CAPABILITY = (0, 0)
_HOPPER = (9, 0)


@dataclass(frozen=True)
class Card:
    index: int
    model: str
    capability: tuple[int, int]  # NVIDIA's compute capability, or NO_CAPABILITY.
    multiprocessors: int
    memory: int
    shared_memory: int  # The most that one block may ask for.
    tier: str
    clock: int = H200.clock
    bandwidth: int = H200.bandwidth
    tuned: Table | None = None
    gfx: str = ""  # AMD's name for the architecture, on its cards.

    @property
    def rates(self) -> Rates:
        return Rates(self.model, self.capability, self.clock, self.bandwidth, self.gfx)

    @cached_property
    def timings(self) -> Timings:
        return Timings(self.rates, self.tuned)

    @property
    def usable(self) -> bool:
        return bool(self.gfx) or self.capability >= OLDEST_CAPABILITY

    @property
    def overlaps_launches(self) -> bool:
        return self.capability >= _HOPPER

    @property
    def architecture(self) -> str:
        major, minor = self.capability
        return self.gfx or f"sm_{major}{minor}{'a' if self.capability == _HOPPER else ''}"


def best_tier(capability: tuple[int, int]) -> str:
    if capability == _HOPPER:
        return "wgmma"
    return "mma" if capability >= (8, 0) else "portable"
