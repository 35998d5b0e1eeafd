"""`mean` and `var`: every way to read, offsets, extremes, NaNs, and refusals."""

import math

import numpy as np
import pytest

import tilewise as tw
from support.data import COMPLEXES, FLOAT8, FLOATS, INEXACT, TYPES, assert_same_bits, random_array
from support.layouts import LAYOUTS, lay_out
from support.pairwise import pairwise
from support.statistics import assert_statistic
from support.targets import DEVICES, FRAMEWORKS, NUMPY, NUMPY_BY_ISA, TORCH_CUDA, on
from tilewise import cpu

INF, NAN, LARGEST = math.inf, math.nan, float(np.finfo(np.float64).max)
NAMES, PRECISIONS = ["mean", "var"], ["full", "exact"]
SHAPES = [
    ((9001,), None),
    ((5, 300), 1),
    ((200, 12), 0),
    ((1101, 3), 0),
    ((90, 3), 1),
    ((6, 5, 40), (0, 2)),
    ((4, 30, 9), 1),
]


def check(target, name, x, axis=None, dtype=None, **options):
    result = target.run(getattr(tw, name), x, axis, dtype=dtype, **options)
    assert_statistic(result, name, x, axis, **options)
    return result


def with_nans(x):
    """A tenth of the elements, and the first ones, which would be the pivots."""
    x = x.copy()
    x[np.random.default_rng(0).random(x.shape) < 0.1] = NAN
    x.flat[: x.size // 5] = complex(1, NAN) if x.dtype.name in COMPLEXES else NAN
    return x


@pairwise(
    target=(*NUMPY_BY_ISA, TORCH_CUDA),
    name=NAMES,
    dtype=TYPES,
    case=SHAPES,
    layout=LAYOUTS,
    precision=PRECISIONS,
)
def test_any_type_axes_and_layout(target, name, dtype, case, layout, precision):
    x = lay_out(random_array(case[0], dtype), target.layout(layout))
    result = check(target, name, x, case[1], precision=precision)
    floats = x.dtype.name if dtype in INEXACT else "float64"
    assert result.dtype.name == (floats if name == "mean" else np.ones(1, floats).real.dtype.name)


@on(*DEVICES)
@pairwise(name=NAMES, dtype=INEXACT, case=SHAPES, skip_nan=[True, False])
def test_nans_of_dense_arrays(target, name, dtype, case, skip_nan):
    x = with_nans(random_array(case[0], dtype) + np.ones((), dtype))
    for precision in PRECISIONS:
        check(target, name, x, case[1], skip_nan=skip_nan, precision=precision)


@on(*DEVICES)
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("float16", 500), ("float32", 1e7), ("float64", 1e8), ("float64", -4e15), ("int64", 2**62)],
)
def test_an_offset_does_not_spoil_a_variance(target, shape, axis, dtype, offset):
    x = (3 * random_array(shape, "float64")).astype(dtype) + np.array(offset, dtype)
    check(target, "var", x, axis, correction=1)


