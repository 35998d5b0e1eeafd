"""Products that run an ordinary one between two passes of their own, a panel at a time."""

import math
from collections.abc import Callable
from dataclasses import replace

from tilewise.core.dtypes import DType
from tilewise.core.problem import Axis, Epilogue, Product
from tilewise.core.sizes import minimum, round_up
from tilewise.gpu.arguments import Workspace, check_axis_count
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import choice, cutting
from tilewise.gpu.products.cutting import Sizes
from tilewise.gpu.products.kernels import PREPASS_TILE, RUN
from tilewise.gpu.products.subproblem import Array, Subproblem

_MOST_WORKSPACE = 2 << 30
_SHARE_OF_THE_CARD = 8


def product_of_planes(
    panel: Subproblem,
    planes: tuple[Array, Array],
    layers: Axis | None,
    types: tuple[DType, DType],
    card: Card,
    workspace: Workspace,
) -> tuple[list[Launch], int]:
    """Its launches, and the address of its sums: [layer][batch][m][n], in rows of whole runs.

    `layers` has the strides from plane to plane. `types` are the accumulator and that of the sums.
    """
    (a, b), (accumulator, stored), old = planes, types, panel.problem
    pairs = zip(a.batch, b.batch, strict=True)
    batch = (*filter(None, [layers]), *(Axis(n, (x, y)) for (n, x), (_, y) in pairs))
    check_axis_count(batch)
    problem = old._replace(
        batch=batch, a=a.matrix, b=b.matrix.transposed(), accumulator=accumulator, precision="full"
    )
    width = round_up(old.n, RUN)
    sums = workspace.reserve(problem.batch_size * old.m * width * stored.itemsize)
    whole = Subproblem(problem, (a.address, b.address)).into_buffer(sums, stored, width)
    _, method, whole, part_k = choice.choose(whole, card)
    launches, workspace.size, _ = cutting.cut(whole, method, part_k, old.k, card, workspace.size)
    return launches, sums


def _need(whole: Subproblem, sizes: Sizes, entry_bytes: int, sum_bytes: int) -> int:
    panel = cutting.part(whole, (0,) * len(sizes), sizes)
    lines = sum(each.matrix_count * each.rows for each in (panel.a, panel.b))
    sums = math.prod(sizes[:-2]) * round_up(sizes[-2], RUN)
    return lines * round_up(sizes[-1], PREPASS_TILE) * entry_bytes + sums * sum_bytes


def in_panels(
    problem: Product,
    card: Card,
    depth: int,
    bytes_for_each: tuple[int, int],
    launches_of: Callable[[Subproblem, Workspace], list[Launch]],
    method: str,
) -> LaunchPlan:
    """`bytes_for_each` is the workspace for an entry of an operand, and for a result.

    A panel that goes on along k has the result so far as its addend.
    """
    whole = Subproblem.whole(problem)
    limit = min(_MOST_WORKSPACE, card.memory // _SHARE_OF_THE_CARD)
    sizes = (*cutting.sizes_of(problem)[:-1], minimum(problem.k, depth))
    while _need(whole, sizes, *bytes_for_each) > limit:
        if not (halvings := list(cutting.halvings(sizes, may_cut_k=False))):
            break
        sizes = min(halvings, key=lambda half: _need(whole, half, *bytes_for_each))

    launches: list[Launch] = []
    most = count = 0
    for starts, panel in cutting.parts(whole, sizes):
        if starts[-1] > 0:
            adding = Epilogue(reads_c=True, modulus=problem.epilogue.modulus)
            panel = replace(panel, problem=panel.problem.with_epilogue(adding))
        launches += launches_of(panel, workspace := Workspace())
        most, count = max(most, workspace.size), count + 1
    notes = [method, *[f"in {count} panels, to limit the workspace"] * (count > 1)]
    return LaunchPlan(card, launches, most, lambda: notes)
