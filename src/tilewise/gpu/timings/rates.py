"""How fast a card is by its data sheet."""

from dataclasses import dataclass
from enum import IntEnum


class Unit(IntEnum):
    """The part of a multiprocessor that does a kernel's multiply-adds."""

    FLOAT32 = 0
    INT32 = 1
    FLOAT64 = 2
    TENSOR_FLOAT16 = 3  # With float32 sums.
    TENSOR_INT8 = 4
    TENSOR_FLOAT64 = 5


# The multiply-adds of each Unit in a cycle, which the driver does not report. On Blackwell our
# kernels use mma.sync, which is taken to be no faster there than on an A100.
_PER_CYCLE = {
    (7, 5): (64, 64, 2, 512, 1024, 2),
    (8, 0): (64, 64, 32, 1024, 2048, 64),
    (9, 0): (128, 64, 64, 2048, 4096, 128),
    (10, 0): (128, 64, 64, 1024, 2048, 64),
}
_GRAPHICS_PER_CYCLE = 128, 64, 2, 512, 1024, 2  # For any other compute capability.
# Our kernels use no tensor cores of AMD's. HIP counts two compute units of a Radeon as one.
_INSTINCT_PER_CYCLE, _RADEON_PER_CYCLE = (64, 16, 64, 64, 16, 64), (128, 32, 4, 128, 32, 4)


def _is_radeon(gfx: str) -> bool:
    return gfx.startswith("gfx1")


def memory_transfers(gfx: str) -> int:
    """In a cycle of the memory clock that the driver reports. An NVIDIA card has no `gfx`."""
    return 16 if _is_radeon(gfx) else 4 if gfx.startswith(("gfx94", "gfx95")) else 2


@dataclass(frozen=True)
class Rates:
    model: str
    capability: tuple[int, int]
    clock: int  # In hertz.
    bandwidth: int  # In bytes per second.
    gfx: str = ""

    def multiply_adds(self, unit: Unit) -> float:
        """Of one multiprocessor in a microsecond."""
        per_cycle = _PER_CYCLE.get(self.capability, _GRAPHICS_PER_CYCLE)[unit]
        if self.gfx:
            per_cycle = (_RADEON_PER_CYCLE if _is_radeon(self.gfx) else _INSTINCT_PER_CYCLE)[unit]
        throttled = unit is Unit.TENSOR_FLOAT16 and "GeForce" in self.model
        return per_cycle * self.clock / (2e6 if throttled else 1e6)


H200 = Rates("NVIDIA H200", (9, 0), 1_980_000_000, 4_814_304_000_000)
"""The card that priors describe."""
