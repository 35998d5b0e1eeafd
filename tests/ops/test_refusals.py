"""Bad arguments get an error that names the cause, before anything is written."""

import re

import numpy as np
import pytest

import tilewise as tw
from support.data import needs_long_double
from support.targets import FRAMEWORKS, NUMPY, TORCH_CPU, on


def assert_refused(target, function, error, words, shapes=((2, 3), (3, 4), (2, 4)), **options):
    """The message must hold each of `words`, in order."""
    a_type, b_type, out_type = options.pop("types", ["float32"] * 3)
    a, b = target.put(np.ones(shapes[0], a_type)), target.put(np.ones(shapes[1], b_type))
    out = target.guarded(shapes[2], out_type)
    options |= {"out": out.array} if function is tw.matmul else {"c": out.array}
    if function is tw.gemm:
        options.setdefault("beta", 1)
    for prefix in ([function], [tw.explain, function]):
        with pytest.raises(error, match=".*".join(re.escape(str(word)) for word in words)):
            target.call(*prefix, a, b, **options)
    out.assert_unwritten()


both_products = pytest.mark.parametrize("function", [tw.matmul, tw.gemm])


@on(*FRAMEWORKS)
@both_products
@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ((2, 3), (4, 4), "inner sizes"),
        ((3,), (4,), "inner sizes"),
        ((2, 1), (3, 4), "inner sizes"),
        ((2, 0), (1, 4), "inner sizes"),
        ((2, 2, 3), (5, 3, 4), "broadcast"),
        ((0, 2, 3), (5, 3, 4), "broadcast"),
        ((), (3, 4), "scalar"),
        ((2, 3), (), "scalar"),
    ],
    ids=str,
)
def test_shapes_that_do_not_multiply(target, function, a, b, cause):
    assert_refused(target, function, ValueError, [a, b, cause], (a, b, (2, 4)))


@on(*FRAMEWORKS)
@both_products
@pytest.mark.parametrize(
    "out", [(), (4,), (2, 4), (1, 2, 4), (5, 4, 2), (5, 1, 4), (0, 2, 4)], ids=str
)
def test_an_output_of_the_wrong_shape(target, function, out):
    assert_refused(target, function, ValueError, [(5, 2, 4), out], ((5, 2, 3), (3, 4), out))


@on(*FRAMEWORKS)
@both_products
@pytest.mark.parametrize(
    "types",
    [
        ("float32", "int8", "int64"),
        ("int8", "bfloat16", "uint8"),
        ("float32", "complex64", "float64"),
        ("bool", "uint8", "bool"),
    ],
    ids="-".join,
)
def test_an_output_of_a_lower_kind(target, function, types):
    assert_refused(target, function, TypeError, types, types=types)


@on(*FRAMEWORKS)
def test_a_dtype_that_contradicts_out(target):
    assert_refused(target, tw.matmul, TypeError, ["float64", "out", "float32"], dtype="float64")


@pytest.mark.parametrize(
    ("dtype", "word"),
    [
        ("float8", "float8"),
        pytest.param(np.longdouble, "not supported", marks=needs_long_double),
        (object, "object"),
        (str, "string"),
        ("M8[s]", "datetime"),
        (np.dtype("f4").newbyteorder(), "byte order"),
        (3, "3"),
    ],
)
def test_an_unknown_dtype(dtype, word):
    assert_refused(NUMPY, tw.matmul, TypeError, [word], dtype=dtype)


@both_products
@pytest.mark.parametrize("precision", ["highest", "FULL", "", 1, ["full"]], ids=repr)
def test_an_unknown_precision(function, precision):
    words = ["precision", "reproducible", repr(precision)]
    assert_refused(NUMPY, function, ValueError, words, precision=precision)


@on(*FRAMEWORKS)
@pytest.mark.parametrize(
    "types", [("float16",) * 3, ("int8", "complex64", "complex64"), ("int8", "int8", "float32")]
)
def test_an_exact_gemm_refuses_floats(target, types):
    assert_refused(target, tw.gemm, TypeError, ["exact", "gemm"], types=types, precision="exact")


@both_products
@pytest.mark.parametrize(
    "device", ["gpu", "CUDA", "", "cuda:", "cuda:-1", "cpu ", 0, ["cpu"]], ids=repr
)
def test_an_unknown_device(function, device):
    assert_refused(NUMPY, function, ValueError, ["device", "'cpu'", "'cuda'"], device=device)


@pytest.mark.parametrize("name", ["alpha", "beta"])
@pytest.mark.parametrize(
    ("value", "dtype", "error", "word"),
    [
        (0.5, "int64", TypeError, "fractional"),
        (np.float32(-1.5), "uint8", TypeError, "fractional"),
        (0.5, "bool", TypeError, "fractional"),
        (np.inf, "int32", TypeError, "int32"),
        (np.nan, "int32", TypeError, "int32"),
        (2, "bool", TypeError, "bool"),
        (1j, "float32", TypeError, "complex"),
        (np.complex64(1j), "int8", TypeError, "complex"),
        ("2", "float32", TypeError, "number"),
        (None, "float32", TypeError, "number"),
        (np.ones(2), "float32", TypeError, "number"),
        (np.timedelta64(2), "float32", TypeError, "number"),
        (np.datetime64(2, "ns"), "float32", TypeError, "number"),
        (np.ma.masked, "float32", TypeError, "number"),
        (np.ma.array(2.0, mask=True), "float32", TypeError, "number"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_scalar_that_does_not_fit(name, value, dtype, error, word):
    assert_refused(NUMPY, tw.gemm, error, [name, word], types=[dtype] * 3, **{name: value})


@on(NUMPY, TORCH_CPU)
def test_a_result_too_large_for_memory(target):
    size = 2**25
    column = target.put(np.broadcast_to(np.float32(1), (size, 1)))
    with pytest.raises(MemoryError, match=str(size)):
        tw.matmul(column, column.T)
