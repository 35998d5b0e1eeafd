"""The last round of tiles, cut along k, whose blocks hand their sums to each other."""

from dataclasses import replace

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array, random_operands
from support.gpu_methods import every_option, replanned
from support.hostile import HOSTILE
from support.layouts import lay_out
from tilewise import gpu

pytestmark = pytest.mark.gpu

TYPES = ["bfloat16", "float32", "float64", "complex64"]


def every_stream():
    return every_option(lambda option: option.is_streamed)


def whole_numbers(target, m, k, n, dtype, batch=()):
    """Operands, and their exact product."""
    rng = np.random.default_rng(k)
    a, b = (rng.integers(-3, 4, (*batch, *shape)).astype("float32") for shape in ((m, k), (k, n)))
    b = lay_out(b.astype(dtype), "transposed")
    return target.put(a.astype(dtype)), target.put(b), a @ b.real.astype("float32")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("sizes", "batch"),
    [((70, 4104, 90), ()), ((263, 1111, 3100), ()), ((130, 1032, 200), (37,))],
    ids=["many parts", "helpers", "after whole rounds"],
)
def test_every_part_is_added_once(hopper, dtype, sizes, batch):
    a, b, expected = whole_numbers(hopper, *sizes, dtype, batch)
    bias = hopper.put(np.ones(sizes[2], dtype))
    plain, biased = (hopper.put(values.astype(dtype)) for values in (expected, expected + 1))
    for _ in every_stream():
        assert (tw.matmul(a, b) == plain).all()
    for _ in every_stream():
        assert (tw.matmul(a, b, bias=bias) == biased).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.real_gpu
def test_a_graph_never_takes_the_sums_of_its_last_run(hopper, dtype):
    import torch

    a, b, expected = whole_numbers(hopper, 200, 2048, 300, dtype)
    expected = hopper.put(expected.astype(dtype))
    for _ in every_stream():
        tw.matmul(a, b)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = tw.matmul(a, b)
        for _ in range(6):
            a.neg_(), expected.neg_()
            graph.replay()
            assert (result == expected).all()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_bits_repeat(hopper, dtype):
    a, b = map(hopper.put, random_operands(150, 4096, 200, dtype))
    for _ in every_stream():
        first = tw.matmul(a, b)
        assert all((tw.matmul(a, b) == first).all() for _ in range(5))


def test_blocks_that_cannot_all_run_at_once_still_finish(hopper):
    card = gpu.description(0)
    imagined = replace(card, multiprocessors=4 * card.multiprocessors)
    a, b, expected = whole_numbers(hopper, 640, 4096, 1600, "bfloat16")
    with replanned(gpu, "description", lambda index: imagined):
        for _ in every_stream():
            assert (hopper.get(tw.matmul(a, b)) == expected.astype("bfloat16")).all()


@pytest.mark.parametrize("spoil", HOSTILE)
def test_hostile_values(hopper, spoil):
    a, b = random_operands(150, 600, 280, "float32")
    spoil(a, b, np.random.default_rng(0))
    for _ in every_stream():
        hopper.check_matmul(a, b)


def test_gemm_updates_each_element_once(hopper):
    a, b = random_operands(150, 1100, 280, "float32")
    for _ in every_stream():
        hopper.check_gemm(a, b, random_array((150, 280), "float32"), alpha=0.5, beta=3)
