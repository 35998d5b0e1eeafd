"""GPU memory with one owner, which `release` leaves alone."""

import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cuda.bindings import driver as cuda

from tilewise.errors import DeviceError
from tilewise.gpu import driver

_EVERYTHING = 2**64 - 1
_RELAXED = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

# Emptied pools wait for a new owner: the driver can crash on destroying one with queued work.
_spare: defaultdict[int, deque[Any]] = defaultdict(deque)


@contextmanager
def _beside_any_capture(device: int) -> Iterator[None]:
    """Setting up a pool would otherwise spoil a graph that is being captured, on any stream."""
    with driver.Current(device):
        reply = cuda.cuThreadExchangeStreamCaptureMode(_RELAXED)
        before = driver.checked(reply, "setting up a memory pool")
        try:
            yield
        finally:
            cuda.cuThreadExchangeStreamCaptureMode(before)


def _retire(device: int, handle: Any) -> None:
    # A failure here repeats an earlier one, which is the one to report.
    with suppress(DeviceError), _beside_any_capture(device):
        driver.keep_in_pool(handle, 0)
        driver.trim_pool(handle)
    _spare[device].append(handle)


class Pool:
    """It keeps what it has lent. When it is dropped, that is freed after the work that uses it."""

    def __init__(self, device: int) -> None:
        self.current = driver.Current(device)
        with _beside_any_capture(device):
            try:
                self.handle = _spare[device].popleft()
                driver.keep_in_pool(self.handle, _EVERYTHING)
            except IndexError:
                self.handle = driver.create_pool(device, _EVERYTHING)
        weakref.finalize(self, _retire, device, self.handle).atexit = False

    def borrow(self, size: int, stream: int) -> tuple[Any, int]:
        """An owner and its address. The owner may be dropped once the work is on the stream."""
        with self.current:
            address = driver.allocate(size, self.handle, stream)
        return _Loan(self, address, stream), address


class _Loan:
    __slots__ = ("_address", "_pool", "_stream")

    def __init__(self, pool: Pool, address: int, stream: int) -> None:
        self._pool, self._address, self._stream = pool, address, stream

    def __del__(self) -> None:
        with self._pool.current:
            driver.free(self._address, self._stream)
