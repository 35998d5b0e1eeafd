"""The kernels for bare products, beside the general ones that they stand in for."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.gpu_methods import every_option, kind_of, replanned
from support.layouts import lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from tilewise.gpu.products import bare

pytestmark = pytest.mark.gpu


@pairwise(
    dtype=["float16", "bfloat16", "float32", "float64"],
    sizes=[(1, 300, 72), (3, 296, 41), (136, 264, 200), (67, 257, 131)],
    a_layout=["contiguous", "transposed"],
    b_layout=["contiguous", "transposed"],
)
def test_both_give_the_same_bits(hopper, dtype, sizes, a_layout, b_layout):
    a, b = random_operands(*sizes, dtype)
    left, right = hopper.put(lay_out(a, a_layout)), hopper.put(lay_out(b, b_layout))
    for _ in every_option():
        result = hopper.get(tw.matmul(left, right))
        assert_product(result, a, b, matrix_units=True)
        with replanned(bare, "TWINS", {}):
            assert_same_bits(hopper.get(tw.matmul(left, right)), result)


@pairwise(
    types=["bfloat16 bfloat16", "float16 float32"],
    layout=["contiguous", "transposed"],
    shape=[(264,), (136, 1)],
    activation=[None, "relu", "gelu"],
)
def test_both_give_the_same_bits_in_a_layer(hopper, types, layout, shape, activation):
    dtype, bias_type = types.split()
    a, b = random_operands(136, 264, 264, dtype)
    a, b = hopper.put(a), hopper.put(lay_out(b, layout))
    bias = hopper.put(random_array(shape, bias_type))
    options = {"bias": bias, "activation": activation, "dtype": dtype}
    for _ in every_option(lambda option: kind_of(option) == "tensor"):
        result = hopper.get(tw.matmul(a, b, **options))
        with replanned(bare, "LAYER_TWINS", {}):
            assert_same_bits(hopper.get(tw.matmul(a, b, **options)), result)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("m", [1, 72])
def test_alpha(hopper, dtype, m):
    a, b = random_operands(m, 264, 40, dtype)
    for _ in every_option():
        hopper.check_gemm(a, b, np.full((m, 40), np.nan, dtype), alpha=-0.75, beta=0)
