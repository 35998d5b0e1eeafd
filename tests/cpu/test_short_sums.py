"""Sums of so few terms that each goes straight to the result."""

import numpy as np
import pytest

import tilewise as tw
from support.data import INEXACT, assert_same_bits, random_array
from support.layouts import lay_out
from support.targets import NUMPY_BY_ISA, on


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-128, 128, shape, np.int8).astype(dtype)


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("terms", [2, 3, 4])
def test_a_result_may_start_and_end_anywhere_in_a_cache_line(target, dtype, terms):
    for start, length in enumerate([*range(4, 300, 19), 70_001]):
        x = whole_numbers((terms, length), dtype)
        expected = np.full(length + 32, 0.5, dtype)
        expected[start : start + length] = x.sum(0)
        for operand, axis in ((x, 0), (x.T.copy(), 1)):
            memory = np.full_like(expected, 0.5)
            tw.sum(operand, axis, out=memory[start : start + length])
            assert_same_bits(memory, expected)


@pytest.mark.parametrize("axis", [0, 2])
def test_gaps_in_the_terms_or_the_result_end_a_run(axis, set_threads):
    set_threads(1)
    x = whole_numbers((2, 5, 5000) if axis == 0 else (5, 5000, 2), "float32")
    gapped = x[:, :, :4096] if axis == 0 else x[:, :4096]
    assert_same_bits(tw.sum(gapped, axis), gapped.sum(axis))
    memory = np.zeros((5, 5003), "float32")
    tw.sum(x, axis, out=memory[:, :5000])
    assert_same_bits(memory, np.pad(x.sum(axis), ((0, 0), (0, 3))))


@on(*NUMPY_BY_ISA)
def test_a_pair_of_floats_is_rounded_once(target):
    x = random_array((2, 5000), "float32", binades=30)
    x[:, :3] = [[1e-45, 3e38, 1], [-3e-45, 3e38, 2**-24]]
    with np.errstate(over="ignore"):
        expected = x.sum(0, dtype="float64").astype("float32")
    assert_same_bits(tw.sum(x, 0), expected)
    assert_same_bits(tw.sum(x.T.copy(), 1), expected)


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint64"])
def test_lone_products_of_integers(target, dtype):
    a, b = (random_array((5, 131), dtype, seed) for seed in (0, 1))
    if dtype == "bool":  # Any byte but zero is true.
        a, b = (((whole_numbers(a.shape, "int8") + i) & 0x42).view(bool) for i in (0, 1))
    forms = [
        ("ij,ij->ij", a, b),
        ("ij,ij->ij", a, lay_out(b, "transposed")),
        ("ij,i->ij", a, b[:, 0]),
        ("i,ij->ij", a[:, 0], b),
        ("i,j->ij", a[0], b[1]),
        ("bi,bj->bij", a[:, :9], b),
    ]
    for text, *operands in forms:
        exact = np.einsum(text, *(x.astype("int64") for x in operands))
        for result in (dtype, "int64"):
            assert_same_bits(tw.einsum(text, *operands, dtype=result), exact.astype(result))


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("result", INEXACT)
def test_lone_products_of_integers_as_floats(target, dtype, result):
    a = (np.arange(67) % 11).astype(dtype)
    for text in ("i,i->i", "i,j->ij"):
        exact = np.einsum(text, a.astype("int64"), a.astype("int64"))
        assert_same_bits(tw.einsum(text, a, a, dtype=result), exact.astype(result))
