"""Split-K: the parts of a long k run side by side, for a result too small to occupy the card."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tilewise.core.problem import Axis
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, subroutine, where
from tilewise.gpu.arguments import MAX_AXES, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import bare, kernels, structs
from tilewise.gpu.products.cost import Division, Estimate
from tilewise.gpu.products.kernels import RUN, THREADS, ProductKernel
from tilewise.gpu.products.stream_k import FLAG_BYTES, GRAIN, LastRound
from tilewise.gpu.products.subproblem import Method, Subproblem, output_struct, shape_struct

STREAMED = 0
"""In place of the length of a part: stream-K."""

_PARTS_PER_THREAD = 4
_MOST_FLAG_BYTES = 12 * FLAG_BYTES  # Of a block, which has a flag for each warp.


def room(whole: Subproblem) -> int:
    """The share of the workspace that is kept for the sums of the parts."""
    return minimum(17 << 20, whole.workspace_limit // 4)


def _part_bytes(subproblem: Subproblem) -> int:
    problem = subproblem.problem
    return problem.batch_size * problem.m * round_up(problem.n, RUN) * subproblem.sum_type.itemsize


def launches(
    subproblem: Subproblem, method: Method, part_k: int, workspace: Workspace
) -> list[Launch]:
    def own_launches(part: Subproblem) -> list[Launch]:
        found = method.launches(part, workspace)
        return found if part.problem.groups else bare.with_twins(found, part)

    # With stream-K and without, the launches differ only in numbers, and so share a tape.
    is_whole = part_k >= subproblem.problem.k
    if is_whole | (part_k == STREAMED):
        return own_launches(replace(subproblem, streamed=where(is_whole, False, True)))
    problem, dtype = subproblem.problem, subproblem.sum_type
    parts = ceil_div(problem.k, part_k)
    sums = workspace.reserve(parts * _part_bytes(subproblem))
    batch = (Axis(parts, (0, 0, 0)), *problem.batch)
    in_parts = Subproblem(
        problem._replace(batch=batch, resumed=None), subproblem.addresses, part_k=part_k
    )
    in_parts = in_parts.into_buffer(sums, dtype, round_up(problem.n, RUN))

    tile = ProductKernel(kernels.MERGE_SPLIT_K[dtype], 1, RUN)
    layers = minimum(1 << (ceil_div(parts, _PARTS_PER_THREAD) - 1).bit_length(), THREADS // 2)
    arguments = structs.SplitKArguments(
        sums=sums,
        k_parts=parts,
        log_runs=(THREADS // layers).bit_length() - 1,
        output=output_struct(subproblem, subproblem.stores_whole_runs),
        shape=shape_struct(subproblem, tile),
    )
    blocks = ceil_div(arguments.shape.tiles, THREADS // layers)
    merging = bare.with_twins([Launch(tile.kernel, blocks, arguments)], subproblem)
    return own_launches(in_parts) + merging


class Limits(NamedTuple):
    """What decides on split-K, beside a method's Cost."""

    k: int
    traffic: int
    multiprocessors: int
    part_bytes: int  # Of the sums of one part.
    room: int  # For those of all; none if k must stay whole.
    longest: float = math.inf  # That a part may be.

    @classmethod
    def of(cls, subproblem: Subproblem, card: Card, whole: Subproblem | None = None) -> "Limits":
        problem = subproblem.problem
        promises_bits = problem.precision in ("reproducible", "invariant")
        stays_whole = len(problem.batch) == MAX_AXES or promises_bits or problem.groups
        sums = _part_bytes(subproblem), 0 if stays_whole else room(whole or subproblem)
        return cls(problem.k, subproblem.traffic, card.multiprocessors, *sums)


def _last_round(method: Estimate, limits: Limits) -> LastRound:
    clusters = limits.multiprocessors * method.resident_blocks // method.cluster
    return LastRound.of(method.blocks // method.cluster, clusters, limits.k, method.terms_per_step)


def _streamed(last: LastRound, k: int) -> Division:
    return Division(k, 1, k - last.length, last.givers)


def division(method: Estimate, limits: Limits, part_k: int) -> Division:
    if part_k == STREAMED:
        return _streamed(_last_round(method, limits), limits.k)
    return Division(part_k, ceil_div(limits.k, part_k))


def times(method: Estimate, limits: Limits) -> Iterator[tuple[float, int]]:
    """A time and a part's length, for k whole, for stream-K, and for each likely count of parts.

    The time is infinite for a count that does not apply.
    """
    k, traffic, multiprocessors, part_bytes, room, longest = limits
    yield where(k <= longest, method.time(Division(k), traffic, 0, multiprocessors), math.inf), k
    if method.sum_bytes:
        last = _last_round(method, limits)
        time = method.time(_streamed(last, k), traffic, 0, multiprocessors)
        needed = last.givers * last.tiles * method.cluster * (method.sum_bytes + _MOST_FLAG_BYTES)
        yield where((needed > 0) & (needed <= room), time, math.inf), STREAMED
    grain = maximum(method.terms_per_step, GRAIN)
    filling = multiprocessors * method.resident_blocks // method.blocks
    # A few rounds of blocks even out the load, if a single one leaves much of the card idle.
    rounds = where(filling, 4 * filling, 4 * (method.blocks < 2 * multiprocessors))
    most = minimum(rounds, room // part_bytes)
    # More parts than this would all be one grain long.
    logs = range(1, minimum(most, 2 * ceil_div(k, grain) - 1).bit_length())
    if not logs:
        return
    for count in [*(1 << log for log in logs), maximum(minimum(filling, most), 1)]:
        part_k = round_up(ceil_div(k, count), grain)
        parts = ceil_div(k, part_k)
        time = method.time(Division(part_k, parts), traffic, part_bytes, multiprocessors)
        yield where((parts > 1) & (part_k <= longest), time, math.inf), part_k


@subroutine
def quickest(method: Estimate, limits: Limits) -> tuple[float, int]:
    (least, best), *others = times(method, limits)
    for time, part_k in others:
        least, best = minimum(least, time), where(time < least, part_k, best)
    return least, best
