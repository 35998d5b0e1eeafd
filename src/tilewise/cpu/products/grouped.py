"""Plans for grouped products. native/gemm/grouped.h has the idea."""

from typing import NamedTuple

from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Cut, Product
from tilewise.cpu.machine import ISA_NUMBERS, Description
from tilewise.cpu.products.packed import routes_for, safest
from tilewise.cpu.products.route import Route
from tilewise.cpu.products.schedule import Schedule, encode_route, make_schedule
from tilewise.cpu.products.weights import MOST_ROWS, Weights, find_weights

_SIZES = 1, 3, 6, 12, 32, MOST_ROWS, 768
"""Each is planned for, and serves the groups down to the one before. The last serves any."""


class _Tier(NamedTuple):
    size: int
    route: Route | Weights
    schedule: Schedule


def _tier(problem: Product, size: int, machine: Description) -> _Tier:
    assert problem.groups
    one = problem._replace(batch=(), groups=None)
    if problem.groups.cut is not Cut.K:
        one = one._replace(m=size) if problem.groups.cut is Cut.ROWS else one._replace(n=size)
        if weights := find_weights(one, machine.isa):
            return _Tier(size, weights, weights.schedule(1))
    route = safest(one, routes_for(one, machine.isa))
    return _Tier(size, route, make_schedule(route, 1, False, machine.l2_size))


class GroupedPlan(NativePlan):
    def __init__(self, problem: Product, machine: Description, threads: int) -> None:
        assert problem.groups
        self._problem, self._groups = problem, problem.groups
        self._isa, self._threads = machine.isa, threads
        sizes = (problem.k,) if problem.groups.cut is Cut.K else _SIZES
        self.tiers = [_tier(problem, size, machine) for size in sizes]

    def encode(self) -> Encoded:
        tiers = []
        for size, route, schedule in self.tiers:
            whole = self._problem.transposed() if route.swapped else self._problem
            assert whole.groups
            weight = route.weight if isinstance(route, Weights) else None
            encoded = encode_route(route.kernel, route.swapped, whole, schedule, weight)
            tiers.append((size, whole.groups.cut, encoded))
        ends = self._groups.dtype, self._groups.stride
        return PlanKind.GROUPED, ISA_NUMBERS[self._isa], tiers, ends, self._threads

    def describe(self) -> list[str]:
        names = [str(r if isinstance(r, Weights) else r.kernel) for _, r, _ in self.tiers]
        lines = ["the ends are checked, and then the tasks of all groups are shared out together"]
        for tier, name, following in zip(self.tiers, names, names[1:], strict=False):
            if name != following:
                lines.append(f"groups of up to {tier.size}: {name}")
        return [*lines, f"{'larger groups' if lines[1:] else 'kernel'}: {names[-1]}"]
