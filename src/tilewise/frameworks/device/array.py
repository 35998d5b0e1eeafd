"""The array that keeps data on a GPU where no framework does. Its work is on the default stream."""

from numbers import Number
from pkgutil import resolve_name
from typing import Any, NoReturn

import numpy as np

from tilewise.core import dlpack, platforms
from tilewise.core.dtypes import BFLOAT16, FLOAT8
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.view import HOST, Layout, View, device_name
from tilewise.ops.copies import copy_to

_DEFAULT_STREAM = platforms.CUDA.dlpack_stream  # The CUDA array interface has the same number.


class DeviceArray:
    """An array on a GPU, as `to_device` gives. `to_host` reads it, and DLPack shares it."""

    __slots__ = ("__weakref__", "_view")

    def __init__(self, view: View) -> None:
        self._view = view  # Its `array` owns the memory.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._view.layout.dtype)

    @property
    def device(self) -> str:
        """As `device=` takes it: "cuda:0", ..."""
        return device_name(self._view.layout.device)

    @property
    def T(self) -> "DeviceArray":
        """The same memory, with the axes in the opposite order."""
        pointer, layout, owner = self._view
        turned = layout._replace(shape=layout.shape[::-1], strides=layout.strides[::-1])
        return DeviceArray(View(pointer, turned, owner))

    def _share(self) -> None:
        """Work on other streams may use the memory, so it must be freed after theirs too."""
        self._view.array.share()

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(f"this array is on {self.device}; tilewise.to_host copies it to NumPy")

    def _item(self) -> Any:
        if self.shape:
            raise TypeError(f"an array of shape {self.shape} is no number; use tilewise.to_host")
        return copy_to(HOST, self).array.item()

    def __bool__(self) -> bool:
        return bool(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __eq__(self, other: object) -> bool:
        """Compare a 0-d array with a number. Otherwise `sum(x) == 0` would always be false."""
        return bool(self._item() == other) if isinstance(other, Number) else NotImplemented

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles take the values: an address would be freed twice."""
        return resolve_name("tilewise.to_device"), (copy_to(HOST, self).array, self.device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_pair(self._view.layout.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from tilewise.gpu import runtime

        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(f"this array is on {self.device}; only the CPU can get a copy")
            return dlpack.write(copy_to(HOST, self), max_version, copied=True)
        device = self._view.layout.device
        array = DeviceArray(copy_to(device, self)) if copy else self
        if stream is not None and stream not in (-1, 0, _DEFAULT_STREAM):
            runtime.driver().follow(device, stream, 0)
        array._share()
        return dlpack.write(array._view, max_version, copied=bool(copy))

    def _stream_to_wait_for(self) -> int | None:
        """The CUDA array interface has no number for ROCm's default stream, so this waits."""
        from tilewise.gpu import runtime

        if platforms.current() is platforms.CUDA:
            return _DEFAULT_STREAM
        runtime.driver().finish(self._view.layout.device, 0)
        return None

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.layout.dtype in (BFLOAT16, *FLOAT8):
            raise AttributeError(f"__cuda_array_interface__ has no {self.dtype}; use DLPack")
        self._share()
        pointer, layout, _ = self._view
        dense = layout.steps == Layout.dense(layout.shape, layout.dtype, layout.device).steps
        return {
            "version": 3,
            "shape": layout.shape,
            "typestr": self.dtype.str,
            "strides": None if dense else layout.strides,
            "data": (0 if 0 in layout.shape else pointer, False),
            "stream": self._stream_to_wait_for(),
        }
