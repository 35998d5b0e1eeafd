"""Where arrays wait, and where their panels are worked on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from tilewise.core import _native
from tilewise.core.box import Box
from tilewise.core.plan import Resources, host_memory
from tilewise.cpu import get_num_threads


class Store(Protocol):
    """`dense` is host memory, for `size` bytes of the box from byte `start` of its dense order."""

    run_cost: int
    """Starting a run of bytes takes as long as moving this many."""

    def gather(self, box: Box, dense: int, start: int, size: int) -> None: ...

    def scatter(self, box: Box, dense: int, start: int, size: int) -> None: ...


class _HostMemory:
    run_cost = 128

    def gather(self, box: Box, dense: int, start: int, size: int) -> None:
        _native.gather(box, dense, start, size, get_num_threads())

    def scatter(self, box: Box, dense: int, start: int, size: int) -> None:
        _native.scatter(box, dense, start, size, get_num_threads())


HOST_MEMORY = _HostMemory()


class Station(Resources, Protocol):
    """One call's memory on a device. A slot is a buffer in it, named by its address.

    What is done with one slot happens in the order of asking, and by the end of the `with` block.
    """

    address: int

    def load(self, store: Store, box: Box, slot: int) -> None: ...

    def using(self, slots: Sequence[int]) -> AbstractContextManager[None]:
        """A block in which plans may run on these slots."""

    def unload(self, store: Store, box: Box, slot: int) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None: ...


class CpuStation:
    """The CPU as a Station. Each request is done before it returns."""

    def __init__(self, size: int) -> None:
        self._memory, start = host_memory(size + 64)
        self.address = start + -start % 64

    def stream(self, device: int) -> int:
        return 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        return host_memory(size)

    def load(self, store: Store, box: Box, slot: int) -> None:
        store.gather(box, slot, 0, box.size)

    def using(self, slots: Sequence[int]) -> Self:
        return self

    def unload(self, store: Store, box: Box, slot: int) -> None:
        store.scatter(box, slot, 0, box.size)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
