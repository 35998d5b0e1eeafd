"""Runs a custom Function's backward, and what `checkpoint` repeats, in their forward's block.

PyTorch has no hook for either, so this wraps the two classes that hold them.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

from torch.autograd.function import BackwardCFunction
from torch.utils.checkpoint import CheckpointFunction, _CheckpointFrame

from tilewise.frameworks.torch import blocks, state
from tilewise.ops.defaults import CHOSEN, using
from tilewise.ops.operation import Choice


class _Forward(NamedTuple):
    """What decided the path of a forward pass."""

    owner: blocks.Owner | None
    defaults: Choice
    allowed_tf32: bool
    is_backward: bool  # What is resumed computes gradients, and repeats no forward pass.

    @classmethod
    def now(cls, is_repeated: bool) -> "_Forward | None":
        if not (block := blocks.current()):
            return None
        is_backward = block.is_backward or not is_repeated
        return cls(block.owner, CHOSEN.get(), block.allows_tf32(), is_backward)

    def resume(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # The function may set TF32 for some of its products. A change since then does not count.
        is_unchanged = state.is_tf32_allowed() == self.allowed_tf32
        allows_tf32 = state.is_tf32_allowed if is_unchanged else lambda: self.allowed_tf32
        with using(self.defaults):
            blocks.enter(self.owner, allows_tf32, self.is_backward)
            try:
                return function(*args, **kwargs)
            finally:
                blocks.leave()


@state.outside_dynamo
def _start_function(ctx: Any) -> None:
    if forward := _Forward.now(is_repeated=isinstance(ctx, CheckpointFunction._backward_cls)):
        ctx._tilewise_forward = forward


def _resuming(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def resumed(ctx: Any, *gradients: Any) -> Any:
        forward = vars(ctx).get("_tilewise_forward")
        return forward.resume(apply, ctx, *gradients) if forward else apply(ctx, *gradients)

    return resumed


_start_frame = _CheckpointFrame.__init__


@state.outside_dynamo
def _start_checkpoint(frame: Any, recompute: Any, *args: Any, **kwargs: Any) -> None:
    # Even outside a block, as the node that asks for the recomputation may be a claimed one.
    forward = _Forward.now(is_repeated=True)
    run = forward.resume if forward else blocks.run_outside
    _start_frame(frame, partial(run, recompute), *args, **kwargs)


def follow() -> None:
    _CheckpointFrame.__init__ = _start_checkpoint
    BackwardCFunction.__init__ = _start_function
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        setattr(BackwardCFunction, name, _resuming(getattr(BackwardCFunction, name)))
