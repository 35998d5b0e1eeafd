"""Integers and bools on the int8 tensor cores."""

import numpy as np
import pytest

import tilewise as tw
from support.data import INTEGERS, assert_same_bits, random_array, random_operands
from support.layouts import lay_out
from support.pairwise import pairwise

pytestmark = pytest.mark.gpu

TYPES = ("bool", *INTEGERS)


@pairwise(
    a_type=TYPES,
    b_type=TYPES,
    result=["int8", "uint16", "int32", "int64"],
    sizes=[(256, 128, 256), (257, 129, 132), (127, 400, 260), (1, 70, 300), (9, 1, 1)],
    a_layout=["contiguous", "transposed", "sliced"],
    b_layout=["contiguous", "transposed"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_edges(tensor_cores, a_type, b_type, result, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, a_type, b_type)
    a, b = lay_out(a, a_layout), lay_out(b, b_layout)
    text = tw.explain(tw.matmul, tensor_cores.put(a), tensor_cores.put(b), dtype=result)
    assert "int8 tensor cores" in text
    tensor_cores.check_matmul(a, b, tensor_cores.guarded((sizes[0], sizes[2]), result, out_layout))


@pytest.mark.parametrize("n", [272, 261])
def test_bools(tensor_cores, n):
    a, b = random_operands(140, 300, n, "bool")
    a[0], b[:, 0] = np.arange(300) < 256, True
    result = tensor_cores.run(tw.matmul, (a * np.uint8(128)).view(bool), b)
    assert_same_bits(result, a @ b)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("result", ["int32", "int64"])
def test_extremes(tensor_cores, dtype, result):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, limits.max // 2 + 1], dtype)
    a = np.random.default_rng(0).choice(values, (40, 200))
    a[0], a[1] = limits.min, limits.max
    tensor_cores.check_matmul(a, a.T, dtype=result)


@pytest.mark.parametrize("bits", [7, 8, 15, 16, 31, 32, 47, 56])
@pytest.mark.parametrize("lowest", [0, -3])
@pytest.mark.parametrize("result", ["int32", "int64"])
def test_one_value_at_the_edge_of_a_plane(tensor_cores, bits, lowest, result):
    rng = np.random.default_rng(bits)
    a, b = rng.integers(lowest, 4, (70, 200)), rng.integers(0, 256, (200, 30))
    for large in (2**bits - 1, 2**bits, -(2**bits), -(2**bits) - 1):
        a[69, 199] = large
        tensor_cores.check_matmul(a, b, dtype=result)
        tensor_cores.check_matmul(b.T, a.T, dtype=result)


@pytest.mark.parametrize(
    ("dtype", "value", "k"),
    [
        ("uint8", 255, 33025),
        ("uint8", 255, 33026),
        ("int8", -128, 131071),
        ("int8", -128, 131072),
        ("uint16", 65535, 70000),
        ("int64", 2**63 - 1, 70000),
    ],
)
@pytest.mark.parametrize("result", ["int32", "int64"])
def test_k_past_the_accumulator(tensor_cores, dtype, value, k, result):
    a = np.full((3, k), value, dtype)
    expected = np.full((3, 3), k * value**2 % 2**64, "uint64").astype(result)
    assert_same_bits(tensor_cores.run(tw.matmul, a, a.T, dtype=result), expected)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_batches(tensor_cores, dtype):
    a, b = random_array((10, 1, 20, 80), dtype), random_array((15, 80, 36), dtype)
    tensor_cores.check_matmul(a, b)
    tensor_cores.check_matmul(a, b, dtype="int32")


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_gemm(tensor_cores, dtype):
    a, b = random_operands(140, 200, 270, dtype)
    tensor_cores.check_gemm(a, b, random_array((140, 270), dtype), alpha=-3, beta=2**40 + 5)


def test_a_range_does_not_outlive_its_call(tensor_cores):
    a, b = random_operands(64, 64, 64, "int64")
    for shift in (0, 60, 30):
        tensor_cores.check_matmul(a >> shift, b >> shift & 0xFF)
