"""Quantised and FP8 operands on a target, and what they should give, in plain NumPy."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, assert_same_bits, finfo, random_array
from support.layouts import lay_out
from support.oracle import assert_product
from support.reference import reference_product

LARGEST = {"int8": 127, "int4": 7, "float8_e4m3fn": 448, "float8_e5m2": 57344, "float4_e2m1fn": 6}
FORMATS = tuple(LARGEST)
INTEGER_FORMATS = FORMATS[:2]


def _sides(shape, block):
    return [side or max(size, 1) for size, side in zip(shape[-2:], block, strict=True)]


def grid_of(shape, block):
    """The shape of the scales."""
    pairs = zip(shape[-2:], block, strict=True)
    return *shape[:-2], *(-(-size // side) if side else 1 for size, side in pairs)


def _spread(per_block, shape, block):
    rows, columns = (
        np.arange(n) // s for n, s in zip(shape[-2:], _sides(shape, block), strict=True)
    )
    return np.broadcast_to(per_block, grid_of(shape, block))[..., rows[:, None], columns]


class Parts(NamedTuple):
    """A Quantized's, as NumPy arrays. Float codes are bit patterns."""

    codes: np.ndarray
    scales: np.ndarray
    format: str
    block: tuple
    zero_points: np.ndarray | None = None

    @property
    def shape(self):
        return self.codes.shape

    @property
    def mT(self):
        zeros = None if self.zero_points is None else self.zero_points.mT
        return Parts(self.codes.mT, self.scales.mT, self.format, self.block[::-1], zeros)

    @np.errstate(all="ignore")
    def values(self):
        codes = self.codes.view(getattr(ml_dtypes, self.format, np.int8)).astype(np.float32)
        if self.zero_points is not None:
            codes -= _spread(self.zero_points, self.shape, self.block)
        return codes * _spread(self.scales.astype(np.float32), self.shape, self.block)


