"""One panel of a contraction whose operands have modes. Its sums are never cut."""

from functools import cache

from tilewise.core.contraction import Contraction
from tilewise.core.plan import Backend
from tilewise.core.problem import Axis, Role
from tilewise.streaming.work import Panel, Step, Work, describe_loops


class ContractionWork(Work):
    def __init__(self, problem: Contraction, backend: Backend) -> None:
        summed = (Axis(size, (*strides, 0)) for size, strides in problem.summed)
        sizes, arrays = describe_loops((*problem.kept, *summed), (problem.a, problem.b, problem.c))
        roles = Role.A, Role.B, Role.C
        super().__init__(sizes, len(problem.kept), arrays, roles, reads_result=False)
        self._problem, self._plan = problem, cache(backend.plan_contraction)

    def steps(self, panel: Panel) -> list[Step]:
        whole = self._problem
        pairs = zip((whole.a, whole.b, whole.c), panel.arrays, strict=True)
        a, b, c = (own._replace(alignment=array.alignment) for own, array in pairs)
        kept, summed = (
            panel.axes((0, 1, 2), slice(self.kept)),
            panel.axes((0, 1), slice(self.kept, None)),
        )
        problem = whole._replace(kept=kept, summed=summed, a=a, b=b, c=c)
        return [Step(self._plan(problem), {role: (at, 0) for at, role in enumerate(self.roles)})]
