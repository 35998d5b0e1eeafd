"""`matmul` with a Quantized operand."""

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, FLOATS, assert_same_bits, random_array
from support.epilogue import ACTIVATIONS, assert_fused, exact_array
from support.pairwise import pairwise
from support.quantized import (
    FORMATS,
    assert_low_precision_product,
    check_product,
    exact_parts,
    put,
    quantize,
    random_parts,
)
from support.targets import DEVICES, FRAMEWORKS, KERNELS, NUMPY, NUMPY_BY_ISA, TARGETS, on

PRECISIONS = ["full", "fast", "invariant", "reproducible"]


@pairwise(
    target=TARGETS,
    format=FORMATS,
    block=[(None, 1), (32, 1), (128, 1), (96, 1), (128, 128), (None, None), (64, 5)],
    shape=[(1, 384, 72), (1, 300, 33), (2, 129, 64), (7, 257, 100), (16, 512, 24), (40, 96, 130)],
    dtype=["float32", "float16", "bfloat16"],
    zero_points=[False, True],
    precision=PRECISIONS,
)
def test_rows_times_weights(target, format, block, shape, dtype, zero_points, precision):
    m, k, n = shape
    a, b = random_array((m, k), dtype), random_parts((k, n), format, block, zero_points=zero_points)
    assert check_product(target, a, b, precision=precision).dtype == dtype
    check_product(target, b.mT, a.T, precision=precision, dtype="float32")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [1, 3])
@on(*KERNELS)
def test_each_code_meets_its_own_term_and_scale(target, format, rows):
    """One term at a time, so that no wrong code can hide within the bound of a long sum."""
    b = random_parts((160, 70), format, (32, 1), zero_points=True)
    quantized, picks = put(target, b), np.eye(160, dtype=np.float32)[:, None].repeat(rows, 1)
    for first in range(0, 160, 41 if target.on_gpu else 1):
        result = target.run(tw.matmul, picks[first], quantized)
        assert_low_precision_product(target, result, picks[first], b)
        if not target.on_gpu:
            assert (result == b.values()[first]).all()


@pairwise(
    target=TARGETS,
    format=FORMATS,
    block=[(1, None), (None, 1), (1, 32), (16, 1), (3, 7), (20, 20), (1, 1)],
    shape=[(1, 1, 1), (1, 70, 40), (33, 70, 1), (4, 0, 5), (110, 290, 101), (9, 40, 300)],
    other=["bool", "int8", "int64", *FLOATS, "complex64", "complex128"],
    layout=["contiguous", "transposed", "sliced"],
    precision=PRECISIONS,
)
def test_any_block_on_either_side(target, format, block, shape, other, layout, precision):
    m, k, n = shape
    a, b = random_array((m, k), other), random_parts((k, n), format, block, zero_points=True)
    result = check_product(target, a, b, layouts=(layout, layout), precision=precision)
    assert result.dtype == (other if other.startswith(("float", "bf", "comp")) else "float32")
    out = target.guarded((n, m), result.dtype, layout)
    check_product(target, b.mT, a.T, out=out, precision=precision)


@pairwise(
    target=TARGETS,
    left=FORMATS,
    right=FORMATS,
    blocks=[((1, None), (None, 1)), ((1, 128), (128, 128)), ((None, None),) * 2, ((5, 3), (1, 9))],
    shape=[(1, 256, 40), (20, 300, 70), (130, 128, 110)],
)
def test_both_quantised(target, left, right, blocks, shape):
    m, k, n = shape
    a, b = random_parts((m, k), left, blocks[0]), random_parts((k, n), right, blocks[1], 1)
    assert check_product(target, a, b, bias=random_array(n, "float32")).dtype == "float32"


@pytest.mark.parametrize("format", ["int4", *FLOAT8])
@on(*DEVICES)
def test_beside_raw_fp8(target, format):
    a, b = random_array((20, 256), FLOAT8[0]), random_parts((256, 48), format, (None, 1))
    assert check_product(target, a, b).dtype == "float32"


@pairwise(
    target=DEVICES,
    shapes=[
        ((3, 1, 96), (96, 40)),
        ((2, 3, 5, 96), (96, 40)),
        ((5, 96), (3, 96, 40)),
        ((6, 2, 8), (6, 8, 3)),
        ((2, 1, 4, 96), (3, 96, 16)),
        ((2, 3, 1, 96), (2, 1, 96, 1)),
    ],
    sides=["a", "b", "ab"],
    format=["int8", "int4"],
    block=[(1, None), (1, 32), (2, 32), (None, 1)],
)
def test_batches(target, shapes, sides, format, block):
    a, b = (
        random_parts(shape, format, own) if side in sides else random_array(shape, "float32")
        for side, shape, own in zip("ab", shapes, (block, block[::-1]), strict=True)
    )
    check_product(target, a, b)
    if sides == "ab":
        check_product(target, b.mT, a.mT)


