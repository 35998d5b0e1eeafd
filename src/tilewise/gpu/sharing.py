"""The driver calls that it takes to share memory with another library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver as cuda

from tilewise.gpu import driver
from tilewise.gpu.driver import checked

_ORDERING = "ordering two streams"


def device_at(address: int) -> int | None:
    """The GPU that can reach this memory, if CUDA knows of it."""
    attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, device = cuda.cuPointerGetAttribute(attribute, address)
    return None if status else int(device)


def finish(device: int, stream: int) -> None:
    """Return when the stream's work is done."""
    with driver.Current(device):
        driver.synchronize(stream)


@contextmanager
def _event_before(device: int, stream: int) -> Iterator[Any]:
    """An event to record, which the stream's later work then waits for."""
    with driver.Current(device):
        event = checked(cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING), _ORDERING)
        try:
            yield event
            checked(cuda.cuStreamWaitEvent(stream, event, 0), _ORDERING)
        finally:
            cuda.cuEventDestroy(event)


def follow(device: int, stream: int, earlier: int) -> None:
    """Put a stream's later work after all that another holds now."""
    with _event_before(device, stream) as event:
        checked(cuda.cuEventRecord(event, earlier), _ORDERING)


def follow_all(device: int, stream: int) -> None:
    """Put a stream's later work after all that the GPU's streams hold now."""
    with _event_before(device, stream) as event:
        if driver.cuda_version() >= (12, 5):
            checked(cuda.cuCtxRecordEvent(cuda.cuCtxGetCurrent()[1], event), _ORDERING)
        else:
            driver.synchronize_all()
