"""Correctly rounded conversions and fused multiply-adds, from plain IEEE operations."""

import math
from fractions import Fraction

import numpy as np

from support.data import finfo


@np.errstate(all="ignore")
def round_to(values, dtype):
    """Round real values once. A cast to a 16-bit type would pass through a wider one."""
    values = np.asarray(values)
    if np.dtype(dtype).itemsize == 2:
        info = finfo(dtype)
        last_place = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
        values = np.ldexp(np.rint(np.ldexp(values, -last_place)), last_place).astype(np.float32)
    return np.asarray(values).astype(dtype)


def _two_sum(x, y):
    """The rounded sum, and what the rounding lost."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def _add_to_odd(x, y):
    """An inexact sum takes its odd neighbour, so that a later, coarser rounding is right."""
    total, lost = _two_sum(x, y)
    moves = (lost != 0) & np.isfinite(total) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, lost)), total)


def _halves(x):
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def rational_fma(x, y, z):
    """For finite Python floats, with x·y nonzero."""
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _fma64(x, y, z):
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    product = x * y
    lost = ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low
    total, also_lost = _two_sum(z, product)
    result = total + _add_to_odd(also_lost, lost)

    x, y, z = np.broadcast_arrays(x, y, z)
    product_is_exact = (x == 0) | (y == 0) | ~np.isfinite(x) | ~np.isfinite(y)
    result = np.where(product_is_exact, product + z, np.where(np.isfinite(z), result, z))
    # The steps above are exact only far from overflow and underflow.
    extreme = np.any([abs(np.frexp(value)[1]) > 400 for value in (x, y, z)], axis=0)
    for place in map(tuple, np.argwhere(extreme & ~product_is_exact & np.isfinite(z))):
        result[place] = rational_fma(float(x[place]), float(y[place]), float(z[place]))
    return result


@np.errstate(all="ignore")
def fma(x, y, z):
    """x·y + z with one rounding, for arrays that are all float32 or all float64."""
    assert x.dtype == y.dtype == z.dtype
    if z.dtype == np.float64:
        return _fma64(x, y, z)
    return _add_to_odd(x.astype(np.float64) * y, z.astype(np.float64)).astype(np.float32)
