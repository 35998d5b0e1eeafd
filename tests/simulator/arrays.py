"""On the simulated GPU, tilewise's own arrays take the place of PyTorch's and CuPy's."""

import ctypes

import numpy as np
import pytest

from support.frameworks import NumPy
from support.layouts import address, span
from tilewise import to_device, to_host
from tilewise.core.numpy_types import encoding_of
from tilewise.core.view import make_view
from tilewise.frameworks.device.array import DeviceArray
from tilewise.gpu import runtime


def _in_place(array):
    """As a NumPy array, since the card's memory is the host's."""
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    start, layout, _ = array._view
    runtime.driver().finish(layout.device, 0)
    low, high = span(array.shape, layout.strides, array.dtype.itemsize)
    memory = (ctypes.c_char * (high - low)).from_address(start + low)
    return np.ndarray(array.shape, array.dtype, memory, -low, layout.strides)


def _array_at(start, like, memory):
    owner, encoding = memory._view.array, encoding_of(like.dtype)
    return DeviceArray(make_view(owner, start, like.shape, like.strides, encoding, 0))


def _slice(array, index):
    part = _in_place(array)[*np.index_exp[index], ...]
    return _array_at(address(part), part, array)


def lend_operators():
    """Tests slice, compare and locate the frameworks' arrays, as a DeviceArray cannot."""
    equals_number = DeviceArray.__eq__
    DeviceArray.data_ptr = lambda array: array._view.pointer
    DeviceArray.__getitem__ = _slice
    DeviceArray.__eq__ = lambda a, b: (
        _in_place(a) == _in_place(b) if isinstance(b, DeviceArray) else equals_number(a, b)
    )


class Simulated(NumPy):
    name = "tilewise"
    upload, download = staticmethod(to_device), staticmethod(to_host)

    def __init__(self, absent):
        self.layouts, self.output_layouts = absent.layouts, absent.output_layouts

    @property
    def module(self):
        pytest.skip("the simulated GPU has no framework")

    def view(self, memory, offset, like):
        return _array_at(memory._view.pointer + offset, like, memory)

    def get(self, array):
        assert isinstance(array, DeviceArray)
        return np.array(_in_place(array))
