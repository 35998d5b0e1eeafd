"""The argument structs of kernels/reduce/, which explains the fields."""

import struct
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from tilewise.core import problem
from tilewise.core.problem import Axis
from tilewise.gpu.arguments import I32, I64, MAX_AXES, U32, Address, Encoding, Scalars

MOST_LOOPS = MAX_AXES + 2  # A plan may add axes, as for the parts of a complex number.


class Steps(NamedTuple):
    x: I64 = 0
    y: I64 = 0
    out: I64 = 0


class Loop(NamedTuple):
    size: I64 = 0
    stride: Steps = Steps()

    @classmethod
    def of(cls, axis: Axis) -> Self:
        return cls(axis.size, Steps(*axis.strides))


def loop_table(axes: Sequence[Axis]) -> list[Loop]:
    return list(map(Loop.of, axes))


class Role(NamedTuple):
    shift: I32 = 0
    bits: I32 = 0


class ReduceArguments(NamedTuple):
    x: Address = 0
    y: Address = 0
    out: Address = 0
    x_encoding: Encoding = Encoding()
    y_encoding: Encoding = Encoding()
    result: I32 = 0
    term: I32 = 0
    root: bool = False
    partial: bool = False
    output_role: Role = Role()
    run_role: Role = Role()
    along_role: Role = Role()
    tiles: U32 = 0
    run_slices: U32 = 0
    along_slices: U32 = 0
    kept_loops: I32 = 0
    all_loops: I32 = 0
    outputs: I64 = 0
    runs: I64 = 0
    slice_stride: I64 = 0
    neighbour_stride: I64 = 0
    along: Loop = Loop()
    loops: Annotated[Sequence[Loop], MOST_LOOPS] = ()


class Statistic(NamedTuple):
    correction: I64 = 0  # The bits of a float64.
    terms: I64 = 0
    skip_nan: bool = False

    @classmethod
    def of(cls, statistic: problem.Statistic) -> Self:
        (bits,) = struct.unpack("q", struct.pack("d", statistic.correction))
        return cls(bits, statistic.terms, statistic.skip_nan)


class StatisticArguments(NamedTuple):
    reduction: ReduceArguments = ReduceArguments()
    statistic: Statistic = Statistic()


class UpdateArguments(NamedTuple):
    x: Address = 0
    y: Address = 0
    scalars: Scalars = True
    x_encoding: Encoding = Encoding()
    y_encoding: Encoding = Encoding()
    size: I64 = 0
    loop_count: I32 = 0
    loops: Annotated[Sequence[Loop], MOST_LOOPS] = ()
