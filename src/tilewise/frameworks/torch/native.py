"""What native/python/torch.cpp calls, to do the adapter's work without Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from tilewise.core import _native, dtypes
from tilewise.ops.framework import Framework

_EmptyStrided = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Any]


class Calls(NamedTuple):
    """No function here is written in Python."""

    exchange_table: object
    tensor_classes: tuple[type, ...]
    option_classes: tuple[type, ...]
    watchers: tuple[Callable[[], object], ...]  # While any says yes, calls must be recorded ...
    forward_mode: object  # ... as they must while its `_current_level` is not negative.
    is_grad_enabled: Callable[[], bool]
    is_inference_mode_enabled: Callable[[], bool]
    increment_version: Callable[[tuple[Any]], None]
    dtypes: tuple[torch.dtype, ...]  # By tilewise's numbers.
    # Inductor's allocators take a third as long as `torch.empty`.
    empty_on_host: _EmptyStrided
    empty_on_gpu: _EmptyStrided  # On the current one.
    current_gpu: Callable[[], int] | None  # None in a build without GPUs.


def _calls() -> Calls:
    watchers = (
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
        torch._C._are_functorch_transforms_active,
        torch._C._is_tracing,
    )
    return Calls(
        torch.Tensor.__dlpack_c_exchange_api__,
        (torch.Tensor, torch.nn.Parameter),
        (torch.dtype, torch.device),
        watchers,
        forward_ad,
        torch.is_grad_enabled,
        torch.is_inference_mode_enabled,
        torch._C._increment_version,
        tuple(getattr(torch, dtype.name) for dtype in dtypes.BY_CODE),
        torch._C._dynamo.guards._empty_strided_cpu,
        torch._C._dynamo.guards._empty_strided_cuda,
        getattr(torch._C, "_cuda_getDevice", None),
    )


def register(adapter: Framework) -> None:
    """A PyTorch that lacks any of the calls keeps to the adapter."""
    try:
        calls = _calls()
    except AttributeError:
        return
    _native.read_torch_natively(adapter, calls)
