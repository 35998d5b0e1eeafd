"""The structs that tell a kernel where a tensor's rows and terms lie."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from tilewise.core.contraction import modes_of
from tilewise.core.problem import Axis
from tilewise.gpu.arguments import I32, I64
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Array

MOST_MODES = 8


class Mode(NamedTuple):
    size: Divisor = Divisor()
    stride: I64 = 0


class Modes(NamedTuple):
    count: I32 = 0  # type: ignore[assignment]
    at: Annotated[Sequence[Mode], MOST_MODES] = ()

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> Self:
        return cls(len(axes), [Mode(Divisor.of(n), *strides) for n, strides in reversed(axes)])


class OperandModes(NamedTuple):
    rows: Modes = Modes()
    terms: Modes = Modes()

    @classmethod
    def of(cls, operand: Array) -> Self:
        return cls(*map(Modes.of, modes_of(operand.matrix, operand.rows, operand.columns)))


BothModes = Annotated[Sequence[OperandModes], 2]
