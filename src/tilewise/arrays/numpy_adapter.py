"""NumPy arrays, and the Python values that count as such."""

from typing import Any

import numpy as np

from tilewise.arrays import framework_of
from tilewise.arrays.framework import Framework, Library
from tilewise.arrays.numpy_types import astype, encoding_of, numpy_dtype
from tilewise.arrays.view import HOST, View, make_view
from tilewise.cpu._native import array_address
from tilewise.dtypes import DType


def _refuse_masked_items(values: Any) -> None:
    """NumPy drops the masks of arrays that are inside lists."""
    if not isinstance(values, list | tuple):
        return
    for item_type in set(map(type, values)):
        if issubclass(item_type, np.ndarray):
            framework_of(item_type)
        elif issubclass(item_type, list | tuple):
            for item in values:
                _refuse_masked_items(item)


class NumPy(Framework):
    name = "NumPy"
    library: Library | None = Library(
        np, np.matmul, numpy_dtype, astype, lambda _: np.errstate(all="ignore")
    )

    def operand(self, array: Any) -> View:
        if type(array) is not np.ndarray:
            values, array = array, np.asarray(array)
            _refuse_masked_items(values)
        encoding = encoding_of(array.dtype)
        return make_view(array, array_address(array), array.shape, array.strides, encoding, HOST)

    def output(self, array: Any, role: str) -> View:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{role} must be an array, not {type(array).__name__}")
        if not array.flags.writeable:
            raise ValueError(f"{role} is read-only")
        return self.operand(array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        array = np.empty(shape, numpy_dtype(dtype))
        return array, array_address(array)

    def copy(self, target: Any, source: Any) -> None:
        np.copyto(target, source)

    def scalar(self, array: Any) -> Any:
        return array[()]


FRAMEWORK = NumPy()
