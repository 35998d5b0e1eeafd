"""The kernels for cards with slow float64 keep the usual bounds. They are forced on any card."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, finfo, random_array
from support.gpu_methods import every_option, forced, kind_of
from support.layouts import lay_out
from support.sums import assert_reduction, true_sums
from support.targets import TORCH_CUDA
from tilewise.gpu import float_float

pytestmark = pytest.mark.gpu

FUNCTIONS = pytest.mark.parametrize("name", ["sum", "vecdot", "norm"])
TYPES = pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
AXES = pytest.mark.parametrize("axis", [0, 1], ids=["columns", "rows"])
LAYOUTS = pytest.mark.parametrize("layout", ["contiguous", "transposed"])


@pytest.fixture
def card():
    with TORCH_CUDA.selected() as target, float_float.Forced():
        yield target


def run(card, function, *arrays, **options):
    arrays = list(map(card.put, arrays))
    assert "float-float" in tw.explain(function, *arrays, **options)
    return card.get(function(*arrays, **options))


def reduced(card, name, x, y, axis):
    """Each row of x and y makes one float32 result. With axis 0 the card sees them as columns."""
    operands = [np.ascontiguousarray(each if axis else each.T) for each in (x, y)]
    operands = operands[: 1 + (name == "vecdot")]
    return run(card, getattr(tw, name), *operands, axis=axis, dtype="float32")


def check(card, name, x, y, axis):
    operands = [x, y] if name == "vecdot" else [x]
    assert_reduction(reduced(card, name, x, y, axis), name, operands, 1)


def cancelling(rows, length, dtype, binades=6):
    """Each term but the first has its opposite elsewhere, so the result shows a small error."""
    x, y = (random_array((rows, length // 2), dtype, seed, binades=binades) for seed in (0, 1))
    order = np.random.default_rng(2).permutation(length // 2)
    odd = np.ones((rows, length % 2), dtype)
    x, y = np.hstack([x, -x[:, order], odd * 0]), np.hstack([y, y[:, order], odd])
    x[:, 0] = 0
    return x.astype(dtype), y


@FUNCTIONS
@TYPES
@AXES
@pytest.mark.parametrize("length", [1024, 2051, 4999])
def test_sums_that_cancel(card, name, dtype, axis, length):
    check(card, name, *cancelling(8, length, dtype), axis)


@AXES
def test_products_keep_the_bits_that_float32_rounds_off(card, axis):
    x, y = (random_array((4, 600), "float32", seed) for seed in (0, 1))
    check(card, "vecdot", np.hstack([x, -(x * y)]), np.hstack([y, np.ones_like(y)]), axis)


@FUNCTIONS
@TYPES
@AXES
def test_the_ends_of_the_range(card, name, dtype, axis):
    info, (x, y) = finfo(dtype), cancelling(12, 1200, dtype, binades=1)
    x, y, source = x.astype(float), y.astype(float), np.random.default_rng(3)
    largest, least = float(info.max), float(info.smallest_subnormal)
    x[0], y[0] = np.repeat([largest, -largest], 600), largest
    x[1, [5, 700]], y[1, [5, 700]] = (largest, -largest), 4
    x[2] *= largest**0.5
    x[3] = source.integers(-9, 9, 1200) * least
    x[4], y[4] = x[3], y[4] * largest / 64
    x[5] *= least**0.5
    x[6], y[6] = abs(x[6]) * least**0.5, abs(y[6]) * least**0.5  # Each product underflows.
    x[7], y[7] = abs(x[7]) * least**0.4, abs(y[7]) * least**0.5  # Its low bits do.
    x[8, ::2], y[8, 1::2] = 0, 0
    x[9], x[10] = 0, -0.0
    # A column in range shares a thread with those that are not, so each also runs beside its like.
    for rows in (slice(None), np.repeat(np.arange(12), 4)):
        check(card, name, x[rows].astype(dtype), y[rows].astype(dtype), axis)


@FUNCTIONS
@TYPES
@AXES
def test_infinities_and_nans(card, name, dtype, axis):
    x, y = np.ones((2, 8, 1300), dtype)
    x[0, 0] = x[1, 650] = x[2, 7] = x[4, 9] = np.inf
    x[2, 1299] = x[3, 33] = -np.inf
    y[4, 9], x[5, 1000], x[6] = 0, np.nan, -0.0
    inf, nan = np.inf, np.nan
    expected = {
        "sum": [inf, inf, nan, -inf, inf, nan, 0, 1300],
        "vecdot": [inf, inf, nan, -inf, nan, nan, 0, 1300],
        "norm": [inf, inf, inf, inf, inf, nan, 0, 1300**0.5],
    }
    assert_same_bits(reduced(card, name, x, y, axis), np.float32(expected[name]))


@pytest.mark.parametrize("name", ["sum", "norm"])
@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("float32", (9, 3, 131), (0, 2)),
        ("bfloat16", (9, 2, 130, 4), (0, 2)),
        ("float16", (4099, 3), 0),
        ("complex64", (5001,), None),
    ],
)
def test_several_runs_joined_rows_and_complex_numbers(card, name, dtype, shape, axis):
    x = random_array(shape, dtype)
    assert_reduction(run(card, getattr(tw, name), x, axis=axis), name, [x], axis)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("axis", [0, None])
def test_threads_with_many_stretches_miss_no_term(card, dtype, axis):
    shape = 4099 * tw.devices()[1].processors, 128
    whole = np.random.default_rng(0).integers(-2000, 2001, shape, np.int16)
    result = run(card, tw.sum, whole.astype(dtype), axis=axis, dtype="float32")
    assert_same_bits(result, np.asarray(whole.sum(axis, np.int64), np.float32))


def products(card, a, x):
    """With each spread of a block's threads, and with k whole and split."""
    for _ in every_option(
        lambda option: kind_of(option) == "thin" and option.subproblem.problem.m == 1
    ):
        yield run(card, tw.matmul, a, x, dtype="float32")


