"""Hopper's tiles in every size, and every way in which they store."""

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.gpu_methods import on_tile
from support.layouts import lay_out
from support.pairwise import pairwise
from tilewise import gpu

pytestmark = pytest.mark.gpu

WIDEST = {"float16": 256, "bfloat16": 256, "float64": 128}
LAYOUTS = ["contiguous", "transposed"]


def whole_numbers(shape, dtype, seed):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def exact_product(a, b):
    return a.astype("float32") @ b.astype("float32")


@pytest.mark.parametrize("dtype", WIDEST)
@pytest.mark.parametrize("a_layout", LAYOUTS)
@pytest.mark.parametrize("b_layout", LAYOUTS)
@pytest.mark.real_gpu
def test_every_width(hopper, dtype, a_layout, b_layout):
    """Most blocks get several tiles, and the narrow ones go round their ring."""
    a, b = whole_numbers((14, 200, 328), dtype, 0), whole_numbers((14, 328, 1096), dtype, 1)
    expected = hopper.put(exact_product(a, b).astype(dtype))
    a, b = hopper.put(lay_out(a, a_layout)), hopper.put(lay_out(b, b_layout))
    for width in range(16, WIDEST[dtype] + 1, 16):
        for height, shared in (128, "a"), (128, "b"), (64, "a"), (64, "b"), (64, ""):
            out = expected.new_full(expected.shape, 1000)
            with on_tile(width=width, height=height, shared=shared):
                assert (tw.matmul(a, b, out=out) == expected).all(), (width, height, shared)


def test_a_group_of_warps_with_no_rows_keeps_in_step(hopper):
    """The kernel for a residual also takes bands, where such a group sits its tile out."""
    n = 512 * gpu.description(0).multiprocessors
    a, b = whole_numbers((696, 384), "float16", 0), whole_numbers((384, n), "float16", 1)
    c = whole_numbers((696, n), "float16", 2)
    result = hopper.run(tw.matmul, a, b, bias=hopper.put(c))
    assert (result == (exact_product(a, b) + c).astype("float16")).all()


@pytest.mark.parametrize("m", [2, 8, 9, 24, 63, 65])
@pytest.mark.parametrize("shared", ["a", ""])
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_few_rows(hopper, m, shared, dtype):
    a, b = whole_numbers((m, 2600), dtype, 0), whole_numbers((2600, 120), dtype, 1)
    with on_tile(width=48, height=128 if m > 64 else 64, shared=shared):
        assert (hopper.run(tw.matmul, a, b) == exact_product(a, b).astype(dtype)).all()


@pairwise(
    types=[("bfloat16",) * 2, ("float16", "float32"), ("float64",) * 2, ("float64", "float32")],
    sizes=[(136, 232), (137, 231), (140, 130), (3, 300)],
    width=[16, 80, 128, 208],
    out_layout=["contiguous", "transposed", "padded", "sliced"],
    turned=[False, True],
    bias=[None, "row", "column", "matrix"],
)
def test_stores(hopper, types, sizes, width, out_layout, turned, bias):
    (dtype, result), (m, n) = types, sizes
    a, b = whole_numbers((2, m, 72), dtype, 0), whole_numbers((72, n), dtype, 1)[None].repeat(2, 0)
    expected, options = exact_product(a, b), {}
    if bias:
        added = whole_numbers({"row": n, "column": (m, 1), "matrix": (m, n)}[bias], result, 2)
        expected = np.maximum(expected + added.astype("float32"), 0)
        options = {"bias": hopper.put(added), "activation": "relu"}
    out = hopper.guarded((2, m, n), result, out_layout)
    with on_tile(turned, width=min(width, WIDEST[dtype])):
        tw.matmul(hopper.put(a), hopper.put(b), out=out.array, **options)
    assert (out.read() == expected.astype(result)).all()


@pytest.mark.parametrize("result", ["bool", "int32", "int64"])
@pytest.mark.parametrize("height", [64, 128])
@pytest.mark.parametrize("shared", ["a", "b", ""])
def test_ragged_integer_results(hopper, result, height, shared):
    dtype = "bool" if result == "bool" else "int16"
    a, b = random_array((150, 40), dtype), random_array((40, 531), dtype, 1)
    with on_tile(height=height, shared=shared):
        hopper.check_matmul(a, b, hopper.guarded((150, 531), result, "padded"))
