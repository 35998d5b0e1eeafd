"""The few CUDA driver calls that tilewise makes, with failures as exceptions."""

import ctypes
import weakref
from functools import cache
from typing import Any

from cuda.bindings import driver as cuda

from tilewise.errors import DeviceError
from tilewise.gpu.card import Card, best_tier


def checked(reply: tuple[Any, ...], action: str) -> Any:
    status = reply[0]
    if not status:
        return reply[-1]
    if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"the GPU ran out of memory while {action}")
    raise DeviceError(f"{status.name} while {action}")


@cache
def device_count() -> int:
    try:
        checked(cuda.cuInit(0), "starting CUDA")
    except RuntimeError as error:
        raise DeviceError(
            f"no usable NVIDIA GPU ({error}); install NVIDIA's driver, "
            "and see that nvidia-smi lists a card and CUDA_VISIBLE_DEVICES does not hide it"
        ) from error
    return int(checked(cuda.cuDeviceGetCount(), "counting GPUs"))


def cuda_version() -> tuple[int, int]:
    """The newest CUDA that the driver runs."""
    major, rest = divmod(checked(cuda.cuDriverGetVersion(), "querying the driver"), 1000)
    return major, rest // 10


def _device(index: int) -> Any:
    return checked(cuda.cuDeviceGet(index), f"querying cuda:{index}")


def attribute(index: int, name: str) -> int:
    key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(cuda.cuDeviceGetAttribute(key, _device(index)), f"querying cuda:{index}"))


def can_access_peer(index: int, peer: int) -> bool:
    reply = cuda.cuDeviceCanAccessPeer(_device(index), _device(peer))
    return bool(checked(reply, f"querying cuda:{index}"))


@cache
def describe(index: int) -> Card:
    action, device = f"querying cuda:{index}", _device(index)
    major, minor = (attribute(index, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    capability = major, minor
    return Card(
        index=index,
        model=checked(cuda.cuDeviceGetName(128, device), action).partition(b"\0")[0].decode(),
        capability=capability,
        multiprocessors=attribute(index, "MULTIPROCESSOR_COUNT"),
        memory=int(checked(cuda.cuDeviceTotalMem(device), action)),
        shared_memory=attribute(index, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        tier=best_tier(capability),
    )


@cache
def primary_context(index: int) -> Any:
    device_count()
    return checked(cuda.cuDevicePrimaryCtxRetain(_device(index)), f"opening cuda:{index}")


def current_device() -> int:
    """The GPU whose context this thread has; the first if it has none."""
    status, device = cuda.cuCtxGetDevice()
    return 0 if status else int(device)


class Current:
    """Makes a GPU's primary context, which the frameworks share, current for a `with` block."""

    __slots__ = ("_context",)

    def __init__(self, index: int) -> None:
        self._context = primary_context(index)

    def is_needless(self) -> bool:
        """Whether this thread has the context already, as it has after a framework's work."""
        return bool(self._context == cuda.cuCtxGetCurrent()[1])

    def __enter__(self) -> None:
        checked(cuda.cuCtxPushCurrent(self._context), "switching to a GPU")

    def __exit__(self, *exception: object) -> None:
        cuda.cuCtxPopCurrent()


class _Function(cuda.CUfunction):  # type: ignore[misc]
    """Its code stays on the GPU for as long as it lives."""


def _unload(module: Any, device: int) -> None:
    with Current(device):
        cuda.cuCtxSynchronize()
        cuda.cuModuleUnload(module)


def load_function(cubin: bytes, name: str, shared_memory: int) -> Any:
    action = f"loading the kernel {name} (is the driver older than the CUDA packages?)"
    module = checked(cuda.cuModuleLoadData(cubin), action)
    function = checked(cuda.cuModuleGetFunction(module, name.encode()), action)
    if shared_memory:
        limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(cuda.cuFuncSetAttribute(function, limit, shared_memory), action)
    owned = _Function(int(function))
    weakref.finalize(owned, _unload, module, current_device()).atexit = False
    return owned


def is_capturing(stream: int) -> bool:
    """Whether work on this stream goes into a CUDA graph."""
    return bool(cuda.cuStreamIsCapturing(stream)[1])


def launch(
    function: Any, blocks: int, threads: int, shared_memory: int, stream: int, parameters: int
) -> None:
    """`parameters` is the address of an array of pointers to the kernel's arguments."""
    reply = cuda.cuLaunchKernel(
        function, blocks, 1, 1, threads, 1, 1, shared_memory, stream, parameters, 0
    )
    if reply[0]:
        checked(reply, "launching a kernel")


def encode_tensor_map(
    address: int,
    itemsize: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
) -> bytes:
    """A TMA descriptor with the 128-byte swizzle. The innermost axis is first, with no stride."""
    element = getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}")
    reply = cuda.cuTensorMapEncodeTiled(
        element,
        len(sizes),
        address,
        [cuda.cuuint64_t(size) for size in sizes],
        [cuda.cuuint64_t(stride) for stride in strides],
        [cuda.cuuint32_t(size) for size in box],
        [cuda.cuuint32_t(1)] * len(sizes),
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cuda.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    descriptor = checked(reply, "describing an array to the copy engine")
    return ctypes.string_at(descriptor.getPtr(), 128)


def create_pool(device: int, kept: int) -> Any:
    """A stream-ordered allocator that holds on to `kept` freed bytes."""
    properties = cuda.CUmemPoolProps()
    properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = device
    pool = checked(cuda.cuMemPoolCreate(properties), "creating a memory pool")
    keep_in_pool(pool, kept)
    return pool


def keep_in_pool(pool: Any, kept: int) -> None:
    threshold = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    checked(cuda.cuMemPoolSetAttribute(pool, threshold, cuda.cuuint64_t(kept)), "sizing a pool")


def trim_pool(pool: Any) -> None:
    checked(cuda.cuMemPoolTrimTo(pool, 0), "freeing memory")


def allocate(size: int, pool: Any, stream: int) -> int:
    reply = cuda.cuMemAllocFromPoolAsync(size, pool, stream)
    return int(checked(reply, f"allocating {size} bytes"))


def free(address: int, stream: int) -> None:
    # A failure here repeats an earlier one, which is the one to report.
    cuda.cuMemFreeAsync(address, stream)


def copy(target: int, source: int, size: int) -> None:
    """Between any two memories. Returns when the bytes have arrived."""
    checked(cuda.cuMemcpy(target, source, size), f"copying {size} bytes")
    synchronize(0)


def copy_async(target: int, source: int, size: int, stream: int) -> None:
    checked(cuda.cuMemcpyAsync(target, source, size, stream), f"copying {size} bytes")


def synchronize(stream: int) -> None:
    checked(cuda.cuStreamSynchronize(stream), "waiting for the GPU")


def synchronize_all() -> None:
    checked(cuda.cuCtxSynchronize(), "waiting for the GPU")
