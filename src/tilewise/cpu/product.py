"""Plans for matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewise.arrays.framework import Resources
from tilewise.cpu import _native
from tilewise.cpu.machine import Description
from tilewise.ops.problem import Plan, Product, Scalar


@dataclass(frozen=True)
class _ReferenceLoop:
    problem: Product

    def describe(self) -> list[str]:
        return [f"the reference loop, in {self.problem.accumulator}"]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        _native.multiply(self.problem, pointers, scalars)


def plan(problem: Product, machine: Description) -> Plan:
    return _ReferenceLoop(problem)
