"""What cuBLAS cannot see, or does not check. Nothing is written before a refusal."""

import pickle
from unittest import mock

import numpy as np
import pytest

import tilewise as tw
from support.blas_calls import STRIDED, TABLED, Call, address_of
from support.data import assert_same_bits
from support.gpu_methods import replanned
from support.targets import DEVICES, NUMPY, TORCH_CPU, TORCH_CUDA, on
from tilewise import blas
from tilewise.blas import Status, planning

INVALID, OVERFLOW = Status.INVALID_VALUE, Status.DIMENSION_OVERFLOW


def refuse(handle, target, function, changes, status, message, raw=False):
    """A change may be a function of the argument. The sizes are those of `Call`: 12, 8 and 20."""
    call = Call(function, raw=raw)
    arguments, arrays = call.arguments(target)
    for name, change in changes.items():
        arguments[name] = change(arguments[name]) if callable(change) else change
    with pytest.raises(blas.BlasError, match=message) as caught:
        getattr(blas, function)(handle, **arguments)
    assert caught.value.status is status
    assert_same_bits(target.get(arrays[2][0]), call.matrices()[2].flat)


@on(*DEVICES)
@pytest.mark.parametrize(
    ("function", "changes", "status", "message"),
    [
        ("sgemm", {"a": lambda a: a[:239]}, OVERFLOW, "element 239 of a, which has 239"),
        ("sgemm", {"b": lambda b: b[:0]}, OVERFLOW, "of b, which has 0"),
        ("sgemm", {"ldc": 13}, OVERFLOW, "element 102 of c"),
        ("sgemm", {"ldb": 2**63}, OVERFLOW, "ldb = .* 64 bits"),
        ("sgemm", {"n": 2**62}, OVERFLOW, "no memory"),
        (STRIDED, {"batch_count": 4}, OVERFLOW, "of a"),
        (STRIDED, {"stride_b": -1}, OVERFLOW, "element -2 of b"),
        (STRIDED, {"stride_c": 2**62}, OVERFLOW, "of c"),
        (TABLED, {"batch_count": 4}, OVERFLOW, "element 3 of a_array"),
        (STRIDED, {"stride_c": 0}, Status.DIMENSION_OVERLAP, "overlap"),
        (STRIDED, {"stride_c": 95}, Status.DIMENSION_OVERLAP, "95 elements apart"),
        (STRIDED, {"batch_count": -1}, INVALID, "batch_count must be at least 0"),
        (TABLED, {"batch_count": -1}, INVALID, "batch_count"),
        ("sgemm", {"lda": 11}, INVALID, "lda must be at least 12"),
        ("sgemm", {"m": 12.0}, INVALID, "m must be an integer"),
        ("sgemm", {"k": [20]}, INVALID, "list"),
        ("sgemm", {"transb": "X"}, INVALID, "transb"),
        ("gemm_ex", {"c_type": "float32"}, INVALID, "c_type must be a DataType"),
        ("gemm_ex", {"c_type": 1}, Status.NOT_SUPPORTED, "R_32F and R_32F to R_64F.*COMPUTE_32F"),
        ("gemm_ex", {"a_type": 2, "b_type": 2}, INVALID, "a holds float32.*float16"),
        ("sgemm", {"a": lambda a: a[::2]}, INVALID, "a is not contiguous"),
        ("sgemm", {"c": lambda c: c[:96].reshape(8, 12)[:, :6]}, INVALID, "c is not contiguous"),
        ("sgemm", {"b": None}, INVALID, "b is null"),
        ("sgemm", {"c": 0}, INVALID, "c is null"),
        ("sgemm", {"a": -8}, INVALID, "no address"),
        ("sgemm", {"a": True}, INVALID, "no address"),
        ("sgemm", {"a": object()}, INVALID, "a: "),
        ("sgemm", {"alpha": 1j}, INVALID, "alpha=1j is complex"),
        ("sgemm", {"alpha": None}, INVALID, "alpha must be a number"),
        ("sgemm", {"alpha": 10**400}, INVALID, "too large"),
        ("sgemm", {"beta": np.ones(2)}, INVALID, "beta must be one number"),
    ],
)
def test_a_bad_argument(target, handle, function, changes, status, message):
    refuse(handle, target, function, changes, status, message)


