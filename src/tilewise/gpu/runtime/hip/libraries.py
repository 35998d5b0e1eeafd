"""Finds HIP and hiprtc.

A process must have only one copy of HIP, as a stream of one means nothing to another. PyTorch may
bring its own, which AMD's bindings would not take. So they only say where ROCm is installed, and
the calls go through ctypes.
"""

import ctypes
import os
import re
from importlib.util import find_spec
from pathlib import Path

from tilewise.core.caching import memoized
from tilewise.core.errors import DeviceError


def _loaded() -> str | None:
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
    found = re.search(r"/.*/libamdhip64[^/\n]*$", mapped, re.MULTILINE)
    return found[0] if found else None


def _pytorchs() -> str | None:
    """The copy of HIP that PyTorch ships, if any. The program may import PyTorch later."""
    torch = find_spec("torch")
    path = Path(torch.origin).parent / "lib" / "libamdhip64.so" if torch and torch.origin else None
    return str(path) if path and path.exists() else None


def _open(path: str | Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(
            f"ROCm cannot be loaded ({error}); install ROCm 6 or later, "
            "and set ROCM_PATH if it is not in /opt/rocm"
        ) from None


def _installed(library: str) -> str:
    try:
        from rocm.bindings.util.paths import get_library_path
    except ImportError as error:
        raise DeviceError(
            "no support for AMD GPUs is installed; install tilewise with its rocm extra"
        ) from error
    return os.fsdecode(get_library_path(library))


@memoized
def hip_path() -> Path:
    name = _loaded() or _pytorchs() or _installed("amdhip64")
    if not hasattr(_open(name), "hipGetDevicePropertiesR0600"):
        raise DeviceError(f"{name} is too old; tilewise needs ROCm 6 or later")
    return Path(_loaded() or name)  # Once it is loaded, its full path is known.


@memoized
def hip() -> ctypes.CDLL:
    return _open(hip_path())


@memoized
def hiprtc() -> ctypes.CDLL:
    beside_hip = min(hip_path().parent.glob("libhiprtc.so*"), default=None)
    return _open(beside_hip or _installed("hiprtc"))


def release() -> tuple[int, int, int]:
    """HIP's version, which needs no GPU. hiprtc's own has been 9.0 in every release."""
    number = ctypes.c_int()
    hip().hipRuntimeGetVersion(ctypes.byref(number))
    return number.value // 10**7, number.value // 10**5 % 100, number.value % 10**5
