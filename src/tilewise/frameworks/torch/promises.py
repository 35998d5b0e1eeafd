"""Which products a block takes if its precision promises bits, and where it rounds them.

Both are fixed for good: to take one more would change a program's bits.
The dispatcher cannot tell which function a product came from, so a function mode calls this.
"""

import math
import threading
from typing import Any

import torch

from tilewise.frameworks.torch import state
from tilewise.ops.shapes import broadcast

PRECISIONS = "reproducible", "exact"

_OPERATORS = (
    *("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "linear"),
    *(name + form for name in ("addmm", "baddbmm", "addmv") for form in ("", "_")),
    *("einsum", "tensordot", "linalg_multi_dot"),
)
FUNCTIONS = {
    *(name + form for name in _OPERATORS for form in ("", ".default")),
    *("__matmul__", "__rmatmul__", "multi_head_attention_forward"),
}


class _Thread(threading.local):
    is_in_listed_function = False


thread = _Thread()


def call_listed(function: Any, args: Any, kwargs: Any) -> Any:
    if args and getattr(args[0], "is_nested", False):  # PyTorch would go on to a dense product.
        return function(*args, **kwargs)
    if function is torch.nn.functional.linear and not _is_a_layer(*args, **kwargs):
        return function(*args, **kwargs)
    was_in_one, thread.is_in_listed_function = thread.is_in_listed_function, True
    try:
        if function is torch.nn.functional.linear and not kwargs and _needs_addmm(args):
            return _linear_by_addmm(*args)
        return function(*args, **kwargs)
    finally:
        thread.is_in_listed_function = was_in_one


def _is_a_layer(input: Any, weight: Any, bias: Any = None, *, out: Any = None) -> bool:
    """Whether this call of `linear` has the usual form, which alone is taken."""
    return bool(out is None and weight.ndim == 2 and (bias is None or bias.ndim <= input.ndim))


def _needs_addmm(args: Any) -> bool:
    """For many layouts PyTorch's `linear` adds its bias to a rounded product.

    Ours does so only where gradients, autocast or a tracer must follow PyTorch's steps.
    """
    if len(args) != 3 or args[2] is None:
        return False
    x, weight, bias = args
    if x.ndim in (0, 2) or state.needs_gradient(args):
        return False
    if x.ndim == 3 and bias.ndim == 1 and x.is_contiguous() and bias.is_contiguous():
        return False  # PyTorch calls `addmm` itself.
    is_watched = state.is_traced() or torch.jit.is_tracing() or torch._C._is_any_autocast_enabled()
    if is_watched or not state.are_plain_and_alike(*args):
        return False
    shape = (*x.shape[:-1], weight.shape[0])
    return bool(x.shape[-1] == weight.shape[1] and broadcast(bias.shape, shape) == shape)


def _linear_by_addmm(x: Any, weight: Any, bias: Any) -> Any:
    m, (n, k) = math.prod(x.shape[:-1]), weight.shape
    result = x.new_empty(*x.shape[:-1], n)
    if bias.ndim > 1:
        bias = bias.expand_as(result).reshape(m, n)
    torch.addmm(bias, x.reshape(m, k), weight.T, out=result.view(m, n))
    return result
