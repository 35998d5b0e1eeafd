"""Tiles for Hopper's kernels, sized to fill the card, and their stages in shared memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, where
from tilewise.gpu.card import Card
from tilewise.gpu.products import structs
from tilewise.gpu.products.kernels import BOX_LINES, LINE_BYTES
from tilewise.gpu.products.subproblem import typical
from tilewise.gpu.products.tensor_kernels import (
    BARRIER_BYTES,
    WIDTH_STEP,
    RingKernel,
)

Shared = Literal["a", "b", ""]
"""The operand that the two blocks of a cluster fetch together."""

_MOST_STAGES = 32
# A deeper ring only lengthens memory's queues, in which the kernel's own code waits too.
_USEFUL_BYTES, _USEFUL_CODE_BYTES, _USEFUL_STAGES = 80 << 10, 48 << 10, 8
_SWIZZLED_LINES = 8
_BRIEF_ROUNDS, _LONGEST_BRIEF_K = 0.3, 1536
_MOST_LOW_ROUNDS = 3  # Of high tiles. Beyond that, low ones gain only if they fit the rows better.


class Fetches(NamedTuple):
    """The fields of a Cost with these names."""

    fetched: int
    multicast: int
    straddling: int
    clipped: int


@dataclass(frozen=True)
class RingTile:
    ring: RingKernel
    height: int
    width: int  # Both are a block's. A complex column counts twice.
    shared: Shared = ""
    code_bytes: int = 0  # In a step of a row of `a`, if that has codes and `b` has two lines.
    scale_bytes: int = 0  # At the end of a stage.

    @property
    def sum_bytes(self) -> int:
        """Or 0, if blocks cannot hand their sums over."""
        return self.height * self.width * self.ring.sum_itemsize

    @property
    def cluster(self) -> int:
        return 2 if self.shared else 1

    @property
    def rows(self) -> int:
        """Of a cluster, as are the columns."""
        return self.height << (self.shared == "b")

    @property
    def columns(self) -> int:
        return self.width // self.ring.parts << (self.shared == "a")

    def clusters_on(self, card: Card) -> int:
        return card.multiprocessors * self.ring.resident_blocks // self.cluster

    def layout(self, m: int, a_across: int = 0, b_across: int = 0) -> structs.RingLayout:
        """The last two are the rows in a line of an operand that is transposed."""
        ring = self.ring
        if ring.layout:
            return ring.layout
        # The other rows of a's part belong to the next stage, but their sums are not stored.
        a = _boxes(minimum(m, self.height), a_across, self.shared == "a")
        b = _boxes(self.width, b_across, self.shared == "b")
        if self.code_bytes:
            a = a._replace(bytes=a.rows * self.code_bytes)
        a_bytes, b_bytes = (
            round_up(each.number * each.bytes, _SWIZZLED_LINES * LINE_BYTES) for each in (a, b)
        )
        b_bytes *= 2 if self.code_bytes else 1
        room = ring.shared_memory - BARRIER_BYTES - self.height * ring.buffers * LINE_BYTES
        stage = a_bytes + b_bytes + self.scale_bytes
        useful = minimum(maximum(_USEFUL_BYTES // stage, _USEFUL_STAGES), _MOST_STAGES)
        if self.code_bytes:
            useful = minimum(maximum(_USEFUL_CODE_BYTES // a_bytes, 4), useful)
        stages = minimum(room // stage, useful)
        return structs.RingLayout(
            self.height, self.width, stages, stage, b_bytes, self.cluster, a, b
        )

    def bytes_fetched(self, problem: Product, a_across: int, b_across: int) -> Fetches:
        """In a step. The last two are the rows in a line of an operand that is transposed."""
        m, n = problem.m, problem.n * self.ring.parts
        a = round_up(minimum(m, self.height), a_across or 1) * (self.code_bytes or LINE_BYTES)
        b = round_up(minimum(n, self.width), b_across or 1) * LINE_BYTES << bool(self.code_bytes)
        straddles = (self.width % (b_across or 1) > 0) & (n > self.width)
        clipped = sum(
            (rows % across > 0) * (rows < side) * across * LINE_BYTES
            for rows, side, across in (
                (m, self.height, a_across),
                (n, self.width + b_across, b_across),
            )
            if across
        )
        return Fetches(a + b, {"a": a, "b": b, "": 0}[self.shared] // 2, b * straddles, clipped)


def _boxes(rows: int, across: int, shared: bool) -> structs.Boxes:
    if across:
        return structs.Boxes(ceil_div(rows, across), across, across * LINE_BYTES, shared)
    lines = round_up(ceil_div(rows, 2), _SWIZZLED_LINES) if shared else rows
    return structs.Boxes(1 + shared, lines, lines * LINE_BYTES, shared)


def _widths(widest: RingTile, problem: Product, card: Card) -> list[int]:
    """The narrowest that takes the fewest rounds of tiles. Then one for a round more; or, if a
    single round is not full, wider ones that leave room for split-K."""
    ring = widest.ring
    if ring.narrowest == ring.widest:
        return [ring.widest]
    clusters, pair = widest.clusters_on(card), 1 + (widest.shared == "a")
    bands = problem.batch_size * ceil_div(problem.m, widest.rows)
    fewest = ceil_div(problem.n, widest.columns)

    def width(tiles: int) -> int:
        across = maximum(tiles // bands, fewest) * pair
        return maximum(round_up(ceil_div(problem.n, across), WIDTH_STEP), ring.narrowest)

    full, is_roomy = round_up(bands * fewest, clusters), 2 * bands * fewest <= clusters
    widths = [width(0), width(full), width(where(is_roomy, clusters // 2, full + clusters))]
    has_more = ring.narrowest == WIDTH_STEP and is_roomy
    return [*widths, width(clusters // 4)] if has_more else widths


def _sharings(ring: RingKernel, height: int, problem: Product, card: Card) -> list[Shared]:
    if (
        ring.layout
        or card.multiprocessors == 1
        or (height == BOX_LINES and not ring.pairs_low_tiles)
    ):
        return [""]
    filled = rounds(ring, problem, card)
    has_choice = len(ring.heights) > 1
    if has_choice and (filled <= _BRIEF_ROUNDS) & (problem.k <= _LONGEST_BRIEF_K):
        return [""]  # Starting and ending as a cluster takes longer than sharing saves.
    is_lowest = height == ring.heights[-1] and height <= 2 * BOX_LINES
    alone = where(filled < _MOST_LOW_ROUNDS, is_lowest, problem.n <= ring.widest)
    offered: dict[Shared, int] = {"b": problem.m > height, "a": True, "": alone}
    return [shared for shared, applies in offered.items() if applies]


def rounds(ring: RingKernel, problem: Product, card: Card) -> float:
    """Of the largest tiles, if they fitted the result perfectly."""
    area = problem.batch_size * problem.m * problem.n * ring.parts
    return area / (card.multiprocessors * ring.heights[0] * ring.widest)


def tiles(
    ring: RingKernel, problem: Product, card: Card, widest: int | None = None
) -> Iterator[RingTile]:
    """The likely ones, highest first. They may have to be narrower than the kernel allows."""
    problem = typical(problem)
    has_lower = bool(ring.layout) or len(ring.heights) > 1
    for height in ring.heights:
        if height < ring.heights[0]:
            is_small = rounds(ring, problem, card) < _MOST_LOW_ROUNDS
            if not is_small | (problem.m < 4 * height):
                continue
        elif height > BOX_LINES and has_lower and problem.m <= BOX_LINES:
            continue
        for shared in _sharings(ring, height, problem, card):
            for width in _widths(
                RingTile(ring, height, widest or ring.widest, shared), problem, card
            ):
                yield RingTile(ring, height, width, shared)
