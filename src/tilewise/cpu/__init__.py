"""The CPU back end."""

from tilewise.cpu.machine import available_isas, cap_isa, description
from tilewise.cpu.threads import get_num_threads, set_num_threads
from tilewise.ops.problem import Plan, Product, Reduction, Update

__all__ = [
    "available_isas",
    "cap_isa",
    "description",
    "get_num_threads",
    "plan_product",
    "plan_reduction",
    "plan_update",
    "set_num_threads",
]


def plan_product(problem: Product) -> Plan:
    from tilewise.cpu import ladder, products

    if problem.kernel and problem.kernel != "packed":
        return ladder.plan(problem, problem.kernel, description())
    return products.plan(problem, description())


def plan_reduction(problem: Reduction) -> Plan:
    from tilewise.cpu import reduction

    return reduction.plan(problem, description())


def plan_update(problem: Update) -> Plan:
    from tilewise.cpu import update

    return update.plan(problem, description())
