"""Plans for float32 and complex64 as scaled float16 planes. docs/numerics.md has the analysis."""

from dataclasses import dataclass

from tilewise.core.dtypes import Kind
from tilewise.core.problem import Product
from tilewise.core.sizes import round_up
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import PREPASS_TILE, STRIP_ROWS
from tilewise.gpu.products.operands import LARGEST_CLUSTER, Prepass, TmaOperand, band_count
from tilewise.gpu.products.portable import Tiled
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import Array, Subproblem

SHORTEST_K = 256
"""The three products err by up to about 60 u, which the bound (K + 8)·u must have room for."""

_LONGEST_CACHED_K = 2560
_FEWEST_FOR_CLUSTERS = 16  # Multiprocessors. A smaller share of a card may have no room for one.
_RECORD_SIZE = 16  # Of an Extent, and of a RowScale.


def expected_losses(tier: str, capability: tuple[int, int]) -> structs.Losses:
    """Fitted to a model of each kind of tensor core; tests/planners has it, and checks these."""
    if tier == "wgmma":
        return structs.Losses(mixed_signs=9.0e-8, one_sign=19e-8)
    if capability >= (9, 0):
        return structs.Losses(mixed_signs=5.6e-8, one_sign=8.3e-8)
    return structs.Losses(mixed_signs=7.1e-8, one_sign=17.5e-8)


def _parts(problem: Product) -> int:
    return problem.accumulator.itemsize // 4


@dataclass(frozen=True)
class Split:
    card: Card
    tile: tensor.AnyTile
    with_low: bool

    def _terms_per_step(self, problem: Product) -> int:
        return (32 if self.with_low else 64) // _parts(problem)

    def _in_clusters(self, subproblem: Subproblem) -> bool:
        """Whether the pre-pass is one launch. That pays if it fills the card, and if what it reads
        is still in the L2 cache when it reads it again."""
        k, blocks = (
            subproblem.problem.k,
            LARGEST_CLUSTER * (band_count(subproblem.a) + band_count(subproblem.b)),
        )
        fills = (blocks >= self.card.multiprocessors) | (k <= LARGEST_CLUSTER * PREPASS_TILE)
        has_clusters = (
            self.card.tier == "wgmma" and self.card.multiprocessors >= _FEWEST_FOR_CLUSTERS
        )
        return has_clusters and fills & (k * _parts(subproblem.problem) <= _LONGEST_CACHED_K)

    def describe(self, subproblem: Subproblem) -> str:
        products = (
            "three products of high and low halves" if self.with_low else "rounded to 11 bits"
        )
        return f"float16 tensor cores, {products}; plain FMAs for strips that the values rule out"

    def cost(self, subproblem: Subproblem) -> Cost:
        written = 2 * _parts(subproblem.problem) << self.with_low
        prepass = tensor.prepass_cost(
            (subproblem.a, subproblem.b), 3 - self._in_clusters(subproblem), written, reads=2
        )
        cost = tensor.main_cost(
            subproblem, self.tile, self._terms_per_step(subproblem.problem), prepass
        )
        return cost._replace(passes=1.5 if self.with_low else 1)

    def _planes(
        self, operand: Array, prepass: Prepass, workspace: Workspace, parts: int, doubled: bool
    ) -> TmaOperand:
        source = prepass.planes(
            operand, workspace, itemsize=2, items_per_value=parts << self.with_low, doubled=doubled
        )
        is_integer = operand.dtype.kind <= Kind.INTEGER
        return source.with_side(
            integer_limit=256.0**operand.dtype.itemsize - 1 if is_integer else 0,
            extents=workspace.reserve(source.side.tasks * PREPASS_TILE * _RECORD_SIZE),
            scales=workspace.reserve(band_count(operand) * PREPASS_TILE * _RECORD_SIZE),
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        problem = subproblem.problem
        dtype, tile, parts = problem.accumulator, self.tile, _parts(problem)
        if in_clusters := self._in_clusters(subproblem):
            prepass = Prepass.in_clusters(problem.k, self.card)
        else:
            prepass = Prepass.over([subproblem.a, subproblem.b], problem.k, self.card)
        a = self._planes(subproblem.a, prepass, workspace, parts, doubled=False)
        b = self._planes(subproblem.b, prepass, workspace, parts, doubled=parts == 2)

        strip_rows = round_up(problem.m, tile.rows) // STRIP_ROWS
        tier, width = "mma", tile.columns
        if isinstance(tile, RingTile):
            tier, width = "wgmma", tile.width // parts
        strip_columns = round_up(problem.n, tile.columns) // width
        flags = workspace.reserve(problem.batch_size * strip_rows * strip_columns)
        redo = structs.Redo(flags, strip_rows, strip_columns, width.bit_length() - 1)

        terms = problem.k * parts
        main = tensor.main_launch(
            subproblem,
            self.card,
            tile,
            a,
            b,
            self._terms_per_step(problem),
            (dtype,),
            workspace,
            paired_steps=self.with_low,
            a_scales=structs.Scales(a.side.scales, a.side.bands * PREPASS_TILE),
            b_scales=structs.Scales(b.side.scales, b.side.bands * PREPASS_TILE),
            largest_factor=2.0**127 / (2**30 * terms),
            redo=redo,
        )
        floor = 128 if self.with_low else 2 * terms
        losses = expected_losses(tier, self.card.capability)
        kernel = (kernels.SPLIT_IN_CLUSTERS if in_clusters else kernels.SPLIT_FLOATS)[dtype]
        split = prepass.launch(kernel, a, b, second=self.with_low, floor=floor, losses=losses)
        redoing = Tiled(kernels.LARGE_TILED[dtype]).launch(subproblem, redo)
        if in_clusters:
            return [split._replace(cluster=prepass.chunks), main, redoing]
        return [prepass.launch(kernels.FIND_EXTENTS[dtype], a, b), split, main, redoing]
