"""macOS, which describes itself through sysctl."""

import ctypes
import sys

from tilewise.core.system.posix import Posix  # type: ignore[attr-defined, unused-ignore]

assert sys.platform == "darwin"


def _setting(name: str) -> bytes:
    """Empty if there is no such setting."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    failed = ctypes.CDLL(None).sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value]


def _number(name: str) -> int:
    return int.from_bytes(_setting(name), sys.byteorder)


class MacOS(Posix):
    name = "macOS"

    def cpu_model(self) -> str:
        return _setting("machdep.cpu.brand_string").rstrip(b"\0").decode(errors="replace")

    def l2_size(self) -> int:
        # Level 0 is the performance cores, which share their cache in clusters.
        return _number("hw.perflevel0.l2cachesize") // max(_number("hw.perflevel0.cpusperl2"), 1)
