"""Plans a product on a GPU: chooses a method, and cuts the product up if it must."""

from collections.abc import Callable

from tilewise.core.problem import Product
from tilewise.core.sizes import ceil_div
from tilewise.gpu.arguments import check_axis_count
from tilewise.gpu.card import Card
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import choice, cutting
from tilewise.gpu.products.subproblem import Subproblem


def plan_product(
    problem: Product,
    card: Card,
    choose: Callable[[Subproblem, Card], choice.Option] = choice.choose,
) -> LaunchPlan:
    check_axis_count(problem.batch)
    option = choose(Subproblem.whole(problem), card)
    _, method, whole, part_k = option
    longest_k = cutting.LONGEST_TENSOR_K if option.on_tensor_cores else problem.k
    launches, workspace, count = cutting.cut(whole, method, part_k, longest_k, card)

    def notes() -> list[str]:
        lines = [method.describe(whole)]
        if not option.on_tensor_cores and (choose is choice.choose or choice.is_careful(problem)):
            in_place = choice.type_read_in_place(whole, card)
            reason = None if in_place else choice.why_no_tensor_cores(problem, card)
            lines.append(reason or "tensor cores do not pay at this shape")
        if count > 1:
            lines.append(f"in {count} subproblems, to limit the workspace and the size of a launch")
        elif option.is_streamed:
            lines.append("stream-K in the last round of tiles, added in a fixed order")
        elif part_k < problem.k:
            lines.append(f"split-K in {ceil_div(problem.k, part_k)} parts, added in a fixed order")
        return lines

    return LaunchPlan(card, launches, workspace, notes)