@on(*FRAMEWORKS)
def test_vectors(target):
    weights, x = random_parts((40, 128), "int4", (1, 32)), random_array(128, "float32")
    assert check_product(target, weights, x).shape == (40,)
    assert check_product(target, x, weights.mT).shape == (40,)


@pairwise(
    target=TARGETS,
    format=FORMATS,
    activation=[None, *ACTIVATIONS],
    rows=[1, 5, 100],
    dtype=["float32", "bfloat16"],
    bias=[(40,), (1, 1), None],
)
def test_bias_and_activation(target, format, activation, rows, dtype, bias):
    a, b = exact_array((rows, 128), dtype), exact_parts((128, 40), format, (32, 1))
    bias = bias and exact_array(bias, dtype)
    options = {"bias": None if bias is None else target.put(bias), "activation": activation}
    result = target.run(tw.matmul, a, put(target, b), **options)
    assert_fused(result, a, b.values(), bias, activation)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [1, 4, 100])
@on(*KERNELS)
def test_infinities_and_nans_stay_in_their_rows_and_columns(target, format, rows):
    a, w = random_array((rows, 200), "float32"), random_array((200, 40), "float32")
    w[199, 3], w[0, 39], w[:, 7] = np.inf, np.nan, 0
    a[1:2, 5], a[2:3, 199] = np.nan, np.inf
    result = check_product(target, a, quantize(w, format, (32, 1)))
    assert list(np.flatnonzero(np.isnan(result[0]))) == [3, 39]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("size", "weight"), [(1e37, 1e-5), (1e-44, 1e37), (1e30, 1e-41)])
@on(*NUMPY_BY_ISA)
def test_the_cpu_keeps_the_bound_where_sums_of_codes_would_not(target, format, size, weight):
    a, w = random_array((1, 256), "float64", binades=0), random_array((256, 40), "float64")
    check_product(target, np.float32(a * size), quantize(w * weight, format, (128, 1)))


@on(*DEVICES)
def test_the_same_codes_with_other_scales(target):
    left, right = (random_parts((120, 64), "int8", (1, None), seed) for seed in (0, 1))
    right, codes = right._replace(codes=left.codes), target.put(left.codes)
    a, b = (tw.Quantized(codes, target.put(each.scales), "int8") for each in (left, right))
    assert_low_precision_product(target, target.run(tw.matmul, a, b.T), left, right.mT)


@pytest.mark.parametrize("shape", [(1, 2048, 900), (13, 1000, 300), (3, 9000, 5), (200, 600, 300)])
@pytest.mark.parametrize("block", [(32, 1), (1, 32)], ids=str)
def test_several_threads(set_threads, shape, block):
    set_threads(3)
    m, k, n = shape
    b = random_parts((k, n), "int4", block, zero_points=True)
    check_product(NUMPY, random_array((m, k), "float32"), b, random_array(n, "float32"))


@on(*FRAMEWORKS)
def test_what_quantize_gives_is_an_operand(target):
    a, w = random_array((3, 100), "float32"), random_array((50, 100), "float32")
    quantized = target.call(tw.quantize, target.put(w), "int4", block=(1, 32))
    first, again = (target.run(tw.matmul, a, quantized.T) for _ in range(2))
    assert_low_precision_product(target, first, a, quantize(w, "int4", (1, 32)).mT)
    assert_same_bits(again, first)


@pytest.mark.parametrize(
    ("k", "options", "error", "words"),
    [
        (31, {}, ValueError, r"\(2, 31\) and \(32, 8\)"),
        (32, {"dtype": "int32"}, TypeError, "lower kind"),
        (32, {"precision": "exact"}, TypeError, "exact"),
        (32, {"kernel": "naive"}, ValueError, "Quantized"),
        (32, {"kernel": "vendor"}, ValueError, "Quantized"),
        (32, {"precision": "reproducible", "activation": "gelu"}, ValueError, "only 'relu'"),
    ],
    ids=str,
)
@on(*DEVICES)
def test_refusals(target, k, options, error, words):
    b = put(target, random_parts((32, 8), "int4", (32, 1)))
    with pytest.raises(error, match=words):
        target.run(tw.matmul, np.ones((2, k), np.float32), b, **options)
