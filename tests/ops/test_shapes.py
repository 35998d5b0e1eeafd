"""Shapes follow NumPy, and sizes at the edge of a tile are as right as any."""

import itertools

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.pairwise import pairwise
from support.targets import DEVICES, FRAMEWORKS, KERNELS, TARGETS, on

SHAPES = [
    ((5,), (5,)),
    ((1,), (1,)),
    ((5,), (5, 3)),
    ((4, 5), (5,)),
    ((5,), (2, 3, 5, 4)),
    ((2, 3, 4, 5), (5,)),
    ((4, 1), (1, 3)),
    ((3, 4, 5), (5, 2)),
    ((3, 1, 5), (5, 2)),
    ((4, 5), (3, 5, 2)),
    ((3, 4, 5), (3, 5, 2)),
    ((1, 4, 5), (1, 1, 5, 2)),
    ((2, 1, 4, 5), (3, 5, 2)),
    ((2, 3, 4, 5), (2, 1, 5, 2)),
    ((2, 1, 3, 1, 4, 5), (4, 1, 2, 5, 1)),
]
EMPTY_SHAPES = [
    ((0,), (0,)),
    ((3, 0), (0, 4)),
    ((3, 0), (0,)),
    ((0,), (2, 0, 4)),
    ((2, 130, 0), (0, 70)),
    ((0, 3), (3, 4)),
    ((2, 3), (3, 0)),
    ((0, 0), (0, 0)),
    ((0, 2, 3), (3, 4)),
    ((1, 2, 3), (0, 3, 4)),
    ((2, 0, 2, 0), (0, 4)),
]
ONE_OF_EACH_KIND = ("bool", "int8", "uint64", "bfloat16", "float32", "float64", "complex64")
AROUND_POWERS_OF_TWO = sorted({2**power + step for power in range(1, 9) for step in (-1, 0, 1)})


@pairwise(target=TARGETS, shapes=SHAPES + EMPTY_SHAPES, dtype=ONE_OF_EACH_KIND)
def test_shapes_follow_numpy(target, shapes, dtype):
    a, b = random_array(shapes[0], dtype), random_array(shapes[1], dtype, seed=1)
    shape = np.shape(np.zeros(a.shape) @ np.zeros(b.shape))
    result = target.check_matmul(a, b)
    assert result.shape == shape
    target.check_matmul(a, b, target.guarded(shape, result.dtype, "sliced"))


@on(*KERNELS)
@pytest.mark.parametrize("dtype", TYPES)
def test_an_empty_sum_is_positive_zero(target, dtype):
    out = target.guarded((33, 17), dtype)
    result = target.check_matmul(*random_operands(33, 0, 17, dtype), out)
    assert_same_bits(result, np.zeros((33, 17), dtype))


@on(*KERNELS)
@pytest.mark.parametrize("dtype", TYPES)
def test_sizes_around_powers_of_two(target, dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for m, k, n in zip(
        *(rng.permutation(AROUND_POWERS_OF_TWO).tolist() for _ in "mkn"), strict=True
    ):
        target.check_matmul(*random_operands(m, k, n, dtype), target.guarded((m, n), dtype))


@pairwise(
    target=KERNELS,
    sizes=[
        (1, 4099, 1),
        (3, 8193, 5),
        (1, 513, 1025),
        (1025, 513, 1),
        (4097, 3, 2),
        (2, 3, 4097),
        (257, 1, 255),
    ],
    dtype=ONE_OF_EACH_KIND,
)
def test_deep_shallow_and_narrow_shapes(target, sizes, dtype):
    m, _, n = sizes
    target.check_matmul(*random_operands(*sizes, dtype), target.guarded((m, n), dtype))


@on(*DEVICES)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "sizes", [(385, 515, 301), pytest.param((1025, 1023, 1027), marks=pytest.mark.slow)], ids=str
)
def test_many_tiles(target, dtype, sizes):
    target.check_matmul(*random_operands(*sizes, dtype))


@on(*KERNELS)
@pytest.mark.parametrize("dtype", ["int16", "float16", "float32"])
def test_many_batch_axes_that_cannot_merge(target, dtype):
    a = random_array((2, 1) * 6 + (2, 3), dtype)
    b = random_array((1, 2) * 6 + (3, 2), dtype)
    target.check_matmul(a, b)


@on(*FRAMEWORKS)
def test_operands_broadcast_to_a_larger_output(target):
    a, b = random_operands(4, 5, 3, "int32")
    out = target.guarded((2, 6, 4, 3), "int32")
    target.call(tw.matmul, target.put(a), target.put(b), out=out.array)
    assert_same_bits(out.read(), np.matmul(a, b, out=np.empty((2, 6, 4, 3), np.int32)))


def test_numpy_refuses_the_same_shapes():
    def outcome(function, a, b):
        try:
            return np.shape(function(np.ones(a), np.ones(b)))
        except ValueError:
            return "refused"

    shapes = [shape for rank in range(4) for shape in itertools.product(range(3), repeat=rank)]
    for a, b in itertools.product(shapes, shapes):
        assert outcome(tw.matmul, a, b) == outcome(np.matmul, a, b), (a, b)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_batch_that_shares_its_left_operand(target, dtype, columns):
    a = random_array((9, 20), dtype)
    b = random_array((6, columns, 20), dtype).swapaxes(1, 2)
    target.check_matmul(a, b, target.guarded((6, 9, columns), dtype, "transposed"))
