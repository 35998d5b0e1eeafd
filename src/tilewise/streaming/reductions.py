"""One panel of a reduction, or of an update."""

import math
from functools import cache

from tilewise.core.plan import Backend
from tilewise.core.problem import Axis, Elements, Reduction, Role, Term, Update
from tilewise.core.view import Encoding
from tilewise.streaming.work import (
    SCRATCH,
    LoopArray,
    Panel,
    Sizes,
    Step,
    Work,
    dense,
    describe_loops,
    padded,
)


class ReductionWork(Work):
    """Scratch memory has three layers of records. The middle one takes each new part, and merges
    with the sums so far, which thereby go from one outer layer to the other."""

    def __init__(self, problem: Reduction, backend: Backend) -> None:
        reduced = (Axis(size, (*strides, 0)) for size, strides in problem.reduced)
        result = Elements(Encoding(problem.result), problem.result.itemsize)
        sizes, arrays = describe_loops((*problem.kept, *reduced), (problem.x, problem.y, result))
        x, y, out = (a._replace(offset=at) for a, at in zip(arrays, problem.offsets, strict=True))
        out = out._replace(itemsize=problem.result_size)
        arrays = (x, y, out) if problem.term is Term.PRODUCT else (x, out)
        roles = (*(Role.A, Role.B)[: len(arrays) - 1], Role.C)
        self._may_cut_sums = backend.carries_sums
        super().__init__(sizes, len(problem.kept), arrays, roles, reads_result=False)
        self._problem, self._plan = problem, cache(backend.plan_reduction)

    def may_cut_sums(self, sizes: Sizes) -> bool:
        return self._may_cut_sums

    def scratch(self, sizes: Sizes, parts: int) -> int:
        return 3 * padded(math.prod(sizes[: self.kept]) * self._problem.record_size)

    def steps(self, panel: Panel) -> list[Step]:
        given = {role: (at, 0) for at, role in enumerate(self.roles)}
        if panel.parts == 1:
            return [Step(self._plan(self._narrowed(panel, panel.arrays)), given)]

        record, layer = self._problem.record_size, self.scratch(panel.sizes, panel.parts) // 3
        records = dense(record, range(self.kept), panel.sizes)
        partial = self._narrowed(panel, (*panel.arrays[:-1], records))._replace(partial=True)
        step = Step(self._plan(partial), {**given, Role.C: (SCRATCH, layer * (panel.part > 0))})
        if panel.part == 0:
            return [step]
        merged = panel.arrays[-1] if panel.is_last else records
        merging = self._narrowed(panel, (records, merged))._replace(
            reduced=(Axis(2, (layer, layer)),),
            merges=True,
            partial=self._problem.partial or not panel.is_last,
        )
        source, target = (0, 2 * layer) if panel.part % 2 else (layer, 0)
        result = given[Role.C] if panel.is_last else (SCRATCH, target)
        return [step, Step(self._plan(merging), {Role.A: (SCRATCH, source), Role.C: result})]

    def _narrowed(self, panel: Panel, arrays: tuple[LoopArray, ...]) -> Reduction:
        panel, whole = panel._replace(arrays=arrays), self._problem
        reduced = panel.axes((0, -2), slice(self.kept, None))
        return whole._replace(
            kept=panel.axes((0, -2, -1), slice(self.kept)),
            reduced=whole.reduced if 0 in panel.sizes else reduced,
            offsets=(0, 0, 0),
            x=whole.x._replace(alignment=arrays[0].alignment),
            y=whole.y._replace(alignment=arrays[-2].alignment),
        )


class UpdateWork(Work):
    def __init__(self, problem: Update, backend: Backend) -> None:
        sizes, arrays = describe_loops(problem.axes, (problem.x, problem.y))
        super().__init__(sizes, len(sizes), arrays, (Role.A, Role.C), reads_result=True)
        self._problem, self._plan = problem, cache(backend.plan_update)

    def steps(self, panel: Panel) -> list[Step]:
        whole, (x, y) = self._problem, panel.arrays
        problem = whole._replace(
            axes=panel.axes((0, 1), slice(None)) or (Axis(1, (0, 0)),),
            x=whole.x._replace(alignment=x.alignment),
            y=whole.y._replace(alignment=y.alignment),
        )
        return [Step(self._plan(problem), {Role.A: (0, 0), Role.C: (1, 0)})]
