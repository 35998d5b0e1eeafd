"""A model of a product's time, by which the planner chooses a kernel and a number of slabs.

A launch takes as long as the slowest of three things, softly combined: a block waiting for one step
after another, a multiprocessor doing the work of all its blocks, and memory. The figures are
microseconds, fitted to an H100 with a cold cache; other cards use them too.
"""

from typing import NamedTuple

from tilewise.gpu.arguments import ceil_div


class Timing(NamedTuple):
    launch: float
    tile_wait: float
    step_wait: float
    tile_work: float
    step_work: float
    narrow_loads: float  # A factor on a step's work, where loads are not vectors.
    narrow_stores: float  # Added to a tile's work, where stores are not.


# fmt: off
TIMINGS = {
    "thin 1":        Timing(2.0, 1.5, 1.0, 0.3, 0.15, 2.0, 0.1),
    "thin 4":        Timing(2.0, 2.0, 1.2, 0.6, 0.40, 2.0, 0.2),
    "tiny":          Timing(2.0, 0.7, 0.6, 0.15, 0.12, 1.6, 0.1),
    "tiny in layers": Timing(2.0, 1.2, 0.6, 0.25, 0.12, 1.6, 0.1),
    "small":         Timing(2.0, 1.5, 0.7, 0.15, 0.15, 1.6, 0.1),
    "large":         Timing(2.0, 5.0, 0.9, 1.5, 0.75, 1.4, 3.0),
    "wgmma 256x256": Timing(4.0, 1.5, 0.0, 1.0, 0.66, 1.0, 4.5),
    "wgmma 256x128": Timing(4.0, 1.0, 0.0, 0.7, 0.36, 1.0, 2.5),
    "wgmma 128x128": Timing(4.0, 0.7, 0.0, 0.7, 0.22, 1.0, 2.5),
    "wgmma 64x128":  Timing(3.5, 0.7, 0.0, 0.7, 0.24, 1.0, 2.5),
    "mma 256x128":   Timing(2.0, 3.0, 0.0, 3.0, 1.20, 1.0, 4.5),
    "mma 128x128":   Timing(2.0, 3.0, 0.0, 3.0, 0.80, 1.0, 2.5),
}
# fmt: on

BYTES_PER_MICROSECOND = 2.8e6
PREPASS_LAUNCH = 4.0
PREPASS_VALUES_PER_MICROSECOND = 1.0e6
SLAB_LAUNCH = 3.5
SLAB_BYTES_PER_MICROSECOND = 1.5e6


class Cost(NamedTuple):
    timing: str
    blocks: int  # For one slab.
    resident_blocks: int
    terms_per_step: int
    vector_loads: bool = True
    vector_stores: bool = True
    weight: float = 1  # Of a step's arithmetic, beside float32's.
    passes: float = 1
    prepass: float = 0

    def time(self, k: int, slabs: int, traffic: int, multiprocessors: int) -> float:
        """For `slabs` slabs that are each `k` long, and `traffic` bytes of operands and result."""
        timing = TIMINGS[self.timing]
        steps = ceil_div(k, self.terms_per_step) * self.passes
        share = ceil_div(self.blocks * slabs, multiprocessors)
        rounds = ceil_div(share, self.resident_blocks)
        wait = rounds * (timing.tile_wait + steps * timing.step_wait)
        step_work = (
            timing.step_work * self.weight * (1 if self.vector_loads else timing.narrow_loads)
        )
        tile_work = timing.tile_work + (0 if self.vector_stores else timing.narrow_stores)
        work = share * (tile_work + steps * step_work)
        memory = traffic / BYTES_PER_MICROSECOND
        slowest: float = (wait**3 + work**3 + memory**3) ** (1 / 3)
        return timing.launch + self.prepass + slowest
