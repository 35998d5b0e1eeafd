"""The first pass of a reduction on the rungs `blocks` and `warps`."""

from tilewise.gpu.card import Card
from tilewise.gpu.ladder.kernels import SUMS, SumArguments
from tilewise.gpu.launch import Launch
from tilewise.gpu.reductions import kernels
from tilewise.gpu.reductions.kernels import Family, Reader
from tilewise.gpu.reductions.passes import SCATTERED_PASS, Addresses, Pass, inner_axis
from tilewise.ops.problem import Method, Reduction

_MOST_BLOCKS = 2**31 - 1

# In the order of the cases in kernels/ladder/sums.cuh.
_ROUNDING = kernels.INTEGER, kernels.PLAIN, kernels.COMPENSATED, kernels.SCALED, kernels.COMPLEX


class _RungPass(Pass):
    most_outputs = 1

    def launch(self, at: Addresses, slice_stride: int | None = None) -> Launch:
        launch = super().launch(at, slice_stride)
        exact = self.problem.method is Method.EXACT
        case = self.family is kernels.EXACT_COMPLEX if exact else _ROUNDING.index(self.family)
        arguments = SumArguments(launch.arguments, case)
        return Launch(launch.kernel, min(launch.blocks, _MOST_BLOCKS), arguments)


def rung_pass(problem: Reduction, family: Family, card: Card) -> Pass:
    assert problem.kernel
    reader = Reader(SUMS[problem.kernel, problem.method is Method.EXACT])
    return _RungPass(problem, family, reader, inner_axis(problem), SCATTERED_PASS, card)
