"""Products that run an ordinary one between two passes of their own, a panel at a time."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tilewise.core.dtypes import DType
from tilewise.core.problem import Axis, Epilogue, Product
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up
from tilewise.gpu.arguments import Workspace, check_axis_count
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import choice, cutting
from tilewise.gpu.products.cutting import Sizes
from tilewise.gpu.products.kernels import PREPASS_TILE, RUN
from tilewise.gpu.products.subproblem import Array, Subproblem

_MOST_WORKSPACE = 2 << 30
_SHARE_OF_THE_CARD = 8
_LEANER_BY = 2
_MOST_LEANER_PANELS = 1024  # Each takes a millisecond to plan.

Need = Callable[[Subproblem], int]
"""The workspace of a panel."""


class Way(NamedTuple):
    """A staged product in place of an ordinary one."""

    time: float
    whole: Subproblem
    sizes: Sizes  # Of its panels, where there is room.
    need: Need
    plan_in: Callable[[Sizes], LaunchPlan]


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


def entries(operand: Array) -> int:
    """Of one of its planes."""
    return operand.matrix_count * operand.rows * round_up(operand.columns, PREPASS_TILE)


def simple_need(entry_bytes: int, sum_bytes: int) -> Need:
    """With so many bytes for an entry of an operand, and for a result."""

    def need(panel: Subproblem) -> int:
        sums = panel.problem.batch_size * panel.problem.m * round_up(panel.problem.n, RUN)
        return (entries(panel.a) + entries(panel.b)) * entry_bytes + sums * sum_bytes

    return need


def largest_workspace(card: Card) -> int:
    return card.memory // _SHARE_OF_THE_CARD


def usual_workspace(card: Card) -> int:
    """What our own pool keeps between calls, if the card can spare that."""
    return min(_MOST_WORKSPACE, largest_workspace(card))


def first_panel(whole: Subproblem, sizes: Sizes) -> Subproblem:
    return cutting.part(whole, (0,) * len(sizes), sizes)


def panel_count(whole: Subproblem, sizes: Sizes) -> int:
    return math.prod(map(ceil_div, cutting.sizes_of(whole.problem), sizes))


def fitted(whole: Subproblem, sizes: Sizes, need: Need, limit: int) -> Sizes:
    """Halves them until a panel fits, columns before rows. It never cuts k."""
    while need(first_panel(whole, sizes)) > limit:
        if not (halvings := list(cutting.halvings(sizes, may_cut_k=False))):
            break
        sizes = min(reversed(halvings), key=lambda half: need(first_panel(whole, half)))
    return sizes


def in_few_matrices(whole: Subproblem, sizes: Sizes, need: Need, card: Card) -> Sizes:
    """Cuts only the batch, which costs too little to take more than the usual workspace for."""
    while need(first_panel(whole, sizes)) > usual_workspace(card):
        half = next(cutting.halvings(sizes, may_cut_k=False), sizes)
        if half[:-3] == sizes[:-3]:
            break
        sizes = half
    return sizes


def even_sizes(problem: Product, longest_k: int) -> Sizes:
    """Those of the whole, but for a k in equal parts."""
    *outer, k = cutting.sizes_of(problem)
    return *outer, minimum(k, round_up(ceil_div(k, ceil_div(k, longest_k)), cutting.GRAIN))


def plan_of(panels: list[tuple[list[Launch], Workspace]], card: Card, method: str) -> LaunchPlan:
    launches = [launch for own, _ in panels for launch in own]
    notes = [method, *[f"in {len(panels)} panels, to limit the workspace"] * (len(panels) > 1)]
    size = functools.reduce(maximum, (workspace.size for _, workspace in panels))
    return LaunchPlan(card, launches, size, lambda: notes)


def shrinking_plan(way: Way, ordinary: Callable[[], LaunchPlan]) -> LaunchPlan:
    """On a full card it takes ever smaller panels, which keep its bits; and at last `ordinary`."""
    plan = way.plan_in(way.sizes)

    def leaner() -> LaunchPlan:
        sizes = fitted(way.whole, way.sizes, way.need, plan.workspace // _LEANER_BY)
        if panel_count(way.whole, way.sizes) < panel_count(way.whole, sizes) <= _MOST_LEANER_PANELS:
            return shrinking_plan(way._replace(sizes=sizes), ordinary)
        return ordinary()

    plan.leaner = leaner
    return plan


def in_panels(
    problem: Product,
    card: Card,
    depth: int,
    need: Need,
    launches_of: Callable[[Subproblem, Workspace], list[Launch]],
    method: str,
) -> LaunchPlan:
    """A panel that goes on along k has the result so far as its addend."""
    whole = Subproblem.whole(problem)
    sizes = (*cutting.sizes_of(problem)[:-1], minimum(problem.k, depth))
    panels = []
    for starts, panel in cutting.parts(whole, fitted(whole, sizes, need, usual_workspace(card))):
        if starts[-1] > 0:
            adding = Epilogue(reads_c=True, modulus=problem.epilogue.modulus)
            panel = replace(panel, problem=panel.problem.with_epilogue(adding))
        panels.append((launches_of(panel, workspace := Workspace()), workspace))
    return plan_of(panels, card, method)
