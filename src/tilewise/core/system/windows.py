"""Windows, on x86-64."""

import ctypes
import io
import os
import signal
import struct
import sys
import winreg
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock

from tilewise.core.system.interface import System

assert sys.platform == "win32"

_kernel32 = ctypes.WinDLL("kernel32")
_PROCESSOR_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
# SYSTEM_LOGICAL_PROCESSOR_INFORMATION: processors, their relation, and a cache's level and size.
_RELATION, _SHARE_A_CACHE = struct.Struct("<Qi4xB3xI8x"), 2
# MEMORYSTATUSEX: its own size, and the physical memory.
_MEMORY_STATUS = struct.Struct("<I4xQ48x")

_seeking = Lock()  # A position is set by one call, and used by the next.


class Windows(System):
    name = "Windows"

    def cpu_model(self) -> str:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _PROCESSOR_KEY) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
        return ""

    def l2_size(self) -> int:
        records = ctypes.create_string_buffer(1024 * _RELATION.size)
        length = ctypes.c_uint32(len(records))
        if _kernel32.GetLogicalProcessorInformation(records, ctypes.byref(length)):
            filled = records.raw[: length.value]
            for sharers, relation, level, size in _RELATION.iter_unpack(filled):
                if (relation, level) == (_SHARE_A_CACHE, 2):
                    return int(size // max(sharers.bit_count(), 1))
        return 0

    def memory_size(self) -> int:
        size = _MEMORY_STATUS.size
        status = ctypes.create_string_buffer(_MEMORY_STATUS.pack(size, 0), size)
        _kernel32.GlobalMemoryStatusEx(status)
        return int(_MEMORY_STATUS.unpack(status.raw)[1])

    def after_fork(self, in_child: Callable[[], None]) -> None:
        """There is no fork."""

    def ending_signals(self) -> tuple[int, ...]:
        return signal.SIGTERM, signal.SIGBREAK

    # A FileIO also turns off the translation of line ends.
    def read_at(self, descriptor: int, memory: memoryview, position: int) -> int:
        with _seeking, io.FileIO(descriptor, "r", closefd=False) as file:
            file.seek(position)
            return file.readinto(memory) or 0

    def write_at(self, descriptor: int, memory: memoryview, position: int) -> int:
        with _seeking, io.FileIO(descriptor, "w", closefd=False) as file:
            file.seek(position)
            return file.write(memory) or 0

    def inherit(self, descriptor: int, old: Path, status: os.stat_result) -> None:
        """A new file takes its folder's access lists."""
