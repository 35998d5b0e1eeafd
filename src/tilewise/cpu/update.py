"""Plans for `axpy`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilewise.arrays.framework import Resources
from tilewise.cpu import _native
from tilewise.cpu.machine import Description
from tilewise.cpu.threads import get_num_threads
from tilewise.cpu.tiling import COLUMN, ELEMENTS_PER_TASK, Side, Source, kernel_isa, widen
from tilewise.ops.problem import Axis, Plan, Scalar, Update

_LONGEST_RUN = 1024
_SHORTEST_RUN = 8
# When the arrays lie in different orders, runs of this length reuse the lines that they touch.
_CROSSING_RUN = 64


class Runs(NamedTuple):
    x: Source
    y: Source
    columns: Side
    tiles: tuple[Axis, ...]
    tiles_per_task: int


def cut_into_runs(problem: Update) -> Runs:
    others = list(problem.axes)
    inner = others[-1] if others[-1].size >= _SHORTEST_RUN else max(others)
    others.remove(inner)
    # The loops that step through either array more closely than the run does go inside it.
    closer = [
        axis
        for axis in others
        if any(0 < abs(a) < abs(b) for a, b in zip(axis.strides, inner.strides, strict=True))
    ]
    columns = Side.of(inner, _CROSSING_RUN if closer else _LONGEST_RUN)
    outer = [axis for axis in others if axis not in closer]
    loops = [*map(widen, outer), columns.loop(COLUMN), *map(widen, closer)]
    return Runs(
        x=Source.of(problem.x, 0, inner, problem.axes),
        y=Source.of(problem.y, 1, inner, problem.axes),
        columns=columns,
        tiles=tuple(loop for loop in loops if loop.size > 1),
        tiles_per_task=ELEMENTS_PER_TASK // columns.piece,
    )


@dataclass(frozen=True)
class _InRuns:
    problem: Update
    runs: Runs
    isa: str
    updater: _native.Updater

    def describe(self) -> list[str]:
        return [
            f"multiply-adds in {self.problem.accumulator}, in runs of {self.runs.columns.piece}, "
            f"with {self.isa} kernels"
        ]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        self.updater.run(pointers, scalars[0], get_num_threads())


def plan(problem: Update, machine: Description) -> Plan:
    runs, isa = cut_into_runs(problem), kernel_isa(machine)
    return _InRuns(problem, runs, isa, _native.Updater(problem, runs, isa))
