"""Plans for 64-bit sums of integers, which take residues if their byte planes are too many.

Only the device learns the operands' ranges. So both ways are launched, and one does nothing.
"""

from typing import NamedTuple

from tilewise.core.residues import Basis
from tilewise.core.sizes import maximum
from tilewise.gpu.arguments import F32, I32, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import choice, crt, cutting, modular, residue_product, staged, structs
from tilewise.gpu.products.cost import Division
from tilewise.gpu.products.integers import Bytes
from tilewise.gpu.products.subproblem import Subproblem

_FEWEST_PAIRS = 8  # With fewer, the types are too narrow to gain.
_LAUNCHES = 4  # That residues add.
_LEAST_GAIN = 10  # In times of those launches, which small values pay for in vain.


class ChooseResiduesArguments(NamedTuple):
    a: structs.BytePlanes
    b: structs.BytePlanes
    result_bytes: I32
    break_even: F32
    chosen: Address


CHOOSE = Kernel(
    "choose_residues", modular.HEADER, "choose_residues", ChooseResiduesArguments, 32, "mma"
)


def _launches(
    panel: Subproblem, method: Bytes, basis: Basis, break_even: float, workspace: Workspace
) -> list[Launch]:
    chosen = workspace.reserve(1)
    for_bytes = Workspace(workspace.size)  # The two ways share the rest.
    *finding_ranges, upper, main = method.launches(panel, for_bytes)
    residues = modular.with_byte_sums(panel, basis, method.card, workspace, chosen)
    workspace.size = maximum(workspace.size, for_bytes.size)
    fields = main.arguments._replace(redo=structs.Redo(chosen))
    choosing = ChooseResiduesArguments(
        fields.a_planes, fields.b_planes, method.result_bytes, break_even, chosen
    )
    main = main._replace(arguments=fields)
    return [*finding_ranges, Launch(CHOOSE, 1, choosing), upper, main, *residues]


def way_ahead_of(option: choice.Option, card: Card) -> staged.Way | None:
    """For operands that use all their bits."""
    _, method, whole, part_k = option
    problem, is_forced = whole.problem, residue_product.is_forced()
    if is_forced:
        method, part_k = next(iter(choice.on_tensor_cores(whole, card))), problem.k
    if not isinstance(method, Bytes) or (pairs := method.most_pairs(whole)) < _FEWEST_PAIRS:
        return None
    basis = modular.basis_of(problem, modular.WRAPPING)
    if pairs <= basis.planes or part_k < problem.k:
        return None
    values = staged.entries(whole.a) + staged.entries(whole.b)
    values += problem.batch_size * problem.m * problem.n
    time = residue_product.time(whole, basis.planes, card)
    time += residue_product.time_of_passes(_LAUNCHES, whole.traffic + basis.planes * values, card)
    estimate = method.cost(whole)._replace(passes=pairs).on(card)
    by_bytes = estimate.time(Division(problem.k), whole.traffic, 0, card.multiprocessors)
    least_gain = _LEAST_GAIN * residue_product.time_of_passes(_LAUNCHES, 0, card)
    if not is_forced and time + least_gain > by_bytes:
        return None
    break_even = basis.planes if is_forced else pairs * time / by_bytes

    def plan_in(sizes: cutting.Sizes) -> LaunchPlan:
        panels = [
            (_launches(panel, method, basis, break_even, workspace), workspace)
            for _, panel, workspace in cutting.carrying_parts(whole, sizes)
        ]
        return staged.plan_of(panels, card, f"{method.describe(whole)}; or else {basis}")

    limit = maximum(staged.largest_workspace(card), whole.workspace_limit)
    need = staged.simple_need(basis.planes, basis.planes)
    sizes = staged.in_few_matrices(whole, staged.even_sizes(problem, crt.LONGEST_DEPTH), need, card)
    sizes = staged.fitted(whole, sizes, need, limit)
    return staged.Way(time, whole, sizes, need, plan_in)
