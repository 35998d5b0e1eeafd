"""Hopper's tiles of 192 rows."""

from dataclasses import replace

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.epilogue import check_fused, exact_array
from support.gpu_methods import every_option, row_of
from support.layouts import lay_out
from support.pairwise import pairwise
from tilewise.gpu.products import choice

pytestmark = pytest.mark.gpu

WIDTHS = list(range(96, 193, 16))


def on_tall_tile(turned=False, **sizes):
    """On a tile that the planner need not offer. The product must be one that they take."""

    def choose(options):
        first = next(o for o in options if "tall" in row_of(o))
        subproblem = first.subproblem.transposed() if turned else first.subproblem
        return first._replace(
            method=replace(first.method, tile=replace(first.method.tile, **sizes)),
            subproblem=subproblem,
            part_k=subproblem.problem.k,
        )

    return choice.steered(choose)


def layer(count, m, n, k, dtype):
    a, b = exact_array((count, m, k), dtype), exact_array((count, k, n), dtype, 1)
    return a, lay_out(b, "transposed"), exact_array((n,), dtype, 2)


@pairwise(
    width=WIDTHS,
    shared=["a", "b", ""],
    dtype=["bfloat16", "float16"],
    turned=[False, True],
    activation=[None, "bare", "gelu"],
)
def test_tall_tiles(hopper, width, shared, dtype, turned, activation):
    a, b, bias = layer(1, 402, 424, 392, dtype)
    epilogue = (None, None) if activation == "bare" else (bias, activation)
    with on_tall_tile(turned, width=width, shared=shared):
        check_fused(hopper, a, b, *epilogue, hopper.guarded((1, 402, 424), dtype, "contiguous"))


@pytest.mark.real_gpu
@pytest.mark.parametrize("k", [64, 520])
def test_blocks_that_take_several_tiles(hopper, k):
    a, b, _ = layer(5, 700, 2008, k, "bfloat16")
    bias = exact_array((5, 1, 2008), "bfloat16", 2)
    for width in (112, 192):
        with on_tall_tile(width=width):
            check_fused(hopper, a, b, bias, "gelu")


@pytest.mark.parametrize("count", [1, pytest.param(70, marks=pytest.mark.real_gpu)])
def test_stream_k(hopper, count):
    a, b, bias = layer(count, 200, 136, 1096, "float16")
    for _ in every_option(lambda option: "tall" in row_of(option) and option.is_streamed):
        check_fused(hopper, a, b, bias, "relu")


@pytest.mark.parametrize("epilogue", [False, True])
def test_they_give_the_invariant_bits_of_the_other_tiles(hopper, epilogue):
    a, b = random_array((200, 200), "bfloat16"), random_array((136, 200), "bfloat16", 1).T
    options = (
        {"bias": random_array((136,), "bfloat16", 2), "activation": "gelu"} if epilogue else {}
    )
    options = {name: hopper.put(x) if name == "bias" else x for name, x in options.items()}
    rows, results = set(), []

    def wanted(option):
        rows.add(row_of(option))
        return option.method.tile.shared != "a"

    for _ in every_option(wanted):
        results.append(hopper.run(tw.matmul, a, b, precision="invariant", **options))
    assert "wgmma_16_bit_tall" in rows
    assert all(np.array_equal(each, results[0]) for each in results)
