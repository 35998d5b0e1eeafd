"""FP8, Quantized and groups in the rest of the interface: each works, or is refused by name."""

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array
from support.targets import CUPY, NUMPY, TORCH_CPU, TORCH_CUDA, on
from tilewise import blas, compat

X = np.random.default_rng(0).integers(-3, 4, (6, 40)).astype(np.float32)
ENDS = np.array([2, 6])
float8 = pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])


def assert_same_parts(actual, expected, get=np.asarray):
    assert (type(actual), repr(actual)) == (tw.Quantized, repr(expected))
    assert_same_bits(get(actual.scales), expected.scales)
    assert get(actual.codes).tobytes() == expected.codes.tobytes()


@on(NUMPY, TORCH_CPU, TORCH_CUDA, CUPY)
@pytest.mark.parametrize("format", ["int8", "int4", "float8_e4m3fn"])
def test_to_host(target, format):
    values = random_array((2, 5, 70), "float32")
    there, here = (tw.quantize(x, format, block=(1, 32)).mT for x in (target.put(values), values))
    copy = tw.to_host(there)
    assert_same_parts(copy, here)
    assert_same_bits(copy.dequantize(), here.dequantize())


def test_to_host_of_codes_that_were_shared_with_their_gaps():
    codes = np.tile(X, 2).astype(np.int8)[:, :37]
    copy = tw.to_host(tw.Quantized(codes, np.ones((6, 1), np.float32), "int8"))
    codes[:] = 0
    assert_same_bits(tw.matmul(X[:, :37], copy.T), X[:, :37] @ X[:, :37].T)


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["int8", "int4"])
def test_to_device(format):
    here = tw.Quantized(X.astype(np.int8), np.full((6, 5), 0.5, np.float32), format, (1, 8))
    there = tw.to_device(here)
    assert_same_parts(there, here, tw.to_host)
    assert_same_bits(tw.to_host(tw.matmul(tw.to_device(X), there.T)), X @ X.T / 2)


@on(NUMPY, TORCH_CPU, TORCH_CUDA)
def test_explain(target):
    x, experts = target.put(X), target.put(np.ones((2, 3, 40), np.float32))
    coded = tw.quantize(experts, "int4", block=(1, 32)).mT
    title, *_ = tw.explain(tw.matmul, x, coded).splitlines()
    assert title.startswith(
        "matmul: float32 (6, 40), int4 (2, 40, 3) in blocks of (32, 1) → float32 (2, 6, 3) on "
    )
    text = tw.explain(tw.grouped_matmul, x, coded, target.put(ENDS), activation="relu")
    assert "(32, 1), int64 (2,) → float32 (6, 3) on " in text
    assert text.endswith("the epilogue applies relu")
    text = tw.explain(tw.quantize, x, "int8", block=(None, 1))
    assert text.startswith("quantize: float32 (6, 40) → int8 (6, 40) in blocks of (None, 1) on ")
    assert "then the codes" in text


def test_the_new_functions_take_no_kernel():
    assert tw.kernels(tw.grouped_matmul) == tw.kernels("quantize", "cpu") == []


def test_another_librarys_arrays():
    assert_same_bits(
        tw.grouped_matmul(memoryview(X), memoryview(np.stack([X.T, X.T]).copy()), ENDS), X @ X.T
    )
    with pytest.raises(TypeError, match="a Quantized takes the arrays of NumPy"):
        tw.quantize(memoryview(X), "int8")
    assert_same_bits(
        tw.matmul(memoryview(X), tw.Quantized(X.astype(np.int8), np.ones(()), "int4").T), X @ X.T
    )


@float8
def test_dask(dtype):
    da = pytest.importorskip("dask.array")
    lazy, narrow = da.from_array(X, 3), da.from_array(X.astype(dtype), 3)
    assert_same_bits(tw.matmul(narrow, narrow.T).compute(), X @ X.T)
    with pytest.raises(TypeError, match="grouped_matmul takes no Dask"):
        tw.grouped_matmul(lazy, np.stack([X.T, X.T]), ENDS)
    with pytest.raises(TypeError, match="a Quantized cannot meet"):
        tw.matmul(lazy, tw.quantize(X, "int8").T)
    with pytest.raises(TypeError, match="a Quantized takes the arrays of NumPy"):
        tw.quantize(lazy, "int8")
    with pytest.raises(TypeError, match="a Quantized takes the arrays of NumPy"):
        tw.Quantized(lazy.astype("int8"), lazy[:, :1], "int8")


@float8
@pytest.mark.parametrize("precision", [None, "invariant", "reproducible"])
def test_numpy_keeps_its_float8_products(dtype, precision):
    x = X.astype(dtype)
    with tw.accelerate("numpy", precision=precision) as context:
        actual = x.dot(x.T), np.inner(x, x)
    assert context.calls == 0
    assert [each.tobytes() for each in actual] == [x.dot(x.T).tobytes(), np.inner(x, x).tobytes()]


@pytest.mark.parametrize("precision", [None, "invariant", "reproducible", "exact"])
def test_pytorch_keeps_its_float8_products(precision):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).to(torch.float8_e4m3fn)
    tw.matmul(x, x.T)  # The executor now knows such tensors.
    with tw.accelerate(precision=precision) as context:
        actual = x @ x.T
    assert (context.calls, actual.dtype) == (0, x.dtype)
    assert torch.equal(actual.view(torch.uint8), (x @ x.T).view(torch.uint8))


@float8
def test_blas_and_compat_do_not_misread_float8(dtype):
    x, c, types = X.astype(dtype), np.zeros(36, np.int32), blas.DataType
    sizes, operand = ("T", "N", 6, 6, 40), (x, types.R_8I, 40)
    result = c, types.R_32I, 6, blas.ComputeType.COMPUTE_32I
    with pytest.raises(blas.BlasError, match="float8"):
        blas.gemm_ex(blas.create("cpu"), *sizes, 1, *operand, *operand, 0, *result)
    with pytest.raises(ValueError, match="takes no FP8"):
        compat.matmul_openmp(x, x.T)
    assert compat.reduce_openmp(x) == X.sum()
