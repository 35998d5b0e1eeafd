"""Which `accelerate` block a product belongs to: now, or in a backward pass that runs later."""

import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import torch
from torch._C import (
    _current_autograd_node,
    _dispatch_tls_set_dispatch_key_included,
    _is_torch_function_enabled,
)
from torch.autograd.function import BackwardCFunction
from torch.utils.checkpoint import _CheckpointFrame

from tilewise.core.problem import Precision
from tilewise.frameworks.torch import state
from tilewise.frameworks.torch.compiled import Rewriter
from tilewise.ops.defaults import CHOSEN, using
from tilewise.ops.operation import Choice

KEY_NAME = "TESTING_ONLY_GenericMode"
"""A dispatch key that PyTorch leaves unused. A block turns it on for its thread."""
KEY = torch._C._dispatch_key_parse(KEY_NAME)

PROMISES_BITS = "reproducible", "exact"


class Owner:
    precision: Precision | None
    calls: int
    """The products that tilewise has run for this context, forward and backward."""


class Block(NamedTuple):
    owner: Owner | None  # None where no product is to be taken.
    place: tuple[Any, bool]
    rewriter: Rewriter | None
    allows_tf32: tuple[bool, bool]  # While PyTorch's setting is off, and while it is on.
    outer: "Block | None"


class _Thread(threading.local):
    block: Block | None = None


_thread = _Thread()


def _place() -> tuple[Any, bool]:
    """A block does not reach into autograd's nodes, a subclass's methods or `kernel="vendor"`."""
    return _current_autograd_node(), _is_torch_function_enabled()


def current() -> Block | None:
    block = _thread.block
    return block if block and block.owner and block.place == _place() else None


def enter(owner: Owner | None, allows_tf32: tuple[bool, bool] = (False, True)) -> None:
    outer, rewriter = _thread.block, None
    # Inductor makes loops of its own for some products, which would not have the promised bits.
    promises_bits = owner and (owner.precision or CHOSEN.get().precision) in PROMISES_BITS
    if owner and (promises_bits or (outer and outer.rewriter)):
        rewriter = Rewriter(owner.precision).__enter__()
    _thread.block = Block(owner, _place(), rewriter, allows_tf32, outer)
    _dispatch_tls_set_dispatch_key_included(KEY, owner is not None)


def leave() -> None:
    block = _thread.block
    assert block is not None
    outer = _thread.block = block.outer
    may_be_claimed = _current_autograd_node() is not None
    _dispatch_tls_set_dispatch_key_included(KEY, may_be_claimed or bool(outer and outer.owner))
    if block.rewriter:
        block.rewriter.__exit__(None, None, None)


def run_outside(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    enter(None)
    try:
        return function(*args, **kwargs)
    finally:
        leave()


def claim(node: Any, owner: Owner, choice: Choice) -> None:
    """Have the products of a node in autograd's graph taken, whenever it runs."""
    node.metadata[KEY_NAME] = owner, choice
    node.register_prehook(_turn_key_on)


def _turn_key_on(_: Any) -> None:
    _dispatch_tls_set_dispatch_key_included(KEY, True)  # Autograd turns it back after the node.


def claim_on_running_node() -> tuple[Owner, Choice] | None:
    node = _current_autograd_node()
    return None if node is None else node.metadata.get(KEY_NAME)


class _Moment(NamedTuple):
    """What decided the path of a forward pass."""

    owner: Owner | None
    defaults: Choice
    allowed_tf32: bool

    @classmethod
    def now(cls) -> "_Moment | None":
        block = current()
        return block and cls(block.owner, CHOSEN.get(), block.allows_tf32[state.is_tf32_allowed()])

    def resume(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # PyTorch's setting counts only where the function itself changes it.
        was = self.allowed_tf32
        with using(self.defaults):
            enter(self.owner, (False, was) if state.is_tf32_allowed() else (was, True))
            try:
                return function(*args, **kwargs)
            finally:
                leave()


def follow_recomputation() -> None:
    """Run a custom Function's backward, and what `checkpoint` repeats, in their forward's block.

    PyTorch has no hook for either, so this wraps the two classes that hold them.
    """

    @state.outside_dynamo
    def start_function(ctx: Any) -> None:
        if moment := _Moment.now():
            ctx._tilewise_moment = moment

    def resuming(apply: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(apply)
        def resumed(ctx: Any, *gradients: Any) -> Any:
            moment = vars(ctx).get("_tilewise_moment")
            return moment.resume(apply, ctx, *gradients) if moment else apply(ctx, *gradients)

        return resumed

    BackwardCFunction.__init__ = start_function
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        setattr(BackwardCFunction, name, resuming(getattr(BackwardCFunction, name)))

    start_frame = _CheckpointFrame.__init__

    @state.outside_dynamo
    def start_checkpoint(frame: Any, recompute: Any, *args: Any, **kwargs: Any) -> None:
        # Even outside a block, as the node that asks for the recomputation may be a claimed one.
        moment = _Moment.now()
        run = moment.resume if moment else run_outside
        start_frame(frame, partial(run, recompute), *args, **kwargs)

    _CheckpointFrame.__init__ = start_checkpoint
