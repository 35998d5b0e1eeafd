"""Carries arrays to the device that a call runs on, and its result back."""

from contextlib import ExitStack
from typing import Any, Self

from tilewise.arrays.framework import Resources
from tilewise.arrays.numpy_adapter import FRAMEWORK as NUMPY
from tilewise.arrays.view import HOST, View
from tilewise.gpu import driver, memory


class Visit(ExitStack):
    """Memory on one device for the length of a `with` block, and that call's Resources.

    It works without a framework that knows the device, so it uses the default stream, and waits.
    """

    def __init__(self, device: int, origin: Resources) -> None:
        super().__init__()
        self._device = device
        self._origin = origin
        self._host_buffers: list[Any] = []

    def __enter__(self) -> Self:
        if self._device != HOST:
            self.enter_context(driver.Current(self._device))
        return self

    def stream(self, device: int) -> int:
        return 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        if device == HOST:
            buffer, address = NUMPY.workspace(size, HOST)
            self._host_buffers.append(buffer)
        else:
            address = memory.allocate(size, device, 0)
            self.callback(memory.free, address, device, 0)
        return self, address

    def bring(self, view: View, contents: bool = True) -> int:
        """The address of the array, or of its copy, on the device."""
        home = view.layout.device
        if home != HOST:
            with driver.Current(home):
                driver.synchronize(self._origin.stream(home))
        if home == self._device:
            return view.pointer
        low, high = view.layout.span
        _, address = self.workspace(high - low, self._device)
        if contents and high > low:
            self._copy(address, view.pointer + low, high - low, home)
        return address - low

    def send_back(self, address: int, result: View) -> None:
        if self._device != HOST:
            driver.synchronize(0)
        if result.layout.device != self._device:
            self._copy(result.pointer, address, result.layout.span[1], result.layout.device)

    def _copy(self, target: int, source: int, size: int, home: int) -> None:
        with driver.Current(home if self._device == HOST else self._device):
            driver.copy(target, source, size)
