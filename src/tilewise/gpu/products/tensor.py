"""What the methods on tensor cores share: the launch of the main loop, and its cost."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tilewise.core.dtypes import BOOL, FLOAT32, UINT32, UINT64, DType, Kind
from tilewise.core.problem import Cut, Product
from tilewise.core.sizes import ceil_div, minimum, round_up, where
from tilewise.gpu.arguments import TensorMap, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import structs
from tilewise.gpu.products.cost import Cost, PrepassCost
from tilewise.gpu.products.kernels import (
    LINE_BYTES,
    PREPASS_TILE,
    STRIP_ROWS,
    ProductKernel,
)
from tilewise.gpu.products.operands import TmaOperand, in_place
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.stream_k import LastRound
from tilewise.gpu.products.subproblem import (
    AddendForm,
    Array,
    Subproblem,
    output_struct,
    same_bits,
    shape_struct,
    tile_count,
    typical,
)
from tilewise.gpu.products.tensor_kernels import WARP, RingKernel

AnyTile = ProductKernel | RingTile


def finishes_in_registers(subproblem: Subproblem) -> bool:
    problem, c = subproblem.problem, subproblem.c
    accumulator, only_rounds = problem.accumulator, problem.epilogue.only_rounds
    if accumulator in (BOOL, UINT64) and (c.matrix.tabled or not only_rounds):
        return False  # Their kernels only send bare sums.
    if accumulator.kind is Kind.COMPLEX and not only_rounds:
        return False  # Theirs lack the registers for more.
    if problem.resumed or (problem.epilogue.activation and accumulator is not FLOAT32):
        return False
    if (
        accumulator is UINT32
        and subproblem.addend
        and not same_bits(subproblem.addend.dtype, c.dtype)
    ):
        return False
    form = subproblem.addend_form
    in_pairs = (form != AddendForm.OTHER.value) & (problem.n % 2 == 0)
    return (form <= AddendForm.PER_ROW.value) | in_pairs


def _has_whole_chunks(c: Array) -> bool:
    """TMA writes 16 bytes at a time, even past the end of a row."""
    return (c.columns * c.dtype.itemsize % 16 == 0) & c.has_aligned_rows


def _may_be_direct(subproblem: Subproblem, tile: AnyTile) -> bool:
    c = subproblem.c
    if isinstance(tile, ProductKernel):
        return finishes_in_registers(subproblem) & _has_whole_chunks(c)
    dense = c.has_dense_rows if c.dtype.kind is Kind.COMPLEX else c.has_dense_lines
    return finishes_in_registers(subproblem) & dense


def _is_direct(subproblem: Subproblem, tile: AnyTile, results: Collection[DType]) -> bool:
    types = {subproblem.c.dtype, (subproblem.addend or subproblem.c).dtype}
    return types.issubset(results) and _may_be_direct(subproblem, tile)


def widest_for(subproblem: Subproblem, ring: RingKernel, direct_results: Collection[DType]) -> int:
    """The widest tile whose kernel can store this output, or 0 if there is none."""
    if ring.widest_indirect is None:
        return ring.widest
    problem, tile = subproblem.problem, RingTile(ring, ring.heights[0], ring.widest)
    # Only a kernel sees whether the matrices of a table are aligned enough to be read in pairs.
    is_checked = problem.epilogue.reads_c and problem.c.tabled
    fits = not is_checked and _is_direct(subproblem, tile, direct_results)
    return ring.widest if fits else ring.widest_indirect


def _first_terms(operand: TmaOperand) -> structs.Operand:
    """The kernel prefetches two lines of each row, if it has as many."""
    if operand.transposed:
        return structs.Operand()
    own = operand.map
    has_two_lines = own.sizes[0] * own.itemsize > LINE_BYTES
    return structs.Operand(where(has_two_lines, own.address, 0), own.strides[0])


def _last_box(
    operand: TmaOperand, boxes: structs.Boxes, rows: int, problem: Product
) -> tuple[TensorMap, structs.Boxes]:
    """A row beyond the end takes TMA about three times as long as one that exists, which would
    hold up the last tiles. So a map of its own fetches only those that do."""
    if not operand.map.box or operand.transposed or problem.groups:
        return TensorMap(), boxes
    missing = -rows % boxes.rows
    own = operand.in_boxes(boxes._replace(rows=boxes.rows - missing)).map
    own = own._replace(address=where(missing, own.address, 0))
    return own, boxes._replace(missing_bytes=missing * (boxes.bytes // boxes.rows))


def main_launch(
    subproblem: Subproblem,
    card: Card,
    tile: AnyTile,
    a: TmaOperand,
    b: TmaOperand,
    terms_per_step: int,
    direct_results: Collection[DType],
    workspace: Workspace,
    paired_steps: bool = False,
    **fields: Any,
) -> Launch:
    """`direct_results` are the types that the kernel can add and store from its registers."""
    problem, result = subproblem.problem, subproblem.c
    direct = _is_direct(subproblem, tile, direct_results)
    starts_anywhere = problem.groups and problem.groups.cut is Cut.COLUMNS
    by_tma = (
        isinstance(tile, RingTile) and not starts_anywhere and direct & _has_whole_chunks(result)
    )
    c = in_place(result, STRIP_ROWS) if by_tma else None
    c_steps = c.batch_steps if c else (0,) * len(problem.batch)
    c_strides = [stride for _, stride in result.batch]
    strides = list(zip(a.batch_steps, b.batch_steps, c_strides, c_steps, strict=True))
    shape = shape_struct(subproblem, tile, strides, terms_per_step, follows_tables=not a.map.box)
    if paired_steps:  # The planes are padded with zeros.
        shape = shape._replace(k=round_up(shape.k, 2), part_k=round_up(shape.part_k, 2))
    arguments = structs.TensorArguments(
        output=output_struct(subproblem, direct),
        a_transposed=a.transposed,
        b_transposed=b.transposed,
        shape=shape,
        **fields,
    )
    if isinstance(tile, ProductKernel):
        stage = tile.kernel.shared_memory // 3
        ring = min(tile.kernel.shared_memory, card.shared_memory // stage * stage)
        kernel = replace(tile.kernel, shared_memory=ring)
        return Launch(kernel, shape.tiles, arguments._replace(a=a.map, b=b.map))
    layout = tile.layout(problem.m, a.rows_in_a_line, b.rows_in_a_line)
    stream, clusters = structs.StreamK(shape.tiles, shape.tiles), tile.clusters_on(card)
    if tile.ring.sum_itemsize:
        last = LastRound.of(shape.tiles, clusters, problem.k, terms_per_step)
        warps = tile.height // STRIP_ROWS
        last = last._replace(
            tiles=last.tiles * subproblem.streamed, helpers=last.helpers * subproblem.streamed
        )
        stream = last.struct(
            shape.tiles, terms_per_step, tile.cluster * warps, tile.sum_bytes // warps, workspace
        )
    a_end, a_boxes = _last_box(a, layout.a, problem.m, problem)
    b_end, b_boxes = _last_box(b, layout.b, problem.n * tile.ring.parts, problem)
    layout = layout._replace(a=a_boxes, b=b_boxes)
    arguments = arguments._replace(
        a_end=a_end,
        b_end=b_end,
        a=a.in_boxes(layout.a).map,
        b=b.in_boxes(layout.b).map,
        c=c.map if c else TensorMap(),
        c_by_tma=c is not None,
        c_anywhere=not problem.epilogue.reads_c and direct,
        ring=layout,
        stream=stream,
    )
    if a.map.box:
        arguments = arguments._replace(a_source=_first_terms(a), b_source=_first_terms(b))
    blocks = minimum(stream.end, clusters) * tile.cluster
    kernel = tile.ring.kernel(tile.width, a.transposed, b.transposed)
    assert not kernel.only_direct or direct
    threads = kernel.threads - (tile.ring.heights[0] - tile.height) // STRIP_ROWS * WARP
    return Launch(kernel, blocks, arguments, threads, cluster=tile.cluster)


def main_cost(
    subproblem: Subproblem,
    tile: AnyTile,
    terms_per_step: int,
    prepass: PrepassCost,
    across: tuple[int, int] = (0, 0),
) -> Cost:
    """`across` has the rows in a line of `a` and of `b`, if TMA reads them transposed."""
    tiles, problem = tile_count(subproblem.problem, tile), typical(subproblem.problem)
    filled = minimum(problem.n / tile.columns + 0.25, 1)
    direct = _may_be_direct(subproblem, tile)
    if isinstance(tile, ProductKernel):
        return Cost(
            tile.row, tiles, 1, terms_per_step, vector_stores=direct, prepass=prepass, filled=filled
        )
    c, share = subproblem.c, tile.width / tile.ring.widest
    row_bytes = minimum(tile.width // tile.ring.parts, problem.n) * c.dtype.itemsize
    boxes = ceil_div(row_bytes, LINE_BYTES)
    has_part_of_a_box = (row_bytes % LINE_BYTES > 0) & (tile.width < problem.n)
    return Cost(
        tile.ring.row(tile.height),
        tiles * tile.cluster,
        tile.ring.resident_blocks,
        terms_per_step,
        vector_stores=direct & (c.line_alignment == 16),
        prepass=prepass,
        filled=filled * share * minimum(problem.m / tile.height + 0.25, 1),
        busy=share,
        scattered=across[1] > 0,
        **tile.bytes_fetched(problem, *across)._asdict(),
        copied=where(_has_whole_chunks(c), has_part_of_a_box, boxes),
        paired=tile.cluster > 1,
        turned=where(c.has_dense_rows, False, True),
        sum_bytes=tile.sum_bytes,
    )


def prepass_cost(
    operands: Sequence[Array], launches: int, written: int, reads: int = 1
) -> PrepassCost:
    """Each value is read `reads` times, and becomes `written` bytes."""
    values = traffic = 0
    for operand in operands:
        lines = operand.matrix_count * round_up(operand.columns, PREPASS_TILE)
        values += lines * round_up(operand.rows, PREPASS_TILE) * reads
        traffic += operand.size * reads + lines * operand.rows * written
    return PrepassCost(launches if operands else 0, values, traffic)
