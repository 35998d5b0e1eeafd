"""What is in force around a call. Dynamo can trace all of it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch._C import _is_torch_function_mode_enabled as _has_function_mode
from torch._C._dynamo import eval_frame
from torch._C._functorch import TransformType
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter as current_transform
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from tilewise.core import dtypes
from tilewise.ops.defaults import resolve

PLAIN_CLASSES = torch.Tensor, torch.nn.Parameter
TYPES = {getattr(torch, dtype.name) for dtype in dtypes.ALL}
FLOAT8_TYPES = tuple(getattr(torch, dtype.name) for dtype in dtypes.FLOAT8)

Function = TypeVar("Function", bound=Callable[..., Any])


def __getattr__(name: str) -> Any:
    """`choice` is that of `defaults`, and `allows_tf32` is PyTorch's setting.

    Dynamo cannot read a context variable. But it reads a module's attribute, checks it before each
    call of the compiled code, and compiles again if it has changed.
    """
    if name == "allows_tf32":
        return is_tf32_allowed()
    if name == "choice":
        return tuple(resolve(None, None))
    raise AttributeError(name)


def is_tf32_allowed() -> bool:
    try:  # The older setting shows in this one too, and may not be read once this is set.
        return bool(torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")
    except AttributeError:  # Before PyTorch 2.9.
        return bool(torch.backends.cuda.matmul.allow_tf32)


def outside_dynamo(function: Function) -> Function:
    """Where PyTorch runs it eagerly, Dynamo does not try to compile it or what it calls.

    Unlike `torch.compiler.disable`, this does not import Dynamo, and costs nothing in a call.
    """
    if hasattr(eval_frame, "set_code_exec_strategy"):  # From PyTorch 2.7.
        skip = eval_frame._FrameAction.SKIP
        eval_frame.set_code_exec_strategy(
            function.__code__, eval_frame._FrameExecStrategy(skip, skip)
        )
    return function


def are_plain_and_alike(first: Any, *others: Any) -> bool:
    """Dense tensors of one type that we have, on one device. Any but the first may be None."""
    for tensor in (first, *others):
        if tensor is not None and not (
            type(tensor) in PLAIN_CLASSES
            and tensor.layout is torch.strided
            and not tensor.is_nested
            and tensor.dtype is first.dtype
            and tensor.device == first.device
        ):
            return False
    return first.dtype in TYPES and (first.is_cuda or first.is_cpu)


def is_traced() -> bool:
    """Whether a tracer or a dispatch mode is watching. It must be shown an operator."""
    return bool(is_dynamo_compiling() or _len_torch_dispatch_stack())


def in_forward_mode() -> bool:
    level: int = forward_ad._current_level
    return level >= 0


def is_transformed() -> bool:
    return in_forward_mode() or _are_functorch_transforms_active()


def suits_an_operator() -> bool:
    """An operator has rules for `backward` and `vmap` alone, and would drop a tangent silently."""
    if not is_transformed():
        return True
    return not in_forward_mode() and current_transform().key() == TransformType.Vmap


def needs_gradient(arrays: Sequence[Any]) -> bool:
    if torch.is_grad_enabled():
        for array in arrays:
            if getattr(array, "requires_grad", False):
                return True
    return False


def must_record(arrays: Sequence[Any]) -> bool:
    """Whether PyTorch must see the call. It repeats the tests above inline, for speed.

    A function mode counts, as it would otherwise be called for each attribute that is read.
    """
    return bool(
        is_dynamo_compiling()
        or _len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
        or _has_function_mode()
        or needs_gradient(arrays)
    )
