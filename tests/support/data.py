"""The types by name, and seeded random arrays of them."""

import ml_dtypes
import numpy as np
import pytest

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEXES
TYPES = ("bool", *INTEGERS, *INEXACT)
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")  # Only operands have these.

needs_long_double = pytest.mark.skipif(
    np.dtype(np.longdouble).itemsize == 8, reason="a long double is a float64 here"
)


def kind(name):
    """A type may be cast to one whose kind is no lower."""
    kinds = (("bool",), INTEGERS, FLOATS, COMPLEXES)
    return next(rank for rank, names in enumerate(kinds) if name in names)


def finfo(dtype):
    """Of one component. Importing ml_dtypes also teaches NumPy the name "bfloat16"."""
    return ml_dtypes.finfo(np.dtype(dtype).name)


def swap_bytes(array):
    """The `byteswap` of ml_dtypes 0.5.0 does nothing, so its types pass as integers."""
    bits = array.view(f"u{array.itemsize}") if array.dtype.kind == "V" else array
    return bits.byteswap().view(array.dtype)


def native(array):
    """The same values in this machine's byte order."""
    array = np.asarray(array)
    if array.dtype.isnative:
        return array
    return swap_bytes(array.view(array.dtype.name))


def random_array(shape, dtype, seed=0, *, binades=2):
    """Integers fill their range. Floats fill their mantissa, and have scales of 2^±binades.

    Bools are so sparse that a product over the longest axis holds both values.
    """
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    name = np.dtype(dtype).name
    rng = np.random.default_rng([seed, (TYPES + FLOAT8).index(name), *shape])
    if name == "bool":
        return np.asarray(rng.random(shape) < 0.8 / np.sqrt(max([2, *shape])))
    if name in INTEGERS:
        limits = np.iinfo(name)
        return rng.integers(limits.min, limits.max, shape, name, endpoint=True)

    def component():
        return np.ldexp(rng.standard_normal(shape), rng.integers(-binades, binades + 1, shape))

    values = component() + 1j * component() if name in COMPLEXES else component()
    return np.asarray(values).astype(name)


def random_operands(m, k, n, dtype, b_dtype=None, *, seed=0):
    """An m×k and a k×n matrix."""
    return random_array((m, k), dtype, seed), random_array((k, n), b_dtype or dtype, seed + 1)


def assert_same_bits(actual, expected):
    """Unlike ==, this tells -0 from +0, one NaN from another, and a bool's byte 2 from 1."""
    actual, expected = native(actual), native(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    got, wanted = (
        np.frombuffer(array.tobytes(), np.uint8).reshape(*array.shape, array.itemsize)
        for array in (actual, expected)
    )
    assert_none((got != wanted).any(axis=-1), actual, expected, "have other bits")


def assert_none(wrong, actual, expected, complaint):
    """Fail, naming the first few elements that are marked wrong."""
    if not wrong.any():
        return
    places = np.argwhere(wrong)
    lines = [f"{len(places)} of {wrong.size} elements {complaint}"]
    for place in map(tuple, places[:5].tolist()):
        lines.append(f"  {place}: {actual[place]!r}, expected {expected[place]!r}")
    lines.append(f"  all from {places.min(axis=0)} to {places.max(axis=0)} of {wrong.shape}")
    raise AssertionError("\n".join(lines))
