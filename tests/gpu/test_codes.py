"""Each way that a GPU has to multiply codes. tests/ops has what holds on every device."""

import numpy as np
import pytest

import tilewise as tw
from support import quantized
from support.data import assert_same_bits, random_array
from support.epilogue import assert_activated, exact_array
from support.gpu_methods import every_option
from support.quantized import FORMATS, Parts, exact_parts, put, random_parts, values_of
from tilewise.gpu.products import choice
from tilewise.gpu.products.coded import Scaled

pytestmark = pytest.mark.gpu

FLOAT8 = "float8_e4m3fn", "float8_e5m2"


def exact(shape, kind, seed=0):
    if isinstance(kind, str):
        return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(kind)
    return exact_parts(shape, *kind, seed)


def true_product(a, b):
    return values_of(a).astype(float) @ values_of(b).astype(float)


def check_every_option(target, a, b, dtype="float32", layout="contiguous", bias=None):
    """`b` has its rows along k."""
    x, y, expected = put(target, a), put(target, b), true_product(a, b.mT)
    y = y.T if len(b.shape) == 2 else y.mT
    expected += 0 if bias is None else bias.astype(float)
    bias = None if bias is None else target.put(bias)
    for _ in every_option():
        out = target.guarded(expected.shape, dtype, layout)
        tw.matmul(x, y, out=out.array, bias=bias)
        assert np.array_equal(out.read(), expected.astype(dtype))


def on_tensor_cores():
    return choice.steered(lambda options: next(o for o in options if isinstance(o.method, Scaled)))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("dtype", "m", "block"), [("bfloat16", 3, (1, 32)), ("float16", 37, (5, 128))], ids=str
)
def test_weights_with_ragged_edges(hopper, format, dtype, m, block):
    check_every_option(hopper, exact((m, 1100), dtype), exact((141, 1100), (format, block)), dtype)


@pytest.mark.parametrize("m", [1, 17, 48, 64, 80, 96, 112, 128, 144, 300])
@pytest.mark.parametrize("terms", [64, 256])
def test_weights_on_tiles_of_every_width(hopper, m, terms):
    a, b = exact((m, 520), "bfloat16"), exact((200, 520), ("int4", (1, terms)))
    check_every_option(hopper, a, b, bias=exact_array((200,), "bfloat16"))


@pytest.mark.parametrize("m", [1, 40, 144])
@pytest.mark.parametrize("bias_type", ["float16", "float32"])
@pytest.mark.parametrize("form", ["row", "column", "matrix"])
@pytest.mark.parametrize("first", [False, True], ids=["x @ w", "w @ x"])
def test_weights_with_each_form_of_bias(hopper, m, bias_type, form, first):
    x, w = exact((m, 264), "float16"), exact((136, 264), ("int8", (1, 128)))
    a, b = (w, x) if first else (x, w)
    rows, columns = a.shape[0], b.shape[0]
    shape = {"row": (columns,), "column": (rows, 1), "matrix": (rows, columns)}[form]
    check_every_option(hopper, a, b, bias=exact_array(shape, bias_type))


