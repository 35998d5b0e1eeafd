"""The two kinds of GPU software. A process uses one, and all its GPU numbers are that one's."""

import ctypes
import os
from importlib import import_module
from typing import NamedTuple

from tilewise.core.caching import memoized
from tilewise.core.errors import DeviceError


class Platform(NamedTuple):
    name: str
    extra: str  # The extra of tilewise that installs its packages.
    dlpack_types: tuple[int, ...]  # Of its devices' memory; tilewise exports the first.
    dlpack_stream: int  # DLPack's number for its default stream.


CUDA = Platform("CUDA", "cuda13", (2, 13), 1)
ROCM = Platform("ROCm", "rocm", (10,), 0)
PLATFORMS = {"cuda": CUDA, "rocm": ROCM}


def load_nvidia_driver() -> None:
    ctypes.CDLL("libcuda.so.1")


@memoized
def current() -> Platform:
    """ROCm if its extra is installed and NVIDIA's driver is not. This initialises no driver."""
    if chosen := os.environ.get("TILEWISE_GPU_PLATFORM"):
        if chosen not in PLATFORMS:
            raise ValueError(f"TILEWISE_GPU_PLATFORM must be 'cuda' or 'rocm', not {chosen!r}")
        return PLATFORMS[chosen]
    try:
        import_module("rocm.bindings")
        load_nvidia_driver()
    except ImportError:
        return CUDA
    except OSError:
        return ROCM
    return CUDA


def require(platform: Platform, what: str, error: type[Exception] = DeviceError) -> None:
    if platform is not current():
        raise error(
            f"{what} needs {platform.name}, and tilewise uses {current().name} in this process; "
            f"to change that, install its {platform.extra} extra and set "
            f"TILEWISE_GPU_PLATFORM={platform.name.lower()}"
        )
