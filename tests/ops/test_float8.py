"""FP8 as an operand type."""

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, assert_same_bits, random_array, random_operands
from support.pairwise import pairwise
from support.quantized import assert_same_numbers, check_product, put
from support.sums import assert_reduction
from support.targets import DEVICES, FRAMEWORKS, KERNELS, TARGETS, on
from tilewise.core import dlpack
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY_ADAPTER

each_type = pytest.mark.parametrize("dtype", FLOAT8)


@each_type
@pytest.mark.parametrize("layout", ["contiguous", "sliced"])
def test_every_bit_pattern_has_its_value(target, dtype, layout):
    codes = np.arange(256, dtype=np.uint8).view(dtype)[None]
    expected = codes.astype(np.float32) + np.float32(0)
    x, one = put(target, codes, layout), np.ones((1, 1), np.float32)
    assert_same_numbers(target.run(tw.matmul, one, x), expected)
    assert_same_numbers(target.run(tw.sum, x, 0), expected[0])
    y = target.guarded_copy(np.zeros((1, 256), np.float32))
    target.call(tw.axpy, 1, x, y.array)
    assert_same_numbers(y.read(), expected)


@each_type
@pytest.mark.parametrize("rows", [1, 3, 70])
@on(*KERNELS)
def test_every_bit_pattern_among_weights(target, dtype, rows):
    weights = np.zeros((256, 64), np.uint8)
    weights[np.arange(256), np.arange(256) % 61] = np.arange(256)
    check_product(target, np.ones((rows, 64), np.float32), weights.view(dtype).T)


@pairwise(
    target=TARGETS,
    dtype=FLOAT8,
    other=[*FLOAT8, "float16", "bfloat16", "float32", "float64", "int8", "complex64"],
    shape=[(1, 300, 70), (5, 129, 33), (67, 96, 130), (40, 50, 1), (3, 0, 4)],
    layout=["contiguous", "transposed", "padded", "reversed"],
    precision=["full", "fast", "invariant", "reproducible"],
)
def test_products(target, dtype, other, shape, layout, precision):
    a, b = random_operands(*shape, other, dtype)
    result = check_product(target, a, b, layouts=(None, layout), precision=precision)
    assert result.dtype == (other if other in ("float64", "complex64") else "float32")
    check_product(target, b.T, a.T, layouts=(layout, None), precision=precision)


@each_type
@on(*DEVICES)
def test_a_batch_with_a_bias_and_a_narrow_result(target, dtype):
    a, b = random_array((9, 4, 6), dtype), random_array((9, 6, 5), dtype, 1)
    out = target.guarded((9, 4, 5), "bfloat16")
    check_product(target, a, b, random_array(5, "float32"), out)


@pairwise(
    target=TARGETS,
    dtype=FLOAT8,
    name=["sum", "vecdot", "norm"],
    axis=[0, 1],
    layout=["contiguous", "transposed", "sliced"],
    precision=["full", "exact", "invariant"],
    result=[None, "float64", "float16"],
)
def test_reductions(target, dtype, name, axis, layout, precision, result):
    operands = [random_array((37, 70), dtype, seed) for seed in range(1 + (name == "vecdot"))]
    here = [put(target, each, layout) for each in operands]
    got = target.run(getattr(tw, name), *here, axis=axis, precision=precision, dtype=result)
    assert got.dtype == (result or "float32")
    assert_reduction(got, name, operands, axis, exact=precision != "full")


@each_type
@on(*FRAMEWORKS)
def test_it_is_no_result_and_no_bias(target, dtype):
    x = put(target, random_array((4, 4), dtype))
    for call in (
        lambda: target.call(tw.matmul, x, x, dtype=dtype),
        lambda: target.call(tw.matmul, x, x, out=x),
        lambda: target.call(tw.matmul, x, x, bias=x),
        lambda: target.call(tw.gemm, x, x, x, beta=1),
        lambda: target.call(tw.sum, x, dtype=dtype),
        lambda: target.call(tw.axpy, 1, x, x),
    ):
        with pytest.raises(TypeError, match=f"cannot be {dtype}"):
            call()


@each_type
def test_a_negated_tensor(dtype):
    torch = pytest.importorskip("torch")
    x = torch.tensor([[1.5, -2]]).to(getattr(torch, dtype))._neg_view()
    assert tw.sum(x).item() == 0.5
    assert tw.matmul(x, torch.ones(2, 1)).item() == 0.5


class Exported:
    def __init__(self, export):
        self.__dlpack__ = export

    def __dlpack_device__(self):
        return 1, 0


@each_type
def test_dlpack_both_ways(dtype):
    torch = pytest.importorskip("torch")
    x = random_array((3, 5), dtype)
    tensor = torch.from_dlpack(dlpack.write(NUMPY_ADAPTER.operand(x), (1, 0)))
    assert tensor.dtype is getattr(torch, dtype)
    assert_same_bits(tensor.float().numpy(), x.astype(np.float32))
    view, _ = dlpack.read(Exported(tensor.__dlpack__))
    assert view.layout.dtype.name == dtype


@each_type
@pytest.mark.gpu
def test_a_device_array(dtype):
    x = random_array((3, 5), dtype)
    there = tw.to_device(x)
    assert_same_bits(tw.to_host(there), x)
    assert not hasattr(there, "__cuda_array_interface__")
    assert_reduction(tw.to_host(tw.sum(there, 1)), "sum", [x], 1)
