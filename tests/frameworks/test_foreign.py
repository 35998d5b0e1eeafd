"""Arrays that have only DLPack or the CUDA array interface."""

import gc
import types
import weakref

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.foreign import FOREIGN, Edited, Shared, Unversioned
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, address, lay_out
from support.oracle import assert_product
from support.process import run_python
from support.sums import assert_reduction
from support.targets import on

A = np.arange(6.0).reshape(2, 3)


@on(*FOREIGN)
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type(target, dtype):
    a, b = random_operands(5, 7, 3, dtype)
    target.check_matmul(a, b)
    assert_reduction(target.run(tw.sum, a), "sum", [a], None)


@on(*FOREIGN)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_operands_with_any_strides(target, layout):
    a, b = (lay_out(x, target.layout(layout)) for x in random_operands(5, 7, 3, "float32"))
    target.check_matmul(a, b)
    assert_reduction(target.run(tw.vecdot, a, a), "vecdot", [a, a], -1)
    assert_reduction(target.run(tw.norm, a, 0), "norm", [a], 0)


@on(*FOREIGN)
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("dtype", ["int16", "complex128"])
def test_outputs_with_any_strides(target, layout, dtype):
    a, b = random_operands(5, 7, 3, dtype)
    target.check_matmul(a, b, target.guarded((5, 3), dtype, layout))
    target.check_gemm(a, b, random_array((5, 3), dtype), layout, alpha=2, beta=3)
    y = target.guarded_copy(A.astype(dtype), layout)
    assert target.call(tw.axpy, 2, target.put(A.astype(dtype)), y.array) is y.array
    assert_same_bits(y.read(), (3 * A).astype(dtype))


@on(*FOREIGN)
def test_an_output_that_overlaps_an_operand(target):
    a = random_array((9, 9), "int32")
    operand, out = target.put_together(a, a.T)
    target.call(tw.matmul, operand, operand, out=out)
    assert_product(tw.to_host(out), a, a)


@on(*FOREIGN)
def test_empty_arrays_and_scalars(target):
    target.check_matmul(np.ones((3, 0), "float32"), np.ones((0, 2), "float32"))
    target.check_matmul(np.ones((0, 3), "float32"), np.ones((3, 2), "float32"))
    assert_same_bits(target.run(tw.norm, np.array(-3.0)), np.array(3.0))


@on(*FOREIGN[:1], *FOREIGN[2:])  # CuPy has no read-only arrays.
def test_a_read_only_array_is_an_operand_but_no_output(target):
    a = np.eye(2)
    a.flags.writeable = False
    target.check_matmul(a, a)
    frozen = target.put(a)
    with pytest.raises(ValueError, match="c is read-only"):
        tw.gemm(frozen, frozen, frozen, beta=1)
    assert_same_bits(tw.to_host(frozen), a)


@on(*FOREIGN)
def test_a_result_may_stand_beside_the_operands_and_explain_takes_them(target):
    a = target.put(A)
    product = target.call(tw.matmul, a, target.put(A.T))
    assert_same_bits(target.get(target.call(tw.matmul, product, a)), A @ A.T @ A)
    assert "float64 (2, 3) → float64 ()" in target.call(tw.explain, tw.sum, a)


def test_the_protocol_from_before_version_one():
    out = np.zeros((2, 2))
    tw.matmul(Unversioned(A), Unversioned(A.T), out=Unversioned(out))
    assert_same_bits(out, A @ A.T)


def test_a_byte_offset():
    assert tw.sum(Edited(A[1], data=address(A), byte_offset=24)) == 3 + 4 + 5


def test_pinned_memory_is_the_hosts():
    assert_same_bits(tw.sum(Edited(A, device_type=3), 0), A.sum(0))


def test_an_output_of_which_a_copy_is_shared_is_refused():
    with pytest.raises(ValueError, match=r"out is read-only.*copy"):
        tw.sum(A, 0, out=Edited(np.zeros(3), flags=2))


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"device_type": 10}, ValueError, "ROCm"),
        ({"device_type": 8}, ValueError, "Metal"),
        ({"device_type": 99}, ValueError, "type 99"),
        ({"code": 11}, TypeError, "float8_e4m3fnuz is not"),
        ({"code": 99}, TypeError, "unknown8 is not"),
        ({"lanes": 4}, TypeError, "uint8x4 is not"),
        ({"major": 2}, TypeError, "DLPack 2"),
        ({"data": 0}, TypeError, "no memory"),
    ],
    ids=str,
)
def test_what_cannot_be_read_is_refused_by_name(fields, error, words):
    with pytest.raises(error, match=words):
        tw.sum(Edited(np.ones(4, np.uint8), **fields))


