"""The adapter. native/python/torch.cpp does the same for plain tensors, without Python."""

from functools import cache, lru_cache
from typing import Any

import torch
from torch._C import (
    _get_dispatch_mode,
    _is_tracing,
    _len_torch_dispatch_stack,
    _TorchDispatchModeKey,
)
from torch.autograd import forward_ad

from tilewise.core import dtypes, platforms
from tilewise.core.dtypes import DType, Kind
from tilewise.core.numpy_types import parse_dtype
from tilewise.core.view import HOST, MAX_ALIGNMENT, Encoding, Layout, View, device_name, new_tuple
from tilewise.frameworks.torch import native
from tilewise.ops.framework import Framework

NO_GRADIENT = (
    "a tensor requires a gradient, which only the functions that return a new array "
    "compute, and only without out=; pass tensor.detach(), or call under torch.no_grad()"
)

_TORCH_DTYPES = {dtype: getattr(torch, dtype.name) for dtype in dtypes.BY_CODE}


@cache
def _torch_device(device: int) -> Any:
    return torch.device(device_name(device))


def device_number(device: Any) -> int:
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"tensors on the device '{device}' are not supported")
    if device.type == "cpu":
        return HOST
    # A build for ROCm also calls its devices "cuda".
    platform = platforms.ROCM if torch.version.hip else platforms.CUDA
    platforms.require(platform, "this build of PyTorch", ValueError)
    return int(device.index)


@lru_cache(maxsize=4096)
def _layout(
    shape: tuple[int, ...],
    steps: tuple[int, ...],
    dtype: Any,
    conjugated: bool,
    negated: bool,
    device: Any,
    alignment: int,
) -> Layout:
    """From a tensor's attributes as PyTorch gives them, so that known ones cost one look-up."""
    encoding = Encoding(parse_dtype(dtype), conjugated=conjugated, negated=negated)
    strides = tuple(step * encoding.dtype.itemsize for step in steps)
    return Layout(tuple(shape), strides, encoding, device_number(device), alignment)


def _refuse_tracing() -> None:
    """A trace would record the allocation of the result, but not the kernel that fills it."""
    if _is_tracing() or (
        _len_torch_dispatch_stack() and _get_dispatch_mode(_TorchDispatchModeKey.PROXY) is not None
    ):
        raise TypeError("this call of tilewise cannot be traced, as its kernel would go unrecorded")


def _address(tensor: Any) -> int:
    try:
        pointer: int = tensor.data_ptr()
    except RuntimeError:
        pointer = 0
    if not pointer and tensor.numel():
        device_number(tensor.device)  # A device without memory is the better cause to name.
        raise TypeError(
            f"this {type(tensor).__name__} has no memory of its own "
            "(it is a wrapper, or is being traced or transformed)"
        )
    return pointer


def _view(tensor: Any) -> View:
    if tensor.is_nested:
        raise TypeError("nested tensors are not supported")
    if tensor.layout is not torch.strided:
        raise TypeError(f"sparse and opaque tensors are not supported (layout {tensor.layout})")
    if (tensor.requires_grad and torch.is_grad_enabled()) or (
        forward_ad._current_level >= 0
        and torch._C._is_fwd_grad_enabled()  # Inside an operator, asking for a tangent fails.
        and forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise ValueError(NO_GRADIENT)
    pointer = _address(tensor)
    bits = pointer | MAX_ALIGNMENT
    layout = _layout(
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
        tensor.is_conj(),
        tensor.is_neg(),
        tensor.device,
        bits & -bits,
    )
    return new_tuple(View, (pointer, layout, tensor))


class TorchAdapter(Framework):
    name = "PyTorch"
    shuns_uint64 = True

    def operand(self, array: Any) -> View:
        _refuse_tracing()
        view = _view(array)
        encoding = view.layout.encoding
        if encoding.negated and encoding.dtype.kind <= Kind.INTEGER:
            # An integer's negation wraps in its own type, so it cannot follow the widening.
            return _view(array.resolve_neg())
        return view

    def output(self, array: Any, role: str) -> View:
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(f"{role} is read-only: it was made in inference mode; clone it first")
        return _view(array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> tuple[Any, int]:
        try:
            # PyTorch parses the size faster when it is passed by name.
            tensor = torch.empty(
                size=shape, dtype=_TORCH_DTYPES[dtype], device=_torch_device(device)
            )
        except RuntimeError as error:
            if "memory" in str(error) or "overflow" in str(error):
                raise MemoryError(
                    f"{device_name(device)} has no room for {dtype} of shape {shape}"
                ) from error
            raise
        return tensor, _address(tensor)

    def restrided(self, fresh: Any, strides: tuple[int, ...]) -> Any:
        # A view could not be changed in place once autograd has recorded it.
        return fresh.as_strided_(fresh.shape, [stride // fresh.itemsize for stride in strides])

    def copy(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def mark_written(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def stream(self, device: int) -> int:
        # torch.cuda.current_stream() builds an object, and takes longer than a launch.
        handle: int = torch._C._cuda_getCurrentRawStream(device)
        return handle


FRAMEWORK = TorchAdapter()
native.register(FRAMEWORK)
