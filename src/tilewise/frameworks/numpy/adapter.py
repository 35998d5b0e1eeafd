"""The adapter. native/python/numpy.cpp does the same for plain arrays, without Python."""

from typing import Any

import numpy as np

from tilewise.core import _native
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import encoding_of, numpy_dtype
from tilewise.core.view import HOST, View, make_view
from tilewise.frameworks.numpy.conversion import as_bare_array
from tilewise.ops.framework import Framework


class NumPyAdapter(Framework):
    name = "NumPy"

    def operand(self, array: Any) -> View:
        if type(array) is not np.ndarray:
            array = as_bare_array(array)
        encoding = encoding_of(array.dtype)
        return make_view(
            array, _native.array_address(array), array.shape, array.strides, encoding, HOST
        )

    def output(self, array: Any, role: str) -> View:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{role} must be an array, not {type(array).__name__}")
        if not array.flags.writeable:
            raise ValueError(f"{role} is read-only")
        return self.operand(array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        array = np.empty(shape, numpy_dtype(dtype))
        return array, _native.array_address(array)

    def restrided(self, fresh: Any, strides: tuple[int, ...]) -> Any:
        return np.ndarray(fresh.shape, fresh.dtype, fresh.reshape(-1).view(np.uint8), 0, strides)

    def copy(self, target: Any, source: Any) -> None:
        np.copyto(target, source)

    def scalar(self, array: Any) -> Any:
        return array[()]


FRAMEWORK = NumPyAdapter()
_native.read_numpy_natively(FRAMEWORK)
