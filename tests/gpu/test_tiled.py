"""The portable kernel, at the edges of both its tiles."""

import pytest

import tilewise as tw
from support.data import INEXACT, TYPES, assert_same_bits, random_array, random_operands
from support.gpu_methods import forced
from support.layouts import lay_out
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import CUPY, TORCH_CUDA, on

pytestmark = pytest.mark.gpu

SIZES = [(128, 64, 128), (256, 72, 128), (132, 20, 260), (127, 7, 129), (33, 145, 31), (1, 1, 1)]


@pairwise(
    target=[CUPY],
    tiles=["small", "large"],
    dtype=TYPES,
    sizes=SIZES,
    a_layout=["contiguous", "transposed", "unaligned"],
    b_layout=["contiguous", "transposed", "reversed"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_edges(target, tiles, dtype, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, dtype)
    out = target.guarded((sizes[0], sizes[2]), dtype, out_layout)
    with forced(tiles):
        target.check_matmul(lay_out(a, target.layout(a_layout)), lay_out(b, b_layout), out)


@on(TORCH_CUDA)
@pytest.mark.parametrize("tiles", ["small", "large"])
@pytest.mark.parametrize("dtype", INEXACT)
def test_both_tiles_give_the_reference_bits(target, tiles, dtype):
    a, b = random_operands(136, 140, 132, dtype)
    with forced(tiles):
        result = target.run(tw.matmul, a, b, precision="reproducible")
    assert_same_bits(result, reference_product(a, b, dtype))


@on(TORCH_CUDA)
@pytest.mark.parametrize("dtype", ["int16", "int64", "bfloat16", "float32", "complex128"])
def test_large_tiles_scale_a_batch(target, dtype):
    a, b, c = (
        random_array(shape, dtype) for shape in [(2, 1, 130, 24), (3, 24, 70), (2, 3, 130, 70)]
    )
    with forced("large"):
        target.check_gemm(a, b, c, alpha=3, beta=-2)
