"""What tilewise asks of a system, and what it does on one that has nothing better."""

import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path


def read_text(path: str) -> str:
    """A file of /proc or /sys, or nothing where it is missing."""
    try:
        with open(path, errors="replace") as file:
            return file.read(1 << 16)
    except OSError:
        return ""


class System(ABC):
    name: str

    @abstractmethod
    def cpu_model(self) -> str:
        """Empty if it is unknown."""

    @abstractmethod
    def l2_size(self) -> int:
        """Bytes of second-level cache for one thread. Zero if it is unknown."""

    @abstractmethod
    def memory_size(self) -> int: ...

    def allowed_cores(self) -> set[int]:
        return set(range(os.cpu_count() or 1))

    def processor_quota(self) -> int:
        """The processors' worth of time that this process may use, rounded up."""
        return sys.maxsize

    def other_threads_run(self) -> bool:
        before = time.process_time()
        time.sleep(0.02)  # Longer than a tick of that clock.
        return time.process_time() - before > 0.01

    @abstractmethod
    def after_fork(self, in_child: Callable[[], None]) -> None: ...

    @abstractmethod
    def ending_signals(self) -> tuple[int, ...]:
        """The signals that ask a process to end, besides SIGINT."""

    @abstractmethod
    def read_at(self, descriptor: int, memory: memoryview, position: int) -> int:
        """Return the number of bytes read, which may be fewer than `memory` holds."""

    @abstractmethod
    def write_at(self, descriptor: int, memory: memoryview, position: int) -> int: ...

    def reserve(self, descriptor: int, size: int) -> None:
        """Take the disk space for a file now."""
        return None

    def open_nameless(self, folder: Path, mode: int) -> int | None:
        """A file that vanishes with the process, however that ends. None where there are none."""
        return None

    def give_name(self, nameless: int, path: Path) -> None:
        raise NotImplementedError

    @abstractmethod
    def inherit(self, descriptor: int, old: Path, status: os.stat_result) -> None:
        """Give a new file the old one's group, mode, access lists and owner, where allowed."""
