"""Each kernel applies a bias and an activation, in registers and in the general way."""

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOATS
from support.epilogue import ACTIVATIONS, check_fused, exact_array
from support.gpu_methods import every_option, limited_workspace
from support.layouts import lay_out
from support.pairwise import pairwise

pytestmark = pytest.mark.gpu

# Of the operands, the bias and the result.
TYPES = [
    "float16 float16 float16",
    "bfloat16 bfloat16 bfloat16",
    "bfloat16 float32 bfloat16",
    "float16 float16 float32",
    "bfloat16 float32 float32",
    "bfloat16 float16 bfloat16",
    "float32 float32 float32",
    "float32 float64 float32",
    "float64 float64 float64",
    "complex64 complex64 complex64",
    "complex128 float64 complex128",
    "int8 int32 int32",
    "int8 int8 int32",
    "int8 bool int32",
    "int16 int64 int64",
    "bool bool bool",
]
# For a result of 2×141×280, whose tiles pass both edges.
BIASES = [(280,), (141, 1), (141, 280), (2, 141, 280), (2, 1, 280), (2, 141, 1), ()]


@pairwise(types=TYPES, shape=BIASES, activation=[None, *ACTIVATIONS])
def test_each_form_of_bias_on_tensor_cores(tensor_cores, types, shape, activation):
    dtype, bias_type, result = types.split()
    a, b = exact_array((2, 141, 264), dtype), exact_array((2, 264, 280), dtype, 1)
    bias, activation = exact_array(shape, bias_type), activation if result in FLOATS else None
    for layout in ("contiguous", "padded"):
        out = tensor_cores.guarded((2, 141, 280), result, layout)
        check_fused(tensor_cores, a, b, bias, activation, out)
    if dtype == "float32":
        check_fused(tensor_cores, a, b, bias, activation, precision="fast")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_column_major_result_and_an_unaligned_bias(tensor_cores, dtype):
    a, b, bias = (exact_array(shape, dtype) for shape in [(144, 264), (264, 280), (280,)])
    out = tensor_cores.guarded((144, 280), dtype, "transposed")
    check_fused(tensor_cores, a, b, bias, "gelu", out)
    check_fused(tensor_cores, a, b, lay_out(bias, "padded"), "gelu")


@pytest.mark.parametrize(
    "dtype", ["bool", "int32", "int64", "float16", "float32", "complex64", "float64", "complex128"]
)
@pytest.mark.parametrize("sizes", [(6, 330, 8), (1, 1100, 36)], ids=str)
def test_every_kernel_and_split_k(tier, dtype, sizes):
    m, k, n = sizes
    a, b, bias = (exact_array(shape, dtype) for shape in [(2, 1, m, k), (3, k, n), (3, m, n)])
    for turn in every_option():
        activation = ACTIVATIONS[turn % 4] if dtype in FLOATS else None
        check_fused(tier, a, b, bias, activation, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_each_tile_for_halves(tier, dtype):
    a, b, bias = (exact_array(shape, dtype) for shape in [(136, 200), (200, 264), (264,)])
    for _ in every_option():
        check_fused(tier, a, b, bias, "gelu")


@pytest.mark.parametrize("n", [264, 263])
@pytest.mark.parametrize("bias_type", ["bfloat16", "float32"])
def test_each_tile_with_a_dense_addend(hopper, n, bias_type):
    a, b = exact_array((136, 200), "bfloat16"), exact_array((n, 200), "bfloat16").T
    for _ in every_option():
        check_fused(hopper, a, b, exact_array((136, n), bias_type), "gelu", dtype="bfloat16")


def test_a_block_that_takes_several_tiles(tensor_cores):
    shapes = [(3000, 64), (64, 3080), (3080,)]
    check_fused(tensor_cores, *(exact_array(shape, "bfloat16") for shape in shapes), "gelu_tanh")


def test_strips_that_the_split_leaves_to_plain_fmas(tensor_cores):
    a, b, bias = (exact_array(shape, "float32") for shape in [(141, 264), (264, 280), (280,)])
    a[70, 0], b[0] = np.inf, np.resize([1, -1], 280)
    check_fused(tensor_cores, a, b, bias, "gelu")


@pytest.mark.parametrize(
    "shapes",
    [
        ((900, 301), (301, 704), (900, 704)),
        ((41, 9001), (9001, 56), (56,)),
        ((3, 1, 300, 301), (5, 301, 136), (3, 5, 1, 136)),
    ],
    ids=["rows and columns", "k", "batch"],
)
@pytest.mark.parametrize(("dtype", "limit"), [("int16", 600), ("bfloat16", 480), ("float32", 1100)])
def test_subproblems(tensor_cores, shapes, dtype, limit):
    a, b, bias = (exact_array(shape, dtype) for shape in shapes)
    with limited_workspace(limit * 1024):
        assert "subproblems" in tw.explain(tw.matmul, tensor_cores.put(a), tensor_cores.put(b))
        check_fused(tensor_cores, a, b, bias, "silu" if dtype in FLOATS else None)
