"""The only way to a GPU's driver and compiler. Importing it loads neither.

`interface` says what a runtime has, `cuda` is NVIDIA's, and `hip` AMD's. Launches and memory on the
GPU are the executor's, and native/executor/runtime.h has the same seam for them.
"""

from tilewise.core import platforms
from tilewise.core.caching import memoized
from tilewise.core.errors import DeviceError
from tilewise.core.system import require_linux
from tilewise.gpu.runtime.interface import Compiler, Driver


def _require_driver() -> None:
    try:
        platforms.load_nvidia_driver()
    except OSError as error:
        raise DeviceError(
            f"there is no NVIDIA driver ({error}), so no GPU can be used; if this machine has an "
            "NVIDIA card, install its driver, or give the container access to it, "
            "until nvidia-smi lists the card; for an AMD card, install tilewise with its rocm extra"
        ) from None


def _cuda() -> Driver:
    try:
        from tilewise.gpu.runtime.cuda import driver as cuda

        cuda.device_count()
    except DeviceError:
        _require_driver()
        raise
    except ImportError as error:
        _require_driver()  # A missing driver is the first thing to report.
        raise DeviceError(
            "no GPU support is installed; install tilewise with its cuda13 extra "
            "(or cuda12, for a driver older than 580)"
        ) from error
    return cuda


def _hip() -> Driver:
    from tilewise.gpu.runtime.hip import driver as hip

    hip.device_count()
    return hip


@memoized
def driver() -> Driver:
    """Raises DeviceError, which says what to install, where there is no GPU to use."""
    require_linux("support for GPUs", DeviceError)
    return _hip() if platforms.current() is platforms.ROCM else _cuda()


def compiler() -> Compiler:
    """NVRTC or hiprtc. Neither needs a GPU."""
    require_linux("support for GPUs", DeviceError)
    if platforms.current() is platforms.ROCM:
        from tilewise.gpu.runtime.hip import compiler as hiprtc

        return hiprtc
    from tilewise.gpu.runtime.cuda import compiler as nvrtc

    return nvrtc
