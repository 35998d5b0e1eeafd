"""Which `accelerate` block a product belongs to: now, or in a backward pass that runs later."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch._C import (
    _current_autograd_node,
    _dispatch_key_parse,
    _dispatch_tls_is_dispatch_key_included,
    _dispatch_tls_set_dispatch_key_included,
    _is_torch_function_enabled,
)

from tilewise.core.problem import Precision
from tilewise.frameworks.torch import promises
from tilewise.frameworks.torch.compiled import Rewriter
from tilewise.frameworks.torch.state import is_tf32_allowed
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.operation import Choice

KEY_NAMES = "TESTING_ONLY_GenericMode", "TESTING_ONLY_GenericWrapper"
"""Dispatch keys that PyTorch leaves unused. A block turns the first on for its thread.

No operator stops at the second. It is on while a block's precision overrules PyTorch's TF32
setting, since Dynamo compiles again, and so captures a new CUDA graph, when the keys change.
"""
KEY, OVERRULING_KEY = KEYS = tuple(map(_dispatch_key_parse, KEY_NAMES))

COUNTING = threading.Lock()  # Autograd has a thread for each GPU.


class Owner:
    precision: Precision | None
    calls: int
    """The products that tilewise has run for this context, forward and backward."""


Order = tuple[Owner, Precision, str | None]
"""For whom to run a product, and its precision and kernel."""


class Block(NamedTuple):
    owner: Owner | None  # None where no product is to be taken.
    allows_tf32: Callable[[], bool]
    is_backward: bool  # It was resumed for a custom Function's gradients.
    # A block does not reach into autograd's nodes, a subclass's methods or `kernel="vendor"`.
    place: tuple[Any, bool]
    rewriter: Rewriter | None
    outer: "Block | None"
    outer_keys: list[bool]


class _Thread(threading.local):
    block: Block | None = None


_thread = _Thread()


def current() -> Block | None:
    block = _thread.block
    is_here = block and block.place == (_current_autograd_node(), _is_torch_function_enabled())
    return block if is_here else None


def order() -> Order | None:
    """For a product that is called now. None leaves it to PyTorch."""
    block = current()
    if block is None or block.owner is None:
        node = _current_autograd_node()
        return None if node is None else node.metadata.get("tilewise")
    owner, (precision, kernel, _) = block.owner, CHOSEN.get()
    if owner.precision:
        precision = owner.precision
    elif precision == "full" and block.allows_tf32():
        precision = "fast"
    if block.rewriter and precision in promises.PRECISIONS:
        return (owner, precision, kernel) if promises.thread.is_in_listed_function else None
    return owner, precision, kernel


def claim(node: Any, order: Order) -> None:
    """Have the products of a node in autograd's graph taken, whenever it runs."""
    node.metadata["tilewise"] = order
    node.register_prehook(_turn_key_on)


def _turn_key_on(_: Any) -> None:
    _dispatch_tls_set_dispatch_key_included(KEY, True)  # Autograd turns it back after the node.


def enter(
    owner: Owner | None,
    allows_tf32: Callable[[], bool] = is_tf32_allowed,
    is_backward: bool = False,
    must_rewrite: bool = False,
) -> None:
    outer, named, rewriter = _thread.block, owner and owner.precision, None
    is_ordinary = named not in promises.PRECISIONS and CHOSEN.get() == Choice()
    if owner and (must_rewrite or not is_ordinary or (outer and outer.rewriter)):
        rewriter = Rewriter(owner.precision).__enter__()
    place = _current_autograd_node(), _is_torch_function_enabled()
    outer_keys = [_dispatch_tls_is_dispatch_key_included(key) for key in KEYS]
    _thread.block = Block(owner, allows_tf32, is_backward, place, rewriter, outer, outer_keys)
    _set_keys(owner is not None, named == ("full" if allows_tf32() else "fast"))


def leave() -> None:
    block = _thread.block
    assert block is not None
    _thread.block = block.outer
    _set_keys(*block.outer_keys)
    if block.rewriter:
        block.rewriter.__exit__(None, None, None)


def _set_keys(*are_on: bool) -> None:
    for key, is_on in zip(KEYS, are_on, strict=True):
        _dispatch_tls_set_dispatch_key_included(key, is_on)


def run_outside(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    enter(None)
    try:
        return function(*args, **kwargs)
    finally:
        leave()


def enter_again(must_rewrite: bool = False) -> Callable[[], None]:
    """Enter a copy of the current block, if that lacks a function mode and may need one now.

    Returns the function that leaves the copy.
    """
    block = current()
    if not block or not block.owner or block.rewriter:
        return lambda: None
    enter(block.owner, block.allows_tf32, block.is_backward, must_rewrite)
    return leave


@contextmanager
def follow_defaults() -> Iterator[None]:
    end = enter_again()
    try:
        yield
    finally:
        end()
