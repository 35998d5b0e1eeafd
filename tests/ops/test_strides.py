"""Any strides are taken, for operands and for the output."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewise as tw
from support.data import COMPLEXES, TYPES, assert_same_bits, finfo, random_array, random_operands
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from support.targets import (
    CUPY_PORTABLE,
    CUPY_TENSOR,
    FRAMEWORKS,
    NUMPY,
    NUMPY_BY_ISA,
    NUMPY_CUDA,
    TARGETS,
    TORCH_CUDA,
    on,
)


@pairwise(
    target=TARGETS,
    dtype=TYPES,
    a_layout=LAYOUTS,
    b_layout=LAYOUTS,
    out_layout=WRITABLE_LAYOUTS,
    sizes=[(37, 259, 35), (72, 264, 136), (2, 9, 17, 5), (3, 1, 70, 33), (3, 34, 19, 1)],
)
def test_layouts(target, dtype, a_layout, b_layout, out_layout, sizes):
    *batch, m, k, n = sizes
    a = lay_out(random_array((*batch, m, k), dtype), target.layout(a_layout))
    b = lay_out(random_array((*batch, k, n), dtype, seed=1), target.layout(b_layout))
    target.check_matmul(a, b, target.guarded((*batch, m, n), dtype, out_layout))


@on(NUMPY)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_every_type_in_every_layout(target, dtype, layout):
    a, b = (lay_out(x, layout) for x in random_operands(19, 23, 21, dtype))
    target.check_matmul(a, b, target.guarded((19, 21), dtype, layout))
    target.check_gemm(a, b, random_array((19, 21), dtype), layout, beta=1)


@on(*NUMPY_BY_ISA, CUPY_PORTABLE, CUPY_TENSOR, NUMPY_CUDA)
@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_numbers_aligned_to_one_component(target, dtype):
    components = random_array((24, 530), finfo(dtype).dtype)
    a = components[:, 1:-1].view(dtype)
    target.check_matmul(a, a.T)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_rows_that_overlap_each_other(target, dtype):
    windows = sliding_window_view(random_array(100, dtype), 40)
    target.check_matmul(windows, windows.T)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
def test_one_element_broadcast_everywhere(target, dtype):
    a = np.broadcast_to(np.array(3, dtype), (2, 40, 24))
    target.check_matmul(a, random_array((24, 16), dtype))
    target.check_matmul(random_array((16, 40), dtype), a)


@on(*FRAMEWORKS)
def test_a_repeated_call_follows_the_strides_and_the_alignment(target):
    values, b = random_operands(40, 64, 48, "float16")
    for layout in (*LAYOUTS, "contiguous"):
        target.check_matmul(lay_out(values, target.layout(layout)), b)
    memory = random_array(40 * 64 + 8, "float16")
    for start in (0, 8, 4, 2, 1, 0):
        target.check_matmul(memory[start:][: 40 * 64].reshape(40, 64), b)


@on(*FRAMEWORKS)
def test_operands_are_left_as_they_were(target):
    a, b = (target.guarded_copy(x, "padded") for x in random_operands(33, 33, 33, "float32"))
    target.call(tw.matmul, a.array, b.array)
    a.assert_unwritten()
    b.assert_unwritten()


@pytest.mark.parametrize(
    "target",
    [NUMPY, pytest.param(TORCH_CUDA, marks=[pytest.mark.gpu, pytest.mark.slow])],
    ids=str,
    indirect=True,
)
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("far_axis", range(3))
def test_strides_beyond_32_bits(target, dtype, far_axis):
    shape, itemsize = (3, 3, 3), np.dtype(dtype).itemsize
    strides = [9 * itemsize, 3 * itemsize, itemsize]
    strides[far_axis] = 2**31 + 1024
    # On the host, the pages between the elements are never touched, so they cost nothing.
    memory = np.empty(2**32 + 2**16, np.uint8)
    like = np.ndarray(shape, dtype, memory, 0, strides)
    if target.on_gpu:
        torch = target.framework.module
        memory = torch.empty(memory.size, dtype=torch.uint8, device="cuda")
    far = target.framework.view(memory, 0, like)
    a, b = random_array(shape, dtype), random_array(shape, dtype, seed=1)

    def fetch(array):
        return target.get(array.contiguous() if target.on_gpu else array)

    tw.matmul(target.put(a), target.put(b), out=far)
    product = fetch(far)
    assert_product(product, a, b)
    far[...] = target.put(a)
    assert_product(target.get(tw.matmul(far, far)), a, a)
    assert_same_bits(fetch(far), a)
