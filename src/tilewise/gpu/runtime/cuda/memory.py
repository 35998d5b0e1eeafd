"""Pinned memory, copies and peers. The executor allocates on the GPU."""

from cuda.bindings import driver as cuda

from tilewise.core import _native
from tilewise.core.box import Box
from tilewise.core.caching import memoized
from tilewise.gpu.runtime.cuda import devices, queues
from tilewise.gpu.runtime.cuda.devices import checked

_SHORTEST_DIRECT_RUN = 2048
_LONGEST_PITCH = 2**31 - 1


def trim(device: int) -> None:
    _native.free_retired_memory(device)
    with devices.current(device):
        checked(cuda.cuCtxSynchronize(), "waiting for the GPU")
        if pool := _native.pool(device):
            checked(cuda.cuMemPoolTrimTo(pool, 0), "freeing memory")


def allocate_pinned(size: int) -> int:
    reply = cuda.cuMemHostAlloc(size, cuda.CU_MEMHOSTALLOC_PORTABLE)
    if reply[0] == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"the host cannot lock {size} bytes of memory")
    return int(checked(reply, f"pinning {size} bytes"))


def free_pinned(address: int) -> None:
    # In any other mode this would spoil a graph that is being captured, on whichever stream.
    relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    status, before = cuda.cuThreadExchangeStreamCaptureMode(relaxed)
    cuda.cuMemFreeHost(address)
    if not status:
        cuda.cuThreadExchangeStreamCaptureMode(before)


def device_at(address: int) -> int | None:
    key = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, device = cuda.cuPointerGetAttribute(key, address)
    return None if status else int(device)


def _pinned_buffer(address: int) -> int | None:
    keys = cuda.CUpointer_attribute
    asked = [keys.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, keys.CU_POINTER_ATTRIBUTE_BUFFER_ID]
    # cuPointerGetAttribute would fail on pageable memory, and sanitizers would log that error.
    status, found = cuda.cuPointerGetAttributes(len(asked), asked, address)
    pinned = not status and int(found[0]) == cuda.CUmemorytype.CU_MEMORYTYPE_HOST
    return int(found[1]) if pinned else None


def is_pinned(box: Box) -> bool:
    rows, pitch = box.loops[0] if box.loops else (1, box.run)
    if box.loops and not (len(box.loops) == 1 and _SHORTEST_DIRECT_RUN <= box.run <= pitch):
        return False
    if rows > 1 and pitch > _LONGEST_PITCH:
        return False
    first, last = _pinned_buffer(box.address), box.address + (rows - 1) * pitch + box.run - 1
    return first is not None and first == _pinned_buffer(last)


def copy(target: int, source: int, size: int) -> None:
    copy_async(target, source, size, 0)
    queues.synchronize(0)


def copy_async(target: int, source: int, size: int, stream: int) -> None:
    checked(cuda.cuMemcpyAsync(target, source, size, queues.named(stream)), f"copying {size} bytes")


def copy_box(box: Box, dense: int, stream: int, *, gathers: bool) -> None:
    if not box.loops:
        ends = (dense, box.address) if gathers else (box.address, dense)
        return copy_async(*ends, box.run, stream)
    job = cuda.CUDA_MEMCPY2D()
    ((job.Height, pitch),), job.WidthInBytes = box.loops, box.run
    job.srcMemoryType = job.dstMemoryType = cuda.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    sides = (box.address, pitch), (dense, box.run)
    (job.srcDevice, job.srcPitch), (job.dstDevice, job.dstPitch) = sides[:: 1 if gathers else -1]
    checked(cuda.cuMemcpy2DAsync(job, queues.named(stream)), f"copying {box.size} bytes")


@memoized
def connect(device: int, peer: int) -> None:
    if not devices.can_access_peer(peer, device):
        return
    # Access may be on already. After any other failure here, copies still arrive.
    with devices.current(peer):
        cuda.cuCtxEnablePeerAccess(devices.primary_context(device), 0)
    if not (pool := _native.pool(device)):
        return
    access = cuda.CUmemAccessDesc()
    access.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.location.id = peer
    access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    cuda.cuMemPoolSetAccess(pool, [access], 1)
