"""Calls that a framework must record before they run: for gradients, tracing or a task graph."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from numpy import ndarray

from tilewise.core.caching import memoized
from tilewise.ops.call import Call
from tilewise.ops.quantized import Coded

# An array class, as "<top-level package>.<name>", and the framework that takes all calls on it.
_INTEGRATIONS = {"dask.Array": "dask", "jax.Tracer": "jax", "jaxlib.ArrayImpl": "jax"}


@memoized
def _integration_of(array_type: type) -> ModuleType | None:
    for base in array_type.__mro__:
        if name := _INTEGRATIONS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return import_module(f"tilewise.frameworks.{name}.functions")
    return None


def integration_for(*arrays: Any) -> ModuleType | None:
    """The module that takes over a call on these arrays, or None if they can be read at once.

    It has a function of each public name, which takes all arguments by position. PyTorch's compiler
    traces this function as far as a tensor takes it, so no cache may come before that.
    """
    for array in arrays:
        if type(array) is ndarray or array is None:
            continue
        if isinstance(array, Coded) and type(array := array._parts[0]) is ndarray:
            continue
        if hasattr(array, "__torch_function__"):
            import tilewise.frameworks.torch.functions as for_torch

            return for_torch if for_torch.must_record(arrays) else None
        if integration := _integration_of(type(array)):
            return integration
    return None


def untraced(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it. Inside `torch.compile` that breaks the graph, as the executor cannot be traced."""
    # Dynamo may skip this frame and trace a later one, so it does not do to ask if it is tracing.
    if "torch._dynamo" in sys.modules:
        import tilewise.frameworks.torch.untraced as outside

        return outside.call(function, *arguments)
    return function(*arguments)


def _prepare_and_run(prepare: Callable[..., Call], *arguments: Any) -> Any:
    return prepare(*arguments).run()


def run(prepare: Callable[..., Call], *arguments: Any) -> Any:
    """For a call that no framework takes over. Returns the fresh result, or None."""
    return untraced(_prepare_and_run, prepare, *arguments)
