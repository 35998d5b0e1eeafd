"""The CPU back end. Each planner is imported when it is first needed."""

from dataclasses import dataclass

from tilewise.core.contraction import Contraction, as_reduction, lowered
from tilewise.core.conversion import Conversion
from tilewise.core.exact import dot_products, wants_dot_products
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Method, Product, Reduction, Update
from tilewise.core.view import HOST
from tilewise.cpu.machine import Description, available_isas, cap_isa, description
from tilewise.cpu.threads import apply_quota, get_num_threads, set_num_threads

__all__ = [
    "Cpu",
    "available_isas",
    "backend",
    "cap_isa",
    "description",
    "get_num_threads",
    "set_num_threads",
]


_LONG_RUN = 32


def _is_short_integer(problem: Contraction) -> bool:
    dtype = problem.a.dtype
    return problem.method is Method.INTEGER and dtype is problem.b.dtype and dtype.itemsize <= 2


def _writes_long_runs(problem: Reduction) -> bool:
    return any(
        (size >= _LONG_RUN) & (strides[2] == problem.result.itemsize)
        for size, strides in problem.kept[-1:]
    )


@dataclass(eq=False)
class Cpu(Backend):
    machine: Description
    threads: int
    """A plan that leaves it unused serves any count."""

    def __post_init__(self) -> None:
        self.device = HOST

    def plan_product(self, problem: Product) -> Plan:
        from tilewise.cpu.products import plan

        if wants_dot_products(problem):
            return self.plan_reduction(dot_products(problem))
        return plan(problem, self.machine, self.threads)

    def plan_contraction(self, problem: Contraction) -> Plan:
        found = lowered(problem)
        if isinstance(found, Reduction):
            return self.plan_reduction(found)
        if found.has_modes and found.precision == "exact":
            return self.plan_reduction(as_reduction(problem))
        if _is_short_integer(problem) and not found.has_modes and found.k == 1:
            # The kernels for products would widen each result, and then narrow it again.
            lone = as_reduction(problem)
            if _writes_long_runs(lone):
                return self.plan_reduction(lone)
        return self.plan_product(found)

    def plan_reduction(self, problem: Reduction) -> Plan:
        from tilewise.cpu.reduction import ReductionPlan

        return ReductionPlan(problem, self.machine, self.threads)

    def plan_update(self, problem: Update) -> Plan:
        from tilewise.cpu.update import UpdatePlan

        return UpdatePlan(problem, self.machine, self.threads)

    def plan_conversion(self, problem: Conversion) -> Plan:
        from tilewise.cpu.conversion import ConversionPlan

        return ConversionPlan(problem, self.machine, self.threads)


def backend(threads: int | None = None) -> Cpu:
    """By default, for the present number of threads."""
    apply_quota()
    return Cpu(description(), get_num_threads() if threads is None else threads)
