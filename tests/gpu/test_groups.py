"""Each way that a GPU has to compute a grouped product, and an invariant one."""

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.epilogue import exact_array
from support.gpu_methods import every_option
from support.layouts import lay_out
from support.quantized import assert_same_numbers, exact_parts, put, random_operand, values_of
from tilewise.ops.preparation import prepare_grouped_matmul

pytestmark = pytest.mark.gpu

ENDS = np.array([0, 1, 1, 18, 283, 283, 290], "int32")
PAIRS = [
    *((name, name) for name in ("bfloat16", "float16", "float32", "float64", "complex128")),
    ("bfloat16", ("int4", (1, 32))),
    ("float32", ("int8", (1, None))),
    (("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (128, 128))),
    (("int8", (1, None)), ("int8", (1, None))),
    (("int4", (1, 128)), "float16"),
]


def exact(shape, kind):
    if isinstance(kind, str):
        return np.random.default_rng(shape).integers(-2, 3, shape).astype(kind)
    return exact_parts(shape, *kind)


def rows_of(ends):
    return map(slice, [0, *ends], ends)


def transposed(target, operand):
    return target.put(operand.mT) if isinstance(operand, np.ndarray) else put(target, operand).mT


def check_every_option(target, a, b, ends, dtype, layout="contiguous", a_layout=None):
    """`b` has its rows along k."""
    bias = exact_array(b.shape[:2], "float32")
    expected = np.zeros((a.shape[0], b.shape[1]), complex if dtype == "complex128" else float)
    x, y = (values_of(each).astype(expected.dtype) for each in (a, b))
    for rows, matrix, added in zip(rows_of(ends), y, bias, strict=False):
        expected[rows] = x[rows] @ matrix.T + added
    arrays = put(target, a, a_layout), transposed(target, b), target.put(ends)
    for _ in every_option():
        out = target.guarded(expected.shape, dtype, layout)
        tw.grouped_matmul(*arrays, out=out.array, bias=target.put(bias))
        assert np.array_equal(out.read(), expected.astype(dtype))


@pytest.mark.parametrize(("a", "b"), PAIRS, ids=str)
def test_uneven_groups(tier, a, b):
    dtype = a if isinstance(a, str) else "float32"
    check_every_option(tier, exact((301, 136), a), exact((len(ENDS), 264, 136), b), ENDS, dtype)


@pytest.mark.parametrize(("a", "b"), [PAIRS[0], PAIRS[2], PAIRS[5]], ids=str)
@pytest.mark.parametrize("layout", ["transposed", "sliced"])
def test_rows_that_start_at_any_alignment(tier, a, b, layout):
    x, y = exact((304, 72), a), exact((len(ENDS), 40, 72), b)
    check_every_option(tier, x, y, ENDS, "float32", layout, layout)


@pytest.mark.parametrize(("a", "b"), [PAIRS[0], PAIRS[5], PAIRS[6]], ids=str)
def test_more_groups_than_a_block_has_threads(hopper, a, b):
    ends = np.cumsum(np.random.default_rng(0).choice([0] * 20 + [1, 9], 700))
    check_every_option(hopper, exact((ends[-1], 32), a), exact((700, 8, 32), b), ends, "float32")


@pytest.mark.real_gpu
@pytest.mark.parametrize(("a", "b"), [PAIRS[0], PAIRS[2], PAIRS[5], PAIRS[7]], ids=str)
def test_blocks_that_take_many_bands(hopper, a, b):
    ends = np.cumsum(np.random.default_rng(0).geometric(1 / 200, 40))
    x, y = exact((ends[-1] + 500, 264), a), exact((40, 1408, 264), b)
    check_every_option(hopper, x, y, ends, "float32")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_groups_of_terms(tier, dtype, layout):
    """Rows of other groups are hostile, so that even a product with zero would show."""
    a, b = exact((304, 40), dtype), exact((304, 136), dtype)
    expected = np.stack([a[rows].T.astype(float) @ b[rows].astype(float) for rows in rows_of(ENDS)])
    a[ENDS[-1] :] = b[ENDS[-1] :] = np.nan
    arrays = [tier.put(each) for each in (lay_out(a, layout).T, lay_out(b, layout), ENDS)]
    for _ in every_option():
        result = prepare_grouped_matmul(*arrays, None, None, None, None, cuts_k=True).run()
        assert np.array_equal(tier.get(result), expected.astype(dtype))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *((name, name) for name in ("bfloat16", "float32", "float64", "complex64")),
        ("float16", "int4/1x32"),
        ("float32", "int8/1x0"),
        ("float8_e4m3fn", "float8_e4m3fn/128x128"),
        ("float8_e5m2", "int8"),
    ],
)
def test_every_invariant_kernel_gives_the_same_bits(tier, a, b):
    x, y = random_array((140, 200), a), random_operand((1, 136, 200), b, 1)
    x[3, 7], x[20] = np.nan, 0
    options = {"precision": "invariant", "activation": None if "complex" in a else "gelu"}
    weights = transposed(tier, y)
    expected = tier.get(tw.matmul(tier.put(x), weights, **options))[0]
    for rows in slice(4, 5), slice(4, 37), slice(0, 140):
        for layout in "contiguous", "transposed":
            own = tier.put(lay_out(x[rows], layout))
            for _ in every_option():
                assert_same_numbers(tier.get(tw.matmul(own, weights, **options))[0], expected[rows])
    for _ in every_option():
        result = tw.grouped_matmul(tier.put(x), weights, tier.put(np.array([140])), **options)
        assert_same_numbers(tier.get(result), expected)


def test_a_single_column_of_codes_has_the_same_bits_in_a_batch(hopper):
    """A batch of those becomes one matrix, with a scale for each column."""
    a = hopper.put(random_array((9, 300), "float8_e4m3fn"))
    b = random_operand((5, 1, 300), "float8_e4m3fn/1x0")
    together = hopper.get(tw.matmul(a, put(hopper, b).mT, precision="invariant"))
    for at, expected in enumerate(together):
        one = put(hopper, b._replace(codes=b.codes[at], scales=b.scales[at]))
        assert_same_numbers(hopper.get(tw.matmul(a, one.T, precision="invariant")), expected)
