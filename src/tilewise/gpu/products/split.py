"""Plans for float32 and complex64 as scaled float16 planes. docs/numerics.md has the analysis."""

from dataclasses import dataclass

from tilewise.core.dtypes import Kind
from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div, minimum, round_up
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import PREPASS_TILE, STRIP_ROWS
from tilewise.gpu.products.operands import Prepass, TmaOperand, band_count
from tilewise.gpu.products.portable import Tiled
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import Array, Subproblem
from tilewise.gpu.products.tensor_kernels import WARP

SHORTEST_K = 256
"""The three products err by up to about 60 u, which the bound (K + 8)·u must have room for."""

_ROWS_AT_ONCE = 8  # In a block of the pre-pass that is one launch, as are the next.
_REALS_PER_WARP = 128
_LONGEST_HELD_ROW, _LONGEST_CACHED_ROW = 4096, 16384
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
    longest_row: int = _LONGEST_CACHED_ROW  # In reals, for the pre-pass that is one launch.

    def _terms_per_step(self, problem: Product) -> int:
        return (32 if self.with_low else 64) // _parts(problem)

    def _reads_once(self, subproblem: Subproblem) -> bool:
        """Whether the pre-pass is one launch. With rows too long for its registers, that pays if it
        fills the card, and if the L2 cache still has their end when it has come to their start."""
        length = subproblem.problem.k * _parts(subproblem.problem)
        blocks = sum(band_count(each, _ROWS_AT_ONCE) for each in (subproblem.a, subproblem.b))
        fills = blocks >= self.card.multiprocessors
        return (length <= _LONGEST_HELD_ROW) | (fills & (length <= self.longest_row))

    def describe(self, subproblem: Subproblem) -> str:
        products = (
            "three products of high and low halves" if self.with_low else "rounded to 11 bits"
        )
        return f"float16 tensor cores, {products}; plain FMAs for strips that the values rule out"

    def cost(self, subproblem: Subproblem) -> Cost:
        written = 2 * _parts(subproblem.problem) << self.with_low
        reads = 2 - self._reads_once(subproblem)
        prepass = tensor.prepass_cost((subproblem.a, subproblem.b), 1 + reads, written, reads)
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
        size, keeps_extents = prepass.band_rows * _RECORD_SIZE, prepass.band_rows == PREPASS_TILE
        return source.with_side(
            integer_limit=256.0**operand.dtype.itemsize - 1 if is_integer else 0,
            extents=workspace.reserve(source.side.tasks * size) if keeps_extents else 0,
            scales=workspace.reserve(band_count(operand, prepass.band_rows) * size),
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        problem = subproblem.problem
        dtype, tile, parts = problem.accumulator, self.tile, _parts(problem)
        if reads_once := self._reads_once(subproblem):
            prepass = Prepass.of_whole_rows(problem.k, self.card, _ROWS_AT_ONCE)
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
            a_scales=structs.Scales(a.side.scales, a.side.bands * prepass.band_rows),
            b_scales=structs.Scales(b.side.scales, b.side.bands * prepass.band_rows),
            largest_factor=2.0**127 / (2**30 * terms),
            redo=redo,
        )
        floor = 128 if self.with_low else 2 * terms
        losses = expected_losses(tier, self.card.capability)
        kernel = (kernels.SPLIT_ROWS if reads_once else kernels.SPLIT_FLOATS)[dtype]
        split = prepass.launch(kernel, a, b, second=self.with_low, floor=floor, losses=losses)
        redoing = Tiled(kernels.LARGE_TILED[dtype]).launch(subproblem, redo)
        if reads_once:
            threads = minimum(ceil_div(terms, _REALS_PER_WARP) * WARP, kernel.threads)
            return [split._replace(fewer_threads=threads), main, redoing]
        return [prepass.launch(kernels.FIND_EXTENTS[dtype], a, b), split, main, redoing]
