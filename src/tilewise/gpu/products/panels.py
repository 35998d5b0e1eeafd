"""Cuts a product into panels that run one after another in a limited workspace."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tilewise.gpu.arguments import Workspace, ceil_div, round_up
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products.piece import Method, Piece
from tilewise.gpu.products.slabs import launches_in_slabs, slab_times
from tilewise.ops.problem import Axis, Product

Sizes = tuple[int, ...]
"""Of each batch axis, then m, n and k."""

_GRAIN = 256  # Panels start at multiples of this, which keeps tiles whole and addresses aligned.
_MOST_RESULTS = 2**30  # Keeps coordinates and counts of tiles within 32 bits.
LONGEST_TENSOR_K = 2**22  # Likewise; and the analysis of the float32 split holds up to here.


class Panels(NamedTuple):
    launches: list[Launch]
    workspace: int
    number: int


def workspace_limit(piece: Piece) -> int:
    return min(2 << 30, max(2 * (piece.a.size + piece.b.size), 32 << 20))


def slab_room(piece: Piece) -> int:
    """The part of the limit that is kept for the sums of slabs."""
    return min(16 << 20, workspace_limit(piece) // 4)


def _sizes(problem: Product) -> Sizes:
    return (*(axis.size for axis in problem.batch), problem.m, problem.n, problem.k)


def _panel(whole: Piece, starts: Sizes, sizes: Sizes) -> Piece:
    problem = whole.problem
    *batch_starts, row, column, depth = starts
    corners = (problem.a, row, depth), (problem.b, depth, column), (problem.c, row, column)
    addresses, matrices = list(whole.addresses), []
    for which, (matrix, top, left) in enumerate(corners):
        for start, axis in zip(batch_starts, problem.batch, strict=True):
            addresses[which] += start * axis.strides[which]
        shift = top * matrix.row_stride + left * matrix.column_stride
        addresses[which] += 0 if matrix.tabled else shift
        matrices.append(replace(matrix, shift=shift) if matrix.tabled else matrix)
    (a_at, b_at, c_at), (a, b, c) = addresses, matrices
    *batch_sizes, m, n, k = sizes
    batch = tuple(
        Axis(size, axis.strides) for size, axis in zip(batch_sizes, problem.batch, strict=True)
    )
    earlier = whole.earlier
    if sums := problem.earlier:
        earlier += row * sums.row_stride + column * sums.column_stride
    part = replace(problem, batch=batch, m=m, n=n, k=k, a=a, b=b, c=c)
    return Piece(part, (a_at, b_at, c_at), earlier)


def _reserve_sums(whole: Piece, sizes: Sizes, workspace: Workspace) -> int:
    if sizes[-1] == whole.problem.k:
        return 0
    return workspace.reserve(math.prod(sizes[:-1]) * whole.problem.accumulator.itemsize)


def _need(whole: Piece, sizes: Sizes, method: Method) -> int:
    workspace = Workspace()
    _reserve_sums(whole, sizes, workspace)
    method.launches(_panel(whole, (0,) * len(sizes), sizes), workspace)
    return workspace.size


def _halvings(sizes: Sizes) -> Iterator[Sizes]:
    *batch, m, n, k = sizes
    for at, size in enumerate(sizes):
        half = ceil_div(size, 2) if at < len(batch) else round_up(ceil_div(size, 2), _GRAIN)
        # Resuming costs a trip through memory, so k is cut only when it is by far the longest.
        if half < size and (at < len(sizes) - 1 or k > 2 * max(m, n)):
            yield (*sizes[:at], half, *sizes[at + 1 :])


def _build(whole: Piece, sizes: Sizes, method: Method, card: Card) -> Panels:
    totals = _sizes(whole.problem)
    spans = [
        range(0, max(total, 1), max(size, 1)) for total, size in zip(totals, sizes, strict=True)
    ]  # k may be 0.
    launches: list[Launch] = []
    most = count = 0
    for starts in itertools.product(*spans):
        workspace = Workspace()
        sums = _reserve_sums(whole, sizes, workspace)
        left = tuple(total - start for total, start in zip(totals, starts, strict=True))
        piece = _panel(whole, starts, tuple(map(min, sizes, left)))
        if starts[-1] > 0:
            piece = piece.resuming_from_buffer(sums)
        if left[-1] > sizes[-1]:
            piece = piece.into_buffer(sums, piece.problem.accumulator, piece.problem.n)
        _, slab = min(slab_times(piece, method.cost(piece), card, slab_room(whole)))
        launches += launches_in_slabs(piece, method, slab, workspace)
        most, count = max(most, workspace.size), count + 1
    return Panels(launches, most, count)


def launches_in_panels(
    whole: Piece, method: Method, slab: int, longest_k: int, card: Card
) -> Panels:
    """`slab` holds if the product runs in one piece. Otherwise each panel finds its own."""
    limit = workspace_limit(whole)
    *outer, k = _sizes(whole.problem)
    if math.prod(outer) <= _MOST_RESULTS and k <= longest_k:
        workspace = Workspace()
        launches = launches_in_slabs(whole, method, slab, workspace)
        if workspace.size <= limit:
            return Panels(launches, workspace.size, 1)

    sizes = (*outer, min(k, longest_k))
    while math.prod(sizes[:-1]) > _MOST_RESULTS:
        sizes = next(_halvings(sizes))
    while _need(whole, sizes, method) > limit - slab_room(whole):
        sizes = min(_halvings(sizes), key=lambda half: _need(whole, half, method))
    return _build(whole, sizes, method, card)
