"""Plans for `quantize` and `dequantize`. native/gemm/conversion.cpp has the loops."""

from tilewise.core.conversion import Conversion
from tilewise.core.plan import Encoded, NativePlan, PlanKind
from tilewise.cpu.encoding import encode_coding, encode_matrix
from tilewise.cpu.machine import ISA_NUMBERS, Description
from tilewise.cpu.tiling import BRIEF_ELEMENTS


class ConversionPlan(NativePlan):
    def __init__(self, problem: Conversion, machine: Description, threads: int) -> None:
        self.problem, self._isa, self._threads = problem, machine.isa, threads

    def describe(self) -> list[str]:
        work = ("finds each block's scale", "rounds to codes", "scales the codes")
        return [f"{work[self.problem.step]} of {self.problem.coding.format}, in tiles of float32"]

    def encode(self) -> Encoded:
        problem = self.problem
        brief = problem.batch_size * problem.rows * problem.columns <= BRIEF_ELEMENTS
        return (
            *(PlanKind.CONVERSION, ISA_NUMBERS[self._isa], problem.step),
            *(problem.rows, problem.columns, list(problem.batch)),
            *(encode_matrix(problem.values), encode_coding(problem.codes), self._threads, brief),
        )
