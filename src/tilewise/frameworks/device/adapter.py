"""The adapter, which takes NumPy's arrays as their counterpart on the host.

native/python/gpu.cpp does the same without Python.
"""

from typing import Any

from tilewise.core import _native
from tilewise.core.dtypes import DType
from tilewise.core.view import HOST, Layout, View, new_tuple
from tilewise.frameworks.device.array import DeviceArray
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.frameworks.numpy.adapter import NumPyAdapter
from tilewise.ops.copies import allocate, copy_bits
from tilewise.ops.framework import Framework


class DeviceAdapter(NumPyAdapter):
    name = "tilewise"

    def takes(self, other: Framework) -> bool:
        return other is NUMPY

    def operand(self, array: Any) -> View:
        if type(array) is not DeviceArray:
            return super().operand(array)
        pointer, layout, _ = array._view
        return new_tuple(View, (pointer, layout, array))

    def output(self, array: Any, role: str) -> View:
        return self.operand(array) if type(array) is DeviceArray else super().output(array, role)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        if device == HOST:
            return super().empty(shape, dtype, device)
        array = DeviceArray(allocate(Layout.dense(shape, dtype, device)))
        return array, array._view.pointer

    def restrided(self, fresh: Any, strides: tuple[int, ...]) -> Any:
        if type(fresh) is not DeviceArray:
            return super().restrided(fresh, strides)
        pointer, layout, owner = fresh._view
        return DeviceArray(View(pointer, layout._replace(strides=strides), owner))

    def copy(self, target: Any, source: Any) -> None:
        if type(target) is DeviceArray:
            copy_bits(target._view, source._view)
        else:
            super().copy(target, source)

    def corner(self, array: Any, shape: tuple[int, ...]) -> Any:
        if type(array) is not DeviceArray:
            return super().corner(array, shape)
        pointer, layout, owner = array._view
        return DeviceArray(View(pointer, layout._replace(shape=shape), owner))

    def scalar(self, array: Any) -> Any:
        return array if type(array) is DeviceArray else super().scalar(array)


FRAMEWORK = DeviceAdapter()
_native.read_device_arrays_natively(FRAMEWORK, DeviceArray)
