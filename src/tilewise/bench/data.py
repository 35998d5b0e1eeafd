"""Seeded random operands, made on the device that will use them."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

import tilewise
from tilewise.bench.cases import ArraySpec, Work
from tilewise.bench.libraries import Library
from tilewise.core.dtypes import FLOAT32, FLOAT64, INT8, UINT8, DType, Kind

_TOP_PERCENT_OF_NORMAL = 2.3263


@lru_cache(maxsize=2)  # Neighbouring cases often differ in shape or layout alone.
def _random(library: Library, dtype: DType, count: int, seed: int) -> Any:
    """Normal floats, integers over their whole range, or bools of which 1 % are set."""
    if dtype.kind is Kind.BOOL:
        return library.normal(count, FLOAT32, seed) > _TOP_PERCENT_OF_NORMAL
    if dtype.kind is Kind.INTEGER:
        return library.random_bytes(count * dtype.itemsize, seed).view(library.own_type(dtype))
    real = FLOAT64 if dtype.real_itemsize == 8 else FLOAT32
    if dtype.kind is Kind.COMPLEX:
        return library.normal(2 * count, real, seed).view(library.own_type(dtype))
    return library.convert(library.normal(count, real, seed), dtype)


def _draw(library: Library, operand: ArraySpec, seed: int, small: bool) -> Any:
    dtype = operand.dtype
    drawn = (INT8 if dtype.signed else UINT8) if small else dtype
    flat = library.convert(_random(library, drawn, operand.size, seed), dtype)
    if operand.transposed:
        *batch, rows, columns = operand.shape
        return flat.reshape((*batch, columns, rows)).swapaxes(-1, -2)
    return flat.reshape(operand.shape)


def _all_positive(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return abs(a), abs(b)


def _huge(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return xp.tanh(a) * 3e38, b * 2.0**-20


def _subnormal(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return a * 1e-22 * 1e-22, b * 2.0**60


def _wide_ranged(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Magnitudes from 1 to about 2²⁴, as with log-normal data."""
    return xp.sign(a) * xp.exp2(5 * abs(a)), xp.sign(b) * xp.exp2(5 * abs(b))


def _opposed_scales(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Each row of `a` spans 2⁶⁰, and its small entries meet the large ones of `b`."""
    scales = xp.exp2(30 * xp.cos(100 * a[0]))
    return a * scales, b / scales[:, None]


def _not_finite(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    a, b = a * 1, b * 1
    a[len(a) // 3, -1] = xp.inf
    b[0, b.shape[1] // 2] = xp.nan
    return a, b


def _softmax_rows(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    weights = xp.exp(8 * a)
    return weights / weights.sum(1)[:, None], b


def _sparse(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return a * (abs(a) > _TOP_PERCENT_OF_NORMAL), b * (abs(b) > _TOP_PERCENT_OF_NORMAL)


def _whole(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Many sums need more than 24 bits, and so lie halfway between two floats."""
    return xp.round(a * 1000), xp.round(b * 1000)


def _some_nan(xp: Any, x: Any) -> tuple[Any]:
    return (xp.where(x > _TOP_PERCENT_OF_NORMAL, xp.nan, x),)


# Each turns normal operands into the data that it names.
_RECIPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "all-positive": _all_positive,
    "wide-ranged": _wide_ranged,
    "rows span 2⁶⁰": _opposed_scales,
    "near 3e38": _huge,
    "near 1e-44": _subnormal,
    "one inf, one NaN": _not_finite,
    "softmax rows": _softmax_rows,
    "sparse": _sparse,
    "whole": _whole,
    "1 % NaN": _some_nan,
}


def _ends(rows: int, groups: int) -> Any:
    counts = np.random.default_rng(0).multinomial(rows, [1 / groups] * groups)
    return counts.cumsum().astype(np.int32)


def make_operands(library: Library, work: Work) -> tuple[Any, ...]:
    small = work.values == "byte values"
    if work.gram:
        a = _draw(library, work.operands[1], 1, small)
        return a.T, a
    drawn = [_draw(library, operand, seed, small) for seed, operand in enumerate(work.arrays, 1)]
    for at, operand in enumerate(work.operands):
        if operand.format:
            drawn[at] = tilewise.quantize(drawn[at], operand.format.name, block=operand.block)
    if work.modulus:
        drawn = [each % work.modulus for each in drawn]
    if work.grouped:
        drawn[-1] = library.from_host(_ends(len(drawn[0]), len(drawn[1])))
    if work.numpy_call == "matrix_power":
        return drawn[0], drawn[0]
    if work.in_place:
        drawn[-1] = copy.deepcopy(drawn[-1])  # The cached values must stay as they are.
    if small or work.values == "random":
        return tuple(drawn)
    return _RECIPES[work.values](library.xp, *drawn)
