"""tilewise's own memory on a GPU, for arrays and calls that have no framework there."""

import sys
from collections.abc import Callable
from typing import Any

from tilewise.gpu import driver, queues

_MOST_KEPT = 2 << 30

_pools: dict[int, Any] = {}


def pool(device: int) -> Any:
    """It keeps some freed memory, as getting it from the driver again takes milliseconds."""
    if device not in _pools:
        kept = min(_MOST_KEPT, driver.describe(device).memory // 16)
        _pools.setdefault(device, driver.create_pool(device, kept))
    return _pools[device]


def allocate(size: int, device: int, stream: int) -> int:
    """For use on this stream, or after it."""
    with driver.Current(device):
        return driver.allocate(max(size, 1), pool(device), stream)


def free(address: int, device: int, stream: int) -> None:
    """The memory is used again only after the work that is on this stream by now."""
    with driver.Current(device):
        driver.free(address, stream)


def trim() -> None:
    """Give the driver all that is not in use."""
    for device, own in list(_pools.items()):
        with driver.Current(device):
            driver.synchronize_all()
            driver.trim_pool(own)


class Block:
    """Memory for use on one stream, which is freed when this is dropped."""

    address = 0
    exported = False  # Another library has had the address.

    def __init__(self, size: int, device: int, stream: int = 0) -> None:
        self._place = device, stream
        self.address = allocate(size, device, stream)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not self.address or is_finalizing():
            return
        if self.exported:
            # Its work may be on any stream, even one that has since been destroyed.
            queues.follow_all(*self._place)
        free(self.address, *self._place)


class _OwnResources:
    def stream(self, device: int) -> int:
        return 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        block = Block(size, device)
        return block, block.address


OWN = _OwnResources()
