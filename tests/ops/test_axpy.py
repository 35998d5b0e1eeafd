"""`axpy`, to the bit: it is one step of the reference loop."""

import numpy as np
import pytest

import tilewise
from support.data import COMPLEXES, INEXACT, TYPES, assert_same_bits, random_array
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.oracle import integer_product
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import DEVICES, FRAMEWORKS, KERNELS, on


def alpha_for(dtype):
    if dtype in INEXACT:
        return 0.3 - 1.7j if dtype in COMPLEXES else -0.3
    return 1 if dtype == "bool" else -77


def expected_of(alpha, x, y):
    """The same as `gemm` with beta=1 on a column that is multiplied by one."""
    column, old = np.broadcast_to(x, y.shape).reshape(-1, 1), y.reshape(-1, 1)
    oracle = reference_product if y.dtype.name in INEXACT else integer_product
    result = oracle(column, np.ones((1, 1), bool), y.dtype, alpha=alpha, beta=1, c=old)
    return result.reshape(y.shape)


def check(target, x, y, y_layout="contiguous"):
    alpha, out = alpha_for(y.dtype.name), target.guarded_copy(y, y_layout)
    assert target.call(tilewise.axpy, alpha, target.put(x), out.array) is out.array
    assert_same_bits(out.read(), expected_of(alpha, x, y))


@on(*KERNELS)
@pytest.mark.parametrize("dtype", TYPES)
def test_dense_arrays(target, dtype):
    for size in (1, 15, 1024, 8192 + 7):
        check(target, random_array(size, dtype), random_array(size, dtype, 1))


@pairwise(
    target=DEVICES,
    dtype=("bool", "int16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    shape=((), (70, 130), (300, 3), (5, 6, 7), (4, 0)),
    x_layout=LAYOUTS,
    y_layout=WRITABLE_LAYOUTS,
)
def test_layouts(target, dtype, shape, x_layout, y_layout):
    x = lay_out(random_array(shape, dtype), target.layout(x_layout))
    check(target, x, random_array(shape, dtype, 1), y_layout)


@on(*DEVICES)
@pytest.mark.parametrize(
    ("x_type", "y_type"),
    [
        ("bool", "uint8"),
        ("int8", "int64"),
        ("uint64", "int16"),
        ("int8", "float16"),
        ("int64", "float32"),
        ("float64", "bfloat16"),
        ("float16", "float64"),
        ("float32", "complex64"),
        ("complex128", "complex64"),
    ],
)
def test_x_of_another_type_broadcasts(target, x_type, y_type):
    for shape in ((), (50,), (9, 1)):
        check(target, random_array(shape, x_type), random_array((9, 50), y_type))


@on(*FRAMEWORKS)
class TestContract:
    def test_work_for_several_threads(self, target):
        check(target, random_array(200_003, "float32"), random_array(200_003, "float32", 1))

    def test_x_may_overlap_y(self, target):
        values = random_array(5000, "float64")
        x, y = target.put_together(values[:-1], values[1:])
        target.call(tilewise.axpy, 2, x, y)
        assert_same_bits(target.get(y), expected_of(2, values[:-1], values[1:]))

    def test_a_zero_alpha_does_not_read_x(self, target):
        y = target.guarded_copy(np.array([1.0, -0.0]))
        target.call(tilewise.axpy, 0, target.put(np.full(2, np.nan)), y.array)
        y.assert_unwritten()

    def test_nans_are_canonical(self, target):
        x, y = np.array([[np.inf, -np.nan], [-np.inf, 1]], np.float32)
        assert_same_bits(target.run(tilewise.axpy, 1, x, y), np.full(2, np.nan, np.float32))

    @pytest.mark.parametrize(
        ("alpha", "x", "error", "message"),
        [
            (0.5, np.ones(3, np.int32), TypeError, "fractional"),
            (1j, np.ones(3, np.int32), TypeError, "complex"),
            (1, np.ones(3), TypeError, "float64 to int32"),
            (1, np.ones((2, 3), np.int32), ValueError, r"\(2, 3\) does not broadcast.*\(3,\)"),
        ],
    )
    def test_refusals_come_before_any_write(self, target, alpha, x, error, message):
        y = target.guarded((3,), "int32")
        with pytest.raises(error, match=message):
            target.call(tilewise.axpy, alpha, target.put(x), y.array)
        y.assert_unwritten()
