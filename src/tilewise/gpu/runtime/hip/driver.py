"""HIP's Driver (interface.py).

The module itself serves as the object, and its constants are those of hip_runtime_api.h.
"""

from contextlib import closing
from ctypes import Structure, byref, c_char, c_float, c_int, c_size_t

from tilewise.core import _native
from tilewise.core.box import Box
from tilewise.core.caching import memoized
from tilewise.core.errors import DeviceError
from tilewise.gpu.card import NO_CAPABILITY, Card
from tilewise.gpu.runtime.hip import libraries
from tilewise.gpu.runtime.hip.calls import NOT_READY, OUT_OF_MEMORY, ask, attempt, call, check
from tilewise.gpu.timings.rates import memory_transfers

_ATTRIBUTES = {
    "CLOCK_RATE": 5,
    "L2_CACHE_SIZE": 19,
    "MAX_THREADS_PER_BLOCK": 56,
    "GLOBAL_MEMORY_BUS_WIDTH": 59,
    "MEMORY_CLOCK_RATE": 60,
    "MULTIPROCESSOR_COUNT": 63,
    "MAX_REGISTERS_PER_BLOCK": 71,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 72,
    "MAX_SHARED_MEMORY_PER_BLOCK": 74,
    "WARP_SIZE": 87,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 10002,
}
_UNREGISTERED, _PINNED = 0, 1
_NON_BLOCKING, _UNTIMED, _PORTABLE, _RELAXED, _ANY_DIRECTION = 1, 2, 1, 2, 4


class _Properties(Structure):
    """hipDeviceProp_tR0600. The name is versioned, so later releases keep this layout."""

    _fields_ = (
        ("name", c_char * 288),
        ("memory", c_size_t),
        ("others", c_char * 864),
        ("target", c_char * 312),  # Such as gfx90a:sramecc+:xnack-.
    )


class _Pointer(Structure):
    """hipPointerAttribute_t."""

    _fields_ = ("type", c_int), ("device", c_int), ("others", c_size_t * 3)


def version() -> tuple[int, int]:
    return libraries.release()[:2]


@memoized
def device_count() -> int:
    path = libraries.hip_path()
    try:
        count: int = ask("starting HIP", "hipGetDeviceCount", c_int)
    except DeviceError as error:
        raise DeviceError(
            f"no usable AMD GPU ({error}); see that rocminfo lists a card, that you may open "
            "/dev/kfd, and that HIP_VISIBLE_DEVICES does not hide it"
        ) from error
    _native.use_hip(bytes(path))
    return count


def attribute(index: int, name: str) -> int:
    key = _ATTRIBUTES[name]
    return int(ask(f"querying cuda:{index}", "hipDeviceGetAttribute", c_int, key, index))


@memoized
def describe(index: int) -> Card:
    found = ask(f"querying cuda:{index}", "hipGetDevicePropertiesR0600", _Properties, index)
    # Code for the bare name runs with any setting of xnack and sramecc.
    gfx = found.target.decode().partition(":")[0]
    transfers = memory_transfers(gfx) * 1000 * attribute(index, "MEMORY_CLOCK_RATE")
    return Card(
        index=index,
        model=found.name.decode() or f"AMD {gfx}",
        capability=NO_CAPABILITY,
        multiprocessors=attribute(index, "MULTIPROCESSOR_COUNT"),
        memory=found.memory,
        shared_memory=attribute(index, "MAX_SHARED_MEMORY_PER_BLOCK"),
        tier="portable",
        clock=1000 * attribute(index, "CLOCK_RATE") or Card.clock,
        bandwidth=transfers * attribute(index, "GLOBAL_MEMORY_BUS_WIDTH") // 8 or Card.bandwidth,
        gfx=gfx,
    )


def can_access_peer(index: int, peer: int) -> bool:
    return bool(ask(f"querying cuda:{index}", "hipDeviceCanAccessPeer", c_int, index, peer))


@memoized
def connect(device: int, peer: int) -> None:
    if can_access_peer(peer, device):
        # Access may be on already. After any other failure here, copies still arrive.
        with current(peer):
            attempt("hipDeviceEnablePeerAccess", device, 0)


def current_device() -> int:
    return int(ask("asking for the current GPU", "hipGetDevice", c_int))


