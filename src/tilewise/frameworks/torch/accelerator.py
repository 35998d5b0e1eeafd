"""`accelerate`: the context that a program holds."""

from typing import Any, Self

from torch.compiler import is_dynamo_compiling

from tilewise.core.problem import Precision
from tilewise.frameworks.torch import blocks, compiled_calls, dispatch, recomputation, state
from tilewise.frameworks.torch.compiled import Rewriter
from tilewise.ops import defaults

dispatch.register()
recomputation.follow()
compiled_calls.follow()
defaults.FOLLOWERS.append(blocks.follow_defaults)


class Accelerator(blocks.Owner):
    def __init__(self, precision: Precision | None) -> None:
        self.precision, self.calls = precision, 0

    @state.outside_dynamo
    def __enter__(self) -> Self:
        if is_dynamo_compiling():
            Rewriter(self.precision).__enter__()
        else:
            blocks.enter(self)
        return self

    @state.outside_dynamo
    def __exit__(self, *error: Any) -> None:
        if is_dynamo_compiling():
            Rewriter(self.precision).__exit__(*error)
        else:
            blocks.leave()
