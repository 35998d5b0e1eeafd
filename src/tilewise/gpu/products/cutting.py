"""Cuts a product into subproblems that run one after another in a limited workspace."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tilewise.core.problem import Axis, Product
from tilewise.core.sizes import ceil_div, minimum, round_up
from tilewise.core.view import alignment_of
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import split_k
from tilewise.gpu.products.coding import has_codes
from tilewise.gpu.products.subproblem import Method, Subproblem

Sizes = tuple[int, ...]
"""Of each batch axis, then m, n and k."""

GRAIN = 256  # Subproblems start at multiples of this, so tiles are whole and addresses aligned.
_MOST_RESULTS = 2**30  # Keeps coordinates and counts of tiles within 32 bits.
LONGEST_TENSOR_K = 2**22  # Likewise; and the analysis of the float32 split holds up to here.


class Cut(NamedTuple):
    launches: list[Launch]
    workspace: int
    number: int


def sizes_of(problem: Product) -> Sizes:
    return (*(axis.size for axis in problem.batch), problem.m, problem.n, problem.k)


def part(whole: Subproblem, starts: Sizes, sizes: Sizes) -> Subproblem:
    problem = whole.problem
    *batch_starts, row, column, depth = starts
    corners = [(problem.a, row, depth), (problem.b, depth, column), (problem.c, row, column)]
    if bias := problem.epilogue.bias:
        corners.append((bias, row, column))
    addresses, matrices = list(whole.addresses), []
    for which, (matrix, top, left) in enumerate(corners):
        offset = sum(
            start * axis.strides[which]
            for start, axis in zip(batch_starts, problem.batch, strict=True)
        )
        shift = top * matrix.row_stride + left * matrix.column_stride
        if matrix.tabled:
            matrices.append(matrix._replace(shift=shift))
        else:
            offset += shift
            matrices.append(matrix._replace(alignment=alignment_of([matrix.alignment, offset])))
        addresses[which] += offset
    a, b, c = matrices[:3]
    *batch_sizes, m, n, k = sizes
    batch = tuple(
        Axis(size, axis.strides) for size, axis in zip(batch_sizes, problem.batch, strict=True)
    )
    resumed = whole.resumed
    if sums := problem.resumed:
        resumed += row * sums.row_stride + column * sums.column_stride
    smaller = problem._replace(batch=batch, m=m, n=n, k=k, a=a, b=b, c=c)
    return Subproblem(smaller, tuple(addresses), resumed)


def _reserve_sums(whole: Subproblem, sizes: Sizes, workspace: Workspace) -> int:
    if sizes[-1] == whole.problem.k:
        return 0
    return workspace.reserve(math.prod(sizes[:-1]) * whole.problem.accumulator.itemsize)


def _need(whole: Subproblem, sizes: Sizes, method: Method) -> int:
    workspace = Workspace()
    _reserve_sums(whole, sizes, workspace)
    method.launches(part(whole, (0,) * len(sizes), sizes), workspace)
    return workspace.size


def halvings(sizes: Sizes, may_cut_k: bool = True) -> Iterator[Sizes]:
    *batch, m, n, k = sizes
    for at, size in enumerate(sizes):
        is_short_batch = at < len(batch) and size < 16 * GRAIN
        half = round_up(ceil_div(size, 2), 1 if is_short_batch else GRAIN)
        # Resuming costs a trip through memory, so k is cut only when it is by far the longest.
        if half < size and (at < len(sizes) - 1 or (may_cut_k and k > 2 * max(m, n))):
            yield (*sizes[:at], half, *sizes[at + 1 :])


def parts(whole: Subproblem, sizes: Sizes) -> Iterator[tuple[Sizes, Subproblem]]:
    """With where each starts."""
    totals = sizes_of(whole.problem)
    spans = [
        range(0, total, size) if size < total else [0]
        for total, size in zip(totals, sizes, strict=True)
    ]
    for starts in itertools.product(*spans):
        left = (total - start for total, start in zip(totals, starts, strict=True))
        yield starts, part(whole, starts, tuple(map(minimum, sizes, left)))


def carrying_parts(
    whole: Subproblem, sizes: Sizes, taken: int = 0
) -> Iterator[tuple[Sizes, Subproblem, Workspace]]:
    """Each with its workspace, through which those along k hand on their unrounded sums."""
    for starts, subproblem in parts(whole, sizes):
        workspace = Workspace(taken)
        sums = _reserve_sums(whole, sizes, workspace)
        if starts[-1] > 0:
            subproblem = subproblem.resuming_from_buffer(sums)
        if starts[-1] + sizes[-1] < whole.problem.k:
            subproblem = subproblem.into_buffer(
                sums, subproblem.problem.accumulator, subproblem.problem.n
            )
        yield starts, subproblem, workspace


def _build(whole: Subproblem, sizes: Sizes, method: Method, card: Card, taken: int) -> Cut:
    launches: list[Launch] = []
    most = count = 0
    for _, subproblem, workspace in carrying_parts(whole, sizes, taken):
        _, part_k = split_k.quickest(
            method.cost(subproblem).on(card), split_k.Limits.of(subproblem, card, whole)
        )
        launches += split_k.launches(subproblem, method, part_k, workspace)
        most, count = max(most, workspace.size), count + 1
    return Cut(launches, most, count)


def cut(
    whole: Subproblem, method: Method, part_k: int, longest_k: int, card: Card, taken: int = 0
) -> Cut:
    """`part_k` holds if the product runs whole. Otherwise each subproblem finds its own.

    The first bytes of the workspace are `taken`, and do not count against its limit.
    """
    problem, limit = whole.problem, whole.workspace_limit
    *outer, k = sizes_of(problem)
    stays_whole = problem.groups or has_codes(problem)
    if stays_whole or (math.prod(outer) <= _MOST_RESULTS and k <= longest_k):
        workspace = Workspace(taken)
        launches = split_k.launches(whole, method, part_k, workspace)
        if stays_whole or workspace.size - taken <= limit:
            return Cut(launches, workspace.size, 1)

    sizes, may_cut_k = (*outer, min(k, longest_k)), problem.precision != "invariant"
    while math.prod(sizes[:-1]) > _MOST_RESULTS:
        sizes = next(halvings(sizes))
    while _need(whole, sizes, method) > limit - split_k.room(whole):
        if not (halves := list(halvings(sizes, may_cut_k))):
            break
        sizes = min(halves, key=lambda half: _need(whole, half, method))
    return _build(whole, sizes, method, card, taken)
