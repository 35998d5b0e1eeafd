"""The only way to a GPU's driver and compiler. Importing it loads neither.

`interface` says what a runtime has, and `cuda` is NVIDIA's. Launches and the memory pool are the
executor's, and native/executor/runtime.h has the same seam for them.
"""

import ctypes

from tilewise.core.caching import memoized
from tilewise.core.errors import DeviceError
from tilewise.core.system import require_linux
from tilewise.gpu.runtime.interface import Compiler, Driver


def _require_driver() -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DeviceError(
            f"there is no NVIDIA driver ({error}), so no GPU can be used; if this machine has an "
            "NVIDIA card, install its driver, or give the container access to it, "
            "until nvidia-smi lists the card"
        ) from None


@memoized
def driver() -> Driver:
    """Raises DeviceError, which says what to install, where there is no GPU to use."""
    require_linux("support for GPUs", DeviceError)
    try:
        from tilewise.gpu.runtime.cuda import driver as cuda

        cuda.device_count()
    except DeviceError:
        _require_driver()
        raise
    except ImportError as error:
        _require_driver()  # No package helps without it.
        raise DeviceError(
            "no GPU support is installed; install tilewise with its cuda13 extra "
            "(or cuda12, for a driver older than 580)"
        ) from error
    return cuda


def compiler() -> Compiler:
    """It needs no GPU."""
    require_linux("support for GPUs", DeviceError)
    from tilewise.gpu.runtime.cuda import compiler as nvrtc

    return nvrtc
