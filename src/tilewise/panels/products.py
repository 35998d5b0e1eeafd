"""One panel of a product."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from tilewise.arrays.view import MAX_ALIGNMENT, Encoding, Layout
from tilewise.dtypes import Kind
from tilewise.ops.defaults import Choice
from tilewise.ops.problem import (
    Axis,
    Backend,
    Matrix,
    Product,
    Term,
)
from tilewise.ops.reduce import Reduce
from tilewise.panels.work import (
    SCRATCH,
    Array,
    Panel,
    Sizes,
    Step,
    Work,
    dense,
    describe_loops,
    padded,
)

_A, _B = (0, 0), (1, 0)


class ProductWork(Work):
    def __init__(self, problem: Product, backend: Backend) -> None:
        a, b, c = problem.a, problem.b, problem.c
        sums = (c,) if problem.earlier is None else (problem.earlier, c)
        loops = (
            *problem.batch,
            Axis(problem.m, (a.row_stride, 0, *(each.row_stride for each in sums))),
            Axis(problem.n, (0, b.column_stride, *(each.column_stride for each in sums))),
            Axis(problem.k, (a.column_stride, b.row_stride, *(0 for _ in sums))),
        )
        sizes, arrays = describe_loops(loops, (a, b, *sums))
        super().__init__(sizes, len(loops) - 1, arrays, problem.reads_c)
        self._problem, self._backend, self._plan = problem, backend, cache(backend.plan_product)
        self._is_exact = problem.accumulator.kind <= Kind.INTEGER
        # A running sum would let the error of a matrix times a vector grow with k.
        runs_on = problem.precision == "reproducible" or problem.earlier is not None
        self._keeps_layers = 1 in (problem.m, problem.n) and not runs_on

    def in_order(self, pointers: Sequence[int]) -> Sequence[int]:
        a, b, c, *earlier = pointers
        return a, b, *earlier, c

    def may_cut_sums(self, sizes: Sizes) -> bool:
        return self._problem.kernel is None and math.prod(sizes[:-3]) == 1

    def scratch(self, sizes: Sizes, parts: int) -> int:
        if self._is_exact:
            return 0
        return self._layer(sizes) * (parts + 1 if self._keeps_layers else 1)

    def _layer(self, sizes: Sizes) -> int:
        return padded(sizes[-3] * sizes[-2] * self._problem.accumulator.itemsize, MAX_ALIGNMENT)

    def steps(self, panel: Panel) -> list[Step]:
        problem = self._narrowed(panel)
        *earlier, c = ((at, 0) for at in range(2, len(self.arrays)))
        if panel.parts == 1 or (self._is_exact and panel.part == 0):
            return [Step(self._plan(problem), (_A, _B, c, *earlier))]
        if self._is_exact:
            adding = self._plan(replace(problem, scaled=True, reads_c=True))
            return [Step(adding, (_A, _B, c), lambda given: (given[0] if given else 1, 1))]

        shape, dtype = (problem.m, problem.n), problem.accumulator
        sums = _matrix(Encoding(dtype), dense(dtype.itemsize, (0, 1), shape), shape, 0, 1)
        bare = replace(problem, c=sums, scaled=False, reads_c=False)
        if self._keeps_layers:
            layer = self._layer(panel.sizes)
            step = Step(self._plan(bare), (_A, _B, (SCRATCH, (1 + panel.part) * layer)))
            if not panel.is_last:
                return [step]
            finish = self._plan(replace(problem, k=0, earlier=sums))
            return [step, self._add_layers(panel), Step(finish, (_A, _B, c, (SCRATCH, 0)))]
        if panel.part == 0:
            return [Step(self._plan(bare), (_A, _B, (SCRATCH, 0), *earlier))]
        problem, target = (problem, c) if panel.is_last else (bare, (SCRATCH, 0))
        return [Step(self._plan(replace(problem, earlier=sums)), (_A, _B, target, (SCRATCH, 0)))]

    def _narrowed(self, panel: Panel) -> Product:
        whole, (a, b, *_, c), sizes = self._problem, panel.arrays, panel.sizes
        earlier = whole.earlier and _matrix(whole.earlier.encoding, panel.arrays[2], sizes, -3, -2)
        return replace(
            whole,
            m=sizes[-3],
            n=sizes[-2],
            k=sizes[-1],
            batch=panel.axes((0, 1, -1), slice(-3)),
            a=_matrix(whole.a.encoding, a, sizes, -3, -1),
            b=_matrix(whole.b.encoding, b, sizes, -1, -2),
            c=_matrix(whole.c.encoding, c, sizes, -3, -2),
            earlier=earlier,
        )

    def _add_layers(self, panel: Panel) -> Step:
        layer = self._layer(panel.sizes)
        total = Layout.dense((panel.sizes[-3] * panel.sizes[-2],), self._problem.accumulator, 0)
        layers = total._replace(shape=(panel.parts, *total.shape), strides=(layer, *total.strides))
        adding = Reduce(Term.VALUE, False, (0,), False, None, Choice())
        return Step(adding.plan([layers], total, self._backend), ((SCRATCH, layer), (SCRATCH, 0)))


def _matrix(encoding: Encoding, array: Array, sizes: Sizes, rows: int, columns: int) -> Matrix:
    row_stride, column_stride = (array.strides[at] * (sizes[at] > 1) for at in (rows, columns))
    return Matrix(encoding, row_stride, column_stride, array.alignment)
