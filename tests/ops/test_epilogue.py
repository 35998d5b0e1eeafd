"""`bias=` and `activation=`."""

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOATS, INEXACT, TYPES, assert_same_bits, kind, random_array
from support.epilogue import ACTIVATIONS, assert_activated, assert_fused, check_fused, exact_array
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import (
    CUPY,
    DEVICES,
    FRAMEWORKS,
    KERNELS,
    NUMPY,
    NUMPY_CUDA,
    TARGETS,
    TORCH_CPU,
    on,
)

# Of a, b and the bias.
SHAPES = {
    "row": ((37, 300), (300, 72), (72,)),
    "column": ((37, 300), (300, 72), (37, 1)),
    "dense": ((70, 300), (300, 41), (70, 41)),
    "scalar": ((9, 20), (20, 8), ()),
    "few columns": ((90, 40), (40, 3), (90, 3)),
    "few rows": ((2, 300), (300, 600), (2, 600)),
    "matrix-vector": ((50, 300), (300,), (50,)),
    "vector-matrix": ((300,), (2, 300, 50), (2, 50)),
    "dot": ((300,), (300,), ()),
    "batch of vectors": ((9, 1, 30), (9, 30, 5), (9, 1, 5)),
    "empty sum": ((5, 0), (0, 6), (5, 6)),
    "shared weights": ((3, 11, 20), (20, 24), (24,)),
    "a row for each product": ((3, 11, 20), (20, 24), (3, 1, 24)),
    "one matrix for all products": ((2, 3, 11, 20), (20, 24), (11, 24)),
    "shared rows": ((11, 20), (3, 20, 1), (3, 11, 1)),
    "broadcast batch": ((2, 1, 20, 30), (3, 30, 24), (3, 20, 24)),
    "tiny batch": ((300, 3, 4), (300, 4, 5), (300, 3, 5)),
    "tiny batch with a row": ((2, 150, 3, 4), (150, 4, 5), (2, 1, 1, 5)),
}


def operands(shapes, dtype):
    return [exact_array(shape, dtype, seed) for seed, shape in enumerate(SHAPES[shapes])]


def result_shape(a, b):
    return np.matmul(np.zeros(a.shape, bool), np.zeros(b.shape, bool)).shape


@pairwise(
    target=TARGETS,
    shapes=list(SHAPES),
    dtype=TYPES,
    layout=LAYOUTS,
    out_layout=["contiguous", "transposed", "sliced"],
)
def test_a_bias_of_any_shape_and_layout(target, shapes, dtype, layout, out_layout):
    a, b, bias = operands(shapes, dtype)
    out = target.guarded(result_shape(a, b), dtype, out_layout)
    check_fused(target, a, b, lay_out(bias, target.layout(layout)), out=out)


@pairwise(
    target=KERNELS,
    shapes=list(SHAPES),
    dtype=FLOATS,
    activation=ACTIVATIONS,
    has_bias=[True, False],
    out_layout=[layout for layout in WRITABLE_LAYOUTS if layout not in ("unaligned", "swapped")],
)
def test_an_activation(target, shapes, dtype, activation, has_bias, out_layout):
    a, b, bias = operands(shapes, dtype)
    out = target.guarded(result_shape(a, b), dtype, out_layout)
    check_fused(target, a, b, bias if has_bias else None, activation, out)


@on(NUMPY, CUPY)
@pytest.mark.parametrize("dtype", TYPES)
def test_a_bias_of_any_type_leaves_the_results_type(target, dtype):
    a, b, _ = operands("row", dtype)
    usual = target.run(tw.matmul, a, b).dtype
    for other in (other for other in TYPES if kind(other) <= kind(dtype)):
        bias = exact_array((72,), other)
        if dtype in INEXACT and other not in INEXACT:
            bias = (bias >> 8 * bias.itemsize - 7).astype(other) if other != "bool" else bias
        assert check_fused(target, a, b, bias).dtype == usual
        check_fused(target, a, b, bias, dtype=dtype)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_error_of_an_activation(target, dtype, activation):
    far = np.geomspace(1e-44, 3e38, 4001)
    ends = [0, np.inf, -np.inf, np.nan]
    x = np.concatenate([np.linspace(-20, 20, 200_001), far, -far, ends])
    x = x.astype("float64" if dtype == "float64" else "float32")
    a, b = np.zeros((1, 0), dtype), np.zeros((0, x.size), dtype)
    result = target.run(tw.matmul, a, b, bias=target.put(x), activation=activation)[0]
    assert_activated(result, x.astype(np.float64), activation)
    if activation != "relu":
        assert not result[x < -1000].any()


@on(*DEVICES)
def test_the_result_is_rounded_once(target):
    a, b = np.array([[2048, 1]] * 2, "float16"), np.ones((2, 2), "float16")
    assert (check_fused(target, a, b, b[0]) == 2050).all()
    # The sums are beyond float16.
    assert (check_fused(target, a, 64 * b, np.float32(-131_072), "gelu") == 64).all()


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shapes", ["row", "matrix-vector", "tiny batch with a row"])
def test_reproducible_has_the_reference_bits(target, dtype, shapes):
    a, b, bias = (random_array(shape, dtype, at) for at, shape in enumerate(SHAPES[shapes]))
    whole = np.broadcast_to(bias, result_shape(a, b))
    expected = reference_product(a, b, dtype, alpha=1, beta=1, c=whole)
    options = {"bias": target.put(bias), "precision": "reproducible"}
    assert_same_bits(target.run(tw.matmul, a, b, **options), expected)
    if dtype in FLOATS:
        expected[expected <= 0] = 0
        assert_same_bits(target.run(tw.matmul, a, b, activation="relu", **options), expected)


