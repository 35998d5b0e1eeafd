"""Checks every element of a `sum`, `vecdot` or `norm` against rational arithmetic."""

import math
from fractions import Fraction

import numpy as np

from support.data import COMPLEXES, FLOAT8, INEXACT, assert_none, assert_same_bits, finfo, native


def _integers(values):
    """Python integers for the real and the imaginary parts, and the unit that they count."""
    values = native(values)
    if values.dtype.name not in INEXACT + FLOAT8:
        real = values.astype(np.uint8 if values.dtype == bool else values.dtype).astype(object)
        return real, 0, Fraction(1)
    if values.dtype.name not in COMPLEXES:
        values = values.astype(np.float64)
    parts = np.stack([values.real, values.imag]).astype(np.float64)
    mantissas, exponents = np.frexp(parts)
    lowest = int(exponents.min(initial=0))
    whole = np.ldexp(mantissas, 53).astype(np.int64).astype(object) << (exponents - lowest)
    return whole[0], whole[1] if values.dtype.name in COMPLEXES else 0, Fraction(2) ** (lowest - 53)


def true_sums(name, operands, axis, keepdims=False):
    """For finite operands of one rank: the real parts, the imaginary parts, and Σ|term|."""
    xr, xi, x_unit = _integers(operands[0])
    yr, yi, y_unit = (1, 0, 1) if name == "sum" else _integers(operands[-1])
    if name == "sum":
        terms = xr, xi, abs(xr) + abs(xi)
    else:
        terms = xr * yr + xi * yi, xr * yi - xi * yr, (abs(xr) + abs(xi)) * (abs(yr) + abs(yi))
    shape = np.broadcast_shapes(*(np.shape(operand) for operand in operands))
    sums = (
        np.broadcast_to(np.asarray(t, object), shape).sum(axis, keepdims=keepdims) for t in terms
    )
    return [np.asarray(np.asarray(total, object) * (x_unit * y_unit), object) for total in sums]


def nearest(value, dtype, root=False):
    """A Fraction, or its square root, rounded to a real type with ties to even; as a float."""
    if value == 0:
        return 0.0
    info, size = finfo(dtype), abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent // 2 if root else exponent, info.minexp) - info.nmant)
    if root:
        halves = math.isqrt(math.floor(4 * size / unit**2))
        inexact = (halves * unit) ** 2 != 4 * size
        size = (Fraction(halves, 2) + Fraction(inexact, 4)) * unit
    rounded = round(size / unit) * unit
    size = math.inf if rounded >= 2**info.maxexp else float(rounded)
    return -size if value < 0 else size


def _rounded(values, dtype, root):
    return np.array([nearest(value, dtype, root) for value in values.flat]).reshape(values.shape)


def assert_reduction(result, name, operands, axis, *, keepdims=False, squared=False, exact=False):
    """Integers and exact results to the bit; others within the documented bound."""
    result = native(result)
    real, imaginary, magnitude = true_sums(name, operands, axis, keepdims)
    assert result.shape == real.shape
    if result.dtype.name not in INEXACT:
        wrapped = np.array([int(value) % 2**64 for value in real.flat], np.uint64)
        return assert_same_bits(result, wrapped.reshape(real.shape).astype(result.dtype))

    root = name == "norm" and not squared
    real_type = finfo(result.dtype).dtype
    is_complex = result.dtype.name in COMPLEXES
    parts = [(result.real, real), (result.imag, imaginary)] if is_complex else [(result, real)]
    terms = max(operand.size for operand in operands) // max(result.size, 1)
    slack = magnitude * Fraction(8 if real_type == np.float64 else 8 + terms, 2**53)
    if name == "vecdot":
        slack = slack + Fraction(terms, 2**1074)
    for got, true in parts:
        if exact:
            with np.errstate(over="ignore"):
                assert_same_bits(got, _rounded(true, real_type, root).astype(real_type))
            continue
        # Rounding keeps order, so it takes the ends of the interval to the ends of what is allowed.
        low, high = (
            _rounded(np.asarray(end), real_type, root) for end in (true - slack, true + slack)
        )
        got = np.asarray(got).astype(np.float64)
        assert_none(~((low <= got) & (got <= high)), got, low, "are outside the bound")
