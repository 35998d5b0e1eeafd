"""The checks that the suite rests on accept what is right, and can fail."""

import ctypes
import ctypes.util
import itertools

import numpy as np
import pytest

from support.data import INEXACT, INTEGERS, TYPES, assert_same_bits, finfo, random_array
from support.data import random_operands as operands
from support.layouts import LAYOUTS, lay_out
from support.oracle import assert_product, integer_product
from support.pairwise import covering_rows
from support.reference import reference_product
from support.rounding import fma, round_to
from support.targets import FRAMEWORKS, NUMPY, on


@on(*FRAMEWORKS)
@pytest.mark.parametrize("dtype", TYPES)
def test_arrays_travel_unchanged(target, dtype):
    for layout, shape in itertools.product(LAYOUTS, [(), (3,), (2, 3, 4), (1, 2), (2, 0, 3)]):
        values = random_array(shape, dtype)
        array = lay_out(values, target.layout(layout))
        assert_same_bits(target.get(target.put(array)), array)
        if layout != "broadcast":
            assert_same_bits(array, values)
            assert_same_bits(target.guarded_copy(values, layout).read(), values)


@pytest.mark.parametrize("offset", [-1, 1, 11])
def test_guard_notices_a_stray_write(offset):
    out = NUMPY.guarded((6,), "uint8", "sliced")
    ctypes.memset(out.array.ctypes.data + offset, 0, 1)
    with pytest.raises(AssertionError, match="outside the result"):
        out.read()


def test_guard_notices_a_write_inside():
    out = NUMPY.guarded((2, 2), "float32")
    out.assert_unwritten()
    out.array[1, 1] = np.nan
    with pytest.raises(AssertionError, match="was written"):
        out.assert_unwritten()


@pytest.mark.parametrize(
    ("dtype", "name", "c_type"),
    [("float32", "fmaf", ctypes.c_float), ("float64", "fma", ctypes.c_double)],
)
@np.errstate(all="ignore")
def test_fma_agrees_with_the_c_library(dtype, name, c_type):
    c_fma = getattr(ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase"), name)
    c_fma.argtypes, c_fma.restype = [c_type] * 3, c_type
    info = finfo(dtype)
    eps = float(info.eps)
    edges = [0, 1, 1 + eps, 1 - eps, eps / 2, 2 / eps + 2, info.max, info.smallest_subnormal]
    edges = np.array([*edges, np.inf], dtype)
    x, y = (random_array(2000, dtype, seed) for seed in (0, 1))
    cases = [
        np.reshape(np.meshgrid(*[np.concatenate([edges, -edges])] * 3), (3, -1)),
        (x, y, -x * y),
        [random_array(2000, dtype, seed, binades=30) for seed in range(3)],
        [random_array(2000, dtype, seed, binades=info.maxexp) for seed in range(3)],
    ]
    for case in cases:
        expected = np.array(list(map(c_fma, *np.array(case).tolist())), dtype)
        got = fma(*case)
        assert_same_bits(*(np.where(np.isnan(each), np.nan, each) for each in (got, expected)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_happens_once(dtype):
    eps = float(finfo(dtype).eps)
    rounded = round_to([1 + eps / 2, 1 + eps / 2 + 2.0**-40, 1e39], dtype)
    assert rounded.astype(float).tolist() == [1, 1 + eps, np.inf]


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integer_oracle_is_exact_through_floats(dtype):
    a, b = operands(110, 120, 100, dtype, "int64")
    assert_same_bits(integer_product(a, b, "int64"), a.astype(np.int64) @ b)
    assert_same_bits(integer_product(b.T, a.T, "int64"), b.T @ a.T.astype(np.int64))


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(5, 7, 3), (330, 10, 330)])
def test_oracle_accepts_the_reference_and_refuses_one_wrong_element(dtype, shape):
    a, b = (abs(x).astype(dtype) for x in operands(*shape, dtype))
    result = reference_product(a, b, dtype)
    assert_product(result, a, b)
    result[-1, -1] *= 1 + (2 if result.itemsize == 2 else 50) * finfo(dtype).eps
    with pytest.raises(AssertionError, match=r"1 of \d+ elements are outside"):
        assert_product(result, a, b)


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("wrong", [np.inf, -np.inf, np.nan, 0])
def test_oracle_knows_where_infinities_land(place, wrong):
    a, b = np.array([[1.0], [-1], [0], [1]]), np.array([[np.inf, 0]])
    result = np.array([[np.inf, 0], [-np.inf, 0], [np.nan, 0], [np.inf, 0]])
    assert_product(result, a, b)
    element = (place, 0) if place < 3 else (3, 1)
    result[element] = 1 if np.array_equal(result[element], wrong, equal_nan=True) else wrong
    with pytest.raises(AssertionError, match="1 of 8"):
        assert_product(result, a, b)


def test_pairwise_rows_hold_every_pair():
    sizes = [7, 15, 9, 2]
    rows = covering_rows(sizes)
    assert len(rows) < 150
    for i, j in itertools.combinations(range(4), 2):
        assert len({(row[i], row[j]) for row in rows}) == sizes[i] * sizes[j]
