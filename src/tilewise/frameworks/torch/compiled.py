"""Puts tilewise's operator in the place of each product that Dynamo traces.

Inductor would write loops of its own for some, with other bits and, for integers, other types.
A function mode slows every operator, so an ordinary block has it only while compiled code runs.

The compiler fuses an addend with what follows, as it does for its own products.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilewise.core.numpy_types import parse_dtype
from tilewise.core.problem import Precision
from tilewise.frameworks.torch import operators, promises, state
from tilewise.frameworks.torch.request import Request

_PLAIN = ("matmul", "linalg_matmul", "__matmul__", "mm", "bmm", "mv", "dot")
_WITH_ADDEND = ("addmm", "baddbmm", "addmv")
_NAMES = (*_PLAIN, *_WITH_ADDEND, "linear")


class Rewriter(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, precision: Precision | None) -> None:
        super().__init__()
        self._precision = precision

    @state.outside_dynamo
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if not torch.compiler.is_dynamo_compiling():
            is_listed = name in promises.FUNCTIONS and types in ((), (torch.Tensor,))
            if is_listed and not state.is_transformed():
                return promises.call_listed(function, args, kwargs)
            return function(*args, **kwargs)
        usual = function(*args, **kwargs)
        if name not in _NAMES or state.is_transformed():
            return usual
        # Another library's operator may have the same name.
        for owner in (torch.Tensor, torch, torch.nn.functional, torch.linalg):
            if function is getattr(owner, "matmul" if name == "linalg_matmul" else name, None):
                return _replace(usual, name, args, kwargs, self._precision)
        return usual


def _operands(name: str, args: Any, kwargs: Any) -> list[Any]:
    """a, b and any addend; or nothing, for a call that is spelled in another way."""
    if name in _PLAIN and len(args) == 2 and not kwargs:
        return [*args]
    if name in _WITH_ADDEND and len(args) == 3 and all(key in ("alpha", "beta") for key in kwargs):
        return [args[1], args[2], args[0]]
    if name == "linear" and len(args) >= 2 and "out" not in kwargs:
        bias = args[2] if len(args) == 3 else kwargs.get("bias")
        return [args[0], args[1].t()] + ([] if bias is None else [bias])
    return []


def _replace(usual: Any, name: str, args: Any, kwargs: Any, named: Precision | None) -> Any:
    """`usual` is PyTorch's result. It gives the type and the errors, and is then dead code."""
    operands = _operands(name, args, kwargs)
    if not operands or not all(isinstance(each, torch.Tensor) for each in operands):
        return usual
    if torch.is_autocast_enabled(usual.device.type) and usual.is_floating_point():
        operands = [each.to(usual.dtype) for each in operands]
    if not state.are_plain_and_alike(usual, *operands):
        return usual
    a, b, *addends = operands
    alpha, beta = kwargs.get("alpha", 1), kwargs.get("beta", 1)
    numbers = (int, float, complex) if a.is_floating_point() or a.is_complex() else int
    if not (isinstance(alpha, numbers) and isinstance(beta, numbers)):
        return usual
    # A product that is scaled down, as attention's is, need not fit float16 before that.
    wide = alpha != 1 and a.dtype is torch.float16
    dtype = "float32" if wide else parse_dtype(a.dtype).name
    if alpha == 0:  # The operands must not be read, as they may hold NaN.
        a, b = a[..., :0], b[:0] if b.ndim == 1 else b[..., :0, :]
    precision, kernel, _ = state.choice
    precision = named or ("fast" if precision == "full" and state.allows_tf32 else precision)
    if precision == "exact" and addends and (a.is_floating_point() or a.is_complex()):
        raise RuntimeError(f"for floats, precision='exact' does not go with the addend of {name}")
    request = Request("matmul", None, False, dtype, None, precision, kernel, False)
    result = operators.recorded(request, a, b)
    if alpha != 1:
        result = result * alpha
    if addends and beta != 0:
        result = result.add(addends[0], alpha=beta)
    return result.to(a.dtype)
