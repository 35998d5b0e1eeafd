"""The rungs `blocks` and `warps` keep the contract of the reductions."""

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array
from support.layouts import LAYOUTS, lay_out
from support.pairwise import pairwise
from support.sums import assert_reduction
from support.targets import CUPY, NUMPY_CUDA, TORCH_CUDA, on

RUNGS = ["blocks", "warps"]
SHAPES_AND_AXES = [
    ((), None),
    ((1,), 0),
    ((257,), None),
    ((20_000,), None),
    ((3, 0), 1),
    ((40, 33), 0),
    ((2, 9000), 1),
    ((31, 2, 300), (0, 2)),
]


@pairwise(
    target=[NUMPY_CUDA],
    kernel=RUNGS,
    dtype=TYPES,
    name=["sum", "vecdot", "norm"],
    case=SHAPES_AND_AXES,
    layout=LAYOUTS[:1] + LAYOUTS[4:],
    precision=["full", "exact"],
)
def test_types_shapes_and_layouts(target, kernel, dtype, name, case, layout, precision):
    shape, axis = case
    x, y = lay_out(random_array(shape, dtype), layout), random_array(shape, dtype, seed=1)
    operands = [x, y] if name == "vecdot" else [x]
    result = target.run(getattr(tw, name), *operands, axis, kernel=kernel, precision=precision)
    assert_reduction(result, name, operands, axis, exact=precision == "exact")


@on(CUPY)
@pytest.mark.parametrize("kernel", RUNGS)
def test_hard_values(target, kernel):
    assert target.run(tw.norm, np.full(400, 1e200), kernel=kernel) == pytest.approx(2e201, 1e-15)
    x = random_array(100_000, "float64", binades=400)
    exact = target.run(tw.sum, x, kernel=kernel, precision="exact")
    assert_same_bits(exact, tw.sum(x, precision="exact"))


@on(TORCH_CUDA)
@pytest.mark.parametrize("kernel", RUNGS)
@pytest.mark.real_gpu
def test_a_lazy_conjugate(target, kernel):
    x = random_array((5, 700), "complex64")
    assert_reduction(
        target.get(tw.sum(target.put(x).conj(), 1, kernel=kernel)), "sum", [x.conj()], 1
    )


@on(TORCH_CUDA)
@pytest.mark.parametrize("kernel", RUNGS)
def test_more_than_2_to_the_32_terms(target, kernel):
    import torch

    x = torch.ones(2**32 + 5, dtype=torch.bool, device="cuda")
    assert tw.sum(x, kernel=kernel).item() == 2**32 + 5
