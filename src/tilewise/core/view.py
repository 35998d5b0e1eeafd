"""An array as the rest of the library sees it: an address and a layout."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tilewise.core.dtypes import DType
from tilewise.core.sizes import maximum, minimum

HOST = -1
"""The device number of the CPU. A GPU's is its index on the process's platform, CUDA or ROCm."""

MAX_ALIGNMENT = 16
"""No kernel gains from more, so a plan serves every address that has this much."""


class Encoding(NamedTuple):
    """How stored bytes map to a value."""

    dtype: DType
    swapped: bool = False  # Each component has the other byte order.
    conjugated: bool = False  # Complex types only.
    negated: bool = False  # Float and complex types only.

    @property
    def plain(self) -> bool:
        return not (self.swapped or self.conjugated or self.negated)

    def __str__(self) -> str:
        flags = [name for name in self._fields[1:] if getattr(self, name)]
        return " ".join([*flags, self.dtype.name])


class Layout(NamedTuple):
    """All that a plan may depend on. Strides count bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    encoding: Encoding
    device: int
    alignment: int  # Of the first element.

    @classmethod
    def dense(cls, shape: tuple[int, ...], dtype: DType, device: int) -> "Layout":
        """The layout of a fresh row-major array."""
        strides = []
        stride = dtype.itemsize
        for size in reversed(shape):
            strides.append(stride)
            stride *= maximum(size, 1)
        return cls(shape, tuple(reversed(strides)), Encoding(dtype), device, MAX_ALIGNMENT)

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype

    @property
    def steps(self) -> list[tuple[int, int]]:
        """Size and stride of each axis whose stride matters."""
        return [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]

    @property
    def aligned(self) -> bool:
        strides = (stride for _, stride in self.steps)
        return alignment_of([self.alignment, *strides]) >= self.dtype.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The offsets of the lowest byte, and of the one after the highest."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(size - 1) * stride for size, stride in self.steps]
        low = sum(minimum(reach, 0) for reach in reaches)
        return low, sum(reaches) - low + self.dtype.itemsize


class View(NamedTuple):
    pointer: int
    layout: Layout
    array: Any  # Keeps the memory alive.


def alignment_of(offsets: Iterable[int]) -> int:
    """The largest power of two, up to MAX_ALIGNMENT, that divides every offset."""
    bits = MAX_ALIGNMENT
    for offset in offsets:
        bits |= offset
    return bits & -bits


new_tuple = tuple.__new__
"""Makes a View or a Layout for each operand of each call: their constructors cost twice as much."""


def make_view(
    array: Any,
    pointer: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    encoding: Encoding,
    device: int,
) -> View:
    bits = pointer | MAX_ALIGNMENT
    layout = new_tuple(Layout, (shape, strides, encoding, device, bits & -bits))
    return new_tuple(View, (pointer, layout, array))


def device_name(device: int) -> str:
    return "cpu" if device == HOST else f"cuda:{device}"
