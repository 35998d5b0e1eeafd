"""What tilewise asks of a GPU's software. A failure is a DeviceError or a MemoryError.

Devices go by index, and streams and memory by their raw handles. The stream 0 is the default one,
which all threads share.
"""

from contextlib import AbstractContextManager
from typing import Protocol, Self

from tilewise.core.box import Box
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel


class Event(Protocol):
    """A CUDA or HIP event: a mark in a stream. One that has not been set has passed."""

    def set(self, stream: int) -> None: ...

    def hold_up(self, stream: int) -> None:
        """Make the stream's later work wait for the mark, as cuStreamWaitEvent does."""

    def wait(self) -> None: ...

    def has_passed(self) -> bool: ...

    def seconds_since(self, earlier: Self) -> float:
        """Both events must have been made with `timed`, and must have passed."""

    def close(self) -> None: ...


class Driver(Protocol):
    def version(self) -> tuple[int, int]:
        """The version of the newest compiler whose kernels this driver loads."""

    def device_count(self) -> int: ...

    def describe(self, index: int) -> Card: ...

    def attribute(self, index: int, name: str) -> int:
        """A device attribute by CUDA's name for it. gpu/properties.py has those in use."""

    def can_access_peer(self, index: int, peer: int) -> bool: ...

    def connect(self, device: int, peer: int) -> None:
        """Open a GPU and its pool to a peer, if the cards allow, so that copies bypass the host."""

    def device_at(self, address: int) -> int | None:
        """The GPU that can reach this memory, if the driver knows of it."""

    def finish(self, device: int, stream: int) -> None:
        """Return when the stream's work is done."""

    def follow(self, device: int, stream: int, earlier: int) -> None:
        """Put a stream's later work after all that another holds now."""

    def trim(self, device: int) -> None:
        """Wait for the device, and give back all of our memory there that is not in use."""

    def current_device(self) -> int:
        """This thread's current device, or the first if it has none."""

    def current(self, device: int) -> AbstractContextManager[None]:
        """Make a device current for a `with` block. All that follows needs one."""

    def create_stream(self) -> int:
        """A non-blocking stream: it does not wait for the default one."""

    def destroy_stream(self, stream: int) -> None: ...

    def create_event(self, timed: bool = False) -> Event: ...

    def synchronize(self, stream: int) -> None: ...

    def allocate_pinned(self, size: int) -> int: ...

    def free_pinned(self, address: int) -> None: ...

    def is_pinned(self, box: Box) -> bool:
        """Whether `copy_box` can take a box of host memory as it lies."""

    def copy(self, target: int, source: int, size: int) -> None:
        """Between any two memories. Returns when the bytes have arrived."""

    def copy_async(self, target: int, source: int, size: int, stream: int) -> None: ...

    def copy_box(self, box: Box, dense: int, stream: int, *, gathers: bool) -> None:
        """Between a pinned box and dense memory on the GPU, without waiting."""


class Compiler(Protocol):
    def version(self) -> tuple[int, int]: ...

    def settings(self) -> str:
        """All that a binary depends on, but for its sources and the architecture."""

    def compile_kernel(self, kernel: Kernel, architecture: str) -> tuple[bytes, str]:
        """The binary, and the compiler's report: NVRTC's has the registers and spills."""
