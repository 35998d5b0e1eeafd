"""NumPy's arrays, their subclasses, and the values that count as such."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, needs_long_double, random_operands
from support.layouts import WRITABLE_LAYOUTS, lay_out
from support.oracle import assert_product

MASKED = np.ma.array(np.eye(2), mask=np.eye(2))


@pytest.mark.parametrize("dtype", TYPES)
def test_two_vectors_give_a_scalar(dtype):
    result = tw.matmul(np.ones(1, dtype), np.ones(1, dtype), dtype=dtype)
    assert type(result) is np.dtype(dtype).type
    assert result == 1


def test_a_result_is_an_ordinary_array():
    result = tw.matmul(*(lay_out(x, "swapped") for x in random_operands(3, 4, 5, "float32")))
    assert type(result) is np.ndarray
    assert result.dtype.isnative
    assert result.flags.c_contiguous
    assert result.flags.writeable


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([[1, 2], [3, 4]], [5, 6], np.array([17, 39])),
        (((1.5, 2),), np.float32([2, 1]), np.array([5.0])),
        (range(4), range(4), np.array(14)),
        ([np.ones(2), np.zeros(2)], [1j, 1], np.array([1 + 1j, 0])),
        ([True, False], [True, True], np.array(True)),
        ([], [], np.array(0.0)),
    ],
)
def test_lists_count_as_numpy(a, b, expected):
    assert_same_bits(tw.matmul(a, b), expected)


def test_a_ragged_list_is_refused():
    with pytest.raises(ValueError, match="inhomogeneous"):
        tw.matmul([[1, 2], [3]], [1, 2])


def test_mapped_files(tmp_path):
    a, b = random_operands(5, 6, 7, "int16")
    np.save(tmp_path / "a.npy", a)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "int32", (5, 7))
    assert tw.matmul(np.load(tmp_path / "a.npy", mmap_mode="r"), b, out=out) is out
    out.flush()
    assert_product(np.load(tmp_path / "out.npy"), a, b)


def test_a_field_of_a_packed_record():
    records = np.zeros((6, 6), [("flag", "u1"), ("value", "f8")])
    records["value"] = a = random_operands(6, 6, 6, "float64")[0]
    assert_product(tw.matmul(records["value"], records["value"]), a, a)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_operands_are_not_copied(layout):
    a, b = (lay_out(x, layout) for x in random_operands(4, 100_000, 4, "float32"))
    tw.matmul(a, b)
    tracemalloc.start()
    try:
        tw.matmul(a, b)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < a.nbytes / 10


@pytest.mark.parametrize(
    ("array", "word"),
    [
        (MASKED, "masked"),
        (np.eye(2).astype(object), "object"),
        (np.eye(2).astype("U3"), "string"),
        (np.eye(2).astype("S3"), "string"),
        (np.eye(2).astype("T"), "string"),
        (np.zeros((2, 2), "M8[s]"), "datetime"),
        (np.zeros((2, 2), "m8[s]"), "timedelta"),
        (np.zeros((2, 2), [("x", "f4")]), "structured"),
        (np.zeros((2, 2), "V2"), "void"),
        pytest.param(
            np.zeros((2, 2), np.longdouble), np.dtype(np.longdouble).name, marks=needs_long_double
        ),
        (np.zeros((2, 2), ml_dtypes.float8_e4m3fnuz), "float8_e4m3fnuz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arrays_that_would_be_misread_are_refused(array, word):
    fine = np.eye(2)
    for a, b, out in [(array, fine, None), (fine, array, None), (fine, fine, array)]:
        with pytest.raises(TypeError, match=word):
            tw.matmul(a, b, out=out)


@pytest.mark.parametrize(
    ("value", "word"),
    [
        (None, "NoneType"),
        ({1, 2}, "set"),
        ("12", "string"),
        ([1, None], "object"),
        ([2**70, 1], "object"),
        (list(MASKED), "masked"),
        ([[np.ones(2), MASKED[0]]], "masked"),
        ([1.0, np.ma.masked], "masked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_other_values_are_refused(value, word):
    with pytest.raises(TypeError, match=word):
        tw.matmul(value, np.ones(2))


def test_a_sparse_array_is_refused():
    csr_array = type("csr_array", (), {"__module__": "scipy.sparse._csr"})
    with pytest.raises(TypeError, match="sparse arrays"):
        tw.matmul(csr_array(), np.eye(2))


def test_a_read_only_output_is_refused():
    out = np.frombuffer(bytes(32)).reshape(2, 2)
    with pytest.raises(ValueError, match="out is read-only"):
        tw.matmul(np.eye(2), np.eye(2), out=out)
    with pytest.raises(ValueError, match="c is read-only"):
        tw.gemm(np.eye(2), np.eye(2), out, beta=0)
    assert not out.any()


@pytest.mark.parametrize("out", [[0.0], (np.zeros(1),), np.float64(0), 0.0], ids=repr)
def test_an_output_must_be_an_array(out):
    with pytest.raises(TypeError, match="out must be an array"):
        tw.matmul(np.ones((1, 1)), np.ones(1), out=out)