@on(*DEVICES)
class TestValues:
    def test_float16_ones(self, target):
        x = np.ones(100_000, np.float16)
        assert_same_bits(target.run(tw.mean, x), np.float16(1))
        assert_same_bits(target.run(tw.var, x), np.float16(0))

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    @pytest.mark.parametrize("axis", [0, 1])
    def test_nor_does_an_outlier_that_comes_first(self, target, dtype, axis):
        x = np.full((4, 5000), 0.1, dtype)
        x[:, 0] = 1e6 / 3, -1e30, 0, 0.1
        check(target, "var", x if axis else x.T.copy(), axis)

    @pytest.mark.parametrize("precision", PRECISIONS)
    @pytest.mark.parametrize("name", NAMES)
    @pytest.mark.parametrize(
        "values",
        [
            [LARGEST] * 3,
            [LARGEST, LARGEST, -LARGEST],
            [1.3e154, -1.3e154],
            [2.0**400, 2.0**400 * (1 + 2**-52), 2.0**400 * (1 - 2**-53)],
            [1e-160, 3e-160, 5e-324],
            [5e-324, 0, 5e-324],
            [1e155] + [1.0] * 700,
        ],
    )
    def test_the_ends_of_float64(self, target, values, name, precision):
        x = np.repeat(values, 600 // len(values) + 1)
        check(target, name, x, precision=precision)
        check(target, name, np.stack([x, x[::-1]] * 4, 1), 0, precision=precision)

    @pytest.mark.parametrize("name", NAMES)
    def test_the_ends_of_narrow_floats(self, target, name):
        check(target, name, np.array([3e38, 3e38, 2.9e38] * 50, np.float32), dtype="float64")
        check(target, name, np.array([1.8e19, -1.8e19] * 50, np.float32))
        check(target, name, np.array([65504, 65504, 65472] * 50, np.float16))

    @pytest.mark.parametrize("precision", PRECISIONS)
    @pytest.mark.parametrize("dtype", FLOATS)
    def test_infinities(self, target, dtype, precision):
        x = np.array([[INF, 1, NAN], [2, -INF, -INF], [INF, -INF, 0], [INF] * 3], dtype)
        options = {"skip_nan": True, "precision": precision}
        means = np.array([INF, -INF, NAN, INF], dtype)
        assert_same_bits(target.run(tw.mean, x, 1, **options), means)
        assert_same_bits(target.run(tw.var, x, 1, **options), np.full(4, NAN, dtype))

    @pytest.mark.parametrize("precision", PRECISIONS)
    @pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int8"])
    def test_too_few_terms_give_nan(self, target, dtype, precision):
        for name in NAMES:
            assert np.isnan(
                check(target, name, np.ones((0, 3), dtype), 0, precision=precision)
            ).all()
            check(target, name, np.ones((0, 3), dtype), 1, precision=precision)
            check(target, name, np.ones((), dtype), precision=precision)
        for correction in (-2, 0.5, 2, 3, 4):
            x = np.array([1, 2, 5], dtype)
            check(target, "var", x, correction=correction, precision=precision)

    def test_whole_numbers_that_cancel_have_a_mean_of_zero(self, target):
        x = np.random.default_rng(0).permutation(np.arange(-3000, 3001))
        for dtype in ("float32", "float64", "int16", "int64"):
            assert target.run(tw.mean, x.astype(dtype)) == 0

    def test_exact_results_round_ties_once(self, target):
        for last in (0, 2.0**-140, -(2.0**-140)):
            x = np.array([4, 2.0**-22, last, 0], np.float32)
            check(target, "mean", x, precision="exact")
        rng = np.random.default_rng(0)
        for dtype, binades in (("float64", 500), ("float32", 60), ("float16", 6)):
            x = random_array((40, int(rng.integers(3, 9))), dtype, binades=binades)
            for name in NAMES:
                check(target, name, x, 1, precision="exact")

    @pytest.mark.parametrize("dtype", FLOAT8)
    def test_float8(self, target, dtype):
        for name in NAMES:
            assert check(target, name, random_array((9, 50), dtype), 1).dtype == np.float32


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_the_cpus_bits_follow_neither_threads_nor_instructions(dtype, set_threads):
    x = random_array((9000, 40), dtype) + np.ones((), dtype)
    results = set()
    for threads, target in enumerate(NUMPY_BY_ISA, 1):
        set_threads(threads)
        with target.selected():
            calls = [(f, axis) for f in (tw.mean, tw.var) for axis in (None, 0, 1)]
            results.add(b"".join(f(x, axis, dtype="complex128").tobytes() for f, axis in calls))
            assert cpu.get_num_threads() == threads
    assert len(results) == 1
    wide = x.astype(np.complex128)
    np.testing.assert_allclose(tw.var(x, 0, dtype="float64"), wide.var(0), rtol=1e-12)
    np.testing.assert_allclose(tw.var(x), wide.var(), rtol=1e-3)


@on(*FRAMEWORKS)
def test_options(target):
    x = random_array((4, 7, 5), "float32")
    out = target.guarded((1, 7, 1), "float64", "sliced")
    for _ in range(2):  # The second call takes the executor's shortcut.
        options = {"correction": 0.5, "keepdims": True}
        assert target.call(tw.var, target.put(x), (0, -1), out=out.array, **options) is out.array
        assert_statistic(out.read(), "var", x, (0, 2), **options)
    with tw.defaults(kernel="vendor", precision="invariant"):
        assert_statistic(target.run(tw.mean, x, 1), "mean", x, 1, precision="exact")
    assert "pivot" in target.call(tw.explain, tw.var, target.put(x))


@on(NUMPY)
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: tw.mean(x, dtype="int64"), TypeError, "a mean is a float, not int64"),
        (lambda x: tw.var(x, out=np.empty((), int)), TypeError, "a variance is a float"),
        (lambda x: tw.mean(x * 1j, dtype="float64"), TypeError, "lower kind"),
        (lambda x: tw.var(x, correction="1"), TypeError, "correction must be a real number"),
        (lambda x: tw.var(x, correction=NAN), ValueError, "correction must lie"),
        (lambda x: tw.var(x, correction=10**400), ValueError, "correction must lie"),
        (lambda x: tw.mean(np.ma.array(x)), TypeError, r"filled\(nan\) with skip_nan"),
        (lambda x: tw.var(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: tw.mean(x, 0, out=np.empty(2)), ValueError, "out has shape"),
    ],
)
def test_refusals(target, call, error, words):
    with pytest.raises(error, match=words):
        call(np.ones((2, 3), np.int32))
