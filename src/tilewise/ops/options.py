"""Checks of the arguments that are not arrays."""

import numbers
import operator
from typing import Any, SupportsInt, cast, get_args

import numpy as np

from tilewise.core.activation import ACTIVATIONS, Activation
from tilewise.core.dtypes import BOOL, DType, Kind
from tilewise.core.plan import Scalar
from tilewise.core.problem import Precision
from tilewise.core.residues import LARGEST_MODULUS
from tilewise.ops.registry import package_of

_PRECISIONS = get_args(Precision)


def check_precision(precision: Precision) -> Precision:
    if not isinstance(precision, str) or precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {_PRECISIONS}, not {precision!r}")
    return precision


def check_activation(activation: Activation | None) -> Activation | None:
    if activation is not None and not (isinstance(activation, str) and activation in ACTIVATIONS):
        raise ValueError(f"activation must be None or one of {ACTIVATIONS}, not {activation!r}")
    return activation


def parse_modulus(modulus: Any) -> int:
    if isinstance(modulus, bool) or not isinstance(modulus, numbers.Integral):
        raise TypeError(f"modulus must be an integer, not {type(modulus).__name__}")
    if not 2 <= (number := int(modulus)) <= LARGEST_MODULUS:
        raise ValueError(f"modulus must lie from 2 to 2⁶³, not {number}")
    return number


def parse_correction(correction: Any) -> float:
    if not isinstance(correction, numbers.Real):
        raise TypeError(f"correction must be a real number, not {type(correction).__name__}")
    if not abs(correction) <= 2**53:  # type: ignore[operator]
        raise ValueError(f"correction must lie from -2⁵³ to 2⁵³, not {correction}")
    return float(correction)


def _axis_number(axis: Any) -> int:
    if isinstance(axis, bool) or not (isinstance(axis, int) or hasattr(axis, "__index__")):
        raise TypeError(f"axis must be None, an integer or a tuple of integers, not {axis!r}")
    if abs(number := operator.index(axis)) >= 2**31:  # NumPy would raise OverflowError.
        raise np.exceptions.AxisError(f"axis {number} is out of bounds for any array")
    return number


def parse_axes(axis: Any) -> tuple[int, ...] | None:
    if axis is None:
        return None
    return tuple(map(_axis_number, axis if isinstance(axis, tuple) else (axis,)))


def parse_scalar(name: str, value: Any, result: DType) -> Scalar:
    """Read alpha or beta for a result of the given type."""
    if isinstance(value, numbers.Number):
        package_of(type(value))  # It refuses a subclass with arithmetic of its own.
    # Only plain arrays are unwrapped: the item of a masked one would pass for a number.
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0):
        if value.dtype.kind in "mM":  # Its `item()` could pass for an integer.
            raise TypeError(f"{name} must be a number, not {value.dtype}")
        value = value.item()
    if not isinstance(value, numbers.Complex):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if result.kind is Kind.COMPLEX:
        return complex(value)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={value} is complex, but the result is {result}")
    if result.kind is Kind.FLOAT:
        return complex(value)
    if value % 1 != 0:
        raise TypeError(f"{name}={value} is fractional, but the result is {result}")
    if result is BOOL and value not in (0, 1):
        raise TypeError(f"{name} must be 0 or 1 for a bool result, not {value}")
    return int(cast(SupportsInt, value)) % 2**64
