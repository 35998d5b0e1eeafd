"""NumPy's products in each spelling, compared inside `accelerate` and outside it."""

import operator
from functools import partial

import numpy as np
import pytest
from numpy import dot as dot_imported_earlier

import tilewise as tw

PRODUCTS = {
    "@": operator.matmul,
    "matmul": np.matmul,
    "dot": dot_imported_earlier,
    "method": lambda a, b: a.dot(b),
    "inner": lambda a, b: np.inner(a, b.T),
    "tensordot": partial(np.tensordot, axes=1),
    "einsum": partial(np.einsum, "ij,jk->ik"),
    "optimized einsum": partial(np.einsum, "ij,jk->ki", optimize=True),
    "multi_dot": lambda a, b: np.linalg.multi_dot([a, b]),
}
each_product = pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)


def draw(code, *shape, seed=0):
    """Integers fill their range. Floats are whole and small, so any order of adding is exact."""
    source, dtype = np.random.default_rng([seed, *shape]), np.dtype(code)
    if dtype.kind == "b":
        return source.random(shape) < 0.1
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return source.integers(limits.min, limits.max, shape, dtype.name, True).view(dtype)
    real, imaginary = source.integers(-1, 2, (2, *shape))
    return np.array(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def assert_same(result, expected):
    assert type(result) is type(expected)
    assert (result.dtype, result.dtype.char) == (expected.dtype, expected.dtype.char)
    assert result.shape == expected.shape
    steps = [np.array(each.strides)[np.array(each.shape) > 1] for each in (result, expected)]
    np.testing.assert_array_equal(*steps)
    np.testing.assert_array_equal(result, expected)


def taken(call, **options):
    """Check the call, and return how many products tilewise ran for it."""
    expected = call()
    with tw.accelerate("numpy", **options) as context:
        result = call()
    assert_same(result, expected)
    return context.calls


def everything_taken(call):
    return taken(call, precision="reproducible")
