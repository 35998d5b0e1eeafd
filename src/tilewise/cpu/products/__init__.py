"""Plans for matrix products. Most are those of `packed`."""

from tilewise.core.plan import NativePlan
from tilewise.core.problem import Product
from tilewise.cpu.machine import Description
from tilewise.cpu.products.grouped import GroupedPlan
from tilewise.cpu.products.packed import ProductPlan
from tilewise.cpu.products.staged import ExactPlan, plan_modular
from tilewise.cpu.products.vector import VectorPlan, needs_compensation
from tilewise.cpu.products.weights import WeightsPlan, find_weights


def plan(problem: Product, machine: Description, threads: int) -> NativePlan:
    if problem.precision == "invariant":  # The reference loop is that, with any activation.
        problem = problem._replace(precision="reproducible")
    if problem.has_modes:  # No other plan can read them.
        return ProductPlan(problem, machine, threads)
    if problem.precision == "exact":
        return ExactPlan(problem, machine, threads)
    if problem.epilogue.modulus:
        return plan_modular(problem, machine, threads)
    if problem.groups:
        return GroupedPlan(problem, machine, threads)
    if weights := find_weights(problem, machine.isa):
        return WeightsPlan(weights, machine.isa, threads)
    if needs_compensation(problem):
        return VectorPlan(problem, machine.isa, threads)
    return ProductPlan(problem, machine, threads)
