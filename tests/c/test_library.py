"""libtilewise's functions, through ctypes."""

import ctypes
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from support.blas_calls import (
    GENERAL,
    STRIDED,
    TABLED,
    TYPED,
    Call,
    calls_of,
    check_all,
)
from support.c_library import CPU, CURRENT_GPU, LIBRARY, Handle, c_arguments, library, run
from support.data import assert_same_bits
from support.reference import reference_product
from support.targets import DEVICES, NUMPY, TORCH_CUDA, on
from tilewise import blas
from tilewise.blas import Status
from tilewise.blas.files import HEADERS

pytestmark = pytest.mark.linux


@pytest.fixture
def handle(target):
    with closing(Handle(CURRENT_GPU if target.on_gpu else CPU)) as created:
        yield created


def last_error():
    return library().tilewiseGetLastError().decode()


@on(NUMPY)
@pytest.mark.parametrize("function", [*TYPED, *GENERAL])
def test_the_table_of_calls(target, handle, function):
    check_all(calls_of(function), lambda call: call.check(handle, target))


@on(TORCH_CUDA)
@pytest.mark.parametrize("function", GENERAL)
@pytest.mark.parametrize("on_device", [(), ("alpha", "beta")])
def test_on_a_gpu(target, handle, function, on_device):
    call = Call(function, m=300, n=200, k=260, on_device=on_device)
    for each in call, replace(call, m=310), replace(call, changes={"lda": 1}, status=7):
        each.check(handle, target)


@on(NUMPY)
@pytest.mark.parametrize("name", TYPED)
@pytest.mark.parametrize(
    ("function", "form"), [(STRIDED, "_strided_batched"), (TABLED, "_batched")]
)
def test_the_batches_of_one_type(target, handle, name, function, form):
    call = Call(function, TYPED[name])
    arguments, arrays = call.arguments(target)
    typed = {key: value for key, value in arguments.items() if not key.endswith(("type", "algo"))}
    assert handle.call(name + form, typed, call.types[2]) == 0
    assert_same_bits(arrays[2][0], call.check(handle, target))


@on(NUMPY)
@pytest.mark.parametrize(
    ("function", "changes", "status", "message"),
    [
        ("sgemm", {"n": 2**62}, Status.DIMENSION_OVERFLOW, "no memory"),
        ("sgemm", {"a": 2**64 - 16}, Status.DIMENSION_OVERFLOW, "in a pass 64 bits"),
        (STRIDED, {"a": 16, "stride_a": -5}, Status.DIMENSION_OVERFLOW, "in a pass 64 bits"),
        (STRIDED, {"stride_c": 95}, Status.DIMENSION_OVERLAP, "95 elements apart"),
        (STRIDED, {"batch_count": -1}, Status.INVALID_VALUE, "batch_count must be at least 0"),
        ("gemm_ex", {"c_type": 1}, Status.NOT_SUPPORTED, "R_32F and R_32F to R_64F"),
        ("sgemm", {"b": None}, Status.INVALID_VALUE, "b is null"),
        ("sgemm", {"c": None}, Status.INVALID_VALUE, "c is null"),
        ("sgemm", {"beta": None}, Status.INVALID_VALUE, "beta is null"),
        ("sgemm", {"a": 4098}, Status.INVALID_VALUE, "a is not aligned"),
        (TABLED, {"a_array": None}, Status.INVALID_VALUE, "a_array is null"),
        (TABLED, {"b_array": np.zeros(3, int)}, Status.INVALID_VALUE, r"b_array\[0\]"),
        (TABLED, {"c_array": np.full(3, 4096)}, Status.DIMENSION_OVERLAP, "overlap"),
    ],
)
def test_a_bad_argument(target, handle, function, changes, status, message):
    Call(function).check(handle, target)  # So that the executor knows the rest of the call.
    Call(function, changes=changes, status=status).check(handle, target)
    assert re.search(message, last_error())


