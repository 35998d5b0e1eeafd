"""Moves arrays between NumPy and each framework as raw bytes.

No kernel of the framework runs, so every type travels, and nothing is compiled.
"""

import importlib

import numpy as np

from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, span


def without(layouts, *excluded):
    return tuple(layout for layout in layouts if layout not in excluded)


class NumPy:
    name = "numpy"
    layouts = LAYOUTS
    output_layouts = WRITABLE_LAYOUTS

    @property
    def module(self):
        return importlib.import_module(self.name)

    def upload(self, memory):
        """Take over a fresh array of bytes, whose size is a multiple of 16."""
        return memory

    def download(self, memory):
        return memory.copy()

    def view(self, memory, offset, like):
        array = np.ndarray(like.shape, like.dtype, memory, offset, like.strides)
        array.flags.writeable = like.flags.writeable
        return array

    def get(self, array):
        assert isinstance(array, np.ndarray | np.generic)
        return np.array(array)


class PyTorch(NumPy):
    name = "torch"
    layouts = without(LAYOUTS, "reversed", "unaligned", "swapped")
    output_layouts = without(layouts, "broadcast")

    def __init__(self, device):
        self.device = device

    def upload(self, memory):
        return self.module.from_numpy(memory).to(self.device)

    def download(self, memory):
        return memory.cpu().numpy().copy()

    def view(self, memory, offset, like):
        size = like.itemsize
        strides = [s if n > 1 else abs(s) for n, s in zip(like.shape, like.strides, strict=True)]
        assert like.dtype.isnative
        assert all(step >= 0 and step % size == 0 for step in (offset, *strides))
        elements = memory.view(getattr(self.module, like.dtype.name))
        return elements.as_strided(like.shape, [s // size for s in strides], offset // size)

    def get(self, array):
        torch = self.module
        assert isinstance(array, torch.Tensor)
        assert array.device.type == self.device
        array = array.detach().resolve_conj().resolve_neg()
        shape, dtype = tuple(array.shape), np.dtype(str(array.dtype).removeprefix("torch."))
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [stride * dtype.itemsize for stride in array.stride()]
        start = array.storage_offset() * dtype.itemsize
        _, length = span(shape, strides, dtype.itemsize)
        memory = torch.empty(0, dtype=torch.uint8, device=array.device)
        memory.set_(array.untyped_storage())
        return np.ndarray(shape, dtype, self.download(memory[start : start + length]), 0, strides)


class CuPy(NumPy):
    name = "cupy"
    layouts = without(LAYOUTS, "swapped")
    output_layouts = without(layouts, "broadcast", "unaligned")

    def upload(self, memory):
        uploaded = self.module.empty(memory.shape, np.uint8)
        uploaded.set(memory)
        return uploaded

    def download(self, memory):
        return memory.get()

    def view(self, memory, offset, like):
        assert like.dtype.isnative
        return self.module.ndarray(like.shape, like.dtype, memory.data + offset, like.strides)

    def get(self, array):
        assert isinstance(array, self.module.ndarray)
        if array.size == 0:
            return np.empty(array.shape, array.dtype)
        low, high = span(array.shape, array.strides, array.dtype.itemsize)
        memory = self.module.ndarray((high - low,), np.uint8, array.data + low)
        return np.ndarray(array.shape, array.dtype, self.download(memory), -low, array.strides)
