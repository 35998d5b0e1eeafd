"""Plans for matrix products.

`methods` says which kernels are right for a product, `route` which of them is quickest and how the
arrays reach it, and `schedule` how the work is cut up. The thread count, the values of integers and
whether `b` is `a.T` are known only when a plan runs, so it holds a candidate for each case.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from tilewise.arrays.framework import Resources
from tilewise.cpu import _native
from tilewise.cpu.machine import Description
from tilewise.cpu.products.methods import Condition, Range, condition, usable_kernels
from tilewise.cpu.products.route import (
    Route,
    divide_up,
    find_route,
    may_be_symmetric,
    orientations,
)
from tilewise.cpu.products.schedule import CYCLES_WORTH_A_THREAD, Schedule, make_schedule
from tilewise.cpu.products.vector import VectorPlan, needs_compensation
from tilewise.cpu.threads import get_num_threads
from tilewise.dtypes import BOOL, Kind
from tilewise.ops.problem import Axis, Matrix, Plan, Product, Scalar, count, simplify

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
        loops += [(rows, matrix.row_stride), (columns, matrix.column_stride)]
        return cls(matrix, simplify((Axis(size, (step,)) for size, step in loops if step), 0))

    @property
    def scan_cycles(self) -> float:
        if self.matrix.dtype is BOOL:
            return 0
        return _SCAN_CYCLES + count(self.axes) * self.matrix.dtype.itemsize * _SCAN_CYCLES_PER_BYTE

    def scan(self, address: int, isa: str, threads: int) -> Range:
        if self.matrix.dtype is BOOL:
            return Range.of(BOOL)
        return Range(*_native.integer_range(address, self.matrix.encoding, self.axes, isa, threads))


class ProductPlan:
    def __init__(self, problem: Product, machine: Description) -> None:
        self._machine = machine
        self._may_be_symmetric = may_be_symmetric(problem)
        self._multipliers: dict[tuple[int, int, bool], _native.Multiplier] = {}
        found = (
            find_route(kernel, *orientation)
            for orientation in orientations(problem)
            for kernel in usable_kernels(problem, machine.isa)
        )
        self.routes = sorted(filter(None, found), key=attrgetter("total_cycles"))
        """Quickest first. The last is right for any values; each other has its condition."""
        self.conditions: list[Condition] = []
        if problem.accumulator.kind <= Kind.INTEGER:
            self._values = _Values.of(problem, 0), _Values.of(problem, 1)
            self._keep_useful_integer_routes(problem)
        else:
            del self.routes[1:]
        self._parallel = self.routes[-1].total_cycles >= 2 * CYCLES_WORTH_A_THREAD

    def _keep_useful_integer_routes(self, problem: Product) -> None:
        """Keep the quickest route that the types allow, and those that repay a scan."""
        types = Range.of(problem.a.dtype), Range.of(problem.b.dtype)
        quicker: dict[Condition, Route] = {}
        for route in self.routes:
            needs = condition(route.kernel, problem, route.swapped)
            if needs.holds(*types):
                break
            quicker.setdefault(needs, route)
        budget = 0.8 * route.total_cycles - sum(values.scan_cycles for values in self._values)
        useful = {needs: way for needs, way in quicker.items() if way.total_cycles < budget}
        self.conditions = list(useful) if problem.k and not problem.a.tabled else []
        self.routes = [*(useful[needs] for needs in self.conditions), route]

    def choose(self, a: Range, b: Range) -> int:
        """The index of the quickest route that is exact for these values."""
        fitting = (index for index, needs in enumerate(self.conditions) if needs.holds(a, b))
        return next(fitting, len(self.conditions))

    def schedule(self, index: int, threads: int, symmetric: bool) -> Schedule:
        return make_schedule(self.routes[index], threads, symmetric, self._machine.l2_size)

    def multiplier(self, index: int, threads: int, symmetric: bool) -> _native.Multiplier:
        key = index, threads, symmetric
        if (found := self._multipliers.get(key)) is None:
            route = self.routes[index]
            found = self._multipliers[key] = _native.Multiplier(
                route.problem, route.kernel, self.schedule(*key), self._machine.isa
            )
        return found

    @property
    def is_fixed(self) -> bool:
        """Whether nothing is left to decide when it runs."""
        return not (self._parallel or self.conditions or self._may_be_symmetric)

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        threads = get_num_threads() if self._parallel else 1
        symmetric = self._may_be_symmetric and pointers[0] == pointers[1]
        index = 0
        if self.conditions:
            a = self._values[0].scan(pointers[0], self._machine.isa, threads)
            b = a if symmetric else self._values[1].scan(pointers[1], self._machine.isa, threads)
            index = self.choose(a, b)
        self.multiplier(index, threads, symmetric).run(pointers, scalars, resources)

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
        schedule = self.schedule(len(self.routes) - 1, get_num_threads(), symmetric=False)
        return lines + _describe_schedule(route, schedule)


class _FixedPlan:
    """A small product, whose call goes straight to the extension."""

    def __init__(
        self, plan: Plan, multiplier: _native.Multiplier | _native.VectorMultiplier
    ) -> None:
        self.describe = plan.describe
        self.run = multiplier.run


def _describe_schedule(route: Route, schedule: Schedule) -> list[str]:
    problem = route.problem
    lines = ["runs as cᵀ = bᵀ @ aᵀ, which suits the shape and strides"] if route.swapped else []
    names = ("bᵀ", "aᵀ") if route.swapped else ("a", "b")
    moves = [
        f"{name} is {'packed' if packs else 'read in place'}"
        for name, packs in zip(names, (route.packs_a, route.packs_b), strict=True)
    ]
    moves.append("sums " + ("grow in the result" if route.direct else "pass through a buffer"))
    lines.append(", ".join(moves))
    if route.stacked:
        lines.append("the products are tiny, so many are converted and finished at once")
    else:
        lines.append(f"blocks of {schedule.block_depth} deep by {schedule.block_columns} columns")
    parts = divide_up(max(problem.k, 1), schedule.task_depth)
    task = f"{schedule.task_items} × {schedule.task_rows}×{schedule.task_columns}"
    threads = "one thread" if schedule.threads == 1 else f"{schedule.threads} threads"
    lines.append(f"{threads}, in tasks of {task}" + (f", with K in {parts} parts" * (parts > 1)))
    return lines


def plan(problem: Product, machine: Description) -> Plan:
    if needs_compensation(problem):
        thin = VectorPlan(problem, machine.isa)
        return _FixedPlan(thin, thin.multiplier(1)) if thin.is_fixed else thin
    general = ProductPlan(problem, machine)
    if general.is_fixed:
        return _FixedPlan(general, general.multiplier(0, 1, symmetric=False))
    return general
