"""Stream-K on Hopper: a last round of tiles that would leave the card partly idle is cut along k.

Each of its tiles is cut alike, so that blocks still read the same terms at the same time and share
them in the L2 cache. kernels/wgmma/relay.cuh adds the parts.
"""

import secrets
from typing import NamedTuple

from tilewise.core.sizes import ceil_div, maximum, minimum, where
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.products import structs
from tilewise.gpu.products.structs import Divisor

GRAIN = 64
"""Parts of k are multiples of this, which keeps runs aligned, and the split's stages in pairs."""

FLAG_BYTES = 128

_MOST_PARTS = 8  # One block reads them all, in turn.
_GRAINS_FOR_A_PART = 8
_GRAINS_TO_HAND_OVER = 4
_MOST_TURNS = 5  # Of a helper. With more it gains little, and is likely to be late.

_TOKEN = secrets.randbits(62) | 1
"""Says that a part is ready. Nobody clears the workspace, but no stale data can guess this."""


class LastRound(NamedTuple):
    """Each tile has `parts` of `length` terms, with a cluster for each. If there are `helpers`,
    they share out the terms that are left over."""

    tiles: int
    parts: int
    length: int
    helpers: int

    @classmethod
    def of(cls, tiles: int, clusters: int, k: int, step: int = GRAIN) -> "LastRound":
        """`clusters` run at once, and take `step` terms at a time."""
        grain = maximum(step, GRAIN)
        tiles, grains = (tiles - 1) % clusters + 1, ceil_div(k, grain)
        parts = minimum(clusters // tiles, minimum(1 + grains // _GRAINS_FOR_A_PART, _MOST_PARTS))
        spare = clusters - parts * tiles
        turns = ceil_div(tiles, maximum(spare, 1))
        helped = ceil_div(turns * (grains + _GRAINS_TO_HAND_OVER), 1 + turns * parts)
        has_help = (spare > 0) & (turns <= _MOST_TURNS) & (helped * parts < grains)
        length = where(has_help, helped, ceil_div(grains, parts))
        parts = where(has_help, parts, ceil_div(grains, length))
        return cls(tiles, parts, length * grain, has_help * ceil_div(tiles, turns))

    @property
    def givers(self) -> int:
        """For each tile: the parts that are handed over."""
        return self.parts - (self.helpers == 0)

    @property
    def clusters(self) -> int:
        return self.helpers + self.parts * self.tiles

    def struct(
        self, all_tiles: int, step: int, warps: int, warp_bytes: int, workspace: Workspace
    ) -> structs.StreamK:
        """A step is so many terms, and a cluster has `warps` with so many bytes of sums each.

        With no `tiles`, nothing is cut.
        """
        first, warp_bytes = all_tiles - self.tiles, warp_bytes + FLAG_BYTES
        slots = workspace.reserve(self.givers * self.tiles * warps * warp_bytes)
        return structs.StreamK(
            first=first,
            end=first + self.clusters,
            helpers=self.helpers,
            tiles=Divisor.of(maximum(self.tiles, 1)),
            parts=self.parts,
            steps=self.length // step,
            slot_bytes=warps * warp_bytes,
            warp_bytes=warp_bytes,
            slots=where(self.tiles, slots, 0),
            token=_TOKEN,
        )
