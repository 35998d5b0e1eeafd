"""Plans for the blocked loop nest.

`methods` says which kernels are right for a product, `route` which of them is quickest and how the
arrays reach it, and `schedule` how the work is cut up. The values of integers, and whether `b` is
`a.T`, are known only when a plan runs, so it holds a candidate for each case.
"""

from operator import attrgetter
from typing import NamedTuple

from tilewise.core.contraction import modes_of
from tilewise.core.dtypes import BOOL, Kind
from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.core.problem import Axis, Matrix, Product, count, simplify
from tilewise.core.sizes import ceil_div, index_of_least, minimum
from tilewise.cpu.machine import ISA_NUMBERS, Description
from tilewise.cpu.products.methods import ALWAYS, Condition, Range, condition, usable_kernels
from tilewise.cpu.products.route import Route, find_route, may_be_symmetric, orientations
from tilewise.cpu.products.schedule import (
    CYCLES_WORTH_A_THREAD,
    Schedule,
    encode_route,
    make_schedule,
)

_SCAN_CYCLES = 8_000
_SCAN_CYCLES_PER_BYTE = 0.12


class _Values(NamedTuple):
    """The distinct elements of an integer operand."""

    matrix: Matrix
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, problem: Product, operand: int) -> "_Values":
        matrix = (problem.a, problem.b)[operand]
        rows, columns = ((problem.m, problem.k), (problem.k, problem.n))[operand]
        loops = [(axis.size, axis.strides[operand]) for axis in problem.batch]
        loops += [(n, step) for side in modes_of(matrix, rows, columns) for n, (step,) in side]
        return cls(matrix, simplify((Axis(size, (step,)) for size, step in loops if step), 0))

    @property
    def scan_cycles(self) -> float:
        if self.matrix.dtype is BOOL:
            return 0
        return _SCAN_CYCLES + count(self.axes) * self.matrix.dtype.itemsize * _SCAN_CYCLES_PER_BYTE


def _quickest(routes: list[Route]) -> Route:
    return routes[index_of_least([route.total_cycles for route in routes])]


def routes_for(problem: Product, isa: str) -> list[Route]:
    return [
        find_route(kernel, *orientation)
        for orientation in orientations(problem)
        for kernel in usable_kernels(problem, isa)
    ]


def _needs(problem: Product, route: Route) -> Condition:
    return condition(route.kernel, problem, route.swapped)


def safest(problem: Product, routes: list[Route]) -> Route:
    """The quickest that is right for any values of the operands' types."""
    if problem.accumulator.kind <= Kind.INTEGER:
        types = Range.of(problem.a.dtype), Range.of(problem.b.dtype)
        routes = [route for route in routes if _needs(problem, route).holds(*types)]
    return _quickest(routes)


class ProductPlan(NativePlan):
    def __init__(self, problem: Product, machine: Description, threads: int) -> None:
        self._machine = machine
        self._may_be_symmetric = bool(may_be_symmetric(problem))
        self._scanned: list[_Values] = []
        self.conditions: list[Condition] = []
        self.routes: list[Route] = []
        """Quickest first. The last is right for any values; each other has its condition."""
        found = routes_for(problem, machine.isa)
        if problem.accumulator.kind <= Kind.INTEGER:
            self._choose_integer_routes(problem, found)
        else:
            self.routes.append(_quickest(found))
        self._threads = threads if self.routes[-1].total_cycles >= 2 * CYCLES_WORTH_A_THREAD else 1

    def _choose_integer_routes(self, problem: Product, found: list[Route]) -> None:
        """Keep the quickest route that the types allow, and those that repay a scan."""
        safe = safest(problem, found)
        values = [_Values.of(problem, 0), _Values.of(problem, 1)]
        budget = 0.8 * safe.total_cycles - sum(each.scan_cycles for each in values)
        if budget > 0 and problem.k and not problem.a.tabled:
            limit = minimum(budget, safe.total_cycles)
            useful = [route for route in found if route.total_cycles < limit]
            for route in sorted(useful, key=attrgetter("total_cycles")):
                if (needs := _needs(problem, route)) not in self.conditions:
                    self.conditions.append(needs)
                    self.routes.append(route)
        self._scanned = values if self.routes else []
        self.routes.append(safe)

    def _schedule(self, route: Route, symmetric: bool = False) -> Schedule:
        return make_schedule(route, self._threads, symmetric, self._machine.l2_size)

    def encode(self) -> Encoded:
        routes, brief = [], not self._scanned
        for needs, route in zip([*self.conditions, ALWAYS], self.routes, strict=True):
            schedule = self._schedule(route)
            brief &= schedule.brief
            mirrored = self._may_be_symmetric and (True, self._schedule(route, True)[:-1])
            encoded = encode_route(route.kernel, route.swapped, route.problem, schedule)
            routes.append((needs.encode(), encoded, mirrored))
        scanned = [(values.matrix.encoding, list(values.axes)) for values in self._scanned]
        isa = ISA_NUMBERS[self._machine.isa]
        return PlanKind.PRODUCT, isa, routes, scanned, self._threads, brief

    def describe(self) -> list[str]:
        lines = []
        if self.conditions:
            lines.append("the range of the values picks the first method that is exact:")
            for needs, route in zip(self.conditions, self.routes, strict=False):
                lines.append(f"  if {needs}: {route.kernel}")
        route = self.routes[-1]
        lines.append(f"{'  otherwise' if self.conditions else 'kernel'}: {route.kernel}")
        if route.problem.precision == "reproducible":
            lines.append("each sum takes its steps in order, as the reference loop does")
        if route.kernel.name == "bfloat16 pairs":
            lines.append("blocks with values under 2⁻⁵⁶ take AVX-512, as AMX flushes subnormals")
        if self._may_be_symmetric and not route.stacked:
            lines.append("if b is a transposed, one triangle is computed and mirrored")
        return lines + _describe_schedule(route, self._schedule(route))


def _describe_schedule(route: Route, schedule: Schedule) -> list[str]:
    problem = route.problem
    lines = ["runs as cᵀ = bᵀ @ aᵀ, which suits the shape and strides"] if route.swapped else []
    names = ("bᵀ", "aᵀ") if route.swapped else ("a", "b")
    operands = zip(names, (problem.a, problem.b), (route.packs_a, route.packs_b), strict=True)
    moves = [
        f"{name} is {'decoded' if matrix.coding else 'packed' if packs else 'read in place'}"
        + " from several axes" * bool(matrix.modes)
        for name, matrix, packs in operands
    ]
    moves.append("sums " + ("grow in the result" if route.direct else "pass through a buffer"))
    lines.append(", ".join(moves))
    if route.stacked:
        lines.append("the products are tiny, so many are converted and finished at once")
    else:
        lines.append(f"blocks of {schedule.block_depth} deep by {schedule.block_columns} columns")
    parts = ceil_div(max(problem.k, 1), schedule.task_depth)
    task = f"{schedule.task_items} × {schedule.task_rows}×{schedule.task_columns}"
    threads = "one thread" if schedule.threads == 1 else f"{schedule.threads} threads"
    lines.append(f"{threads}, in tasks of {task}" + (f", with K in {parts} parts" * (parts > 1)))
    return lines
