"""Driver calls for work that does not wait: streams, their order, pinned memory, and peers."""

from contextlib import closing
from typing import Any

from cuda.bindings import driver as cuda

from tilewise.arrays.box import Box
from tilewise.caching import memoized
from tilewise.gpu import driver
from tilewise.gpu.driver import checked

_SHORTEST_DIRECT_RUN = 2048
_LONGEST_PITCH = 2**31 - 1


def create_stream() -> int:
    reply = cuda.cuStreamCreate(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
    return int(checked(reply, "creating a stream"))


def destroy_stream(stream: int) -> None:
    cuda.cuStreamDestroy(stream)


class Event:
    """A mark in a stream. One that has not been set has passed."""

    def __init__(self) -> None:
        reply = cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._handle = checked(reply, "creating an event")

    def set(self, stream: int) -> None:
        checked(cuda.cuEventRecord(self._handle, stream), "recording an event")

    def set_in_all_streams(self) -> None:
        context = cuda.cuCtxGetCurrent()[1]
        checked(cuda.cuCtxRecordEvent(context, self._handle), "recording an event")

    def hold_up(self, stream: int) -> None:
        checked(cuda.cuStreamWaitEvent(stream, self._handle, 0), "ordering two streams")

    def wait(self) -> None:
        checked(cuda.cuEventSynchronize(self._handle), "waiting for the GPU")

    def close(self) -> None:
        cuda.cuEventDestroy(self._handle)


def finish(device: int, stream: int) -> None:
    """Return when the stream's work is done."""
    with driver.Current(device):
        driver.synchronize(stream)


def follow(device: int, stream: int, earlier: int) -> None:
    """Put a stream's later work after all that another holds now."""
    with driver.Current(device), closing(Event()) as event:
        event.set(earlier)
        event.hold_up(stream)


def follow_all(device: int, stream: int) -> None:
    """Put a stream's later work after all that the GPU's streams hold now."""
    with driver.Current(device), closing(Event()) as event:
        if driver.cuda_version() < (12, 5):
            return driver.synchronize_all()
        event.set_in_all_streams()
        event.hold_up(stream)


def allocate_pinned(size: int) -> int:
    reply = cuda.cuMemHostAlloc(size, cuda.CU_MEMHOSTALLOC_PORTABLE)
    if reply[0] == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"the host cannot lock {size} bytes of memory")
    return int(checked(reply, f"pinning {size} bytes"))


def free_pinned(address: int) -> None:
    cuda.cuMemFreeHost(address)


def device_at(address: int) -> int | None:
    """The GPU that can reach this memory, if CUDA knows of it."""
    key = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, device = cuda.cuPointerGetAttribute(key, address)
    return None if status else int(device)


def _pinned_buffer(address: int) -> int | None:
    keys = cuda.CUpointer_attribute
    asked = [keys.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, keys.CU_POINTER_ATTRIBUTE_BUFFER_ID]
    # Unlike its singular, this call takes pageable memory without an error for sanitizers to log.
    status, found = cuda.cuPointerGetAttributes(len(asked), asked, address)
    pinned = not status and int(found[0]) == cuda.CUmemorytype.CU_MEMORYTYPE_HOST
    return int(found[1]) if pinned else None


def is_pinned(box: Box) -> bool:
    """Whether the copy engine can take a box of host memory as it lies."""
    rows, pitch = box.loops[0] if box.loops else (1, box.run)
    if box.loops and not (len(box.loops) == 1 and _SHORTEST_DIRECT_RUN <= box.run <= pitch):
        return False
    if rows > 1 and pitch > _LONGEST_PITCH:
        return False
    first, last = _pinned_buffer(box.address), box.address + (rows - 1) * pitch + box.run - 1
    return first is not None and first == _pinned_buffer(last)


def copy(box: Box, dense: int, stream: int, *, gathers: bool) -> None:
    """Between a pinned box and dense memory on the GPU."""
    action = f"copying {box.size} bytes"
    if not box.loops:
        ends = (dense, box.address) if gathers else (box.address, dense)
        checked(cuda.cuMemcpyAsync(*ends, box.run, stream), action)
        return
    job = cuda.CUDA_MEMCPY2D()
    ((job.Height, pitch),), job.WidthInBytes = box.loops, box.run
    job.srcMemoryType = job.dstMemoryType = cuda.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    sides = (box.address, pitch), (dense, box.run)
    (job.srcDevice, job.srcPitch), (job.dstDevice, job.dstPitch) = sides[:: 1 if gathers else -1]
    checked(cuda.cuMemcpy2DAsync(job, stream), action)


@memoized
def connect(device: int, peer: int, pool: Any) -> None:
    """Open a GPU and its pool to a peer, if the cards allow, so that copies bypass the host."""
    if not driver.can_access_peer(peer, device):
        return
    # Access may be on already. After any other failure here, copies still arrive.
    with driver.Current(peer):
        cuda.cuCtxEnablePeerAccess(driver.primary_context(device), 0)
    access = cuda.CUmemAccessDesc()
    access.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.location.id = peer
    access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    cuda.cuMemPoolSetAccess(pool, [access], 1)
