"""One panel of a product."""

import math
from functools import cache

from tilewise.core.dtypes import Kind
from tilewise.core.plan import Backend
from tilewise.core.problem import (
    Axis,
    Elements,
    Epilogue,
    Matrix,
    Method,
    Product,
    Reduction,
    Role,
    Term,
    merge,
)
from tilewise.core.sizes import round_up
from tilewise.core.view import MAX_ALIGNMENT, Encoding
from tilewise.streaming.work import (
    SCRATCH,
    LoopArray,
    Panel,
    Sizes,
    Step,
    Work,
    dense,
    describe_loops,
)

_WHOLE_SUMS = "invariant", "exact"


class ProductWork(Work):
    def __init__(self, problem: Product, backend: Backend) -> None:
        a, b, c = problem.a, problem.b, problem.c
        found = {Role.BIAS: problem.epilogue.bias, Role.RESUMED: problem.resumed, Role.C: c}
        m_by_n = {role: matrix for role, matrix in found.items() if matrix}
        others = m_by_n.values()
        loops = (
            # A batch has no resumed sums, and its stride of c moves to the end.
            *(Axis(size, (*steps[:2], *steps[3:], steps[2])) for size, steps in problem.batch),
            Axis(problem.m, (a.row_stride, 0, *(each.row_stride for each in others))),
            Axis(problem.n, (0, b.column_stride, *(each.column_stride for each in others))),
            Axis(problem.k, (a.column_stride, b.row_stride, *(0 for _ in others))),
        )
        sizes, arrays = describe_loops(loops, (a, b, *others))
        roles = Role.A, Role.B, *m_by_n
        super().__init__(sizes, len(loops) - 1, arrays, roles, problem.epilogue.reads_c)
        self._problem, self._backend, self._plan = problem, backend, cache(backend.plan_product)
        self._is_exact = problem.accumulator.kind <= Kind.INTEGER
        # A running sum would let the error of a matrix times a vector grow with k.
        runs_on = problem.precision == "reproducible" or problem.resumed is not None
        self._keeps_layers = 1 in (problem.m, problem.n) and not runs_on

    def may_cut_sums(self, sizes: Sizes) -> bool:
        may_cut = self._backend.carries_sums and self._problem.precision not in _WHOLE_SUMS
        return may_cut and math.prod(sizes[:-3]) == 1

    def scratch(self, sizes: Sizes, parts: int) -> int:
        if self._is_exact:
            return 0
        return self._layer(sizes) * (parts + 1 if self._keeps_layers else 1)

    def _layer(self, sizes: Sizes) -> int:
        return round_up(sizes[-3] * sizes[-2] * self._problem.accumulator.itemsize, MAX_ALIGNMENT)

    def steps(self, panel: Panel) -> list[Step]:
        problem = self._narrowed(panel)
        given = {role: (at, 0) for at, role in enumerate(self.roles)}
        sums_so_far = {Role.RESUMED: (SCRATCH, 0)}
        if panel.parts == 1 or (self._is_exact and panel.part == 0):
            return [Step(self._plan(problem), given)]
        if self._is_exact:
            modulus = problem.epilogue.modulus
            epilogue = Epilogue(scaled=not modulus, reads_c=True, modulus=modulus)
            adding = self._plan(problem.with_epilogue(epilogue))
            return [Step(adding, given, lambda scalars: (scalars[0] if scalars else 1, 1))]

        shape, dtype = (problem.m, problem.n), problem.accumulator
        sums = _matrix(Encoding(dtype), dense(dtype.itemsize, (0, 1), shape), shape, 0, 1)
        bare = problem.with_epilogue(Epilogue())._replace(c=sums)
        if self._keeps_layers:
            layer = self._layer(panel.sizes)
            step = Step(self._plan(bare), {**given, Role.C: (SCRATCH, (1 + panel.part) * layer)})
            if not panel.is_last:
                return [step]
            finish = self._plan(problem._replace(k=0, resumed=sums))
            return [step, self._add_layers(panel), Step(finish, given | sums_so_far)]
        if panel.part == 0:
            return [Step(self._plan(bare), {**given, Role.C: (SCRATCH, 0)})]
        if not panel.is_last:
            problem, given = bare, {**given, Role.C: (SCRATCH, 0)}
        return [Step(self._plan(problem._replace(resumed=sums)), given | sums_so_far)]

    def _narrowed(self, panel: Panel) -> Product:
        whole, (a, b, *_, c), sizes = self._problem, panel.arrays, panel.sizes

        def m_by_n(matrix: Matrix | None, role: Role) -> Matrix | None:
            if matrix is None:
                return None
            return _matrix(matrix.encoding, panel.arrays[self.roles.index(role)], sizes, -3, -2)

        bias = m_by_n(whole.epilogue.bias, Role.BIAS)
        return whole._replace(
            m=sizes[-3],
            n=sizes[-2],
            k=sizes[-1],
            batch=panel.axes((0, 1, -1, 2) if bias else (0, 1, -1), slice(-3)),
            a=_matrix(whole.a.encoding, a, sizes, -3, -1),
            b=_matrix(whole.b.encoding, b, sizes, -1, -2),
            c=_matrix(whole.c.encoding, c, sizes, -3, -2),
            epilogue=whole.epilogue._replace(bias=bias),
            resumed=m_by_n(whole.resumed, Role.RESUMED),
        )

    def _add_layers(self, panel: Panel) -> Step:
        layer, dtype = self._layer(panel.sizes), self._problem.accumulator
        terms = Elements(Encoding(dtype), MAX_ALIGNMENT)
        adding = Reduction(
            Term.VALUE,
            Method.PLAIN if dtype.real_itemsize < 8 else Method.COMPENSATED,
            root=False,
            kept=merge([Axis(panel.sizes[-3] * panel.sizes[-2], (dtype.itemsize,) * 3)]),
            reduced=(Axis(panel.parts, (layer, layer)),),
            offsets=(0, 0, 0),
            x=terms,
            y=terms,
            result=dtype,
        )
        places = {Role.A: (SCRATCH, layer), Role.C: (SCRATCH, 0)}
        return Step(self._backend.plan_reduction(adding), places)


def _matrix(encoding: Encoding, array: LoopArray, sizes: Sizes, rows: int, columns: int) -> Matrix:
    row_stride, column_stride = (array.strides[at] * (sizes[at] > 1) for at in (rows, columns))
    return Matrix(encoding, row_stride, column_stride, array.alignment)
