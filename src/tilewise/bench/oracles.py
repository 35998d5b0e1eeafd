"""Independent results, made by the data's own library, to which every element is compared."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from tilewise import Quantized
from tilewise.bench.cases import Work
from tilewise.bench.libraries import Library
from tilewise.core.activation import Activation
from tilewise.core.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, DType, Kind
from tilewise.core.numpy_types import numpy_dtype
from tilewise.ops.promotion import product_accumulator

_STEEPEST_SLOPE = 1.13  # Of any activation.


class Oracle(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def error(self, result: Any) -> float:
        """‖result − truth‖ / ‖truth‖ for floats; for integers, the share of wrong elements."""

    def count_wrong(self, result: Any) -> int: ...


def _limits(dtype: DType) -> Any:
    import ml_dtypes  # It can take a second to load, which no other command should pay.

    return ml_dtypes.finfo(numpy_dtype(dtype))


def _roundoff(dtype: DType) -> float:
    return float(_limits(dtype).eps) / 2


def _smallest(dtype: DType) -> float:
    return float(_limits(dtype).smallest_subnormal)


def _widen(library: Library, array: Any, like: DType) -> Any:
    return library.convert(array, COMPLEX128 if like.kind is Kind.COMPLEX else FLOAT64)


class _Close:
    """Floats: within a tolerance plus one rounding, with infinities and NaNs in the same places."""

    def __init__(self, library: Library, dtype: DType, truth: Any, tolerance: Any) -> None:
        self._library, self._dtype = library, dtype
        self._truth, self._tolerance = truth, tolerance
        self._finite = library.xp.isfinite(truth)
        self._all_finite = bool(self._finite.all())
        self.shape = tuple(truth.shape)

    def _norm(self, array: Any) -> float:
        if not self._all_finite:
            array = self._library.xp.where(self._finite, array, 0)
        return float(self._library.xp.linalg.norm(array.reshape(-1)))

    def error(self, result: Any) -> float:
        difference = _widen(self._library, result, self._dtype) - self._truth
        return self._norm(difference) / (self._norm(self._truth) or 1)

    def count_wrong(self, result: Any) -> int:
        xp, truth = self._library.xp, self._truth
        result = _widen(self._library, result, self._dtype)
        allowed = abs(truth)
        allowed += self._tolerance
        allowed *= _roundoff(self._dtype)
        allowed += self._tolerance + _smallest(self._dtype)
        right = abs(result - truth) <= allowed
        if not self._all_finite:
            same = (result == truth) | (xp.isnan(result) & xp.isnan(truth))
            right = xp.where(self._finite, right, same)
        return int(xp.count_nonzero(~right))


class _Equal:
    """Integers and bools: equal to a truth that is known modulo 2⁶⁴."""

    def __init__(self, library: Library, dtype: DType, truth: Any) -> None:
        self._library = library
        wrapped = truth != 0 if dtype is BOOL else library.convert(truth, dtype)
        self._truth = library.convert(wrapped, INT64)
        self.shape = tuple(truth.shape)

    def error(self, result: Any) -> float:
        return self.count_wrong(result) / math.prod(self.shape)

    def count_wrong(self, result: Any) -> int:
        differs = self._library.convert(result, INT64) != self._truth
        return int(self._library.xp.count_nonzero(differs))


@dataclass(frozen=True)
class _Nearest:
    """One float: no other of its type is nearer to a rational truth."""

    dtype: DType
    truth: Fraction
    shape: tuple[int, ...] = ()

    def _distance(self, value: Any) -> float | Fraction:
        return abs(Fraction(float(value)) - self.truth) if math.isfinite(value) else math.inf

    def error(self, result: Any) -> float:
        return float(self._distance(float(result)) / (abs(self.truth) or 1))

    def count_wrong(self, result: Any) -> int:
        value, *ends = np.array([float(result), -np.inf, np.inf], numpy_dtype(self.dtype))
        best = min(self._distance(np.nextafter(value, end)) for end in ends)
        return int(not math.isfinite(value) or self._distance(value) > best)


def _digits(library: Library, array: Any, bits: int) -> list[Any]:
    """Integers in base 2^bits, lowest digit first, as floats. The last digit carries the sign."""
    rest, digits = library.convert(array, INT64), []
    while max(int(rest.max()), -int(rest.min())) >> bits:
        digits.append(library.convert(rest & (2**bits - 1), FLOAT64))
        rest = rest >> bits
    return [*digits, library.convert(rest, FLOAT64)]


def _integer_product(library: Library, a: Any, b: Any) -> Any:
    """From float64 products of digits so short that no sum is rounded."""
    bits = (53 - a.shape[-1].bit_length()) // 2
    b_digits = _digits(library, b, bits)
    return sum(
        library.convert(a_digit @ b_digit, INT64) << (bits * (i + j))
        for i, a_digit in enumerate(_digits(library, a, bits))
        for j, b_digit in enumerate(b_digits)
        if bits * (i + j) < 64
    )


def _modular_product(library: Library, a: Any, b: Any, modulus: int) -> Any:
    """From products of digits, joined by Horner's rule a bit at a time.

    Twice the modulus must fit int64.
    """
    bits = (53 - a.shape[-1].bit_length()) // 2
    a_digits, b_digits, total = _digits(library, a, bits), _digits(library, b, bits), 0
    for weight in reversed(range(len(a_digits) + len(b_digits) - 1)):
        for _ in range(bits):
            total = 2 * total % modulus
        for i in range(max(0, weight + 1 - len(b_digits)), min(len(a_digits), weight + 1)):
            total = (total + library.convert(a_digits[i] @ b_digits[weight - i], INT64)) % modulus
    return total


def _leading_part(array: Any, bits: int, unit: complex) -> Any:
    """Round to a grid of 2^bits steps up to the largest entry."""
    shift = unit * 1.5 * 2.0 ** (math.frexp(float(abs(array).max()))[1] + 52 - bits)
    return (array + shift) - shift


def _finer_product(a: Any, b: Any, dtype: DType) -> Any:
    """More accurate than a float64 product, as the product of the leading parts is exact."""
    if not all(math.isfinite(float(abs(each).max())) for each in (a, b)):
        return a @ b  # The parts of an infinity would be NaNs.
    bits = (52 - a.shape[-1].bit_length()) // 2
    unit = 1 + 1j if dtype.kind is Kind.COMPLEX else 1
    a_high, b_high = _leading_part(a, bits, unit), _leading_part(b, bits, unit)
    return a_high @ b_high + (a_high @ (b - b_high) + (a - a_high) @ b)


def _erfc(library: Library, x: Any) -> Any:
    if library.name == "NumPy":
        return np.vectorize(math.erfc)(x)
    return (library.xp if library.name == "PyTorch" else import_module("cupyx.scipy.special")).erfc(
        x
    )


def _activated(library: Library, activation: Activation, x: Any) -> Any:
    if activation == "relu":
        return library.xp.where(x <= 0, 0, x)
    if activation == "gelu":
        return x * _erfc(library, -x / math.sqrt(2)) / 2
    half = x / 2 if activation == "silu" else math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return x * (1 + library.xp.tanh(half)) / 2


def _decoded(library: Library, operand: Any) -> Any:
    """From the parts of a quantised matrix, and not by `dequantize`."""
    if not isinstance(operand, Quantized):
        return operand
    rows, columns = (
        library.from_host(np.arange(size) // (block or size))
        for size, block in zip(operand.shape, operand.block, strict=True)
    )
    return library.convert(operand.codes, FLOAT32) * operand.scales[rows][:, columns]


def _by_groups(library: Library, ends: Any, a: Any, b: Any) -> Any:
    bounds = enumerate(pairwise([0, *ends.tolist()]))
    return library.xp.concatenate([a[low:high] @ b[group] for group, (low, high) in bounds])


def _matmul(library: Library, work: Work, a: Any, b: Any, third: Any = None) -> Oracle:
    dtype, depth, bias = work.result_type, a.shape[-1], third if work.bias else None
    multiply = partial(_by_groups, library, third) if work.grouped else operator.matmul
    if work.modulus:
        return _Equal(library, dtype, _modular_product(library, a, b, work.modulus))
    if dtype.kind <= Kind.INTEGER:
        addend = 0 if bias is None else library.convert(bias, INT64)
        return _Equal(library, dtype, _integer_product(library, a, b) + addend)
    types = [operand.dtype for operand in work.operands]
    accumulator = product_accumulator(types[0], types[1], dtype)
    # For "exact", the only errors to allow for are those of this float64 oracle.
    roundoff = _roundoff(FLOAT64 if work.precision == "exact" else accumulator)
    if dtype.kind is Kind.COMPLEX:
        roundoff *= 4
    elif all(each.kind is Kind.FLOAT and each.itemsize == 2 for each in types):
        roundoff *= 2
    a, b = (_widen(library, _decoded(library, each), dtype) for each in (a, b))
    tolerance = multiply(abs(a), abs(b))
    may_round_operands = work.precision == "fast" and dtype.real_itemsize == 4
    # Decoded values may be rounded to the other type. On random data, FP8 sums lose less than that.
    decoding = _roundoff(dtype) * any(operand.format for operand in work.operands)
    tolerance *= (depth + 8) * roundoff + may_round_operands * 2.0**-9 + decoding
    tolerance += depth * _smallest(accumulator)
    truth = _finer_product(a, b, dtype) if dtype.real_itemsize == 8 else multiply(a, b)
    if bias is not None:
        bias = _widen(library, bias, dtype)
        truth += bias
        tolerance += 2 * roundoff * abs(bias)
    if work.activation is not None:
        own_error = 2.0**-12 if dtype.itemsize == 2 else 8 * roundoff
        tolerance = _STEEPEST_SLOPE * tolerance + own_error * abs(truth)
        truth = _activated(library, work.activation, truth)
    return _Close(library, dtype, truth, tolerance)


def _einsum(library: Library, work: Work, a: Any, b: Any) -> Oracle:
    dtype, multiply = work.result_type, partial(library.einsum, work.subscripts)
    if dtype.kind <= Kind.INTEGER:
        return _Equal(library, dtype, multiply(*(library.convert(x, INT64) for x in (a, b))))
    a, b = (_widen(library, each, dtype) for each in (a, b))
    depth = math.prod(work.index_sizes.values()) // work.result_size
    roundoff = _roundoff(product_accumulator(dtype, dtype, dtype)) + _roundoff(FLOAT64)
    roundoff *= 4 if dtype.kind is Kind.COMPLEX else 2 if dtype.itemsize == 2 else 1
    tolerance = multiply(abs(a), abs(b)) * ((depth + 8) * roundoff)
    return _Close(library, dtype, multiply(a, b), tolerance)


def _total(library: Library, terms: Any, axes: tuple[int, ...] | None, dtype: DType) -> Any:
    wide = library.own_type(dtype)
    if axes is None:
        return terms.sum(dtype=wide)
    for gone, axis in enumerate(sorted(axes)):  # Outermost first: NumPy is much faster so.
        terms = terms.sum(axis - gone, dtype=wide)
    return terms


def _summation_error(library: Library, work: Work, terms: Any) -> float:
    """What two float64 sums of these random terms can differ by, in any order."""
    count = work.operands[0].size // work.result_size
    sample = _widen(library, terms.reshape(-1)[: 2**16], work.result_type)
    return (math.sqrt(count) + 8) * 2 * _roundoff(FLOAT64) * count * float(abs(sample).mean())


def _exact_total(library: Library, terms: Any) -> Fraction:
    """Peel off the leading bits of all terms as integers, until none are left."""
    rest, total = library.convert(terms, FLOAT64), Fraction(0)
    bits = 62 - math.prod(terms.shape).bit_length()
    while largest := max(float(rest.max()), -float(rest.min())):
        step = 2.0 ** (math.frexp(largest)[1] - bits)
        leading = library.xp.trunc(rest / step)
        total += int(library.convert(leading, INT64).sum()) * Fraction(step)
        leading *= step
        rest = rest - leading
    return total


def _term_type(work: Work) -> DType:
    """What holds the terms of a reduction: integers wrap, and 64-bit floats are rounded."""
    if work.result_type.kind <= Kind.INTEGER:
        return INT64
    return COMPLEX128 if work.operands[-1].dtype.kind is Kind.COMPLEX else FLOAT64


def _added(library: Library, work: Work, terms: Any) -> Oracle:
    dtype = work.result_type
    if dtype.kind <= Kind.INTEGER:
        return _Equal(library, dtype, _total(library, terms, work.axes, INT64))
    truth = _total(library, terms, work.axes, COMPLEX128 if dtype.kind is Kind.COMPLEX else FLOAT64)
    return _Close(library, dtype, truth, _summation_error(library, work, terms))


def _sum(library: Library, work: Work, x: Any) -> Oracle:
    exact = work.precision in ("exact", "reproducible", "invariant")
    if exact and work.axes is None and work.result_type.kind is Kind.FLOAT:
        return _Nearest(work.result_type, _exact_total(library, x))
    return _added(library, work, x)


def _vecdot(library: Library, work: Work, x: Any, y: Any) -> Oracle:
    x, y = (library.convert(array, _term_type(work)) for array in (x, y))
    return _added(library, work, x.conj() * y)


def _norm(library: Library, work: Work, x: Any) -> Oracle:
    x = library.convert(x, _term_type(work))
    squares = (x.conj() * x).real
    if work.squared:
        return _added(library, work, squares)
    truth = _total(library, squares, work.axes, FLOAT64) ** 0.5
    tolerance = _summation_error(library, work, squares) / library.xp.where(truth > 0, truth, 1)
    return _Close(library, work.result_type, truth, tolerance)


def _statistic(library: Library, work: Work, x: Any) -> Oracle:
    """A mean, or a variance by the two-pass method."""
    xp, wide = library.xp, _term_type(work)
    x = library.convert(x, wide)
    axes = tuple(range(x.ndim)) if work.axes is None else work.axes
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    present = ~xp.isnan(x) if work.skip_nan else None
    terms = work.operands[0].size // work.result_size
    count = terms if present is None else _total(library, present, work.axes, FLOAT64)

    def counted(values: Any) -> Any:
        return values if present is None else xp.where(present, values, 0)

    x = counted(x)
    mean = _total(library, x, work.axes, wide) / count
    if work.function == "mean":
        return _Close(
            library, work.result_type, mean, 2 * _summation_error(library, work, x) / terms
        )
    x = abs(counted(x - mean.reshape(kept)))
    x *= x
    truth = _total(library, x, work.axes, FLOAT64) / count
    # Equal squares, as of bools, all round the same way; and long integers were rounded at first.
    tolerance = ((terms + 16) * truth + 4 * abs(mean) * truth**0.5) * _roundoff(FLOAT64)
    return _Close(library, work.result_type, truth, tolerance)


def _axpy(library: Library, work: Work, x: Any, y: Any) -> Oracle:
    dtype = work.result_type
    x, y = (library.convert(array, _term_type(work)) for array in (x, y))
    step = work.scalars[0] * x
    if dtype.kind <= Kind.INTEGER:
        return _Equal(library, dtype, step + y)
    own_error = (abs(step) + abs(y)) * 2 * _roundoff(FLOAT64)
    return _Close(library, dtype, step + y, abs(step) * _roundoff(dtype) + own_error)


def _quantize(library: Library, work: Work, x: Any) -> Oracle:
    """To int8 by rows: within half a step."""
    x = library.convert(x, FLOAT64)
    return _Close(library, FLOAT32, x, library.xp.amax(abs(x), 1)[:, None] * (0.5001 / 127))


_ORACLES: dict[str, Callable[..., Oracle]] = {
    "matmul": _matmul,
    "einsum": _einsum,
    "sum": _sum,
    "vecdot": _vecdot,
    "norm": _norm,
    "mean": _statistic,
    "var": _statistic,
    "axpy": _axpy,
    "quantize": _quantize,
}


def make_oracle(library: Library, work: Work, operands: tuple[Any, ...]) -> Oracle:
    return _ORACLES[work.function](library, work, *operands)
