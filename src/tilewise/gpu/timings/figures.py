"""The figures in the cost model, and how they carry over to another card. Times are in µs."""

from dataclasses import dataclass
from typing import NamedTuple

from tilewise.gpu.timings.rates import Rates, Unit


class Timing(NamedTuple):
    """The figures of one kernel. A block waits alone, but shares its multiprocessor for work."""

    launch: float
    tile_wait: float
    step_wait: float
    tile_work: float
    step_work: float
    narrow_loads: float = 1  # A factor on a step's work, where loads are not vectors.
    narrow_stores: float = 0.1  # Added to a tile's work, where stores are not.
    scattered: float = 3  # A factor on a step's work, as is the next; Cost says where.
    streamed: float = 0.5
    memory: float = 1  # A factor on the time that Shared gives for it, as is the next.
    prepass: float = 1
    fetch: float = 0.008  # Added to a step's wait, for each KiB that a Cost says is fetched.
    fetch_work: float = 0.001  # Likewise to its work.
    copied: float = 0.2  # Added to a tile's wait and work, for each box that a Cost says is copied.
    pairing: float = 0.3  # Added to the launch, for clusters.
    turned: float = 0.3  # Added to a tile's work, for stores along its columns.
    relay: float = 1.2  # Added to the launch, for stream-K.
    cached: float = 1  # A factor on the time that Shared gives for the L2 cache.
    straddling: float = 0.5  # What a byte that a Cost says is straddling adds, in fetched bytes.
    clipped: float = 2  # Likewise for one that it says is clipped.
    lockstep: float = 1  # A factor on a step's wait, for clusters.

    def weighted(self, step: float, tile: float = 1) -> "Timing":
        """For a like kernel with this many times the work in a step, and in storing a tile."""
        return self._replace(
            step_work=self.step_work * step,
            tile_work=self.tile_work * tile,
            narrow_stores=self.narrow_stores * tile,
        )


class Shared(NamedTuple):
    """The figures that hold for all kernels. The defaults are their priors."""

    byte: float = 1 / 4.3e6  # To or from memory.
    cached_byte: float = 1 / 7e6  # From the L2 cache.
    prepass_launch: float = 3.3
    prepass_value: float = 1 / 0.70e6
    merge_launch: float = 2.7
    merge_byte: float = 1 / 2.9e6
    turn_byte: float = 1 / 0.5e6  # Of a result that split-K stores along its columns.
    given_byte: float = 1 / 0.1e6  # Of the sums that one block hands to another in stream-K.
    taken_byte: float = 1 / 0.1e6
    taken_part: float = 0.3

    def scaled(self, source: Rates, target: Rates) -> "Shared":
        slower_memory = source.bandwidth / target.bandwidth
        return self._replace(
            byte=self.byte * slower_memory,
            cached_byte=self.cached_byte * slower_memory,
            prepass_value=self.prepass_value * source.clock / target.clock,
            merge_byte=self.merge_byte * slower_memory,
            turn_byte=self.turn_byte * slower_memory,
        )


@dataclass(frozen=True)
class Prior:
    """What is known of a kernel before it is measured."""

    timing: Timing  # A guess for an H200, which holds until a table has the kernel.
    unit: Unit
    multiply_adds: float  # Real ones, in one step of one block.

    def scaled(self, timing: Timing, source: Rates, target: Rates) -> Timing:
        """Work follows the clock, but a step takes at least as long as its arithmetic."""
        slower = source.clock / target.clock
        arithmetic = min(self.multiply_adds / source.multiply_adds(self.unit), timing.step_work)
        arithmetic *= source.multiply_adds(self.unit) / target.multiply_adds(self.unit)
        step_work = max(timing.step_work * slower, arithmetic)

        def factor(old: float) -> float:
            """It applies to loads, and so shrinks where arithmetic hides them."""
            return 1 + (old - 1) * timing.step_work * slower / step_work

        return timing._replace(
            tile_work=timing.tile_work * slower,
            step_work=step_work,
            narrow_loads=factor(timing.narrow_loads),
            narrow_stores=timing.narrow_stores * slower,
            scattered=factor(timing.scattered),
            streamed=factor(timing.streamed),
        )


class Row(NamedTuple):
    """A kernel, or one mode of it, as a table knows it."""

    name: str
    prior: Prior