@on(*DEVICES)
def test_bad_addresses(target, handle):
    refuse(handle, target, "sgemm", {"c": lambda c: c + 2}, INVALID, "not aligned", raw=True)
    refuse(handle, target, "sgemm", {"a": 2**64 - 16}, OVERFLOW, "64 bits", raw=True)
    refuse(handle, target, STRIDED, {"stride_a": 2**61}, OVERFLOW, "of a", raw=True)
    floats = target.put(np.ones(3))
    refuse(handle, target, TABLED, {"b_array": floats}, INVALID, "b_array holds float64.*addresses")


@on(NUMPY)
def test_arrays_that_numpy_would_misread(target, handle):
    def read_only(c):
        return np.broadcast_to(c, c.shape)

    for changes, message in [
        ({"c": read_only}, "c is read-only"),
        ({"c": list}, "c must be an array"),
        ({"a": lambda a: a.astype(">f4")}, "a is swapped"),
        ({"a": lambda a: a[::-1]}, "not contiguous"),
        ({"a": np.ma.masked_invalid}, "masked"),
    ]:
        refuse(handle, target, "sgemm", changes, INVALID, message)


@on(NUMPY)
def test_a_cpu_handle_looks_into_the_tables(target, handle):
    refuse(handle, target, TABLED, {"a_array": lambda t: t * [1, 0, 1]}, INVALID, r"a_array\[1\]")
    refuse(handle, target, TABLED, {"c_array": lambda t: t + 1}, INVALID, r"c_array\[0\]")


@on(TORCH_CUDA)
@pytest.mark.real_gpu
def test_arrays_on_another_device(target, handle):
    refuse(handle, target, "sgemm", {"b": lambda b: b.cpu()}, INVALID, "b is on cpu.*cuda:0")
    refuse(handle, target, TABLED, {"c_array": target.get}, INVALID, "c_array is on cpu")
    with blas.create("cpu") as other:
        refuse(other, target, "sgemm", {}, INVALID, "a is on cuda:0, but the handle on cpu")


@on(TORCH_CPU)
def test_tensors(target, handle):
    import torch

    a, c = torch.ones(2, 2, dtype=torch.complex64), torch.ones(2, 2, dtype=torch.complex64)
    version = c._version
    with pytest.raises(blas.BlasError, match="a is conjugated"):
        blas.cgemm(handle, 0, 0, 2, 2, 2, 1, a.conj(), 2, a, 2, 0, c, 2)
    with pytest.raises(blas.BlasError, match="gradient"):
        blas.cgemm(handle, 0, 0, 2, 2, 2, 1, a, 2, a.clone().requires_grad_(), 2, 0, c, 2)
    assert c._version == version
    blas.cgemm(handle, 0, 0, 2, 2, 2, torch.tensor(1j), a.T, 2, a, 2, 0, c, 2)
    assert c._version > version
    assert (c == 2j).all()


@on(NUMPY)
@pytest.mark.parametrize(
    ("error", "status"),
    [(MemoryError, Status.ALLOC_FAILED), (tw.DeviceError, Status.EXECUTION_FAILED)],
)
def test_failures_of_the_engine(target, handle, error, status):
    with replanned(planning, "_product", mock.Mock(side_effect=error("the cause"))):
        refuse(handle, target, "sgemm", {}, status, f"{status.name}: the cause")


@on(TORCH_CUDA)
def test_no_workspace_then_a_good_call(target, handle):
    """The result overwrites a, so a is copied first, and its second column is a terabyte away."""
    c = target.put(np.ones(4, "float32"))
    with pytest.raises(blas.BlasError, match="ALLOC_FAILED"):
        blas.sgemm(handle, 0, 0, 2, 1, 2, 1, address_of(c), 2**38, c[2:], 2, 0, c, 2)
    Call(m=300, n=300, k=300).check(handle, target)


def test_statuses():
    assert {blas.get_status_string(code): code for code in (0, 1, 3, 7, 13, 15)} == {
        "SUCCESS": 0,
        "NOT_INITIALIZED": 1,
        "ALLOC_FAILED": 3,
        "INVALID_VALUE": 7,
        "EXECUTION_FAILED": 13,
        "NOT_SUPPORTED": 15,
    }
    assert blas.get_status_string(OVERFLOW) == "DIMENSION_OVERFLOW"
    assert "unknown" in blas.get_status_string(2)
    error = pickle.loads(pickle.dumps(blas.BlasError(OVERFLOW, "the cause")))
    assert (error.status, str(error)) == (OVERFLOW, "DIMENSION_OVERFLOW: the cause")
