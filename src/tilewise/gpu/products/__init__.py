"""Plans a product on a GPU: chooses a method, then cuts it into slabs and panels."""

from collections.abc import Callable

from tilewise.gpu.arguments import ceil_div, check_axis_count, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import choice, panels
from tilewise.gpu.products.piece import Piece
from tilewise.ops.problem import Product


def plan_product(
    problem: Product,
    card: Card,
    options: Callable[[Piece, Card], list[choice.Option]] = choice.options,
) -> LaunchPlan:
    check_axis_count(problem.batch)
    whole = Piece(
        problem, (pointer(0), pointer(1), pointer(2)), pointer(3) if problem.earlier else 0
    )
    option = choice.fastest(options(whole, card))
    _, method, piece, slab = option
    longest_k = panels.LONGEST_TENSOR_K if option.on_tensor_cores else problem.k
    launches, workspace, count = panels.launches_in_panels(piece, method, slab, longest_k, card)

    notes = [method.describe(piece)]
    if not option.on_tensor_cores and (not problem.kernel or choice.is_careful(problem)):
        reason = choice.why_no_tensor_cores(problem, card)
        notes.append(reason or "tensor cores do not pay at this shape")
    if count > 1:
        notes.append(f"in {count} panels, to limit the workspace and the size of a launch")
    elif slab < problem.k:
        notes.append(f"k in {ceil_div(problem.k, slab)} slabs, added in a fixed order")
    return LaunchPlan(card, tuple(launches), workspace, tuple(notes))
