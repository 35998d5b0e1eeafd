"""The kernels through which PyTorch's dispatcher hands over its products.

They stand at a key that is on only in a block, and that every other operator skips at no cost. It
comes before autograd. So a product that needs a gradient is passed on with a second key, at which
it arrives again once autograd has made its node.
"""

from typing import Any

import torch
from torch._C import DispatchKey, _dispatch_key_parse, _set_grad_enabled, is_grad_enabled
from torch.utils._python_dispatch import _get_current_dispatch_mode

from tilewise.frameworks.torch import blocks, promises, state
from tilewise.frameworks.torch.products import PRODUCTS, AtenProduct

_ABOVE_AUTOGRAD = blocks.KEY_NAMES[0]
_BELOW_AUTOGRAD = "CustomRNGKeyId"  # PyTorch has it for operators with a random generator.
_HARMLESS_KEYS = "AutogradCPU", "ADInplaceOrView", "Conjugate", "Negative", "BackendSelect"
_AUTOCAST = DispatchKey.AutocastCPU, DispatchKey.AutocastCUDA

# These are built from products, and are left to PyTorch whole.
_LEFT_WHOLE = [
    "_scaled_dot_product_attention_math",
    *(name + form for name in ("lstm", "gru", "rnn_tanh", "rnn_relu") for form in ("", "_cell")),
    *("addbmm", "addbmm_", "_trilinear", "conv_tbc"),  # Loops over small products.
    # They turn TF32 off, in a way that Python cannot see.
    *("linalg_matrix_exp", "linalg_matrix_power", "matrix_power", "linalg_pinv"),
]

_all_operators, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_routes: dict[int, tuple[Any, Any]] = {}


def _route(keys: Any) -> tuple[Any, Any]:
    """The keys that lead on to PyTorch's kernel; and to ours, if the tensors are ordinary."""
    below = _dispatch_key_parse(_BELOW_AUTOGRAD)
    rest = theirs = keys.remove(blocks.KEY).remove(blocks.OVERRULING_KEY).remove(below)
    for name in _HARMLESS_KEYS:
        rest = rest.remove(getattr(DispatchKey, name))
    is_ordinary = rest.highestPriorityTypeId() in (DispatchKey.CPU, DispatchKey.CUDA)
    route = _routes[keys.raw_repr()] = theirs, theirs.add(below) if is_ordinary else None
    return route


def _is_first_compiled_run() -> bool:
    """PyTorch runs compiled code first under a dispatch mode that checks only custom operators."""
    return type(_get_current_dispatch_mode()).__name__ == "_AnalyzeCustomOpInputOutputMode"


def _register_product(operator: Any, product: AtenProduct) -> None:
    redispatch, run = operator._handle.redispatch_boxed, product.run

    @state.outside_dynamo
    def above_autograd(keys: Any, *args: Any, **kwargs: Any) -> Any:
        theirs, ours = _routes.get(keys.raw_repr()) or _route(keys)
        if ours is None and not _is_first_compiled_run():
            if theirs.highestPriorityTypeId() in _AUTOCAST:  # It will make the call again.
                return redispatch(theirs, *args, **kwargs)
            return blocks.run_outside(redispatch, theirs, *args, **kwargs)
        order = blocks.order()
        if order is None or state.in_forward_mode():
            return redispatch(theirs, *args, **kwargs)
        if not state.needs_gradient((*args, kwargs.get("out"))):
            result = run(order, args, **kwargs)
            return redispatch(theirs, *args, **kwargs) if result is None else result
        result = redispatch(ours or theirs, *args, **kwargs)
        if node := (result if result._base is None else result._base).grad_fn:
            blocks.claim(node, order)
        return result

    def below_autograd(keys: Any, *args: Any, **kwargs: Any) -> Any:
        order, was_enabled = blocks.order(), is_grad_enabled()
        _set_grad_enabled(False)  # `no_grad` takes as long as a small product.
        try:
            result = order and run(order, args, **kwargs)
        finally:
            _set_grad_enabled(was_enabled)
        return redispatch(_route(keys)[0], *args, **kwargs) if result is None else result

    _aten.impl(operator, above_autograd, _ABOVE_AUTOGRAD, with_keyset=True)
    _aten.impl(operator, below_autograd, _BELOW_AUTOGRAD, with_keyset=True)


def _register_left_whole(operator: Any) -> None:
    @state.outside_dynamo
    def outside_the_block(keys: Any, *args: Any, **kwargs: Any) -> Any:
        keys = keys.remove(blocks.KEY)
        # The promised bits of `nn.MultiheadAttention` include those of its unfused attention.
        if promises.thread.is_in_listed_function and not torch.is_inference_mode_enabled():
            return operator.redispatch(keys, *args, **kwargs)
        return blocks.run_outside(operator.redispatch, keys, *args, **kwargs)

    _aten.impl(operator, outside_the_block, _ABOVE_AUTOGRAD, with_keyset=True)


@state.outside_dynamo
def _addmm_activation(*args: Any, use_gelu: bool = False, **scalars: Any) -> Any:
    """The fast path of `nn.TransformerEncoderLayer` calls it."""
    result = torch.addmm(*args, **scalars)
    return torch.nn.functional.gelu(result) if use_gelu else result.relu_()


def register() -> None:
    for name, key in zip(blocks.KEY_NAMES, blocks.KEYS, strict=True):
        _all_operators.fallback(torch.library.fallthrough_kernel, name)
        # `torch.cond` and its kin are dispatched in Python, and have their own keys to skip.
        torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
        for operator in torch._ops._higher_order_ops.values():
            operator.fallthrough(key)
    for name, product in PRODUCTS.items():
        packet, _, overload = name.partition(".")
        _register_product(getattr(getattr(torch.ops.aten, packet), overload or "default"), product)
    for packet in (getattr(torch.ops.aten, name) for name in _LEFT_WHOLE):
        for overload in packet.overloads():
            _register_left_whole(getattr(packet, overload))
    _aten.impl("_addmm_activation", _addmm_activation, _ABOVE_AUTOGRAD)
