"""Calls that a framework must record before they run: for gradients, tracing or a task graph."""

from importlib import import_module
from types import ModuleType
from typing import Any

from tilewise.caching import memoized

# An array class, as "<top-level package>.<name>", and the module that takes all calls on it.
_INTEGRATIONS = {"dask.Array": "dask", "jax.Tracer": "jax", "jaxlib.ArrayImpl": "jax"}


@memoized
def _integration_of(array_type: type) -> ModuleType | None:
    for base in array_type.__mro__:
        if name := _INTEGRATIONS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return import_module(f"{__name__}.{name}")
    return None


def integration_for(*arrays: Any) -> ModuleType | None:
    """The module that takes over a call on these arrays, or None if they can be read at once.

    It has a function of each public name, which takes all arguments by position.
    """
    for array in arrays:
        if integration := _integration_of(type(array)):
            return integration
    return None
