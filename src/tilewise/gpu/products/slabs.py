"""Cuts a long k into slabs that run side by side, for a result too small to occupy the card."""

from collections.abc import Iterator
from dataclasses import replace

from tilewise.gpu.arguments import MAX_AXES, Workspace, ceil_div, round_up
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import cost, kernels, structs
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import RUN, THREADS, ProductKernel
from tilewise.gpu.products.piece import Method, Piece, output_struct, shape_struct
from tilewise.ops.problem import Axis

_GRAIN = 64  # Keeps runs aligned, and the split's stages in pairs.

_SLABS_PER_THREAD = 4


def _slab_bytes(piece: Piece) -> int:
    problem = piece.problem
    return problem.batch_size * problem.m * round_up(problem.n, RUN) * piece.sum_type.itemsize


def launches_in_slabs(
    piece: Piece, method: Method, slab: int, workspace: Workspace
) -> list[Launch]:
    if slab >= piece.problem.k:
        return method.launches(piece, workspace)
    problem, dtype = piece.problem, piece.sum_type
    count = ceil_div(problem.k, slab)
    sums = workspace.reserve(count * _slab_bytes(piece))
    batch = (Axis(count, (0, 0, 0)), *problem.batch)
    sliced = Piece(replace(problem, batch=batch), piece.addresses, slab=slab)
    sliced = sliced.into_buffer(sums, dtype, round_up(problem.n, RUN))

    tile = ProductKernel(kernels.ADD_SLABS[dtype], 1, RUN)
    layers = min(1 << (ceil_div(count, _SLABS_PER_THREAD) - 1).bit_length(), THREADS // 2)
    arguments = structs.SlabArguments(
        sums=sums,
        slabs=count,
        log_runs=(THREADS // layers).bit_length() - 1,
        output=output_struct(piece, piece.stores_whole_runs),
        shape=shape_struct(piece, tile),
    )
    blocks = ceil_div(arguments.shape.tiles, THREADS // layers)
    return [*method.launches(sliced, workspace), Launch(tile.kernel, blocks, arguments)]


def slab_times(piece: Piece, whole: Cost, card: Card, room: int) -> Iterator[tuple[float, int]]:
    """A time and a slab's length, for k in one piece and for each likely count within `room`."""
    k, size, traffic = piece.problem.k, _slab_bytes(piece), piece.traffic
    yield whole.time(k, 1, traffic, card.multiprocessors), k
    if len(piece.problem.batch) == MAX_AXES or piece.problem.precision == "reproducible":
        return
    grain = max(whole.terms_per_step, _GRAIN)
    filling = card.multiprocessors * whole.resident_blocks // whole.blocks
    # A few rounds of blocks even out the load, if a single one leaves much of the card idle.
    most = min(4 * filling or 4 * (whole.blocks < 2 * card.multiprocessors), room // size)
    counts = {min(filling, most), *(1 << log for log in range(most.bit_length()))}
    for slab in {round_up(ceil_div(k, count), grain) for count in counts if count > 1}:
        count = ceil_div(k, max(slab, 1))
        if count > 1:
            adding = cost.SLAB_LAUNCH + count * size / cost.SLAB_BYTES_PER_MICROSECOND
            yield whole.time(slab, count, traffic, card.multiprocessors) + adding, slab
