"""Cuts a product into panels that run one after another in a limited workspace."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from tilewise.arrays.view import MAX_ALIGNMENT, Encoding, Layout
from tilewise.gpu.arguments import Workspace, ceil_div, round_up
from tilewise.gpu.launch import Launch
from tilewise.gpu.products.feeds import matrix_count
from tilewise.gpu.products.piece import Method, Piece
from tilewise.ops.problem import Axis, Matrix, Product

Sizes = tuple[int, ...]
"""Of each batch axis, then m, n and k."""

_GRAIN = 256  # Panels start at multiples of this, which keeps tiles whole and addresses aligned.
# Within these, coordinates and counts of tiles fit 32 bits, and the float32 split's analysis holds.
_LONGEST = 2**30, 2**30, 2**22
_MOST_TILES = 2**30


def workspace_limit(piece: Piece) -> int:
    operands = sum(
        matrix_count(array) * array.rows * array.columns * array.dtype.itemsize
        for array in (piece.a, piece.b)
    )
    return min(2 << 30, max(2 * operands, 32 << 20))


def _sizes(problem: Product) -> Sizes:
    return (*(axis.size for axis in problem.batch), problem.m, problem.n, problem.k)


def _panel(whole: Piece, starts: Sizes, sizes: Sizes) -> Piece:
    problem = whole.problem
    a, b, c = problem.a, problem.b, problem.c
    strides = [
        *(axis.strides for axis in problem.batch),
        (a.row_stride, 0, c.row_stride),
        (0, b.column_stride, c.column_stride),
        (a.column_stride, b.row_stride, 0),
    ]
    a_at, b_at, c_at = (
        address + sum(start * stride[which] for start, stride in zip(starts, strides, strict=True))
        for which, address in enumerate(whole.addresses)
    )
    *batch_sizes, m, n, k = sizes
    batch = tuple(
        Axis(size, axis.strides) for size, axis in zip(batch_sizes, problem.batch, strict=True)
    )
    return Piece(replace(problem, batch=batch, m=m, n=n, k=k), (a_at, b_at, c_at))


def _into_sums(piece: Piece, address: int) -> Piece:
    """Store the bare sums, dense and unrounded, for the next panel of k to resume from."""
    problem = piece.problem
    dtype = problem.accumulator
    *strides, row_stride, column_stride = Layout.dense(_sizes(problem)[:-1], dtype, 0).strides
    batch = tuple(
        Axis(axis.size, (*axis.strides[:2], stride))
        for axis, stride in zip(problem.batch, strides, strict=True)
    )
    c = Matrix(Encoding(dtype), row_stride, column_stride, MAX_ALIGNMENT)
    problem = replace(problem, batch=batch, c=c, scaled=False, reads_c=False)
    return Piece(problem, (*piece.addresses[:2], address), piece.earlier)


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


def _panel_sizes(whole: Piece, method: Method) -> Sizes:
    *batch, m, n, k = _sizes(whole.problem)
    sizes = (*batch, *map(min, (m, n, k), _LONGEST))
    limit = workspace_limit(whole)
    while math.prod(sizes[:-3]) * ceil_div(sizes[-3], 64) * ceil_div(sizes[-2], 64) > _MOST_TILES:
        sizes = next(_halvings(sizes))
    while _need(whole, sizes, method) > limit:
        sizes = min(_halvings(sizes), key=lambda half: _need(whole, half, method))
    return sizes


def launches_in_panels(whole: Piece, method: Method) -> tuple[list[Launch], int, int]:
    """The launches, the size of the workspace, and the number of panels."""
    totals, sizes = _sizes(whole.problem), _panel_sizes(whole, method)
    launches: list[Launch] = []
    most = panels = 0
    for starts in itertools.product(*map(range, (0,) * len(sizes), totals, sizes)):
        workspace = Workspace()
        sums = _reserve_sums(whole, sizes, workspace)
        left = tuple(total - start for total, start in zip(totals, starts, strict=True))
        piece = _panel(whole, starts, tuple(map(min, sizes, left)))
        if starts[-1] > 0:
            piece = replace(piece, earlier=sums)
        if left[-1] > sizes[-1]:
            piece = _into_sums(piece, sums)
        launches += method.launches(piece, workspace)
        most, panels = max(most, workspace.size), panels + 1
    return launches, most, panels
