"""`to_device` and `to_host`."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from tilewise.api.handover import untraced
from tilewise.api.quantization import Quantized
from tilewise.core.view import HOST
from tilewise.frameworks.device.array import DeviceArray
from tilewise.ops import backends
from tilewise.ops.copies import copy_to, copy_view
from tilewise.ops.registry import framework_of


@overload
def to_device(x: Quantized, device: Any = "cuda") -> Quantized: ...
@overload
def to_device(x: Any, device: Any = "cuda") -> DeviceArray: ...
def to_device(x: Any, device: Any = "cuda") -> Any:
    """Copy an array to a GPU, so that it can stay there between calls.

    Calls on the copy leave their results on that GPU. It has `shape`, `ndim`, `dtype`, `device` and
    `T`, and other libraries take it through DLPack or `__cuda_array_interface__`.

    Args:
        x: Any array that tilewise takes, with any strides. A `Quantized` gives a `Quantized`.
        device: "cuda:<index>"; or "cuda", for the GPU that holds `x`, or else the first.
    """
    return untraced(_by_parts, _to_device, x, device)


def _by_parts(copy: Callable[..., Any], x: Any, *options: Any) -> Any:
    if not isinstance(x, Quantized):
        return copy(x, *options)
    codes, scales, scheme = x._parts
    return x._of(copy(codes, *options), copy(scales, *options), scheme)


def _to_device(x: Any, device: Any) -> DeviceArray:
    framework = framework_of(type(x))
    source = framework.operand(x)
    index = backends.parse_device(device, (source.layout.device,))
    if index == HOST:
        raise ValueError("to_device copies to a GPU; to_host copies to the CPU")
    return DeviceArray(copy_view(source, framework, index))


@overload
def to_host(x: Quantized) -> Quantized: ...
@overload
def to_host(x: Any) -> np.ndarray[Any, Any]: ...
def to_host(x: Any) -> Any:
    """Copy any array that tilewise takes to a new NumPy array, once its values are ready.

    A `Quantized` gives a `Quantized` of NumPy's arrays.
    """
    return untraced(_by_parts, _to_host, x)


def _to_host(x: Any) -> Any:
    return copy_to(HOST, x).array
