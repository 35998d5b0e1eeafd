"""What the methods on Hopper's tensor cores share: the launch of the main loop, and its cost."""

from collections.abc import Collection, Iterable

from tilewise.dtypes import DType
from tilewise.gpu.arguments import TensorMap, ceil_div
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.feeds import Feed, in_place, matrix_count
from tilewise.gpu.products.kernels import (
    CLUSTER,
    LINE_BYTES,
    PREPASS_TILE,
    STRIP_ROWS,
    ProductKernel,
)
from tilewise.gpu.products.piece import Array, Piece, output_struct, shape_struct, tile_count

_MICROSECONDS_PER_LAUNCH = 4.0
_MICROSECONDS_PER_TILE = 1.5
MICROSECONDS_PER_STEP = 0.65  # One stage of a 128×256 tile.
_BYTES_PER_MICROSECOND = 2e6


def main_launch(
    piece: Piece,
    card: Card,
    tile: ProductKernel,
    a: Feed,
    b: Feed,
    direct_results: Collection[DType],
    **fields: object,
) -> Launch:
    """`direct_results` are the types that the kernel can hand to the copy engine."""
    problem = piece.problem
    c = None
    # The copy engine writes whole 16 bytes, even past the end of a row.
    whole_units = problem.n * problem.c.dtype.itemsize % 16 == 0
    if piece.stores_sums_as_they_are and whole_units and problem.c.dtype in direct_results:
        c = in_place(piece.c, STRIP_ROWS)
    c_steps = c.batch_steps if c else (0,) * len(problem.batch)
    c_strides = [stride for _, stride in piece.c.batch]
    strides = list(zip(a.batch_steps, b.batch_steps, c_strides, c_steps, strict=True))
    arguments = structs.TensorArguments(
        a=a.map,
        b=b.map,
        c=c.map if c else TensorMap(),
        output=output_struct(piece, direct=c is not None),
        steps=ceil_div(a.map.sizes[a.transposed] * a.map.itemsize, LINE_BYTES),
        shape=shape_struct(problem, tile, strides),
        **fields,
    )
    clusters = min(arguments.shape.tiles, card.multiprocessors // CLUSTER)
    return Launch(tile.kernel, clusters * CLUSTER, arguments)


def main_time(piece: Piece, card: Card, tile: ProductKernel, time_per_term: float) -> float:
    rounds = ceil_div(tile_count(piece.problem, tile), card.multiprocessors // CLUSTER)
    per_tile = _MICROSECONDS_PER_TILE + max(piece.problem.k, PREPASS_TILE) * time_per_term
    return _MICROSECONDS_PER_LAUNCH + rounds * per_tile


def prepass_time(operands: Iterable[Array], launches: int, bytes_per_value: int) -> float:
    values = sum(
        matrix_count(operand) * max(operand.rows, PREPASS_TILE) * max(operand.columns, PREPASS_TILE)
        for operand in operands
    )
    if not values:
        return 0
    return launches * _MICROSECONDS_PER_LAUNCH + values * bytes_per_value / _BYTES_PER_MICROSECOND
