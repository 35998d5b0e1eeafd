"""GPU memory with one owner, which `release` leaves alone."""

import weakref
from collections import defaultdict, deque
from typing import Any

from tilewise.gpu import driver

_EVERYTHING = 2**64 - 1

# Emptied pools wait for a new owner: the driver can crash on destroying one with queued work.
_spare: defaultdict[int, deque[Any]] = defaultdict(deque)


def _retire(device: int, handle: Any) -> None:
    with driver.Current(device):
        driver.keep_in_pool(handle, 0)
        driver.trim_pool(handle)
    _spare[device].append(handle)


class Pool:
    """It keeps what it has lent. When it is dropped, that is freed after the work that uses it."""

    def __init__(self, device: int) -> None:
        self.current = driver.Current(device)
        with self.current:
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
