"""The adapter."""

from typing import Any

import cupy

from tilewise.core import platforms
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import encoding_of, numpy_dtype
from tilewise.core.view import View, make_view
from tilewise.ops.framework import Framework

_PLATFORM = platforms.ROCM if cupy.cuda.runtime.is_hip else platforms.CUDA


class CuPyAdapter(Framework):
    name = "CuPy"
    has_float8 = False

    def operand(self, array: Any) -> View:
        platforms.require(_PLATFORM, "this build of CuPy", ValueError)
        memory = array.data
        encoding = encoding_of(array.dtype)
        return make_view(array, memory.ptr, array.shape, array.strides, encoding, memory.device_id)

    def output(self, array: Any, role: str) -> View:
        view = self.operand(array)
        if not (view.layout.aligned and view.layout.encoding.plain):
            # Such results are put in place by the framework's copy, which would fault here.
            raise ValueError(f"{role} is unaligned or byte-swapped, which CuPy cannot write to")
        return view

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        if cupy.cuda.runtime.getDevice() == device:  # Asking is cheaper than switching.
            array = cupy.ndarray(shape, numpy_dtype(dtype))
        else:
            with cupy.cuda.Device(device):
                array = cupy.ndarray(shape, numpy_dtype(dtype))
        return array, array.data.ptr

    def restrided(self, fresh: Any, strides: tuple[int, ...]) -> Any:
        order = sorted(range(fresh.ndim), key=lambda axis: -strides[axis])
        dense = fresh.reshape([fresh.shape[axis] for axis in order])
        return dense.transpose([order.index(axis) for axis in range(fresh.ndim)])

    def copy(self, target: Any, source: Any) -> None:
        with target.device:
            cupy.copyto(target, source)

    def stream(self, device: int) -> int:
        handle: int = cupy.cuda.get_current_stream(device).ptr
        return handle


FRAMEWORK = CuPyAdapter()
