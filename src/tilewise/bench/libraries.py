"""NumPy, PyTorch and CuPy behind one small interface, so that data and checks are written once."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from tilewise.core.dtypes import BFLOAT16, DType
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.sizes import ceil_div


class Library(ABC):
    """One array library on one device. `xp` is its module."""

    name: str
    xp: Any

    @abstractmethod
    def own_type(self, dtype: DType) -> Any: ...

    @abstractmethod
    def normal(self, count: int, dtype: DType, seed: int) -> Any:
        """Standard normal values, in float32 or float64."""

    @abstractmethod
    def random_bytes(self, count: int, seed: int) -> Any: ...

    def convert(self, array: Any, dtype: DType) -> Any:
        """Keeps the order in memory, and makes no copy if the type is the same."""
        return array.astype(self.own_type(dtype), copy=False)

    def einsum(self, subscripts: str, *operands: Any) -> Any:
        return self.xp.einsum(subscripts, *operands, optimize=True)

    def adopt(self, array: Any) -> Any:
        """View an array that any library has on this device."""
        return array if isinstance(array, self.xp.ndarray) else self.xp.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        """As a NumPy array, with the same order in memory."""
        return array

    def from_host(self, array: Any) -> Any:
        """Bring here what NumPy or PyTorch has on the host."""
        return self.xp.asarray(NumPy().adopt(array))


class GpuLibrary(Library):
    @abstractmethod
    def record_event(self) -> Any:
        """Mark a point on the default stream, which all contestants share."""

    @abstractmethod
    def has_passed(self, event: Any) -> bool: ...

    @abstractmethod
    def seconds_between(self, start: Any, end: Any) -> float: ...


class NumPy(Library):
    name = "NumPy"
    xp = np
    _STREAM_LENGTH = 2**21

    def own_type(self, dtype: DType) -> Any:
        return numpy_dtype(dtype)

    def normal(self, count: int, dtype: DType, seed: int) -> Any:
        values = np.empty(count, self.own_type(dtype))
        unfilled = set(range(0, count, self._STREAM_LENGTH))

        def fill(start: int) -> None:
            piece = values[start : start + self._STREAM_LENGTH]
            np.random.default_rng([seed, start]).standard_normal(dtype=piece.dtype, out=piece)
            unfilled.remove(start)

        with suppress(RuntimeError), ThreadPoolExecutor() as pool:  # A thread may fail to start.
            list(pool.map(fill, sorted(unfilled)))
        for start in sorted(unfilled):
            fill(start)
        return values

    def random_bytes(self, count: int, seed: int) -> Any:
        return np.random.PCG64(seed).random_raw(ceil_div(count, 8)).view(np.uint8)[:count]

    def adopt(self, array: Any) -> Any:
        if str(array.dtype) == "torch.bfloat16":
            bits = array.view(import_module("torch").int16)
            return np.asarray(bits.numpy()).view(numpy_dtype(BFLOAT16))
        return np.asarray(array)


class PyTorch(GpuLibrary):
    name = "PyTorch"

    def __init__(self, device: str) -> None:
        self.xp = import_module("torch")
        self._device = self.xp.device(device)
        if device != "cpu":
            self.xp.cuda.set_device(self._device)
            self.xp.cuda.synchronize()

    def own_type(self, dtype: DType) -> Any:
        return getattr(self.xp, dtype.name)

    def _source(self, seed: int) -> dict[str, Any]:
        generator = self.xp.Generator(device=self._device)
        generator.manual_seed(seed)
        return {"generator": generator, "device": self._device}

    def normal(self, count: int, dtype: DType, seed: int) -> Any:
        return self.xp.randn(count, dtype=self.own_type(dtype), **self._source(seed))

    def random_bytes(self, count: int, seed: int) -> Any:
        return self.xp.randint(0, 256, (count,), dtype=self.xp.uint8, **self._source(seed))

    def convert(self, array: Any, dtype: DType) -> Any:
        return array.to(self.own_type(dtype))

    def einsum(self, subscripts: str, *operands: Any) -> Any:
        return self.xp.einsum(subscripts, *operands)

    def adopt(self, array: Any) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            if array.dtype.name == "bfloat16":
                return self.xp.from_numpy(np.asarray(array).view(np.int16)).view(self.xp.bfloat16)
            return self.xp.from_numpy(np.asarray(array))
        return array if isinstance(array, self.xp.Tensor) else self.xp.from_dlpack(array)

    def to_host(self, array: Any) -> Any:
        # NumPy's own memory, as a user's is: it asks for huge pages, and PyTorch does not.
        return NumPy().adopt(array.cpu()).copy(order="K")

    def from_host(self, array: Any) -> Any:
        return self.adopt(array).to(self._device)

    def record_event(self) -> Any:
        event = self.xp.cuda.Event(enable_timing=True)
        event.record()
        return event

    def has_passed(self, event: Any) -> bool:
        return bool(event.query())

    def seconds_between(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000


class CuPy(GpuLibrary):
    name = "CuPy"

    def __init__(self, device: str) -> None:
        self.xp = import_module("cupy")
        self.xp.cuda.Device(int(device.partition(":")[2])).use()

    def own_type(self, dtype: DType) -> Any:
        return numpy_dtype(dtype)

    def normal(self, count: int, dtype: DType, seed: int) -> Any:
        return self.xp.random.RandomState(seed).standard_normal(count, dtype=dtype.name)

    def random_bytes(self, count: int, seed: int) -> Any:
        source = self.xp.random.RandomState(seed)
        return source.randint(0, 2**32, ceil_div(count, 4), np.uint32).view(np.uint8)[:count]

    def to_host(self, array: Any) -> Any:
        return array.get(order="A")

    def record_event(self) -> Any:
        event = self.xp.cuda.Event()
        event.record()
        return event

    def has_passed(self, event: Any) -> bool:
        return bool(event.done)

    def seconds_between(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(self.xp.cuda.get_elapsed_time(start, end)) / 1000


def installed(device: str) -> list[Library]:
    """The libraries that work on the device. The first one is to hold the data."""
    found: list[Library] = [NumPy()] if device == "cpu" else []
    for library in (PyTorch,) if device == "cpu" else (PyTorch, CuPy):
        try:
            found.append(library(device))
        except Exception:  # Absent, or built for no GPU: each version has its own way to say so.
            continue
    return found or [NumPy()]
