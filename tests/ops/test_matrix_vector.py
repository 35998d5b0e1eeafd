"""A matrix times a vector is as accurate as compensated summation, whatever k is."""

import math

import numpy as np
import pytest

import tilewise as tw
from support.layouts import lay_out
from support.targets import CUPY_PORTABLE, TORCH_CUDA, on

EACH_KERNEL = (TORCH_CUDA, CUPY_PORTABLE)


def drifting(shape, dtype):
    """Equal positive terms, whose rounding errors in a plain loop all point one way."""
    rows = 1 + np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1) % 97
    return np.broadcast_to(rows if dtype == "int8" else rows / 7, shape).astype(dtype)


@on(*EACH_KERNEL)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize(
    "shape", [(1, 300_001), (3, 100_000), (70, 9000), (900, 61), (500, 5, 200)]
)
def test_float32_stays_within_four_units(target, dtype, layout, shape):
    a = lay_out(drifting(shape, dtype), layout)
    x = np.full(shape[-1], 0.1, "float32")
    true = a.astype(float) @ x.astype(float)
    for result in (target.run(tw.matmul, a, x), target.run(tw.matmul, x, a.swapaxes(-1, -2))):
        assert (abs(result - true) <= 4 * 2.0**-24 * true).all()


@on(*EACH_KERNEL)
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_float64_does_too(target, layout):
    k = 2**17
    a, x = lay_out(drifting((20, k), "float64"), layout), np.full(k, 0.1)
    true = a[:, 0].astype(np.longdouble) * x[0] * k
    assert (abs(target.run(tw.matmul, a, x) - true) <= 4 * 2.0**-53 * true).all()
