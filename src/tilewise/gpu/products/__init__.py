"""Plans a product on a GPU: chooses a method, then cuts it into slabs and panels."""

from tilewise.gpu.arguments import check_axis_count, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import choice, panels
from tilewise.gpu.products.piece import Launcher, Piece
from tilewise.gpu.products.slabs import InSlabs
from tilewise.ops.problem import Product


def plan_product(problem: Product, card: Card) -> LaunchPlan:
    check_axis_count(problem.batch)
    whole = Piece(problem, (pointer(0), pointer(1), pointer(2)))
    option = choice.fastest(choice.options(whole, card))
    method: Launcher = option.method
    if option.slab < problem.k:
        method = InSlabs(option.method, option.slab)
    longest_k = panels.LONGEST_TENSOR_K if option.on_tensor_cores else problem.k
    launches, workspace, count = panels.launches_in_panels(option.piece, method, longest_k)

    notes = [method.describe(option.piece)]
    if not option.on_tensor_cores:
        reason = choice.why_no_tensor_cores(problem, card)
        notes.append(reason or "tensor cores do not pay at this shape")
    if count > 1:
        notes.append(f"in {count} panels, to limit the workspace")
    return LaunchPlan(card, tuple(launches), workspace, tuple(notes))
