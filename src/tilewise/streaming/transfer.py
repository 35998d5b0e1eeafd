"""Whole arrays between devices: to a GPU, back to the host, or to another GPU."""

from collections.abc import Container
from contextlib import ExitStack
from typing import Any, Self

from tilewise.core import _native
from tilewise.core.box import Box
from tilewise.core.plan import Resources, host_memory
from tilewise.core.view import HOST, View
from tilewise.gpu.runtime import driver
from tilewise.streaming.pipeline import Pipeline
from tilewise.streaming.places import HOST_MEMORY


def copy(target: int, target_device: int, source: int, source_device: int, size: int) -> None:
    """Between two devices, or within a GPU. Returns when the bytes have arrived."""
    if source_device == HOST:
        with Pipeline(target_device, 0, 0, stream=0) as pipeline:
            return pipeline.load(HOST_MEMORY, Box(source, size), target)
    if target_device == HOST:
        with Pipeline(source_device, 0, 0, stream=0) as pipeline:
            return pipeline.unload(HOST_MEMORY, Box(target, size), source)
    if source_device != target_device:
        for device, peer in (target_device, source_device), (source_device, target_device):
            driver().connect(device, peer)
    with driver().current(target_device):
        driver().copy(target, source, size)


class Visit(ExitStack):
    """Memory on one device for the length of a `with` block, and that call's Resources.

    It works without a framework that knows the device, so it uses the default stream, and waits.
    Arrays on the devices that are `near` stay where they are.
    """

    def __init__(self, device: int, origin: Resources, near: Container[int]) -> None:
        super().__init__()
        self._device = device
        self._origin = origin
        self._near = near
        self._buffers: list[Any] = []
        self.callback(self._buffers.clear)

    def __enter__(self) -> Self:
        if self._device != HOST:
            self.enter_context(driver().current(self._device))
        return self

    def stream(self, device: int) -> int:
        return 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        if device == HOST:
            buffer, address = host_memory(size)
        else:
            buffer = _native.Block(size, device, 0)
            address = buffer.address
        self._buffers.append(buffer)
        return buffer, address

    def bring(self, view: View, contents: bool = True) -> int:
        """The address of the array, or of its copy."""
        home = view.layout.device
        if home != HOST:
            driver().finish(home, self._origin.stream(home))
        if home in self._near:
            return view.pointer
        low, high = view.layout.span
        _, address = self.workspace(high - low, self._device)
        if contents and high > low:
            copy(address, self._device, view.pointer + low, home, high - low)
        return address - low

    def send_back(self, address: int, result: View) -> None:
        if self._device != HOST:
            driver().synchronize(0)
        home = result.layout.device
        if home not in self._near:
            copy(result.pointer, home, address, self._device, result.layout.span[1])
