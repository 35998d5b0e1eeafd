"""An output that overlaps an operand gives the result as if it did not."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.oracle import assert_product
from support.pairwise import pairwise
from support.targets import CUPY, FRAMEWORKS, NUMPY, NUMPY_CUDA, on

N = 150

# Each picks a, b and the output from one array of shape (3, N, N).
VIEWS = {
    "out_is_a": lambda x: (x[0], x[1], x[0]),
    "out_is_b": lambda x: (x[0], x[1], x[1]),
    "all_are_one": lambda x: (x[0], x[0], x[0]),
    "out_is_a_transposed": lambda x: (x[0], x[1], x[0].T),
    "shifted_rows": lambda x: (x[0, :-1], x[1], x[0, 1:]),
    "shifted_batch": lambda x: (x[:2], x[0], x[1:]),
    "one_element": lambda x: (x[0], x[0], x.ravel()[N * N - 1 :][: N * N].reshape(N, N)),
    "interleaved": lambda x: (x[0, :, ::2], x[1, ::2, ::2], x[0, :, 1::2]),
    "vector": lambda x: (x[0], x[1, 0], x[1, 0]),
    "scalar": lambda x: (x[0, 0], x[0, 1], x[0, 0, 5, ...]),
}


def check_overlapping(target, memory, a, b, out, scalars):
    *here, whole = target.put_together(a, b, out, memory)
    if scalars:
        target.call(tw.gemm, *here, **scalars)
    else:
        target.call(tw.matmul, here[0], here[1], out=here[2])
    result = target.get(here[2])
    assert_product(result, a, b, c=out, matrix_units=target.on_gpu, **scalars)
    out[...] = result
    assert_same_bits(target.get(whole), memory)


@pairwise(
    target=FRAMEWORKS,
    views=list(VIEWS),
    dtype=["uint16", "int64", "bfloat16", "float32"],
    beta=[None, 0, 3],
)
def test_output_overlaps_an_operand(target, views, dtype, beta):
    memory = random_array((3, N, N), dtype)
    scalars = {} if beta is None else {"alpha": 2, "beta": beta}
    check_overlapping(target, memory, *VIEWS[views](memory), scalars)


@on(NUMPY, CUPY, NUMPY_CUDA)
def test_overlap_below_the_first_element(target):
    memory = random_array((2 * N, N), "float32")
    a, b, out = memory[:N], memory[:N], memory[N + 9 : 9 : -1]
    check_overlapping(target, memory, a, b, out, {})


@on(*FRAMEWORKS)
def test_overlap_through_another_type(target):
    memory = random_array((N, N), "int32")
    a = memory.view(np.int8)[:, :N]
    check_overlapping(target, memory, a, a, memory, {})


@on(*FRAMEWORKS)
def test_overlap_is_seen_in_a_call_like_an_earlier_one(target):
    for views in ((0, 1, 2), (0, 1, 0), (0, 1, 2)):
        memory = random_array((3, N, N), "int32")
        check_overlapping(target, memory, *(memory[index] for index in views), {})


@on(*FRAMEWORKS)
@pytest.mark.parametrize("steps", [(0, 1), (1, 0), (1, 1), (2, 1), (2, 4)], ids=str)
def test_an_output_that_overlaps_itself_is_refused(target, steps):
    memory = np.zeros(32, np.float32)
    out, whole = target.put_together(as_strided(memory, (3, 3), np.multiply(steps, 4)), memory)
    a = target.put(np.ones((3, 3), np.float32))
    with pytest.raises(ValueError, match="overlaps itself"):
        target.call(tw.matmul, a, a, out=out)
    with pytest.raises(ValueError, match="overlaps itself"):
        target.call(tw.gemm, a, a, out, beta=1)
    assert not target.get(whole).any()


def test_elements_that_share_some_bytes_are_refused():
    out = as_strided(np.zeros(8, np.float64), (2, 2), (32, 4))
    with pytest.raises(ValueError, match="overlaps itself"):
        tw.matmul(np.ones((2, 2)), np.ones((2, 2)), out=out)


@on(*FRAMEWORKS)
@pytest.mark.parametrize(("shape", "steps"), [((3, 2), (2, 3)), ((1, 4), (0, 1))], ids=str)
def test_odd_strides_that_do_not_overlap_are_taken(target, shape, steps):
    a, b = random_operands(shape[0], 5, shape[1], "float32")
    out = target.put(as_strided(np.zeros(32, np.float32), shape, np.multiply(steps, 4)))
    target.call(tw.matmul, target.put(a), target.put(b), out=out)
    assert_product(target.get(out), a, b)