@np.errstate(all="ignore")
def quantize(x, format, block=(1, None)):
    """The Parts that `tilewise.quantize` must give."""
    x, largest = x.astype(np.float32), np.float32(LARGEST[format])
    peaks = np.zeros(grid_of(x.shape, block), np.float32)
    *batch, rows, columns = np.indices(x.shape, sparse=True)
    down, across = _sides(x.shape, block)
    np.maximum.at(peaks, (*batch, rows // down, columns // across), abs(x))
    scales = np.where(np.isfinite(peaks), peaks / largest, np.float32("nan"))
    scales = np.where(np.isinf(scales * largest), np.nextafter(scales, np.float32(0)), scales)
    divisors = _spread(scales, x.shape, block)
    ratios = np.where(divisors > 0, np.clip(x / divisors, -largest, largest), np.float32(0))
    if format in INTEGER_FORMATS:
        return Parts(np.rint(ratios).astype(np.int8), scales, format, block)
    return Parts(ratios.astype(getattr(ml_dtypes, format)).view(np.uint8), scales, format, block)


def random_parts(shape, format, block, seed=0, *, zero_points=False):
    """With every finite code, and scales of either sign that differ from block to block."""
    rng, grid = np.random.default_rng([seed, *shape]), grid_of(shape, block)
    largest, zeros = LARGEST[format], None
    if format in INTEGER_FORMATS:
        codes = rng.integers(-largest - 1, largest + 1, shape, np.int8)
        zeros = rng.integers(-largest - 1, largest + 1, grid, np.int8) if zero_points else None
    else:
        dtype = getattr(ml_dtypes, format)
        patterns = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
        codes = rng.choice(patterns[np.isfinite(patterns.view(dtype))], shape)
    scales = rng.uniform(0.5, 4, grid) * rng.choice([-1, 1], grid) / largest
    return Parts(codes, scales.astype(np.float32), format, block, zeros)


def exact_parts(shape, format, block, seed=0):
    """Their values are small multiples of 1/8, so that sums are exact in any order."""
    rng = np.random.default_rng([seed, *shape])
    codes = rng.integers(-3, 4, shape, np.int8)
    if format not in INTEGER_FORMATS:
        codes = codes.astype(getattr(ml_dtypes, format)).view(np.uint8)
    scales = rng.choice(np.float32([0.125, 0.25]), grid_of(shape, block))
    return Parts(codes, scales, format, block)


def random_operand(shape, kind, seed=0):
    """`kind` is a type, or a format and a block like "int4/32x1", in which 0 is a whole axis."""
    if "/" not in kind:
        return random_array(shape, kind, seed)
    format, sides = kind.split("/")
    return random_parts(shape, format, tuple(int(side) or None for side in sides.split("x")), seed)


def values_of(operand):
    return operand.values() if isinstance(operand, Parts) else operand


def put(target, operand, layout=None):
    """An array, or a Quantized for Parts. It skips the test if the framework lacks the type."""
    if isinstance(operand, Parts):
        codes, scales, format, block, zeros = operand
        zeros = None if zeros is None else put(target, zeros)
        return tw.Quantized(put(target, codes, layout), put(target, scales), format, block, zeros)
    if operand.dtype.name in FLOAT8 and target.framework.name == "cupy":
        pytest.skip("CuPy has no FP8")
    if layout == "swapped" and operand.itemsize == 1:
        layout = "sliced"
    return target.put(operand if layout is None else lay_out(operand, target.layout(layout)))


def get_parts(target, quantized):
    codes, zeros = target.get(quantized.codes), quantized.zero_points
    codes = codes if quantized.format in INTEGER_FORMATS else codes.view(np.uint8)
    zeros = None if zeros is None else target.get(zeros)
    return Parts(codes, target.get(quantized.scales), quantized.format, quantized.block, zeros)


def assert_same_numbers(actual, expected):
    """The same bits, but for a NaN's sign and payload."""
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        assert_same_bits(*(np.where(x != x, x.dtype.type("nan"), x) for x in (actual, expected)))


def assert_same_parts(actual, expected):
    assert (actual.format, actual.block) == (expected.format, expected.block)
    assert_same_numbers(actual.scales, expected.scales)
    assert_same_bits(actual.codes, expected.codes)
    assert (actual.zero_points is None) == (expected.zero_points is None)
    if expected.zero_points is not None:
        assert_same_bits(actual.zero_points, expected.zero_points)


def _tensor_core_allowance(a, b):
    """What tensor cores may add to the bound, as a multiple of |A|·|B|."""
    names = [each.format if isinstance(each, Parts) else each.dtype.name for each in (a, b)]
    halves = [name for name in names if name in ("float16", "bfloat16")]
    allowance = 0
    if set(names) <= {"float16", "bfloat16", *FORMATS} and set(names) & set(FORMATS):
        allowance += (a.shape[-1] + 8) * 2.0**-24  # They truncate, as for 16-bit floats.
    if halves and (isinstance(a, Parts) or isinstance(b, Parts)):
        allowance += float(finfo(halves[0]).eps) / 2  # Dequantised values are rounded to that type.
    if set(names) <= set(FLOAT8):
        allowance += 2.0**-8
    return allowance


def assert_low_precision_product(target, result, a, b, bias=None, precision="full", origins=None):
    """Each element is within its bound. Operands are arrays or Parts, or pieces of `origins`."""
    x, y = values_of(a), values_of(b)
    added = {} if bias is None else {"alpha": 1, "beta": 1}
    added.update({} if bias is None else {"c": np.broadcast_to(bias, result.shape)})
    if precision == "reproducible" or (precision == "invariant" and not target.on_gpu):
        return assert_same_bits(result, reference_product(x, y, result.dtype, **added))
    allowance = _tensor_core_allowance(*(origins or (a, b))) if target.on_gpu else 0
    options = {"precision": precision, "matrix_units": target.on_gpu, "allowance": allowance}
    assert_product(result, x, y, **added, **options)


def check_product(target, a, b, bias=None, out=None, layouts=(None, None), **options):
    """Multiply arrays or Parts, into a Guarded if given. Check and return the result."""
    operands = [put(target, *pair) for pair in zip((a, b), layouts, strict=True)]
    options.update(bias=None if bias is None else target.put(bias), out=out and out.array)
    returned = target.call(tw.matmul, *operands, **options)
    result = out.read() if out else target.get(returned)
    assert_low_precision_product(target, result, a, b, bias, options.get("precision", "full"))
    return result
