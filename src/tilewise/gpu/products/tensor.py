"""What the methods on tensor cores share: the launch of the main loop, and its cost."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tilewise.dtypes import DType
from tilewise.gpu.arguments import TensorMap, round_up
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import cost, structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.feeds import Feed, in_place
from tilewise.gpu.products.kernels import PREPASS_TILE, STRIP_ROWS, ProductKernel
from tilewise.gpu.products.piece import Array, Piece, output_struct, shape_struct, tile_count


def _has_whole_units(piece: Piece) -> bool:
    """The copy engine writes 16 bytes at a time, even past the end of a row."""
    direct = piece.stores_sums_as_they_are or piece.adds_a_shared_row
    return direct and piece.problem.n * piece.c.dtype.itemsize % 16 == 0


def main_launch(
    piece: Piece,
    card: Card,
    tile: ProductKernel,
    a: Feed,
    b: Feed,
    terms_per_step: int,
    direct_results: Collection[DType],
    **fields: object,
) -> Launch:
    """`direct_results` are the types that the kernel can store without the general epilogue."""
    c = None
    if _has_whole_units(piece) and piece.c.dtype in direct_results:
        c = in_place(piece.c, STRIP_ROWS)
    c_steps = c.batch_steps if c else (0,) * len(piece.problem.batch)
    c_strides = [stride for _, stride in piece.c.batch]
    strides = list(zip(a.batch_steps, b.batch_steps, c_strides, c_steps, strict=True))
    arguments = structs.TensorArguments(
        a=a.map,
        b=b.map,
        c=c.map if c else TensorMap(),
        output=output_struct(piece, direct=c is not None),
        a_transposed=a.transposed,
        b_transposed=b.transposed,
        a_box_lines=a.map.box[1],
        shape=shape_struct(piece, tile, strides, terms_per_step),
        **fields,
    )
    kernel, tiles = tile.kernel, arguments.shape.tiles
    if kernel.tier == "wgmma":
        return Launch(
            kernel, min(tiles, card.multiprocessors // kernel.cluster) * kernel.cluster, arguments
        )
    stage = kernel.shared_memory // 3
    ring = min(kernel.shared_memory, card.shared_memory // stage * stage)
    return Launch(replace(kernel, shared_memory=ring), tiles, arguments)


def main_cost(piece: Piece, tile: ProductKernel, terms_per_step: int, prepass: float) -> Cost:
    return Cost(
        tile.timing,
        tile_count(piece.problem, tile) * tile.kernel.cluster,
        resident_blocks=1,
        terms_per_step=terms_per_step,
        vector_stores=_has_whole_units(piece) and piece.c.has_aligned_rows,
        prepass=prepass,
        filled=min(piece.problem.n / tile.columns + 0.25, 1),
    )


def prepass_time(operands: Sequence[Array], launches: int, written: int, reads: int = 1) -> float:
    """Each value is read `reads` times, and becomes `written` bytes."""
    time = launches * cost.PREPASS_LAUNCH if operands else 0.0
    for operand in operands:
        lines = operand.matrix_count * round_up(operand.columns, PREPASS_TILE)
        walking = lines * round_up(operand.rows, PREPASS_TILE) * reads
        traffic = operand.size * reads + lines * operand.rows * written
        time += max(
            walking / cost.PREPASS_VALUES_PER_MICROSECOND, traffic / cost.BYTES_PER_MICROSECOND
        )
    return time
