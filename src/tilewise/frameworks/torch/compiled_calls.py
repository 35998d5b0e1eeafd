"""Turns on a block's function mode for as long as a compiled function runs.

Dynamo has a list of hooks for each such function, and ours must join those made earlier too.
"""

import sys
from collections.abc import Callable
from typing import Any

from tilewise.frameworks.torch import blocks


def _begin_call() -> Callable[[], None]:
    return blocks.enter_again(must_rewrite=True)


def _get_hooks(context: Any) -> Any:
    hooks = vars(context)["enter_exit_hooks"]
    if _begin_call not in hooks:
        hooks.append(_begin_call)
    return hooks


def _set_hooks(context: Any, hooks: Any) -> None:
    vars(context)["enter_exit_hooks"] = hooks


_HOOKS = property(_get_hooks, _set_hooks)


def _attach() -> bool:
    context_class = getattr(sys.modules.get("torch._dynamo.eval_frame"), "OptimizeContext", None)
    if context_class is not None:
        context_class.enter_exit_hooks = _HOOKS
    return context_class is not None


class _ImportWatcher:
    """An import hook that only notices when the program imports Dynamo, which takes seconds."""

    is_attached = False

    def find_spec(self, *_: Any, **__: Any) -> None:
        self.is_attached = self.is_attached or _attach()


def follow() -> None:
    if not _attach():
        sys.meta_path.insert(0, _ImportWatcher())
