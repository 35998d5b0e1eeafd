"""Plans for the portable kernel, which takes every product."""

from dataclasses import dataclass

from tilewise.dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, UINT32, UINT64, DType
from tilewise.gpu.arguments import Workspace, ceil_div
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs
from tilewise.gpu.products.piece import (
    Piece,
    operand_struct,
    output_struct,
    same_bits,
    shape_struct,
    tile_count,
)
from tilewise.ops.problem import Product

_MOST_BLOCKS = 2**31 - 1

# Multiply-adds per microsecond on one multiprocessor, with large tiles.
_RATES = {
    FLOAT32: 160e3,
    UINT32: 90e3,
    FLOAT64: 80e3,
    COMPLEX64: 40e3,
    UINT64: 20e3,
    COMPLEX128: 20e3,
}
_SMALL_TILE_EFFICIENCY = 0.4
_MICROSECONDS_PER_TERM = 0.04  # For a block that has nothing to hide its loads behind.
_MICROSECONDS_PER_TILE = 2.0


def _sum_type(problem: Product) -> DType:
    if problem.accumulator is BOOL:  # Counted, in a type that cannot wrap to zero.
        return UINT32 if problem.k < 2**32 - 1 else UINT64
    return problem.accumulator


@dataclass(frozen=True)
class Tiled:
    card: Card
    large: bool

    def _kernel(self, problem: Product) -> kernels.ProductKernel:
        return (kernels.LARGE_TILED if self.large else kernels.SMALL_TILED)[_sum_type(problem)]

    def describe(self, piece: Piece) -> str:
        tile = self._kernel(piece.problem)
        return f"{_sum_type(piece.problem)} multiply-adds in {tile.rows}×{tile.columns} tiles"

    def estimate(self, piece: Piece) -> float:
        problem = piece.problem
        tile = self._kernel(problem)
        rate = _RATES[_sum_type(problem)] * (1 if self.large else _SMALL_TILE_EFFICIENCY)
        share = ceil_div(tile_count(problem, tile), self.card.multiprocessors)
        busy = share * tile.rows * tile.columns * problem.k / rate
        rounds = ceil_div(share, tile.kernel.resident_blocks)
        waiting = rounds * _MICROSECONDS_PER_TERM * problem.k
        return max(busy, waiting) + rounds * _MICROSECONDS_PER_TILE * (3 if self.large else 1)

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        return [self.launch(piece, structs.Redo())]

    def launch(self, piece: Piece, redo: structs.Redo) -> Launch:
        problem = piece.problem
        tile, sum_type = self._kernel(problem), _sum_type(problem)
        direct = same_bits(problem.c.dtype, sum_type) and piece.c.has_aligned_rows
        arguments = structs.TiledArguments(
            a=operand_struct(piece.a, sum_type),
            b=operand_struct(piece.b, sum_type),
            output=output_struct(piece, direct and piece.stores_sums_as_they_are),
            redo=redo,
            two_level=problem.precision != "reproducible",
            shape=shape_struct(problem, tile, [axis.strides for axis in problem.batch]),
        )
        return Launch(tile.kernel, min(arguments.shape.tiles, _MOST_BLOCKS), arguments)
