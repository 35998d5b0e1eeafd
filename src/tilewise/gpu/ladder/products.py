"""The ways to compute a product on one rung. `warp` and `tensor` are those of the engine."""

from dataclasses import dataclass, replace

from tilewise.core.dtypes import COMPLEX128, FLOAT64, Kind
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.ladder import kernels
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import choice
from tilewise.gpu.products.choice import Option
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import SMALL_TILED, ProductKernel
from tilewise.gpu.products.subproblem import (
    Subproblem,
    operand_struct,
    output_struct,
    shape_struct,
    tile_count,
)

_SHARED_SIZES = 32, 16, 8


@dataclass(frozen=True)
class LowerRung:
    tile: ProductKernel
    threads: int
    idea: str
    compensated: bool = False

    def describe(self, subproblem: Subproblem) -> str:
        return f"{subproblem.sum_type} multiply-adds, {self.idea}"

    def cost(self, subproblem: Subproblem) -> Cost:
        """Rough, as it only decides on split-K for the last subproblem of a huge product."""
        blocks = tile_count(subproblem.problem, self.tile)
        row = SMALL_TILED[subproblem.sum_type].row
        return Cost(row, blocks, self.tile.kernel.resident_blocks, terms_per_step=16)

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        arguments = kernels.RungArguments(
            a=operand_struct(subproblem.a, subproblem.sum_type),
            b=operand_struct(subproblem.b, subproblem.sum_type),
            output=output_struct(subproblem, direct=False),
            sum_type=subproblem.sum_type.code,
            tile_size=self.tile.rows,
            compensated=self.compensated,
            shape=shape_struct(subproblem, self.tile),
        )
        return [Launch(self.tile.kernel, arguments.shape.tiles, arguments, self.threads)]


def choose(rung: str, size: int | None, whole: Subproblem, card: Card) -> Option:
    if rung not in ("warp", "tensor"):
        return Option(0, _lower_rung(whole, card, rung, size), whole, whole.problem.k)
    if choice.is_careful(whole.problem):
        return choice.choose(whole, card)
    family = choice.on_tensor_cores
    if rung == "warp" or whole.problem.k == 0:
        family, card = choice.tiled, replace(card, tier="portable")
    elif choice.why_no_tensor_cores(whole.problem, card):
        # What is too short to be split into float16 keeps its bound on the float64 tensor cores.
        wider = COMPLEX128 if whole.sum_type.kind is Kind.COMPLEX else FLOAT64
        whole = replace(whole, problem=whole.problem._replace(accumulator=wider))
    return choice.fastest([way for way in choice.ways(whole, card) if way[0] is family], card)


def _lower_rung(subproblem: Subproblem, card: Card, rung: str, size: int | None) -> LowerRung:
    sums, careful = subproblem.sum_type, choice.is_careful(subproblem.problem)
    if rung == "naive" or careful:  # A matrix times a vector has nothing to tile.
        size = kernels.NAIVE_TILE
        idea = "one thread for each result"
        return LowerRung(ProductKernel(kernels.NAIVE[sums], size, size), size**2, idea, careful)
    if rung == "shared":
        tiles = [
            ProductKernel(kernels.SHARED[sums], n, n) for n in ([size] if size else _SHARED_SIZES)
        ]
        # The largest that still gives each multiprocessor a block.
        filling = (t for t in tiles if tile_count(subproblem.problem, t) >= card.multiprocessors)
        tile = next(filling, tiles[-1])
        return LowerRung(tile, tile.rows**2, f"{tile.rows}×{tile.rows} tiles in shared memory")
    tile = ProductKernel(kernels.REGISTER[sums], kernels.REGISTER_TILE, kernels.REGISTER_TILE)
    return LowerRung(tile, tile.kernel.threads, "4×4 sums in each thread's registers")
