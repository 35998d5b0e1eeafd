"""Plans a product on a GPU: chooses a method, and cuts the product up if it must."""

from collections.abc import Callable

from tilewise.core.dtypes import COMPLEX128, FLOAT64, UINT64
from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div
from tilewise.gpu.arguments import Workspace, check_axis_count, check_sizes
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import (
    choice,
    coding,
    conversions,
    cutting,
    doubles,
    groups,
    kernels,
    residue_product,
    staged,
    wide_integers,
)
from tilewise.gpu.products.exact import plan_exact
from tilewise.gpu.products.modular import plan_modular
from tilewise.gpu.products.subproblem import Subproblem


def by_residues(option: choice.Option, card: Card) -> staged.Way | None:
    """If they are ahead of this option, which is the fastest of the others."""
    problem = option.subproblem.problem
    family = {FLOAT64: doubles, COMPLEX128: doubles, UINT64: wide_integers}.get(problem.accumulator)
    if family is None or not residue_product.is_worth_a_look(problem, card):
        return None
    way: staged.Way | None = family.way_ahead_of(option, card)
    return way


def plan_product(
    problem: Product,
    card: Card,
    choose: Callable[[Subproblem, Card], choice.Option] = choice.choose,
) -> LaunchPlan:
    check_axis_count(problem.batch)
    if problem.epilogue.modulus:
        return plan_modular(problem, card)
    if problem.precision == "exact":
        return plan_exact(problem, card)
    whole, workspace = Subproblem.whole(problem), Workspace()
    if problem.groups or coding.has_codes(problem):
        check_sizes(problem.m, problem.n, problem.k, problem.batch_size)
    if problem.groups:
        groups.reserve_bands(problem, workspace)
        if problem.batch_size == 0:
            clearing = groups.first_launch(whole, kernels.SMALL_TILED[whole.sum_type], card)
            return LaunchPlan(card, [clearing], workspace.size, lambda: ["there are no groups"])
    expanding: list[Launch] = []
    if coding.has_codes(problem) and not choice.coded_ways(whole, card):
        expanding, whole = conversions.expanded(whole, workspace)
    whole = choice.with_invariance_settled(whole, card)

    option = choose(whole, card)
    if choose is choice.choose and (way := by_residues(option, card)):
        return staged.shrinking_plan(way, lambda: plan_product(problem, card, lambda *_: option))
    longest_k = cutting.LONGEST_TENSOR_K if option.on_tensor_cores else problem.k
    _, method, whole, part_k = option
    launches, size, count = cutting.cut(whole, method, part_k, longest_k, card, workspace.size)
    if problem.groups:
        launches = [groups.first_launch(whole, option.tile, card), *launches]

    def notes() -> list[str]:
        lines = ["the codes are first expanded in the workspace"] * bool(expanding)
        lines += [method.describe(whole), *_why_not(option, card, choose is choice.choose)]
        if count > 1:
            lines.append(f"in {count} subproblems, to limit the workspace and the size of a launch")
        elif option.is_streamed:
            lines.append("stream-K in the last round of tiles, added in a fixed order")
        elif part_k < problem.k:
            lines.append(f"split-K in {ceil_div(problem.k, part_k)} parts, added in a fixed order")
        return lines

    return LaunchPlan(card, [*expanding, *launches], size, notes)


def _why_not(option: choice.Option, card: Card, was_free: bool) -> list[str]:
    """On tensor cores, for a plain product."""
    whole, problem = option.subproblem, option.subproblem.problem
    if option.on_tensor_cores or problem.groups or coding.has_codes(problem):
        return []
    if not (was_free or choice.is_careful(problem)):
        return []
    in_place = choice.type_read_in_place(whole, card)
    reason = None if in_place else choice.why_no_tensor_cores(problem, card)
    return [reason or "tensor cores do not pay at this shape"]