def test_a_producers_own_refusal_is_passed_on():
    with pytest.raises(TypeError, match=r"Shared cannot be shared.*byte order"):
        tw.sum(Shared(A.astype(">f8")))


@pytest.mark.parametrize(
    "value", [None, {1: 2}, types.SimpleNamespace()], ids=lambda x: type(x).__name__
)
def test_other_objects_are_refused(value):
    with pytest.raises(TypeError, match=f"__dlpack__.*{type(value).__name__}"):
        tw.matmul(A, value)


def test_masked_and_sparse_arrays_stay_refused_though_they_have_dlpack():
    with pytest.raises(TypeError, match="masked"):
        tw.sum(type("Array", (Shared,), {"mask": A > 0, "filled": None})(A))
    with pytest.raises(TypeError, match="sparse"):
        tw.sum(type("Matrix", (Shared,), {"__module__": "library.sparse"})(A))
    with pytest.raises(TypeError, match="masked"):
        tw.matmul(Shared(A), np.ma.ones(3))


def test_a_mask_in_the_cuda_interface_is_refused():
    interface = {"shape": (1,), "typestr": "<f4", "data": (0, False), "mask": object()}
    with pytest.raises(TypeError, match="masked"):
        tw.sum(types.SimpleNamespace(__cuda_array_interface__=interface))


def test_a_known_framework_does_not_mix_with_them():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"PyTorch and another library.*Shared"):
        tw.matmul(torch.ones(2), Shared(A))


def test_nothing_keeps_an_operand_alive():
    a = A.copy()
    alive = weakref.ref(a)
    gc.disable()
    try:
        tw.sum(Shared(a))
        del a
        assert alive() is None
    finally:
        gc.enable()


def library(from_dlpack):
    """An array class whose namespace imports with this function."""
    namespace = types.SimpleNamespace(from_dlpack=lambda array: kind(from_dlpack(array)))
    kind = type("Array", (Shared,), {"__array_namespace__": lambda self: namespace})
    return kind


def test_a_result_is_of_the_operands_kind():
    kind = library(np.from_dlpack)
    for result, expected in [(tw.matmul(kind(A), kind(A.T)), A @ A.T), (tw.sum(kind(A)), A.sum())]:
        assert type(result) is kind
        assert_same_bits(result.inner, expected)


def test_a_class_may_import_too_and_gets_bfloat16():
    torch = pytest.importorskip("torch")

    class Tensor(Shared):
        @classmethod
        def from_dlpack(cls, array):
            return cls(torch.from_dlpack(array))

    result = tw.sum(Tensor(torch.tensor(A, dtype=torch.bfloat16)), 1).inner
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [3, 12])


@pytest.mark.parametrize(
    "from_dlpack",
    [lambda array: np.from_dlpack(array).astype("float32"), lambda array: int("no")],
    ids=["narrows", "refuses"],
)
def test_a_result_that_the_library_cannot_hold_is_numpys(from_dlpack):
    result = tw.sum(library(from_dlpack)(A), 0)
    assert type(result) is np.ndarray
    assert_same_bits(result, A.sum(0))


def test_operands_of_two_kinds_give_numpy():
    first, second = library(np.from_dlpack), library(np.from_dlpack)
    assert type(tw.matmul(first(A), second(A.T))) is np.ndarray
    assert type(tw.vecdot(first(A[0]), A[0])) is np.float64


def test_array_api_strict():
    xp = pytest.importorskip("array_api_strict")
    a, out = xp.asarray(A), xp.zeros((2, 2))
    result = tw.matmul(a, a.T)
    assert type(result) is type(tw.sum(a)) is type(a)
    assert tw.matmul(a, a.T, out=out) is out
    for product in (result, out):
        assert_same_bits(np.from_dlpack(product), A @ A.T)


@pytest.mark.filterwarnings("ignore:Exporting an unversioned")
def test_pyarrow():
    pa = pytest.importorskip("pyarrow")
    column = pa.array([1, 2, 3, 4], pa.int8())[1:]
    assert tw.vecdot(column, column) == 29
    assert tw.matmul(A, column).tolist() == [11, 38]
    with pytest.raises(TypeError, match="nulls"):
        tw.sum(pa.array([1, None]))


def test_the_cpu_needs_no_cuda_package():
    code = """
        import sys, numpy, tilewise
        sys.modules["cuda"] = None
        class Array:
            __dlpack__ = numpy.arange(4).__dlpack__
        print(tilewise.sum(Array()), tilewise.to_host(Array()))
    """
    assert run_python(code).strip() == "6 [0 1 2 3]"
