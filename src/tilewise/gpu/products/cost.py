"""A model of a product's time, by which the planner chooses a kernel and split-K.

A launch takes as long as the slowest of three things, softly combined: a block waiting for one step
after another, a multiprocessor doing the work of all its blocks, and memory. A Method counts what
it does in a Cost, and the card has the microseconds for each thing (gpu/timings/).

`tilewise tune` runs these formulas on NumPy arrays, so they must keep to plain arithmetic.
"""

from typing import NamedTuple

from tilewise.core.sizes import ceil_div
from tilewise.gpu.card import Card
from tilewise.gpu.timings.figures import Row, Shared, Timing


def _longer(first: float, second: float) -> float:
    return (first + second + abs(first - second)) / 2


def _factor(applies: int, factor: float) -> float:
    return 1 + applies * (factor - 1)


class PrepassCost(NamedTuple):
    launches: int = 0
    values: int = 0  # That are walked, with the padding of tiles.
    traffic: int = 0  # In bytes.


class Division(NamedTuple):
    """Of k: by split-K into `parts`, or by stream-K in the last round."""

    k: int  # Of each part.
    parts: int = 1
    saved: int = 0  # The terms that a block of the last round leaves to others ...
    givers: int = 0  # ... and the parts that it waits for.


class Cost(NamedTuple):
    row: Row
    blocks: int  # For one part of k.
    resident_blocks: int
    terms_per_step: int
    vector_loads: bool = True
    vector_stores: bool = True
    scattered: bool = False  # Neighbouring threads touch lines of memory that are far apart.
    streamed: bool = False  # A loop of its own reads values that are narrower than the sums.
    passes: float = 1
    prepass: PrepassCost = PrepassCost()
    filled: float = 1  # Less for a tile that is wider than the result, and so stores less.
    busy: float = 1  # A factor on a step's work, where the plan sizes the block.
    fetched: float = 0  # The bytes that reach a block in a step.
    multicast: float = 0  # Those of them that the other block of its cluster asks for.
    straddling: float = 0  # Those of them in lines that lie across two of the cache.
    clipped: float = 0  # Those in lines that pass the end of an operand, which TMA is slow with.
    paired: bool = False  # Its blocks run in clusters of two.
    turned: bool = False  # It stores along the columns of its tiles.
    copied: float = 0  # The boxes of a strip that a warp stores by itself, where TMA cannot.
    sum_bytes: int = 0  # Of a block, if it can hand them to another.

    def on(self, card: Card) -> "Estimate":
        return self.estimate(card.timings[self.row], card.timings.shared)

    def estimate(self, timing: Timing, shared: Shared) -> "Estimate":
        launches, values, traffic = self.prepass
        prepass = _longer(values * shared.prepass_value, traffic * shared.byte) * timing.prepass
        loads = _factor(1 - self.vector_loads, timing.narrow_loads)
        loads *= _factor(self.scattered, timing.scattered) * _factor(self.streamed, timing.streamed)
        stores = (1 - self.vector_stores) * timing.narrow_stores + self.turned * timing.turned
        fetched = self.fetched + self.straddling * timing.straddling + self.clipped * timing.clipped
        lockstep = _factor(self.paired, timing.lockstep)
        kibibytes = fetched / 1024
        return Estimate(
            self.blocks,
            self.resident_blocks,
            self.terms_per_step,
            1 + self.paired,
            self.sum_bytes,
            start=timing.launch
            + self.paired * timing.pairing
            + launches * shared.prepass_launch
            + prepass,
            tile_wait=timing.tile_wait + self.copied * timing.copied,
            step_wait=(timing.step_wait + kibibytes * timing.fetch * loads)
            * lockstep
            * self.passes,
            tile_work=(timing.tile_work + stores) * self.filled + self.copied * timing.copied,
            step_work=(timing.step_work * self.busy + kibibytes * timing.fetch_work)
            * loads
            * self.passes,
            step_fetch=(fetched - self.multicast)
            * shared.cached_byte
            * timing.cached
            * self.passes,
            byte=shared.byte * timing.memory,
            merge_launch=shared.merge_launch,
            merge_byte=shared.merge_byte,
            turn_byte=self.turned * shared.turn_byte,
            relay_start=timing.relay + self.sum_bytes * shared.given_byte,
            relay_part=shared.taken_part + self.sum_bytes * shared.taken_byte,
        )


class Estimate(NamedTuple):
    """A Cost on one card. It has only numbers, so all kernels share the tapes of split-K."""

    blocks: int
    resident_blocks: int
    terms_per_step: int
    cluster: int
    sum_bytes: int
    start: float
    tile_wait: float
    step_wait: float
    tile_work: float
    step_work: float
    step_fetch: float
    byte: float
    merge_launch: float
    merge_byte: float
    turn_byte: float
    relay_start: float
    relay_part: float

    def time(
        self, division: Division, traffic: int, part_bytes: int, multiprocessors: int
    ) -> float:
        """`traffic` is the bytes of the operands and the result, and `part_bytes` those of the sums
        of one part in split-K."""
        k, parts, saved, givers = division
        steps, skipped = ceil_div(k, self.terms_per_step), saved // self.terms_per_step
        share = ceil_div(self.blocks * parts, multiprocessors)
        rounds = ceil_div(share, self.resident_blocks)
        share += (givers > 0) * (rounds * self.resident_blocks - share)
        wait = rounds * self.tile_wait + (rounds * steps - skipped) * self.step_wait
        own_steps = share * steps - skipped * self.resident_blocks
        # Nothing overlaps the stores of the last tile.
        work = (share - 1) * self.tile_work + own_steps * self.step_work
        memory, cache = traffic * self.byte, self.blocks * parts * steps * self.step_fetch
        squares = wait * wait, work * work, memory * memory + cache * cache
        slowest: float = (sum(each * each for each in squares) ** 0.5) ** 0.5 + self.tile_work
        merging = (parts > 1) * (
            self.merge_launch + part_bytes * (parts * self.merge_byte + self.turn_byte)
        )
        relayed = ((self.blocks - 1) % multiprocessors + 1) * self.sum_bytes
        relaying = (givers > 0) * self.relay_start + givers * (
            self.relay_part + relayed * self.byte
        )
        return self.start + slowest + merging + relaying
