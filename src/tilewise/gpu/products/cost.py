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
    "thin 1":         Timing(6.56, 0.73, 0.93, 0.20, 0.44, 1.98, 0.10),
    "thin 4":         Timing(5.90, 2.08, 0.54, 0.61, 0.52, 1.24, 0.59),
    "tiny":           Timing(4.44, 0.17, 1.03, 0.32, 0.17, 1.75, 0.33),
    "tiny in layers": Timing(4.31, 0.17, 1.35, 0.71, 0.031, 4.24, 0.42),
    "small":          Timing(4.97, 1.61, 0.85, 0.049, 0.15, 1.46, 0.23),
    "large":          Timing(2.60, 6.24, 0.88, 1.94, 0.71, 2.07, 4.06),
    "wgmma 256x256":  Timing(5.82, 2.30, 0.011, 2.43, 0.62, 1.00, 5.30),
    "wgmma 256x128":  Timing(5.85, 0.61, 0.010, 1.34, 0.32, 1.00, 2.78),
    "wgmma 128x128":  Timing(5.47, 1.08, 0.010, 0.56, 0.22, 1.00, 2.52),
    "wgmma 64x128":   Timing(5.09, 1.07, 0.010, 0.49, 0.24, 1.00, 2.42),
    "mma 256x128":    Timing(2.00, 3.00, 0.010, 3.00, 1.20, 1.00, 4.50),
    "mma 128x128":    Timing(2.61, 2.78, 0.010, 2.68, 0.77, 1.00, 2.50),
}
# fmt: on

BYTES_PER_MICROSECOND = 4.2e6
PREPASS_LAUNCH = 4.1
PREPASS_VALUES_PER_MICROSECOND = 0.96e6
SLAB_LAUNCH = 4.0
SLAB_BYTES_PER_MICROSECOND = 2.3e6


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
    filled: float = 1  # Less for a tile that is wider than the result, and so stores less.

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
        work = share * (tile_work * self.filled + steps * step_work)
        memory = traffic / BYTES_PER_MICROSECOND
        slowest: float = (wait**3 + work**3 + memory**3) ** (1 / 3)
        return timing.launch + self.prepass + slowest
