"""Plans for the rungs `naive` and `tiled`, whose loops are in native/ladder/."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tilewise.arrays.framework import Resources
from tilewise.cpu import _native
from tilewise.cpu.machine import Description
from tilewise.cpu.products.vector import needs_compensation
from tilewise.cpu.threads import get_num_threads
from tilewise.ops.ladder import TILE_SIZES, split_name
from tilewise.ops.problem import Plan, Product, Scalar

_NAIVE_TASK = 16  # The side of a thread's share of the result.


class Loop(IntEnum):
    """The values are those of the kernels' `enum class Loop`."""

    NAIVE = 0
    COMPENSATED = 1
    TILED = 2


class Schedule(NamedTuple):
    loop: Loop
    tile_size: int
    threads: int
    swapped: bool = False
    brief: bool = False


class _Rung(NamedTuple):
    problem: Product
    loop: Loop
    tile_size: int
    isa: str

    def describe(self) -> list[str]:
        methods = (
            "a plain loop for each result",
            "a matrix times a vector has nothing to tile: a compensated loop for each result",
            f"tiles of {self.tile_size}×{self.tile_size} in the cache",
        )
        return [f"{self.problem.accumulator} multiply-adds, {methods[self.loop]}"]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        schedule = Schedule(self.loop, self.tile_size, get_num_threads())
        _native.LadderMultiplier(self.problem, schedule, self.isa).run(pointers, scalars, resources)


def plan(problem: Product, kernel: str, machine: Description) -> Plan:
    rung, size = split_name(kernel)
    if needs_compensation(problem):
        return _Rung(problem, Loop.COMPENSATED, _NAIVE_TASK, machine.isa)
    if rung == "naive":
        return _Rung(problem, Loop.NAIVE, _NAIVE_TASK, machine.isa)
    return _Rung(problem, Loop.TILED, size or TILE_SIZES[rung][-1], machine.isa)