@pytest.mark.parametrize(("m", "dtype"), [(16, "bfloat16"), (17, "float16"), (64, "bfloat16")])
@pytest.mark.parametrize("format", ["int4", "int8"])
@pytest.mark.parametrize("terms", [32, 128, 384, None])
def test_few_rows_have_the_bits_that_they_have_among_many(hopper, m, dtype, format, terms):
    """They have kernels of their own. K is long enough for scales to come in several stages."""
    a = random_array((m + 70, 1200), dtype)
    b = random_parts((140, 1200), format, (1, terms), zero_points=True)
    weights = put(hopper, b).T
    few, many = (
        hopper.get(tw.matmul(hopper.put(rows), weights, dtype="float32", precision="invariant"))
        for rows in (a[:m], a)
    )
    assert_same_bits(few, many[:m])
    scale = abs(a[:m].astype(float)) @ abs(values_of(b).astype(float)).T
    assert (abs(few - true_product(a[:m], b.mT)) <= 1e-5 * scale).all()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *((a, b) for a in FLOAT8 for b in FLOAT8),
        (("float8_e4m3fn", (1, None)), ("float8_e5m2", (1, None))),
        (("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (128, 128))),
        (("float8_e4m3fn", (128, 256)), ("float8_e4m3fn", (1, 128))),
        (("float8_e5m2", (None, None)), ("float8_e4m3fn", (None, 128))),
        (("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (3, None))),
        (("int8", (1, None)), ("int8", (1, None))),
        (("int8", (None, None)), ("int8", (7, None))),
    ],
    ids=str,
)
def test_codes_in_both_operands(hopper, a, b):
    x, y = exact((135, 400), a), exact((270, 400), b, 1)
    check_every_option(hopper, x, y, "bfloat16", bias=exact_array((270,), "float32"))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("float16", ("int4", (1, 32))),
        (("int8", (1, None)),) * 2,
        (("float8_e5m2", (1, 128)), FLOAT8[0]),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [("float16", "contiguous"), ("float32", "transposed"), ("float32", "sliced")],
)
def test_results_of_every_kind(hopper, a, b, dtype, layout):
    check_every_option(hopper, exact((20, 1300), a), exact((75, 1300), b, 1), dtype, layout)


@pytest.mark.parametrize(
    "a", ["bfloat16", ("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (2, None))]
)
def test_each_matrix_of_a_batch_has_its_own_scales(tier, a):
    b = exact((2, 1, 70, 260), ("float8_e4m3fn", (128, 128)))
    check_every_option(tier, exact((3, 9, 260), a, 1), b)


@pytest.mark.real_gpu
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("bfloat16", ("int4", (1, 128))),
        (("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (128, 128))),
        (("int8", (1, None)), ("int8", (1, None))),
    ],
    ids=str,
)
def test_blocks_that_take_many_tiles(hopper, a, b):
    check_every_option(hopper, exact((2100, 1100), a), exact((4500, 1100), b, 1))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("format", FORMATS)
def test_tensor_cores_decode_every_code_exactly(hopper, format, dtype):
    b = random_parts((256, 128), format, (1, 32), zero_points=True)
    if format in FLOAT8:  # One to a row, as an infinity or a NaN spoils the others.
        b = b._replace(codes=np.zeros((256, 128), "uint8"))
        b.codes[:, 5] = np.arange(256)
    with on_tensor_cores(), np.errstate(invalid="ignore"):
        result = tw.matmul(hopper.put(np.eye(128, dtype=dtype)), put(hopper, b).T, dtype="float32")
        expected = (np.eye(128)[:, None] * b.values()).sum(-1).astype("float32")
    assert np.array_equal(hopper.get(result), expected, equal_nan=True)


@pytest.mark.parametrize("b", [("int4", (1, 128)), ("float8_e5m2", (1, 128))], ids=str)
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_an_activation_follows_the_scales(hopper, b, activation):
    a = exact((40, 256), "bfloat16" if b[0] == "int4" else FLOAT8[0])
    b, bias = exact((130, 256), b), exact_array((130,), "float32")
    x, y, options = put(hopper, a), put(hopper, b).T, {"bias": hopper.put(bias), "dtype": "float32"}
    for _ in every_option():
        result = hopper.get(tw.matmul(x, y, activation=activation, **options))
        assert_activated(result, true_product(a, b.mT) + bias, activation)


def test_the_bound_of_fp8_holds_where_tensor_cores_lose_most(hopper):
    """Beside one large term, they drop all that are under its last bit."""
    a, b = np.full((2, 64, 128), 1.75, "float32")
    a[:, 0], b[:, 0] = 256, 128
    a, b = a.astype(FLOAT8[0]), b.astype(FLOAT8[0])
    with on_tensor_cores():
        result = hopper.get(tw.matmul(hopper.put(a), hopper.put(b).T))
    quantized.assert_low_precision_product(hopper, result, a, b.T)


def test_the_extremes_of_int8_fill_32_bits(hopper):
    k = 2**17 - 1
    one = Parts(np.full((1, k), -128, "int8"), np.ones((1, 1), "float32"), "int8", (1, None))
    with on_tensor_cores():
        result = tw.matmul(put(hopper, one), put(hopper, one).T)
    assert_same_bits(hopper.get(result), np.float32([[128 * 128 * k]]))


@pytest.mark.parametrize("b", [FLOAT8[0], ("int8", (1, None)), ("int4", (1, 32))], ids=str)
def test_a_batch_of_codes_with_no_terms(hopper, b):
    x, y = hopper.put(np.ones((3, 0), "bfloat16")), put(hopper, exact((2, 5, 0), b).mT)
    assert_same_bits(hopper.get(tw.matmul(x, y, dtype="float32")), np.zeros((2, 3, 5), "float32"))
