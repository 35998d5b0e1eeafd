"""tilewise's own arrays on a GPU, and NumPy's as their counterpart on the host."""

from typing import Any

from tilewise.arrays.device_array import DeviceArray
from tilewise.arrays.framework import Framework, Library
from tilewise.arrays.numpy_adapter import FRAMEWORK as NUMPY
from tilewise.arrays.numpy_adapter import NumPy
from tilewise.arrays.view import HOST, Layout, View, new_tuple
from tilewise.caching import plan_cache
from tilewise.dtypes import DType

_dense = plan_cache(Layout.dense)


class Tilewise(NumPy):
    name = "tilewise"
    library: Library | None = None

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
        array = DeviceArray._allocate(_dense(shape, dtype, device))
        return array, array._view.pointer

    def copy(self, target: Any, source: Any) -> None:
        if type(target) is DeviceArray:
            from tilewise.ops.copies import copy_bits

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


FRAMEWORK = Tilewise()
