"""Fields of the structs that kernels take.

A plan is made before any address is known, so it fills pointer fields with placeholders:
`pointer(i)` for the call's i-th array, or what `Workspace.reserve` gave, plus any offset. Fields of
the types Address, TensorMap and Scalars are completed at launch.
"""

import ctypes
from collections.abc import Sequence
from ctypes import c_bool, c_int32, c_int64, c_uint64
from typing import Self

from tilewise.arrays import view
from tilewise.ops.problem import Axis

_SLOT_SHIFT = 58
WORKSPACE_SLOT = 7
MAX_AXES = 32


def pointer(slot: int) -> int:
    return (slot + 1) << _SLOT_SHIFT


def slot_and_offset(placeholder: int) -> tuple[int, int]:
    slot = ((placeholder + (1 << _SLOT_SHIFT - 1)) >> _SLOT_SHIFT) - 1
    return slot, placeholder - pointer(slot)


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def check_axis_count(axes: Sequence[Axis]) -> None:
    if len(axes) > MAX_AXES:
        raise ValueError(f"the GPU takes {MAX_AXES} axes that cannot be merged, not {len(axes)}")


class Workspace:
    """Lays out a plan's temporary buffers in one allocation."""

    def __init__(self, size: int = 0) -> None:
        self.size = size

    def reserve(self, size: int) -> int:
        start = self.size
        self.size += round_up(size, 256)
        return pointer(WORKSPACE_SLOT) + start


class Address(c_uint64):
    """A pointer: a placeholder, or 0 for null."""


class Scalars(ctypes.Structure):
    """The call's scalars, two at most: each an integer, or the two parts of a complex double."""

    opaque = True
    _fields_ = (("words", c_uint64 * 4),)


class TensorMap(ctypes.Structure):
    """Describes a 3-D array to the copy engine, innermost axis first. All zero if unused."""

    opaque = True
    _fields_ = (
        ("address", c_uint64),
        ("itemsize", c_int64),
        ("sizes", c_int64 * 3),
        ("strides", c_int64 * 2),
        ("box", c_int64 * 3),
        ("padding", c_int64 * 6),
    )


class Encoding(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("swapped", c_bool),
        ("unaligned", c_bool),
        ("conjugated", c_bool),
        ("negated", c_bool),
    )

    @classmethod
    def of(cls, encoding: view.Encoding, alignment: int) -> Self:
        """`alignment` is that of every element: of the first, and of all the strides."""
        dtype = encoding.dtype
        unaligned = alignment < dtype.itemsize
        return cls(dtype.code, encoding.swapped, unaligned, encoding.conjugated, encoding.negated)
