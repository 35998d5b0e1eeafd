"""The argument structs of kernels/reduce/, which explains the fields."""

from collections.abc import Sequence
from ctypes import Structure, c_bool, c_int32, c_int64, c_uint32
from typing import Any, Self

from tilewise.gpu.arguments import MAX_AXES, Address, Encoding, Scalars
from tilewise.ops.problem import Axis

MOST_LOOPS = MAX_AXES + 2  # A plan may add axes, as for the parts of a complex number.


class Steps(Structure):
    _fields_ = (("x", c_int64), ("y", c_int64), ("out", c_int64))


class Loop(Structure):
    _fields_ = (("size", c_int64), ("stride", Steps))

    @classmethod
    def of(cls, axis: Axis) -> Self:
        return cls(axis.size, Steps(*axis.strides))


def loop_table(axes: Sequence[Axis]) -> Any:
    return (Loop * MOST_LOOPS)(*map(Loop.of, axes))


class Role(Structure):
    _fields_ = (("shift", c_int32), ("bits", c_int32))


class ReduceArguments(Structure):
    _fields_ = (
        ("x", Address),
        ("y", Address),
        ("out", Address),
        ("x_encoding", Encoding),
        ("y_encoding", Encoding),
        ("result", c_int32),
        ("term", c_int32),
        ("root", c_bool),
        ("partial", c_bool),
        ("output_role", Role),
        ("run_role", Role),
        ("along_role", Role),
        ("tiles", c_uint32),
        ("run_slices", c_uint32),
        ("along_slices", c_uint32),
        ("kept_loops", c_int32),
        ("all_loops", c_int32),
        ("outputs", c_int64),
        ("runs", c_int64),
        ("slice_stride", c_int64),
        ("neighbour_stride", c_int64),
        ("along", Loop),
        ("loops", Loop * MOST_LOOPS),
    )


class UpdateArguments(Structure):
    _fields_ = (
        ("x", Address),
        ("y", Address),
        ("scalars", Scalars),
        ("x_encoding", Encoding),
        ("y_encoding", Encoding),
        ("size", c_int64),
        ("loop_count", c_int32),
        ("loops", Loop * MOST_LOOPS),
    )
