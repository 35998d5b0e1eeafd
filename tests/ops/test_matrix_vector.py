"""A matrix times a vector is as accurate as compensated summation, whatever k is."""

import math

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.layouts import LAYOUTS, lay_out
from support.targets import CUPY_PORTABLE, NUMPY_BY_ISA, TORCH_CUDA, on

EACH_KERNEL = (*NUMPY_BY_ISA, TORCH_CUDA, CUPY_PORTABLE)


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


def assert_within_four_units(result, a, x):
    """For operands that are constant along k, whose sum is k times one term."""
    term = a[..., 0].astype(np.clongdouble) * x[0]
    true, unit = term * len(x), np.finfo(result.dtype).eps / 2
    assert (abs(result - true) <= (16 if result.dtype.kind == "c" else 4) * unit * abs(true)).all()


@on(*EACH_KERNEL)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize("shape", [(1, 100_001), (21, 20_000)])
def test_complex_stays_within_four_times_that(target, dtype, layout, shape):
    a = lay_out(drifting(shape, dtype) * (1 + 0.3j), layout)
    x = np.full(shape[-1], 0.1 - 0.7j, dtype)
    assert_within_four_units(target.run(tw.matmul, a, x), a, x)
    assert_within_four_units(target.run(tw.matmul, x, a.T), a, x)


@on(*EACH_KERNEL)
@pytest.mark.parametrize("dtype", ["float16", "int16", "float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_and_narrow_matrices(target, dtype, layout):
    a = lay_out((7 * drifting((13, 9001), "float64") / 3).astype(dtype), target.layout(layout))
    x = np.full(9001, 0.1, "float64" if dtype == "float64" else "float32")
    assert_within_four_units(target.run(tw.matmul, a, lay_out(x, target.layout(layout))), a, x)


@on(*EACH_KERNEL)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_gemm_scales_the_accurate_sum(target, dtype, layout):
    a, x = lay_out(drifting((9, 30_000), dtype), layout), np.full(30_000, 0.1, dtype)
    c = target.put(np.ones(9, dtype))
    target.call(tw.gemm, target.put(a), target.put(x), c, alpha=-2, beta=0)
    assert_within_four_units(target.get(c) / -2, a, x)
    target.check_gemm(a, x, random_array(9, dtype), "sliced", alpha=0.3, beta=-70)


@on(*EACH_KERNEL)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize("k", [7, 20_003])
def test_infinities_and_nans_land_where_a_plain_loop_puts_them(target, dtype, layout, k):
    a, x = random_array((11, k), dtype, 1), random_array(k, dtype, 2)
    x[:3], x[-1] = (1, 0, 1), 1
    a[0, 0], a[2, -1], a[4, 1], a[6, k // 2] = np.inf, -np.inf, np.inf, np.nan
    a[10, 0], a[10, -1] = np.inf, -np.inf
    result = target.check_matmul(lay_out(a, layout), x)
    assert np.isfinite(result[1::2]).all()
    x[2] = -np.inf
    target.check_matmul(lay_out(a, layout), x)


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("types", [("int8", "float32"), ("float32",) * 2, ("float64",) * 2])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_every_remainder_of_a_vector_register(target, types, layout):
    for size in [*range(5, 36), 127]:
        a = lay_out(random_array((size, size), types[0]), layout)
        target.check_matmul(a, random_array(size, types[1]))


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize("shape", [(9001, 37), (2, 3, 30_001), (2, 53, 900), (3, 701, 5, 9)])
def test_threads_share_rows_items_and_k(target, dtype, layout, shape, set_threads):
    set_threads(3)
    a = lay_out(random_array(shape, dtype, 1), layout)
    x = random_array((*shape[-3:-2], shape[-1], 1), dtype, 2)
    c = random_array((*shape[:-1], 1), dtype, 3)
    target.check_matmul(a, x)
    target.check_gemm(a, x, c, "sliced", alpha=0.3, beta=-2)
