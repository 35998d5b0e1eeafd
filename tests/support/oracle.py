"""Checks every element of a product: integers exactly, and floats within the documented bound."""

import math

import numpy as np

from support.data import COMPLEXES, INEXACT, assert_none, assert_same_bits, finfo, native
from support.reference import accumulator_of, as_matrices, components
from support.rounding import round_to

_MOST_STEPS_WITHOUT_BLAS = 1 << 20


def _is_small(a, b):
    return max(a.size * b.shape[-1], b.size * a.shape[-2]) <= _MOST_STEPS_WITHOUT_BLAS


def _wrapping_product(a, b):
    """Modulo 2⁶⁴. Large ones go through float64, in pieces so short that it makes no error."""
    depth = a.shape[-1]
    if _is_small(a, b) or depth > 1 << 21:
        return a.astype(np.uint64) @ b.astype(np.uint64)

    def limbs(x):
        """16 bits each. The top one keeps the sign."""
        if x.itemsize <= 2:
            return [x.astype(np.float64)]
        *lower, top = (x >> shift for shift in range(0, 8 * x.itemsize, 16))
        return [limb.astype(np.float64) for limb in (*(low & 0xFFFF for low in lower), top)]

    right = limbs(b)
    return sum(
        (x @ y).astype(np.int64).view(np.uint64) << np.uint64(16 * (i + j))
        for i, x in enumerate(limbs(a))
        for j, y in enumerate(right[: 4 - i])
    )


def integer_product(a, b, dtype, *, alpha=1, beta=0, c=None):
    """The exact result for an integer or bool type."""
    a, b, dropped = as_matrices(a, b)
    total = _wrapping_product(a, b) * np.uint64(int(alpha) % 2**64)
    if beta != 0:
        old = np.expand_dims(native(c), dropped).astype(np.uint64)
        total = total + old * np.uint64(int(beta) % 2**64)
    return total.astype(np.dtype(dtype).name).squeeze(dropped)


def _wide_product(a, b):
    """Of finite real matrices, with far less error than their accumulator makes."""
    if a.dtype == np.float64 or _is_small(a, b):
        return a @ b
    # The leading bits of each row and column multiply without error, and the rest is small.
    bits = (53 - math.ceil(math.log2(a.shape[-1]))) // 2

    def split(x, axis):
        unit = np.ldexp(x.dtype.type(1), np.frexp(abs(x).max(axis, keepdims=True))[1] - bits)
        high = np.trunc(x / unit) * unit
        return high.astype(np.float64), (x - high).astype(np.float64)

    (a_high, a_low), (b_high, b_low) = split(a, -1), split(b, -2)
    return (a_high @ b_high).astype(a.dtype) + (a_high @ b_low + a_low @ (b_high + b_low))


def _product_of_signs(a, b):
    """Has the infinities and NaNs of a @ b. A BLAS may skip zeros, so none is used."""
    a, b = (np.where(np.isfinite(x), np.sign(x), x).astype(np.float32) for x in (a, b))
    return np.einsum("...ik,...kj->...ij", a, b)


def _multiply(x, y, times=np.multiply):
    """Real or complex, as lists of components."""
    if len(x) == 1:
        return [times(x[0], y[0])]
    return [times(x[0], y[0]) - times(x[1], y[1]), times(x[0], y[1]) + times(x[1], y[0])]


def _finite(parts):
    return [np.where(np.isfinite(part), part, 0) for part in parts]


def _modulus(parts):
    parts = _finite(parts)
    return abs(parts[0]) if len(parts) == 1 else np.hypot(*parts)


def _with_subnormals_raised(sizes, dtype):
    """Tensor cores give a subnormal the exponent of the smallest normal number."""
    least = float(finfo(dtype.name).smallest_normal) if dtype.name in INEXACT else 0
    return np.where(sizes > 0, np.maximum(sizes, least), 0)


def _true_product(left, right):
    total = _multiply(_finite(left), _finite(right), _wide_product)
    if all(np.isfinite(part).all() for part in left + right):
        return total
    special = _multiply(left, right, _product_of_signs)
    return [np.where(np.isfinite(s), t, s) for s, t in zip(special, total, strict=True)]


@np.errstate(all="ignore")
def _assert_within_bound(result, a, b, alpha, beta, c, precision, matrix_units, allowance):
    a, b, dropped = as_matrices(a, b)
    if alpha == 0:
        a, b = a[..., :0], b[..., :0, :]
    accumulator = accumulator_of(a.dtype, b.dtype, result.dtype)
    wide = np.float64 if accumulator == np.float32 else np.longdouble
    count = 2 if result.dtype.name in COMPLEXES else 1
    operand_types = {a.dtype.name, b.dtype.name}

    unit = float(finfo(accumulator).eps) / 2 * count**2
    if matrix_units and operand_types <= {"float16", "bfloat16"}:
        unit *= 2
    relative = (a.shape[-1] + 8) * unit + allowance
    if precision == "fast" and operand_types & {"float32", "complex64"}:
        relative += 2.0**-9
    underflow = count * wide(finfo(accumulator).smallest_subnormal)

    def scalar(value):
        return [part.astype(wide) for part in components(complex(value), accumulator, count)]

    left, right = components(a, wide, count), components(b, wide, count)
    exact = _true_product(left, right)
    sizes = [_modulus(parts).astype(np.float64) for parts in (left, right)]
    if matrix_units and a.dtype.itemsize <= 2 and b.dtype.itemsize <= 2:
        sizes = list(map(_with_subnormals_raised, sizes, (a.dtype, b.dtype)))
    scale = sizes[0] @ sizes[1]
    slack = relative * scale.astype(wide) + a.shape[-1] * underflow / 2
    if alpha is not None:
        exact = _multiply(scalar(alpha), exact)
        slack = slack * _modulus(scalar(alpha)) + underflow
    if beta != 0:
        addend = _multiply(scalar(beta), components(np.expand_dims(c, dropped), wide, count))
        exact = [x + y for x, y in zip(exact, addend, strict=True)]
        slack = slack + 2 * unit * _modulus(addend) + underflow

    real_type = finfo(result.dtype).dtype
    for got, true in zip(components(result, np.float64, count), exact, strict=True):
        # Rounding keeps order, so it takes the ends of the interval to the ends of what is allowed.
        low, high = (
            round_to(end, real_type).astype(np.float64).squeeze(dropped)
            for end in (true - slack, true + slack)
        )
        true = true.squeeze(dropped)
        assert got.shape == true.shape
        right_here = np.where(np.isnan(true), np.isnan(got), (low <= got) & (got <= high))
        assert_none(~right_here, got, true, "are outside the bound")


def assert_product(
    result, a, b, *, alpha=None, beta=0, c=None, precision="full", matrix_units=False, allowance=0
):
    """Check NumPy's copy of a result of `matmul`; or, given `alpha`, of `gemm` on the old `c`.

    The type that `result` has sets the bound. No partial sum may overflow the accumulator.
    An `allowance` adds that multiple of |A|·|B| to it.
    """
    result = native(result)
    if result.dtype.name in INEXACT:
        _assert_within_bound(result, a, b, alpha, beta, c, precision, matrix_units, allowance)
    else:
        alpha = 1 if alpha is None else alpha
        assert_same_bits(result, integer_product(a, b, result.dtype, alpha=alpha, beta=beta, c=c))