def assert_within_four_units(result, a, x):
    """And one for the final rounding."""
    true, _, magnitude = (each.astype(float) for each in true_sums("vecdot", [a, x[None]], 1))
    assert (abs(result - true) <= 2.0**-24 * (4 * magnitude + abs(true))).all()


@LAYOUTS
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int8"])
def test_a_matrix_times_a_vector_does_not_drift(card, dtype, layout):
    """The errors of equal terms in a plain loop all point one way."""
    column = np.arange(1, 21)[:, None] / (1 if dtype == "int8" else 7)
    a = lay_out(np.repeat(column, 9004, 1).astype(dtype), layout)
    x = np.full(9004, 0.1, "float32")
    true = a.astype(float) @ x.astype(float)
    for result in products(card, a, x):
        assert (abs(result - true) <= 4 * 2.0**-24 * true).all()


@LAYOUTS
@TYPES
def test_a_ragged_matrix_times_a_vector(card, dtype, layout):
    a, x = random_array((37, 1203), dtype, binades=5), random_array(1203, dtype, 1)
    with forced("thin"):
        assert_within_four_units(run(card, tw.matmul, lay_out(a, layout), x, dtype="float32"), a, x)


@LAYOUTS
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_matrix_out_of_range_gets_the_usual_results(card, dtype, layout):
    a, x = np.ones((16, 4096), dtype), np.ones(4096, dtype)
    a[0] = np.repeat([2.0**127, -(2.0**127)], 2048) * (np.arange(4096) % 2)
    a[1, 3] = a[2, 5] = np.inf
    a[2, 4000], a[3, 99] = -np.inf, np.nan
    with forced("thin"):
        result = run(card, tw.matmul, lay_out(a, layout), x, dtype="float32")
        assert_same_bits(result, np.float32([0, np.inf, np.nan, np.nan, *[4096] * 12]))
        a[1:] = 1
        result = run(card, tw.matmul, lay_out(a, layout), x, dtype="float32")
        assert_same_bits(result, np.float32([0, *[4096] * 15]))
