"""Checks every element of a `mean` or a `var` against rational arithmetic."""

from fractions import Fraction

import numpy as np

from support.data import COMPLEXES, FLOAT8, INEXACT, assert_none, finfo, native
from support.sums import nearest, true_sums


def _true_values(name, x, axis, keepdims, correction, skip_nan):
    """The real and imaginary parts, or None where there is no result; and the mean of |x|."""
    x = native(x)
    with np.errstate(invalid="ignore"):
        missing = np.isnan(x) if x.dtype.name in INEXACT + FLOAT8 else np.zeros(x.shape, bool)
    x = np.where(missing, np.zeros((), x.dtype), x)
    counts = np.asarray((~missing).sum(axis, keepdims=keepdims))
    spoiled = np.asarray(missing.any(axis, keepdims=keepdims)) & (not skip_nan)
    real, imaginary, magnitude = true_sums("sum", [x], axis, keepdims)
    squares = true_sums("norm", [x], axis, keepdims)[0] if name == "var" else None
    values = np.full((*counts.shape, 3), None, object)
    for at in np.ndindex(counts.shape):
        n = int(counts[at])
        if spoiled[at] or n == 0 or n <= correction:
            continue
        re, im = Fraction(real[at]), Fraction(imaginary[at])
        if name == "mean":
            values[at] = re / n, im / n, Fraction(magnitude[at]) / n
        else:
            variance = (squares[at] - (re * re + im * im) / n) / (n - Fraction(correction))
            values[at] = variance, Fraction(0), variance
    return values


def assert_statistic(
    result, name, x, axis=None, *, keepdims=False, correction=0, skip_nan=False, precision="full"
):
    """For an operand without infinities. Exact results to the bit, and others within the bound."""
    result = native(result)
    values = _true_values(name, x, axis, keepdims, correction, skip_nan)
    assert result.shape == values.shape[:-1]
    real_type = finfo(result.dtype).dtype
    if precision != "full":
        share = Fraction(0)
    elif real_type == np.float64:
        share = Fraction(8 if name == "mean" else 16, 2**53)
    else:
        terms = np.size(x) // max(result.size, 1)
        share = Fraction(terms + 8, 2**53) if name == "mean" else Fraction(1, 2**25)
    underflow = Fraction(4 * (name == "var" and precision == "full"), 2**1074)
    parts = [result.real, result.imag] if result.dtype.name in COMPLEXES else [result]
    for part, got in enumerate(parts):
        got = np.asarray(got).astype(np.float64)
        low, high = np.full((2, *got.shape), np.nan)
        low, high = np.asarray(low), np.asarray(high)
        for at in np.ndindex(got.shape):
            if (true := values[at][part]) is not None:
                slack = values[at][2] * share + underflow
                low[at], high[at] = (nearest(true + way * slack, real_type) for way in (-1, 1))
        right = ((low <= got) & (got <= high)) | (np.isnan(low) & np.isnan(got))
        assert_none(~right, got, low, "are outside the bound")