class _Current:
    def __init__(self, device: int) -> None:
        self._device = device

    def __enter__(self) -> None:
        self._before = current_device()
        call("switching to a GPU", "hipSetDevice", self._device)

    def __exit__(self, *exception: object) -> None:
        attempt("hipSetDevice", self._before)


def current(device: int) -> _Current:
    return _Current(device)


def _named(stream: int) -> int:
    """The CUDA array interface calls the default stream 1, which older HIPs take for a pointer."""
    return 0 if stream == 1 else stream


def create_stream() -> int:
    return int(ask("creating a stream", "hipStreamCreateWithFlags", c_size_t, _NON_BLOCKING))


def destroy_stream(stream: int) -> None:
    attempt("hipStreamDestroy", stream)


class Event:
    def __init__(self, timed: bool = False) -> None:
        flags = 0 if timed else _UNTIMED
        self._handle = ask("creating an event", "hipEventCreateWithFlags", c_size_t, flags)

    def set(self, stream: int) -> None:
        call("recording an event", "hipEventRecord", self._handle, _named(stream))

    def hold_up(self, stream: int) -> None:
        call("ordering two streams", "hipStreamWaitEvent", _named(stream), self._handle, 0)

    def wait(self) -> None:
        call("waiting for the GPU", "hipEventSynchronize", self._handle)

    def has_passed(self) -> bool:
        if (status := attempt("hipEventQuery", self._handle)) != NOT_READY:
            check(status, "querying an event")
        return not status

    def seconds_since(self, earlier: "Event") -> float:
        ends = earlier._handle, self._handle
        return float(ask("timing the GPU", "hipEventElapsedTime", c_float, *ends)) / 1000

    def close(self) -> None:
        attempt("hipEventDestroy", self._handle)


def create_event(timed: bool = False) -> Event:
    return Event(timed)


def synchronize(stream: int) -> None:
    call("waiting for the GPU", "hipStreamSynchronize", _named(stream))


def finish(device: int, stream: int) -> None:
    with current(device):
        synchronize(stream)


def follow(device: int, stream: int, earlier: int) -> None:
    with current(device), closing(Event()) as event:
        event.set(earlier)
        event.hold_up(stream)


def trim(device: int) -> None:
    _native.free_retired_memory(device)
    with current(device):
        call("waiting for the GPU", "hipDeviceSynchronize")


def allocate_pinned(size: int) -> int:
    address = c_size_t()
    if (status := attempt("hipHostMalloc", byref(address), size, _PORTABLE)) == OUT_OF_MEMORY:
        raise MemoryError(f"the host cannot lock {size} bytes of memory")
    check(status, f"pinning {size} bytes")
    return address.value


def free_pinned(address: int) -> None:
    # In any other mode this would spoil a graph that is being captured, on whichever stream.
    mode = c_int(_RELAXED)
    attempt("hipThreadExchangeStreamCaptureMode", byref(mode))
    attempt("hipHostFree", address)
    attempt("hipThreadExchangeStreamCaptureMode", byref(mode))


def _pointer(address: int) -> _Pointer:
    found = _Pointer()
    return _Pointer() if attempt("hipPointerGetAttributes", byref(found), address) else found


def device_at(address: int) -> int | None:
    found = _pointer(address)
    return None if found.type == _UNREGISTERED else int(found.device)


def is_pinned(box: Box) -> bool:
    """A box with gaps goes through the pinned buffers, as pageable memory does."""
    if box.loops or _pointer(box.address).type != _PINNED:
        return False
    start, size = c_size_t(), c_size_t()
    attempt("hipMemGetAddressRange", byref(start), byref(size), box.address)
    return start.value <= box.address <= start.value + size.value - box.run


def copy(target: int, source: int, size: int) -> None:
    copy_async(target, source, size, 0)
    synchronize(0)


def copy_async(target: int, source: int, size: int, stream: int) -> None:
    action = f"copying {size} bytes"
    call(action, "hipMemcpyAsync", target, source, size, _ANY_DIRECTION, _named(stream))


def copy_box(box: Box, dense: int, stream: int, *, gathers: bool) -> None:
    ends = (dense, box.address) if gathers else (box.address, dense)
    copy_async(*ends, box.run, stream)
