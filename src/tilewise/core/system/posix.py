"""What Linux and macOS do alike."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tilewise.core.system.interface import System

assert sys.platform != "win32"

_MOST_BYTES = 1 << 30  # In one call. macOS refuses 2 GiB.


class Posix(System):
    def memory_size(self) -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def after_fork(self, in_child: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=in_child)

    def ending_signals(self) -> tuple[int, ...]:
        return signal.SIGTERM, signal.SIGHUP

    def read_at(self, descriptor: int, memory: memoryview, position: int) -> int:
        return os.preadv(descriptor, [memory[:_MOST_BYTES]], position)

    def write_at(self, descriptor: int, memory: memoryview, position: int) -> int:
        return os.pwritev(descriptor, [memory[:_MOST_BYTES]], position)

    def inherit(self, descriptor: int, old: Path, status: os.stat_result) -> None:
        with suppress(OSError):
            os.fchown(descriptor, -1, status.st_gid)
        with suppress(OSError):
            self._copy_permissions(descriptor, old, status)
        with suppress(OSError):
            os.fchown(descriptor, status.st_uid, -1)

    def _copy_permissions(self, descriptor: int, old: Path, status: os.stat_result) -> None:
        os.fchmod(descriptor, status.st_mode & 0o7777)
