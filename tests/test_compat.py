"""The starter kit's functions."""

import math

import numpy as np
import pytest

import tilewise as tw
from support.data import random_operands
from support.oracle import assert_product
from support.process import run_python
from tilewise import compat


def test_it_is_loaded_on_first_use():
    assert run_python("import tilewise; print(tilewise.compat.reduce_openmp([1, 2]))") == "3\n"


def on_both(cpu, gpu):
    return pytest.mark.parametrize("function", [cpu, pytest.param(gpu, marks=pytest.mark.gpu)])


reducers = on_both(compat.reduce_openmp, compat.reduce_cuda)
multipliers = on_both(compat.matmul_openmp, compat.matmul_cuda)


@reducers
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.full((30, 10), 2**31 - 1, np.int32), 300 * (2**31 - 1)),
        (np.array([2**63, 5], np.uint64), 2**63 + 5),
        (np.ones(300, bool), 300),
        (np.array([2**24, 1, 0.5], np.float32), 2**24 + 1.5),
        (np.ones(70_000, "bfloat16")[::-1], 70_000.0),
        (np.array([2**24 + 1j, 1], np.complex64), 2**24 + 1 + 1j),
        (np.empty(0, np.float32), 0.0),
        ([1, 2, 3], 6),
    ],
)
def test_a_sum_is_a_wide_python_number(function, x, expected):
    result = function(x)
    assert (type(result), result) == (type(expected), expected)


@reducers
def test_what_would_be_misread_is_refused(function):
    for x in (np.ma.array([1, 2], mask=[0, 1]), np.array(["1"])):
        with pytest.raises(TypeError, match="not supported"):
            function(x)


@multipliers
@pytest.mark.parametrize(
    ("dtype", "result"), [("int32", "int64"), ("uint8", "uint64"), ("float32", "float32")]
)
@pytest.mark.parametrize("options", [{}, {"tile_size": 4}, {"tile_size": np.int64(32)}])
def test_a_product_is_a_numpy_array(function, dtype, result, options):
    a, b = random_operands(37, 50, 21, dtype)
    product = function(a, b, **options)
    assert (type(product), product.dtype) == (np.ndarray, result)
    assert_product(product, a, b)


@pytest.mark.parametrize(
    ("function", "tile_size"),
    [
        *((compat.matmul_openmp, size) for size in (0, -16, 65, 16.0, math.nan, "16", None)),
        *((compat.matmul_cuda, size) for size in (3, 33, 64)),
    ],
)
def test_a_tile_size_that_the_ladder_lacks_raises_both_errors(function, tile_size):
    with pytest.raises(ValueError, match="tile_size must be an integer from") as caught:
        function([[1]], [[1]], tile_size=tile_size)
    assert isinstance(caught.value, RuntimeError)


@pytest.mark.gpu
def test_with_a_gpu(capsys):
    assert compat.supports_cuda() is True
    compat.log_cuda_devices()
    assert f"cuda:0: {tw.devices()[1].model}" in capsys.readouterr().out


def test_without_a_gpu():
    code = """
        from tilewise import compat
        print(compat.supports_cuda())
        compat.log_cuda_devices()
        try:
            compat.reduce_cuda([1])
        except RuntimeError as error:
            print(type(error).__name__)
    """
    supported, reason, *_, error = run_python(code, CUDA_VISIBLE_DEVICES="").splitlines()
    assert (supported, error) == ("False", "DeviceError")
    assert "GPU" in reason
