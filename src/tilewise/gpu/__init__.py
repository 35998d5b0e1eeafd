"""The GPU back end. Importing it loads no CUDA library."""

from tilewise.errors import DeviceError


def device_count() -> int:
    raise DeviceError("no GPU support is installed; install tilewise[cuda12] or tilewise[cuda13]")


def backend(device: int) -> None:
    device_count()
