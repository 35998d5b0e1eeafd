"""The kernels through which PyTorch's dispatcher hands over its products.

They stand at a key that is on only in a block, and that every other operator skips at no cost. It
comes before autograd. So a product that needs a gradient is passed on with a second key, at which
it arrives again once autograd has made its node.
"""

from threading import Lock
from typing import Any

import torch
from torch import DispatchKey
from torch.utils._python_dispatch import _get_current_dispatch_mode

from tilewise.frameworks.torch import blocks, state
from tilewise.frameworks.torch.advantage import is_ahead
from tilewise.frameworks.torch.products import PRODUCTS, Product
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.operation import Choice

_BELOW_AUTOGRAD = "CustomRNGKeyId"  # PyTorch has it for operators with a random generator.
_HARMLESS_KEYS = "AutogradCPU", "ADInplaceOrView", "Conjugate", "Negative", "BackendSelect"
_AUTOCAST = DispatchKey.AutocastCPU, DispatchKey.AutocastCUDA
_SINGLE_PRECISION = torch.float32, torch.complex64

# These are built from products, and are left to PyTorch whole.
_RECURRENT = "lstm", "gru", "rnn_tanh", "rnn_relu"
_LEFT_WHOLE = [
    "_scaled_dot_product_attention_math",
    *(f"{name}{form}" for name in _RECURRENT for form in (".input", ".data", "_cell")),
]

_libraries = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_routes: dict[int, tuple[Any, Any]] = {}
_counting = Lock()  # Autograd has a thread for each GPU.


def _route(keys: Any) -> tuple[Any, Any]:
    """The keys that lead on to PyTorch's kernel; and to ours, if the tensors are ordinary."""
    below = torch._C._dispatch_key_parse(_BELOW_AUTOGRAD)
    rest = theirs = keys.remove(blocks.KEY).remove(below)
    for name in _HARMLESS_KEYS:
        rest = rest.remove(getattr(DispatchKey, name))
    is_ordinary = rest.highestPriorityTypeId() in (DispatchKey.CPU, DispatchKey.CUDA)
    route = _routes[keys.raw_repr()] = theirs, theirs.add(below) if is_ordinary else None
    return route


def _is_first_compiled_run() -> bool:
    """It runs under a dispatch mode of PyTorch's, which looks only at custom operators."""
    return type(_get_current_dispatch_mode()).__name__ == "_AnalyzeCustomOpInputOutputMode"


def _order(a: Any, b: Any) -> tuple[blocks.Owner, Choice] | None:
    """For whom and how to run a product, or None to leave it."""
    block = blocks.current()
    if block is None or block.owner is None:
        return blocks.claim_on_running_node()
    owner, choice = block.owner, CHOSEN.get()
    precision, is_single = owner.precision or choice.precision, a.dtype in _SINGLE_PRECISION
    is_named = owner.precision is not None or precision != "full"
    if is_single and not is_named and a.is_cuda and block.allows_tf32[state.is_tf32_allowed()]:
        precision = "fast"
    # PyTorch would follow its own setting for float32, and not the precision that was named.
    is_asked_for = choice.kernel or precision in blocks.PROMISES_BITS or (is_named and is_single)
    if is_asked_for or is_ahead(a, b, is_single and precision == "fast"):
        return owner, choice if precision == choice.precision else Choice(precision, choice.kernel)
    return None


def _register_product(operator: Any, product: Product) -> None:
    redispatch = operator._handle.redispatch_boxed

    def run(order: tuple[blocks.Owner, Choice], args: Any, kwargs: Any) -> Any:
        owner, choice = order
        if choice.kernel == "vendor":  # Its own product would come back here.
            result = blocks.run_outside(product.run, choice, *args, **kwargs)
        else:
            result = product.run(choice, *args, **kwargs)
        if result is not None:
            with _counting:
                owner.calls += 1
        return result

    @state.outside_dynamo
    def above_autograd(keys: Any, *args: Any, **kwargs: Any) -> Any:
        theirs, ours = _routes.get(keys.raw_repr()) or _route(keys)
        if ours is None and not _is_first_compiled_run():
            if theirs.highestPriorityTypeId() in _AUTOCAST:  # It will make the call again.
                return redispatch(theirs, *args, **kwargs)
            return blocks.run_outside(redispatch, theirs, *args, **kwargs)
        order = _order(args[-2], args[-1])
        if not order or state.in_forward_mode():
            return redispatch(theirs, *args, **kwargs)
        if not state.needs_gradient((*args, kwargs.get("out"))):
            result = run(order, args, kwargs)
            return redispatch(theirs, *args, **kwargs) if result is None else result
        result = redispatch(ours or theirs, *args, **kwargs)
        if node := (result if result._base is None else result._base).grad_fn:
            blocks.claim(node, *order)
        return result

    def below_autograd(keys: Any, *args: Any, **kwargs: Any) -> Any:
        order = _order(args[-2], args[-1])
        with torch.no_grad():
            result = order and run(order, args, kwargs)
        return redispatch(_route(keys)[0], *args, **kwargs) if result is None else result

    _libraries[1].impl(operator, above_autograd, blocks.KEY_NAME, with_keyset=True)
    _libraries[1].impl(operator, below_autograd, _BELOW_AUTOGRAD, with_keyset=True)


def _register_left_whole(operator: Any) -> None:
    @state.outside_dynamo
    def outside_the_block(keys: Any, *args: Any, **kwargs: Any) -> Any:
        return blocks.run_outside(operator.redispatch, keys.remove(blocks.KEY), *args, **kwargs)

    _libraries[1].impl(operator, outside_the_block, blocks.KEY_NAME, with_keyset=True)


def _operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def register() -> None:
    _libraries[0].fallback(torch.library.fallthrough_kernel, blocks.KEY_NAME)
    # `torch.cond` and its kin are dispatched in Python, and have their own lists of keys to skip.
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(blocks.KEY)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(blocks.KEY)
    for name, product in PRODUCTS.items():
        _register_product(_operator(name), product)
    for name in _LEFT_WHOLE:
        _register_left_whole(_operator(name))