@on(NUMPY)
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("sizes", [(20, 70_000, 24), (1, 200_000, 9), (600, 700, 650)], ids=str)
@pytest.mark.parametrize("threads", [1, 4])
def test_blocks_and_parts_of_k_add_the_bias_once(target, dtype, sizes, threads, set_threads):
    set_threads(threads)
    m, k, n = sizes
    a, b, bias = (exact_array(shape, dtype) for shape in [(m, k), (k, n), (m, n)])
    check_fused(target, a, b, bias, "silu" if dtype in FLOATS else None)


@on(NUMPY)
def test_a_matrix_times_its_transpose(target):
    a, bias = exact_array((150, 90), "float32"), exact_array((150,), "float32")
    for each in (bias, None):
        assert_fused(tw.matmul(a, a.T, bias=each, activation="gelu"), a, a.T, each, "gelu")


@on(NUMPY, CUPY)
@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_every_named_kernel(target, dtype):
    for kernel in tw.kernels(tw.matmul, "cuda" if target.on_gpu else "cpu"):
        activation = "gelu" if dtype in FLOATS and kernel != "vendor" else None
        for shapes in ("dense", "matrix-vector", "a row for each product"):
            check_fused(target, *operands(shapes, dtype), activation, kernel=kernel)


@on(NUMPY, TORCH_CPU)
@pytest.mark.parametrize(("dtype", "size"), [("float16", 2**16), ("bfloat16", 2**8)])
@pytest.mark.parametrize("bias_type", ["float32", "int32"])
def test_the_vendor_does_not_round_a_bias_to_16_bits(target, dtype, size, bias_type):
    a, b = np.full((2, 2), -0.25, dtype), np.full((2, 2), size // 2, dtype)
    check_fused(target, a, b, np.full(2, size + 1, bias_type), kernel="vendor")


@on(*FRAMEWORKS)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[-1], np.s_[:, :1]], ids=str)
def test_the_bias_may_be_in_the_output(target, part):
    a, b, c = operands("dense", "float32")
    out = target.put(c)
    result = target.run(tw.matmul, a, b, bias=out[part], activation="relu", out=out)
    assert_fused(result, a, b, c[part], "relu")


def test_a_bias_broadcasts_to_a_larger_output_and_may_be_a_number():
    a, out = np.ones((2, 2), np.float32), np.empty((3, 2, 2), np.float32)
    tw.matmul(a, a, bias=np.arange(3).reshape(3, 1, 1), out=out)
    assert out[:, 1, 1].tolist() == [2, 3, 4]
    assert_same_bits(tw.matmul(a, a, bias=0.5), a + 1.5)


@on(NUMPY_CUDA)
def test_a_bias_on_another_device(target):
    a, b, bias = operands("row", "float32")
    for device in ("cpu", "cuda"):
        result = tw.matmul(a, b, bias=tw.to_device(bias), activation="silu", device=device)
        assert_fused(tw.to_host(result), a, b, bias, "silu")


@on(*FRAMEWORKS)
@pytest.mark.parametrize(
    ("dtype", "options", "error", "words"),
    [
        ("float32", {"bias": np.ones(3, "float32")}, ValueError, r"bias of shape \(3,\)"),
        ("float32", {"bias": np.ones((2, 4, 4), "float32")}, ValueError, "does not broadcast"),
        ("float32", {"bias": np.ones(4, "complex64")}, TypeError, "bias of complex64"),
        ("int32", {"bias": np.ones(4, "float32")}, TypeError, "bias of float32"),
        ("int32", {"activation": "relu"}, TypeError, "real float result, not int32"),
        ("complex64", {"activation": "gelu"}, TypeError, "real float result"),
        ("float32", {"activation": "tanh"}, ValueError, "not 'tanh'"),
        ("float32", {"activation": ["relu"]}, ValueError, "activation must be"),
        ("float32", {"activation": "silu", "precision": "reproducible"}, ValueError, "only 'relu'"),
        ("float32", {"activation": "relu", "kernel": "vendor"}, ValueError, "no activation="),
    ],
)
def test_refusals(target, dtype, options, error, words):
    a, out = np.ones((4, 4), dtype), target.guarded((4, 4), dtype)
    if "bias" in options:
        options = {"bias": target.put(options["bias"])}
    with pytest.raises(error, match=words):
        target.run(tw.matmul, a, a, out=out.array, **options)
    out.assert_unwritten()


def test_a_masked_bias_is_refused():
    with pytest.raises(TypeError, match="mask"):
        tw.matmul(np.eye(2), np.eye(2), bias=np.ma.ones(2))


def test_explain_names_the_epilogue():
    a = np.ones((4, 4), np.float32)
    text = tw.explain(tw.matmul, a, a, bias=a[0], activation="gelu")
    assert "float32 (4,)" in text
    assert "the epilogue applies the bias and gelu" in text
    assert "epilogue" not in tw.explain(tw.matmul, a, a)
