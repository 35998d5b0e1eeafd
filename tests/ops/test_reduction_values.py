"""Values that break sums, dot products and norms: drift, cancellation, ties and extremes."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise
from support.data import FLOATS, INEXACT, assert_same_bits, finfo, random_array
from support.pairwise import pairwise
from support.sums import assert_reduction
from support.targets import DEVICES, KERNELS, TORCH_CPU, TORCH_CUDA, on

INF, NAN = math.inf, math.nan
LARGEST, SMALLEST = float(np.finfo(np.float64).max), 2.0**-1074


def spread_out(values, dtype, length):
    """The values, far apart among zeros, so that they meet in different lanes, tasks or blocks."""
    array = np.zeros(max(length, len(values)), dtype)
    array[:: len(array) // len(values)][: len(values)] = values
    return array


@on(*DEVICES)
class TestDrift:
    def test_a_sum_off_the_fast_axis_does_not_stall(self, target):
        x = np.ones((6000, 115), np.float16)
        assert_same_bits(target.run(tilewise.sum, x, 0), np.full(115, 6000, np.float16))

    @pytest.mark.parametrize("size", [10**5, pytest.param(10**7, marks=pytest.mark.slow)])
    def test_nor_does_one_of_a_slice(self, target, size):
        x = np.ones((size, 4, 3), np.float32)
        x[0, 0] = 2**24 + 2  # Where a float32 sum stops counting ones.
        expected = np.full(2, 2**24 + 4 * size + 1, np.float32)
        assert_same_bits(target.run(tilewise.sum, x[:, :, :2], (0, 1)), expected)

    @pytest.mark.parametrize("root", [10**3, pytest.param(10**4, marks=pytest.mark.slow)])
    def test_a_long_norm_does_not_drift(self, target, root):
        x = np.full(root**2, 0.001, np.float32)
        assert target.run(tilewise.norm, x) == np.float32(root * float(x[0]))

    @pytest.mark.parametrize("axis", [None, 0, 1])
    def test_float64_is_within_an_ulp_on_every_axis(self, target, axis):
        x = np.random.default_rng(0).random((1500, 700))
        lines = [x.ravel()] if axis is None else np.moveaxis(x, axis, -1)
        true = np.array([math.fsum(line) for line in lines])
        assert (abs(target.run(tilewise.sum, x, axis) - true) <= np.spacing(true)).all()

    def test_a_vector_tail_counts(self, target):
        x, y = np.array([[1, 2, 3, 1, 2], [4, 5, 6, 4, 5]], "bfloat16")
        assert target.run(tilewise.vecdot, x, y) == 46

    def test_any_byte_but_zero_counts_as_one(self, target):
        x = np.tile(np.array([0, 1, 2, 128, 255, 0], np.uint8), (80, 8)).view(bool)
        assert target.run(tilewise.sum, x) == 80 * 32
        assert_same_bits(target.run(tilewise.vecdot, x, x, 0), x[0].view(np.uint8) != 0)


@on(*DEVICES)
@pytest.mark.parametrize("precision", ["full", "exact"])
class TestRange:
    @pytest.mark.parametrize(
        ("values", "dtype", "expected"),
        [
            ([1e200] * 4, "float64", 2e200),
            ([1e-200] * 4, "float64", 2e-200),
            ([3 * SMALLEST, 4 * SMALLEST], "float64", 5 * SMALLEST),
            ([LARGEST, 1, SMALLEST], "float64", LARGEST),
            ([LARGEST, LARGEST], "float64", INF),
            ([3 * 2.0**900 + 4j * 2.0**900], "complex128", 5 * 2.0**900),
            ([600, 800], "float16", 1000),
            ([1e30] * 4, "float32", 2e30),
            ([1e-30] * 4, "bfloat16", 2e-30),
            ([-INF, 1e-200], "float64", INF),
            ([INF, NAN, 1e200], "float64", NAN),
        ],
        ids=str,
    )
    def test_a_norm_is_right_wherever_it_fits(self, target, precision, values, dtype, expected):
        for length in (0, 100, 200_000):
            result = target.run(
                tilewise.norm, spread_out(values, dtype, length), precision=precision
            )
            assert_same_bits(result, np.array(expected, finfo(dtype).dtype))

    @pytest.mark.parametrize("squared", [False, True])
    def test_neighbouring_norms_have_scales_of_their_own(self, target, precision, squared):
        scales = np.arange(-1070, 1020, 11)
        x = np.ldexp(random_array((40, len(scales)), "float64", binades=0), scales)
        for operand, axis in ((x, 0), (x.T.copy(), 1), (x[:3].T.copy(), 1)):
            result = target.run(tilewise.norm, operand, axis, squared=squared, precision=precision)
            exact = precision == "exact"
            assert_reduction(result, "norm", [operand], axis, squared=squared, exact=exact)

    @pytest.mark.parametrize("dtype", FLOATS)
    def test_infinities_and_nans(self, target, precision, dtype):
        cases = [([INF, 1], INF), ([-INF, -INF], -INF), ([INF, -INF], NAN), ([-NAN, 1], NAN)]
        for length in (2, 100_000):
            x = np.stack([spread_out(values, dtype, length) for values, _ in cases])
            expected = np.array([total for _, total in cases], dtype)
            assert_same_bits(target.run(tilewise.sum, x, 1, precision=precision), expected)
            ones = np.ones_like(x)
            assert_same_bits(target.run(tilewise.vecdot, x, ones, precision=precision), expected)
            zero_times = target.run(tilewise.vecdot, ones - ones, x, precision=precision)
            assert_same_bits(zero_times, np.full(4, NAN, dtype))

    def test_a_long_integer_times_infinity_is_infinite(self, target, precision):
        x, y = np.array([[5], [-(2**60)], [2**60 + 1]]), np.full((3, 1), INF)
        result = target.run(tilewise.vecdot, x, y, precision=precision)
        assert_same_bits(result, np.array([INF, -INF, INF]))

    @pytest.mark.parametrize("dtype", INEXACT)
    def test_zeros_add_up_to_plus_zero(self, target, precision, dtype):
        for shape in ((3, 0), (3, 1), (3, 100)):
            result = target.run(tilewise.sum, -np.zeros(shape, dtype), 1, precision=precision)
            assert_same_bits(result, np.zeros(3, dtype))


@on(*KERNELS)
@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([2**53, 1, 2**-100], "float64", 2**53 + 2),
        ([2**53, 1, -(2**-100)], "float64", 2**53),
        ([2**53, 1], "float64", 2**53),
        ([2**53 + 2, 1], "float64", 2**53 + 4),
        ([-(2**53), -1, -SMALLEST], "float64", -(2**53) - 2),
        ([1, 2**-24, 2**-60], "float32", 1 + 2**-23),
        ([1, 2**-8, 2**-100], "bfloat16", 1 + 2**-7),
        ([2048, 1, 2**-24], "float16", 2050),
        ([65504, 16, -(2**-24)], "float16", 65504),
        ([65504, 16], "float16", INF),
        ([LARGEST, LARGEST, -LARGEST], "float64", LARGEST),
        ([LARGEST, SMALLEST, -LARGEST], "float64", SMALLEST),
        ([LARGEST, 2.0**970], "float64", INF),
        ([LARGEST, 2.0**970, -SMALLEST], "float64", LARGEST),
        ([2.0**-1022, -SMALLEST], "float64", 2.0**-1022 - SMALLEST),
        (
            [2.0**600, 2.0**400, 2.0**200, 1, 2.0**-200, -(2.0**600), -(2.0**400)],
            "float64",
            2.0**200,
        ),
    ],
    ids=str,
)
def test_exact_sums_round_once(target, values, dtype, expected):
    for length in (0, 64, 150_000):
        result = target.run(tilewise.sum, spread_out(values, dtype, length), precision="exact")
        assert_same_bits(result, np.array(expected, dtype))


@on(*KERNELS)
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([1 + 2**-52, -1], [1 - 2**-52, 1], -(2**-104)),
        ([LARGEST, -LARGEST, 3], [LARGEST, LARGEST, 1], 3),
        ([SMALLEST], [0.5], 0),
        ([SMALLEST], [-0.25], -0.0),
        ([SMALLEST, SMALLEST], [0.5, SMALLEST], SMALLEST),
        ([1, 2**-53, SMALLEST], [1, 1, SMALLEST], 1 + 2**-52),
    ],
    ids=str,
)
def test_exact_products_neither_round_nor_leave_the_range(target, x, y, expected):
    for length in (0, 64, 150_000):
        operands = (spread_out(values, "float64", length) for values in (x, y))
        result = target.run(tilewise.vecdot, *operands, precision="exact")
        assert_same_bits(result, np.array(expected, np.float64))


@pairwise(
    target=KERNELS,
    name=("sum", "vecdot", "norm"),
    dtype=INEXACT,
    reach=(0.1, 0.45, 1.0),
    precision=("exact", "reproducible"),
)
def test_exact_results_under_cancellation_in_any_order(target, name, dtype, reach, precision):
    binades = int(reach * (finfo(dtype).maxexp - 4))
    x, y = (random_array((700, 3), dtype, seed, binades=binades) for seed in (0, 1))
    x[:345], y[:345] = -x[-345:], y[-345:]
    operands = [x, y] if name == "vecdot" else [x]
    function = getattr(tilewise, name)
    result = target.run(function, *operands, 0, precision=precision)
    assert_reduction(result, name, operands, 0, exact=True)
    order = np.random.default_rng(0).permutation(len(x))
    shuffled = [operand[order].T.copy() for operand in operands]
    assert_same_bits(target.run(function, *shuffled, 1, precision=precision), result)


@on(*DEVICES)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), max_size=40),
    st.sampled_from(FLOATS),
)
def test_exact_results_of_any_finite_values(target, pairs, dtype):
    x, y = np.array(pairs, np.float64).reshape(-1, 2).T.copy()
    for name, operands in (("sum", [x]), ("vecdot", [x, y]), ("norm", [y])):
        result = target.run(getattr(tilewise, name), *operands, dtype=dtype, precision="exact")
        assert_reduction(result, name, operands, 0, exact=True)


@on(*DEVICES)
def test_an_exact_norm_breaks_a_tie_by_its_last_term(target):
    """3·4·5 triangles whose hypotenuse lies halfway between two float32."""
    unit = 2**22 + 1
    x = np.array([[3 * unit, 4 * unit, 0], [3 * unit, 4 * unit, 2**-140]], np.float32)
    assert Fraction(float(x[0, 0])) ** 2 + Fraction(float(x[0, 1])) ** 2 == (5 * unit) ** 2
    expected = np.array([5 * unit - 1, 5 * unit + 1], np.float32)
    assert_same_bits(target.run(tilewise.norm, x, 1, precision="exact"), expected)


@on(TORCH_CPU, TORCH_CUDA)
@pytest.mark.parametrize("precision", ["full", "exact"])
@pytest.mark.real_gpu
def test_lazy_conjugates_and_negations(target, precision):
    values = [random_array((6, 50), "complex64", seed) for seed in (0, 1)]
    x, y = map(target.put, values)
    for name, tensors, operands in (
        ("sum", [x.conj()], [values[0].conj()]),
        ("sum", [x.conj().imag], [-values[0].imag]),
        ("norm", [x.conj()], [values[0]]),
        ("vecdot", [x.conj(), y], [values[0].conj(), values[1]]),
        ("vecdot", [x.conj().imag, y.conj()], [-values[0].imag, values[1].conj()]),
    ):
        result = target.get(getattr(tilewise, name)(*tensors, 1, precision=precision))
        assert_reduction(result, name, operands, 1, exact=precision == "exact")
