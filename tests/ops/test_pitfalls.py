"""Inputs on which other libraries have gone wrong, each with its neighbours."""

import numpy as np
import pytest

import tilewise as tw
from support.data import (
    INEXACT,
    INTEGERS,
    TYPES,
    assert_same_bits,
    random_array,
    random_operands,
)
from support.oracle import assert_product
from support.targets import DEVICES, KERNELS, on

on_all_kernels = on(*KERNELS)


@on_all_kernels
@pytest.mark.parametrize("dtype", INEXACT)
def test_a_zero_is_not_skipped(target, dtype):
    zero, infinite = np.zeros(1, dtype), np.full((1, 2), np.inf, dtype)
    assert np.isnan(target.run(tw.matmul, zero, infinite)).tolist() == [True, True]
    assert np.isnan(target.run(tw.matmul, infinite.T, zero)).tolist() == [True, True]


def test_a_bool_is_not_counted_in_a_byte(target):
    start = np.array([[1, 0], [1, 1]], bool)
    power = target.put(start)
    for _ in range(8):
        power = target.call(tw.matmul, power, power)
    assert_same_bits(target.get(power), start)


@on_all_kernels
@pytest.mark.parametrize("depth", [255, 256, 65536])
def test_many_true_terms_are_true(target, depth):
    ones = np.ones((2, depth), bool)
    assert_same_bits(target.run(tw.matmul, ones, ones.T), np.ones((2, 2), bool))


def test_bytes_do_not_saturate(target):
    a = np.full((32, 32), 127, np.int8)
    assert_same_bits(target.run(tw.matmul, a, a), np.full((32, 32), 516128))
    assert target.run(tw.matmul, np.int8([-128]), np.int8([-1])) == 128


@on_all_kernels
@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_ends_of_an_integer_range(target, dtype):
    limits = np.iinfo(dtype)
    a = np.array([[limits.min], [limits.max]], dtype).repeat(140_000, axis=1)
    target.check_matmul(a, a.T)


def test_a_mixture_does_not_wrap(target):
    assert target.run(tw.matmul, np.ones(200, bool), np.ones(200, np.int8)) == 200


def test_integers_do_not_pass_through_floats(target):
    result = target.run(tw.matmul, np.uint16([51307]), np.uint16([[[327]]]), dtype=np.uint16)
    assert_same_bits(result, np.uint16([[173]]))
    assert target.run(tw.matmul, np.int64([2**53 + 1]), np.int64([3])).item() == 3 * 2**53 + 3


def test_the_result_type_applies_from_the_start(target):
    a, b = np.diag(np.int8([30, 4])), np.diag(np.int8([5, 4]))
    assert_same_bits(target.run(tw.matmul, a, b, dtype=np.int16), np.diag(np.int16([150, 16])))


@on_all_kernels
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "bfloat16"])
@pytest.mark.parametrize("rows", [15, 16, 17])
def test_small_and_odd_sizes_for_matrix_units(target, dtype, rows):
    a, b = random_operands(rows, 16, 16, dtype)
    target.check_matmul(a, b.T)


def test_a_vector_has_a_tail(target):
    x, y = np.array([1, 2, 3, 1, 2], "bfloat16"), np.array([4, 5, 6, 4, 5], "bfloat16")
    assert target.run(tw.matmul, x, y) == 46


@on_all_kernels
@pytest.mark.parametrize(
    ("dtype", "size", "depth"), [("bfloat16", 1024, 1024), ("float16", 64, 6000)]
)
def test_sums_do_not_stall_in_the_operands_type(target, dtype, size, depth):
    result = target.run(tw.matmul, np.ones((size, depth), dtype), np.ones((depth, size), dtype))
    assert_same_bits(result, np.full((size, size), depth, dtype))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "float32", "complex128"])
@pytest.mark.parametrize("beta", [0, 1])
def test_an_empty_k_still_scales_c(target, dtype, beta):
    a, b, c = np.ones((2, 1, 0), dtype), np.ones((2, 0, 1), dtype), np.ones((2, 1, 1), dtype)
    assert_same_bits(target.check_gemm(a, b, c, beta=beta), np.full((2, 1, 1), beta, dtype))


@pytest.mark.slow
@on(*DEVICES)
def test_a_result_of_more_than_2_to_the_31_elements(target):
    a, b = random_array((8209, 512, 1), "float16"), random_array((8209, 1, 512), "float16")
    result = tw.matmul(target.put(a), target.put(b))
    for batch in (0, 4095, 4096, 8191, 8192, 8208):
        assert_product(target.get(result[batch]), a[batch], b[batch])


@pytest.mark.slow
@on(*DEVICES)
def test_more_than_2_to_the_31_rows(target):
    rows = 2**31 + 3
    a = target.put(np.broadcast_to(np.int8([3, 5]), (rows, 2)))
    result = tw.matmul(a, target.put(np.int8([7, 11])), dtype="int8")
    assert result.shape == (rows,)
    assert (int(result.min()), int(result.max())) == (76, 76)


@on_all_kernels
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("batch", [(65536,), (70001,), (2, 65537)], ids=str)
def test_a_batch_beyond_a_grids_limit(target, dtype, batch):
    target.check_matmul(random_array((*batch, 2, 3), dtype), random_array((batch[-1], 3, 2), dtype))


@on_all_kernels
@pytest.mark.parametrize("dtype", TYPES)
def test_nothing_is_written_past_the_result(target, dtype):
    for m, k, n in [(64, 4, 96), (64, 96, 4)]:
        for layout in ("contiguous", "padded"):
            out = target.guarded((m, n), dtype, layout)
            target.check_matmul(*random_operands(m, k, n, dtype), out)


@on_all_kernels
@pytest.mark.parametrize("dtype", INEXACT)
def test_reproducible_bits_do_not_follow_the_batch(target, dtype):
    a, b = random_operands(136, 1032, 72, dtype)
    whole = target.run(tw.matmul, a, b, precision="reproducible")
    for rows in (0, slice(1), slice(7), slice(64)):
        assert_same_bits(target.run(tw.matmul, a[rows], b, precision="reproducible"), whole[rows])


def spanning_rows(a, b):
    scales = np.exp2(np.linspace(-30, 30, len(b)))
    return a * scales, b / scales[:, None]


def with_one(value):
    def place(a, b):
        a[100, 700] = value
        return a, b

    return place


def softmax_rows(a, b):
    weights = np.exp(4 * (a - a.max(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True), b


HARD_FLOAT32 = {
    "spanning_rows": spanning_rows,
    "huge": lambda a, b: (np.sign(a) * (3.4e38 - abs(a) * 1e36), b * 1e-5),
    "tiny": lambda a, b: (a * 1e-44, b * 1e30),
    "tiny_result": lambda a, b: (a * 1e-22, b * 1e-21),
    "one_infinity": with_one(np.inf),
    "one_nan": with_one(np.nan),
    "positive": lambda a, b: (np.tile(abs(a[:40]), 32), np.tile(abs(b[:, :40]), (32, 1))),
    "softmax_rows": softmax_rows,
}


@on_all_kernels
@pytest.mark.parametrize("data", HARD_FLOAT32)
def test_float32_data_that_is_hard_to_split(target, data):
    a, b = HARD_FLOAT32[data](*random_operands(136, 1024, 136, "float64"))
    a, b = a.astype(np.float32), b.astype(np.float32)
    target.check_matmul(a, b)
    target.check_matmul(b.T, a.T)
