"""Tells bare numbers from arrays with a meaning of their own: masks, units, fields or labels.

Reading only the memory of such an array would give a wrong result. docs/frameworks.md has the rule.
"""

import gc
import inspect
from collections.abc import Sequence
from types import BuiltinMethodType, MethodType
from typing import Any

from tilewise.core.caching import memoized

_HOOKS = "__array_ufunc__", "__array_function__", "__torch_dispatch__", "__torch_function__"
# In-place operators are left out, as ordinary subclasses override them to notice writes.
_ELEMENTWISE = "__add__", "__radd__", "__mul__", "__rmul__"
_PRODUCTS = "__matmul__", "__rmatmul__"
_SHARING = "__dlpack__", "__cuda_array_interface__"

# For error messages. From a method that marks a class, to what its arrays are and what to do.
_ADVICE = {
    "filled": ("masked arrays", ".filled(0), or for mean and var .filled(nan) with skip_nan"),
    "get_mask": ("masked arrays", ".to_tensor(0), or for mean and var nan with skip_nan"),
    "to_value": ("arrays with units", ".to_value(unit)"),
    "m_as": ("arrays with units", ".m_as(unit)"),
    "rescale": ("arrays with units", ".rescale(unit).magnitude"),
    "to_numpy": ("arrays with labels or missing values", ".to_numpy()"),
}


def _refusal(array_type: type, cause: str) -> TypeError:
    bare = "numpy.asarray"
    if hasattr(array_type, "as_subclass"):
        is_wrapper = cause.endswith("__torch_dispatch__")
        bare = "a plain torch.Tensor" if is_wrapper else ".as_subclass(torch.Tensor)"
    kind, way = next(
        (advice for method, advice in _ADVICE.items() if hasattr(array_type, method)),
        ("arrays with a meaning of their own", bare),
    )
    return TypeError(
        f"{kind} are not supported ({array_type.__module__}.{array_type.__name__} {cause}); "
        f"to pass bare numbers, use {way}"
    )


def _definition(array_type: type, name: str) -> Any:
    """The attribute as its class defines it. `getattr` would bind it, or ask the metaclass."""
    return next((vars(base)[name] for base in array_type.__mro__ if name in vars(base)), None)


@memoized
def _own_arithmetic(array_type: type, base: type) -> str | None:
    """The name of a hook or an operator that the class overrides, if any. Hooks come first."""
    # A sequence's + and * join and repeat it.
    for name in _HOOKS + (() if issubclass(base, Sequence) else _ELEMENTWISE) + _PRODUCTS:
        own = _definition(array_type, name)
        turned_off = own is None or getattr(own, "__name__", "").startswith("_disabled_torch")
        if own is not _definition(base, name) and not turned_off:
            return name
    return None


def check_subclass(array_type: type, base: type) -> None:
    """For a subclass of a class that holds bare numbers."""
    if method := _own_arithmetic(array_type, base):
        raise _refusal(array_type, f"has its own {method}")


def check_unknown_class(array_type: type) -> None:
    """Refuse a class with a hook such as `__array_ufunc__`, unless it follows the array API."""
    method = _own_arithmetic(array_type, object)
    if method in _HOOKS and not hasattr(array_type, "__array_namespace__"):
        raise _refusal(array_type, f"has its own {method}")


def _arrays_within(array: Any) -> list[Any]:
    """The arrays that an object holds. `gc` finds them in its dictionary, its slots or in C."""
    held = gc.get_referents(array)
    held += gc.get_referents(*(each for each in held if type(each) in (dict, list, tuple)))
    held += [each.__self__ for each in held if isinstance(each, MethodType | BuiltinMethodType)]
    return [
        each
        for each in held
        if type(each) is not type(array) and any(hasattr(type(each), way) for way in _SHARING)
    ]


def _namespace(array: Any) -> Any:
    return array.__array_namespace__() if hasattr(type(array), "__array_namespace__") else None


def _is_a_librarys_array(array: Any) -> bool:
    """Whether it is an array library's own array, whose operators have their usual meaning."""
    attributes = getattr(array, "__dict__", ())
    if not any(hasattr(type(array), way) or way in attributes for way in _SHARING):
        return False
    if "strides" in attributes:  # Then an array inside only keeps the memory alive.
        return True
    within, namespace = _arrays_within(array), _namespace(array)
    if namespace is None:
        return not within
    return all(_namespace(each) is not namespace for each in within)


def check_wrapper(array: Any) -> None:
    """For an object of an unknown class. Only the object shows what it holds."""
    array_type = type(array)
    # A transparent proxy has every operator, and claims the class of what it stands for.
    method = _own_arithmetic(array_type, object) if array.__class__ is array_type else None
    if method and not _is_a_librarys_array(array):
        raise _refusal(array_type, f"has its own {method}")
    for name in ("mask", "unit", "units"):
        value = getattr(array, name, None)
        if value is not None and not inspect.isroutine(value):
            raise _refusal(array.__class__, f"has .{name}")
    # Arrow's `__array__` turns a missing value into NaN. A table has no `null_count`.
    is_arrow = hasattr(array_type, "__arrow_c_array__") or hasattr(array_type, "__arrow_c_stream__")
    if is_arrow and hasattr(array_type, "__array__") and getattr(array, "null_count", True):
        raise _refusal(array_type, "may hold nulls")


def check_interface(array: Any) -> None:
    """NumPy's array interface has a place for a mask, which NumPy itself ignores."""
    if getattr(array, "__array_interface__", {}).get("mask") is not None:
        raise _refusal(type(array), "has a mask in its __array_interface__")
