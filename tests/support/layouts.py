"""The same values with other strides, in memory whose other bytes are poison."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from support.data import native, swap_bytes

POISON = 0xFF
"""As every byte of a float, a NaN that no arithmetic makes; in a bool, neither 0 nor 1."""

GUARD_BYTES = 4096
_ALIGNMENT = 256

WRITABLE_LAYOUTS = (
    "contiguous",
    "transposed",  # The last two axes are stored column by column.
    "fortran",  # All axes are stored in the opposite order.
    "padded",  # Rows are dense, and start one element after a multiple of their length.
    "sliced",  # Every other element, along each axis.
    "reversed",  # All strides are negative.
    "unaligned",  # The address and the strides are no multiples of the item size.
    "swapped",  # The other byte order.
)
LAYOUTS = (*WRITABLE_LAYOUTS, "broadcast")  # The first axis has stride zero.


def address(array):
    return array.__array_interface__["data"][0]


def poison(size):
    """Bytes that start at an address as well aligned as a GPU's."""
    memory = np.full(size + _ALIGNMENT, POISON, np.uint8)
    return memory[-address(memory) % _ALIGNMENT :][:size]


def span(shape, strides, itemsize):
    """The offsets of an array's lowest byte, and of the one after its highest."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + itemsize


def _strides(shape, itemsize, layout):
    order = list(range(len(shape)))
    if layout == "transposed":
        order[-2:] = order[-2:][::-1]
    elif layout == "fortran":
        order.reverse()
    strides = [0] * len(shape)
    stride = itemsize + (layout == "unaligned")
    for axis in reversed(order):
        if layout == "sliced":
            stride *= 2
        strides[axis] = -stride if layout == "reversed" else stride
        stride *= max(shape[axis], 1) + (layout == "padded")
    return tuple(strides)


def poisoned(shape, dtype, layout="contiguous"):
    """An array of poison, with more before it, after it and in its gaps."""
    assert layout in WRITABLE_LAYOUTS
    dtype = np.dtype(dtype)
    strides = _strides(shape, dtype.itemsize, layout)
    low, high = span(shape, strides, dtype.itemsize)
    shift = {"unaligned": 1, "padded": dtype.itemsize}.get(layout, 0)
    memory = poison(high - low + shift + 2 * GUARD_BYTES)
    if layout == "swapped":
        dtype = dtype.newbyteorder()
    return np.ndarray(shape, dtype, memory, GUARD_BYTES + shift - low, strides)


def lay_out(values, layout):
    """A copy in this layout. "broadcast" repeats values[0], so give the oracle the copy."""
    values = native(values)
    if layout == "broadcast":
        first = values[:1] if values.ndim else values
        return np.broadcast_to(lay_out(first, "contiguous"), values.shape)
    array = poisoned(values.shape, values.dtype, layout)
    array.view(values.dtype)[...] = values if array.dtype.isnative else swap_bytes(values)
    return array


def memory_of(array):
    """All the bytes of the allocation that an array lies in."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    low, high = byte_bounds(owner)
    assert high - low == owner.nbytes or owner.size == 0, "the owner of the memory has gaps"
    return owner.ravel(order="K").view(np.uint8)
