"""Handles: a device, a stream and a workspace."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from tilewise import hardware
from tilewise.arrays.numpy_adapter import FRAMEWORK as NUMPY
from tilewise.arrays.view import HOST, device_name
from tilewise.blas.status import FAILURES, BlasError, Status, as_blas_error
from tilewise.errors import DeviceError

if TYPE_CHECKING:
    from tilewise.gpu.pool import Pool


class Site:
    """Where a handle's calls run: their Resources. It never changes, so threads may share it.

    Each call borrows its workspace from the pool, in the order of its stream. So none is ever in
    use on two streams or freed under queued work, and a captured graph gets one of its own.
    """

    __slots__ = ("_stream", "_stream_owner", "device", "pool")

    def __init__(self, device: int, pool: "Pool | None", stream: object) -> None:
        self.device, self.pool = device, pool
        self._stream, self._stream_owner = _raw_stream(stream), stream

    def stream(self, device: int) -> int:
        return self._stream

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        if self.pool is None:
            return NUMPY.workspace(size, device)
        return self.pool.borrow(size, self._stream)


class Handle:
    """What `create` returns. As a context manager, it is destroyed at the end of the block."""

    __module__ = "tilewise.blas"
    __slots__ = ("__weakref__", "_site")

    def __init__(self, device: Any = None) -> None:
        try:
            self._site: Site | None = _open(device)
        except DeviceError as error:
            raise BlasError(Status.NOT_INITIALIZED, str(error)) from error
        except FAILURES as error:
            raise as_blas_error(error) from error

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:<index>"."""
        return device_name(site_of(self).device)

    def __repr__(self) -> str:
        return f"<tilewise.blas.Handle {f'on {self.device}' if self._site else 'destroyed'}>"

    def __enter__(self) -> Self:
        site_of(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._site = None


def _open(device: Any) -> Site:
    index = hardware.parse_device("cuda" if device is None else device, ())
    hardware.backend(index)
    if index == HOST:
        return Site(HOST, None, None)
    from tilewise.gpu import driver, pool

    if device is None:
        index = driver.current_device()
        hardware.backend(index)
    return Site(index, pool.Pool(index), None)


def _raw_stream(stream: Any) -> int:
    if stream is None:
        return 0
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    # Streams of PyTorch and CuPy from before that protocol.
    raw = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(raw, Integral) or not 0 <= int(raw) < 2**64:
        raise BlasError(Status.INVALID_VALUE, f"{stream!r} is no CUDA stream, nor a handle of one")
    return int(raw)


def site_of(handle: Handle) -> Site:
    if not isinstance(handle, Handle):
        raise BlasError(Status.NOT_INITIALIZED, f"expected a handle, not {type(handle).__name__}")
    if (site := handle._site) is None:
        raise BlasError(Status.NOT_INITIALIZED, "the handle has been destroyed")
    return site


def create(device: Any = None) -> Handle:
    """Return a handle for "cpu", "cuda" or "cuda:<index>"; by default, for the current GPU."""
    return Handle(device)


def destroy(handle: Handle) -> None:
    """End a handle, without waiting. Its workspace is freed once its queued work is done."""
    site_of(handle)
    handle._site = None


def set_stream(handle: Handle, stream: Any) -> None:
    """Queue later calls on a stream: a raw handle, or a stream of PyTorch, CuPy or cuda.core.

    None or 0 is the default stream, which a new handle has. A CPU handle makes no use of it.
    """
    site = site_of(handle)
    handle._site = Site(site.device, site.pool, stream)


def get_stream(handle: Handle) -> int:
    """Return the raw handle of the stream that calls are queued on."""
    site = site_of(handle)
    return site.stream(site.device)
