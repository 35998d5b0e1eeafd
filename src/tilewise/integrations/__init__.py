"""Calls that a framework must record before they run: for gradients, tracing or a task graph."""

from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Any

from numpy import ndarray

from tilewise.caching import memoized
from tilewise.ops.options import check_precision
from tilewise.ops.problem import Precision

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

    It has a function of each public name, which takes all arguments by position. PyTorch's compiler
    traces this function as far as a tensor takes it, so no cache may come before that.
    """
    for array in arrays:
        if type(array) is ndarray or array is None:
            continue
        if hasattr(array, "__torch_function__"):
            import tilewise.integrations.torch as for_torch

            return for_torch if for_torch.state.must_record(arrays) else None
        if integration := _integration_of(type(array)):
            return integration
    return None


def accelerate(*, precision: Precision | None = None) -> AbstractContextManager[Any]:
    """Send the matrix products of the PyTorch code in a `with` block through tilewise.

    Types, shapes, autocast and gradients stay as PyTorch has them, and what tilewise does not take
    is left to it. The context's attribute `calls` counts the products that were taken.

    Args:
        precision: As for `matmul`; the backward pass inherits it. By default it is "fast" where
            PyTorch is set to allow TF32, and else "full".
    """
    from tilewise.integrations.torch.accelerator import Accelerator

    return Accelerator(None if precision is None else check_precision(precision))