@on(NUMPY)
def test_operands_may_be_null_if_they_are_not_read(target, handle):
    for change in {"alpha": 0}, {"k": 0}, {"m": 0}:
        Call(changes={"a": None, "b": None}, **change).check(handle, target)


@on(*DEVICES)
def test_a_result_may_overwrite_what_is_read(target, handle):
    n = 200
    before = np.random.default_rng(0).integers(-3, 4, n * n + 2).astype("float32")
    before[1:3] = 2, -1
    memory = target.put(before)
    a, c = memory[:], memory[1:]
    assert library().tilewiseSetPointerMode(handle, 1) == 0
    sizes = {"transa": 0, "transb": 0, "m": n, "n": n, "k": n, "alpha": memory[1:2]}
    matrices = {"a": a, "lda": n, "b": c, "ldb": n, "beta": memory[2:3], "c": c, "ldc": n}
    assert handle.call("sgemm", sizes | matrices) == 0
    a, c = (before[start : start + n * n].reshape(n, n).T for start in (0, 1))
    assert np.array_equal(target.get(memory)[1:-1].reshape(n, n).T, 2 * a @ c - c)


@on(NUMPY)
def test_the_pedantic_mode_gives_the_reproducible_bits(target, handle):
    call = Call(m=40, n=30, k=3000, alpha=0.375)
    a, b, c = call.operands()
    expected = reference_product(a, b, c.dtype, alpha=call.alpha, beta=call.beta, c=c)
    places = call.matrices()[2].places
    assert not np.array_equal(call.check(handle, target)[places], expected)
    assert library().tilewiseSetMathMode(handle, 2) == 0
    assert_same_bits(call.check(handle, target)[places], expected)


@on(NUMPY)
@pytest.mark.parametrize(
    ("name", "kind", "good", "bad"),
    [
        ("Stream", ctypes.c_size_t, 1 << 40, []),
        ("PointerMode", ctypes.c_int, 1, [-1, 2]),
        ("MathMode", ctypes.c_int, 19, [-1, 4, 32]),
    ],
)
def test_the_settings_of_a_handle(target, handle, name, kind, good, bad):
    getter, setter = (getattr(library(), f"tilewise{verb}{name}") for verb in ("Get", "Set"))
    found = kind(5)
    assert (getter(handle, ctypes.byref(found)), found.value) == (0, 0)
    assert setter(handle, kind(good)) == 0
    assert [setter(handle, kind(value)) for value in bad] == [7] * len(bad)
    assert (getter(handle, ctypes.byref(found)), found.value) == (0, good)
    assert getter(handle, None) == 7
    assert getter(None, ctypes.byref(found)) == setter(None, kind(good)) == 1


def test_there_is_no_handle():
    made = ctypes.c_void_p(1)
    assert (library().tilewiseCreate(ctypes.byref(made), 99), made.value) == (1, None)
    assert re.search("GPU|cuda:99", last_error())
    assert library().tilewiseCreate(ctypes.byref(made), -3) == 7
    assert library().tilewiseCreate(None, CPU) == 7
    assert library().tilewiseDestroy(None) == 1
    arguments, _ = Call().arguments(NUMPY)
    assert library().tilewiseSgemm(None, *c_arguments(arguments, "float32")) == 1


def test_the_header_has_the_values_of_the_python_enums():
    text = (HEADERS / "tilewise.h").read_text()
    values = {name: int(value) for name, value in re.findall(r"TILEWISE_(\w+) = (\d+)", text)}
    enums = ("STATUS_", Status), ("OP_", blas.Op), ("", blas.DataType), ("", blas.ComputeType)
    assert {
        start + x.name: x.value for start, enum in enums for x in enum
    }.items() <= values.items()
    for status in Status:
        assert library().tilewiseGetStatusString(status).decode() == status.name


def test_it_exports_only_its_own_names():
    names = [line.split()[-1] for line in run("nm", "-D", "--defined-only", LIBRARY).splitlines()]
    assert "tilewiseSgemm" in names
    assert [name for name in names if not name.startswith("tilewise")] == []
