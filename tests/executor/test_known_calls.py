"""A known call runs no Python, and skips none of the checks that Python would make."""

import gc
import sys
import weakref
from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.process import run_python
from support.stand_in import run_on_stand_in
from support.targets import NUMPY, TORCH_CPU, TORCH_CUDA, on
from tilewise import blas

ONES = np.ones((4, 4), np.float32)


def python_frames(call):
    """The functions in Python that the second of two calls enters."""
    call()
    entered = []
    gc.disable()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
        gc.enable()
    return entered


def every_call(put, device):
    a, b, c, row = put(ONES), put(ONES), put(ONES), put(ONES[0])
    handle, real = blas.create(device), blas.DataType.R_32F
    head = handle, "N", blas.Op.T, 4, 4, 4
    operands = a, real, 4, b, real, 4, 0.5, c, real, 4
    strided = a, real, 4, 0, b, real, 4, 0, 0, c, real, 4, 0
    calls = [
        partial(tw.matmul, a, b),
        partial(tw.matmul, a, b=b, out=c, precision="reproducible"),
        partial(tw.matmul, row, row, dtype="float64", device=device),
        partial(tw.matmul, a, b.T, kernel="naive", dtype=np.float32),
        partial(tw.matmul, a, b, bias=row, activation="gelu"),
        partial(tw.matmul, a, b, bias=row, out=c),
        partial(tw.gemm, a, b, c, alpha=np.float32(2), beta=0),
        partial(tw.sum, a),
        partial(tw.sum, a, (0, 1), keepdims=True),
        partial(tw.sum, a, 0, out=row, precision="exact"),
        partial(tw.vecdot, a, b),
        partial(tw.vecdot, a, b, out=row),
        partial(tw.norm, a, axis=np.int64(1), squared=True),
        partial(tw.norm, a, 1, out=row),
        partial(tw.mean, a, 1, skip_nan=True),
        partial(tw.var, a, correction=0.5),
        partial(tw.einsum, "ij,kl->ikjl", a, b.T),
        partial(tw.einsum, "ii->i", a, out=row),
        partial(tw.einsum, "ij,jk->k", a, b),
        partial(tw.einsum, "ij,jk,kl", a, b, a, out=c, device=device),
        partial(tw.einsum, "i,i,j,j", row, row, row, row, precision="reproducible"),
        partial(tw.einsum, ",".join(["ij"] * 30), *[a] * 30),
        partial(tw.tensordot, a, b, ((0,), (1,))),
        partial(tw.tensordot, a, b, ([0, 1], [1, 0])),
        partial(tw.tensordot, a, b, [0, [1]]),
        partial(tw.axpy, 0.5, a, c),
        partial(blas.sgemm, *head, 1, a, 4, b, 4, 0, c, 4),
        partial(blas.gemm_ex, *head, 2.0, *operands, compute_type=68),
        partial(blas.gemm_strided_batched_ex, *head, 1, *strided, 1, 68),
    ]
    if device != "cpu":
        calls.append(partial(blas.gemm_ex, *head, put(ONES[0, :1]), *operands, 68))
    return calls


def every_layer(put):
    a, row, experts = put(ONES), put(ONES[0]), put(ONES.reshape(2, 4, 2))
    ends, bytes_, nibbles = put(np.array([1, 3])), tw.quantize(a, "int8"), tw.quantize(a, "int4")
    return [
        partial(tw.matmul, a, nibbles.T),
        partial(tw.matmul, bytes_, nibbles.T, bias=row, activation="silu", precision="invariant"),
        partial(tw.grouped_matmul, a, experts, ends, bias=row[:2]),
        partial(tw.grouped_matmul, a, tw.quantize(experts, "int8", block=(None, 1)), ends),
    ]


def assert_no_python(calls):
    assert [(call, python_frames(call)) for call in calls if python_frames(call)] == []


@on(NUMPY, TORCH_CPU, TORCH_CUDA)
def test_every_operation(target):
    tensor = getattr(target.framework.module, "Tensor", None)
    if tensor and not hasattr(tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no exchange table")
    tw.sum(target.put(ONES))  # The first array of a framework loads its adapter.
    assert_no_python(every_call(target.put, "cuda" if target.on_gpu else "cpu"))
    assert_no_python(every_layer(target.put))


@pytest.mark.gpu
def test_on_arrays_of_to_device():
    assert_no_python(every_call(tw.to_device, "cuda"))


def test_on_those_of_a_stand_in():
    run_on_stand_in("""
    from executor.test_known_calls import assert_no_python, every_call
    assert_no_python(every_call(tw.to_device, "cuda"))
    """)


def test_addresses_tables_and_blocks_of_one_matrix():
    memory, handle = np.ones((8, 8)), blas.create("cpu")
    start = memory.ctypes.data
    a, b, c = start + 4 * 8, start + 32 * 8, start + 36 * 8
    tables = [np.array([address]) for address in (a, b, c)]
    assert_no_python(
        [
            partial(blas.dgemm, handle, 0, 0, 4, 4, 4, -1, a, 8, b, 8, 0, c, 8),
            partial(
                blas.gemm_batched_ex,
                *(handle, 0, 0, 4, 4, 4, -1, tables[0], 1, 8, tables[1], 1, 8),
                *(0, tables[2], 1, 8, 1, 70),
            ),
            partial(tw.matmul, memory[4:, :4], memory[:4, 4:], out=memory[4:, 4:]),
        ]
    )
    assert (memory[4:, 4:] == 4).all()


def test_the_check_for_python_sees_an_unusual_call():
    assert "matmul" in python_frames(partial(tw.matmul, [1.0], [2.0]))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"axis": 1}, {"axis": True}),
        ({"axis": 1}, {"axis": 1.0}),
        ({"axis": (0, 1)}, {"axis": (0, True)}),
        ({"axis": (0, 1)}, {"axis": [0, 1]}),
        ({"precision": "full"}, {"precision": ["full"]}),
        ({"dtype": "float64"}, {"dtype": "int64"}),
        ({"axis": 0}, {"axes": 0}),
    ],
    ids=str,
)
def test_an_option_that_only_resembles_a_known_one_is_refused(good, bad):
    tw.sum(ONES, **good)
    with pytest.raises((TypeError, ValueError)):
        tw.sum(ONES, **bad)


def test_arguments_that_do_not_fit_get_pythons_errors():
    tw.matmul(ONES, ONES), tw.gemm(ONES, ONES, ONES.copy(), beta=0)
    for call, words in [
        (partial(tw.matmul, ONES), "missing 1 required positional"),
        (partial(tw.matmul, ONES, ONES, None), "takes 2 positional"),
        (partial(tw.matmul, ONES, ONES, a=ONES), "multiple values"),
        (partial(tw.gemm, ONES, ONES, ONES.copy()), "missing 1 required keyword"),
        (partial(tw.gemm, ONES, ONES, None, beta=0), "NoneType"),
    ]:
        with pytest.raises(TypeError, match=words):
            call()
    assert tw.sum(ONES, **{"".join(["ax", "is"]): 0}).shape == (4,)


def test_an_option_that_has_changed_is_read_again():
    axis, x = np.array(0), np.ones((2, 3))
    assert tw.sum(x, axis).shape == (3,)
    axis[...] = 1
    assert tw.sum(x, axis).shape == (2,)


def test_a_known_call_follows_the_defaults_the_flags_and_the_overlap():
    x, out = np.array([1e100, 1.0, -1e100]), ONES.copy()
    with tw.defaults(precision="exact"):
        assert tw.sum(x) == 1
        assert tw.matmul(x, ONES[0, :3]) == 1
    assert tw.matmul(x, x) == 2e200
    tw.matmul(ONES, ONES, out=out)
    assert (tw.matmul(out, ONES, out=out) == 16).all()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        tw.matmul(ONES, ONES, out=out)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
@pytest.mark.parametrize(
    "alpha",
    [0, 1, -3, 2**70 + 1, 10**400, True, 2.0, 2.5, np.nan, 1j, 2 + 0j, np.int8(-1), np.True_],
    ids=lambda alpha: repr(alpha)[:20],
)
def test_a_scalar_is_read_as_python_reads_it(dtype, alpha):
    def outcome(function):
        try:
            return function(alpha, np.ones(3, dtype), np.ones(3, dtype)).tobytes()
        except (TypeError, OverflowError) as error:
            return str(error)

    assert outcome(tw.axpy) == outcome(tw.axpy.__wrapped__)


@on(TORCH_CPU, TORCH_CUDA)
def test_a_known_call_on_tensors_sees_what_pytorch_has_in_force(target):
    torch = target.framework.module
    a, out = target.put(ONES), target.put(ONES)
    for _ in range(2):
        version = out._version
        tw.matmul(a, a, out=out)
        assert out._version == version + 1
    assert (tw.matmul(torch._neg_view(a), a) == -4).all()
    assert (tw.matmul((a * 1j).conj(), a * 1j) == 4).all()
    assert tw.matmul(torch.nn.Parameter(a), a).requires_grad
    with torch.no_grad():
        assert type(tw.matmul(torch.nn.Parameter(a), a)) is torch.Tensor
    with torch.inference_mode():
        made_there = tw.matmul(a, a)
    with pytest.raises(ValueError, match="inference mode"):
        tw.matmul(a, a, out=made_there)
    with torch.autograd.forward_ad.dual_level():
        dual = tw.matmul(torch.autograd.forward_ad.make_dual(a, a), a)
        assert (torch.autograd.forward_ad.unpack_dual(dual).tangent == 4).all()
    nibbles = a.to(torch.uint8).view(torch.int4)
    for odd in (a.to_sparse(), a.to("meta"), a.to(torch.float8_e5m2fnuz), nibbles):
        with pytest.raises((TypeError, ValueError), match="not supported"):
            tw.matmul(odd, odd)
    assert tw.matmul(a, a).resize_(5, 5).shape == (5, 5)


def test_the_function_itself_can_be_compiled():
    torch = pytest.importorskip("torch")
    graphs, a = [], torch.ones(3, 3)
    tw.matmul(a, a)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    assert (torch.compile(tw.matmul, backend=backend, fullgraph=True)(a, a) == 3).all()
    assert "tilewise.compute" in graphs[0].code


def test_a_compiled_function_may_make_the_first_call_and_call_on_numpys_arrays():
    pytest.importorskip("torch")
    code = """
    import numpy as np, torch, tilewise as tw
    a = torch.ones(3, 3)
    print(torch.compile(lambda x: tw.sum(x) + 1, backend="eager", fullgraph=True)(a).item())
    mixed = torch.compile(lambda x, y: x.sum() + tw.matmul(y, y).sum(), backend="eager")
    print(*(float(mixed(a, np.ones((side, side)))) for side in (2, 3, 2)))

    def in_place(x, y, handle=tw.blas.create("cpu")):
        c, side = tw.to_host(y), len(y)
        tw.gemm(y, y, c, beta=1)
        tw.blas.dgemm(handle, 0, 0, side, side, side, 1, y, side, y, side, 1, c, side)
        return x.sum() + c.sum() + tw.sum([1, -1])
    in_place = torch.compile(in_place, backend="eager")
    print(*(float(in_place(a, np.ones((side, side)))) for side in (2, 3)))
    """
    assert run_python(code).split() == ["10.0", "17.0", "36.0", "17.0", "29.0", "72.0"]


@on(NUMPY, TORCH_CPU)
def test_a_call_keeps_no_array_alive(target):
    arrays = [target.put(ONES) for _ in range(3)]
    for _ in range(3):
        arrays += tw.matmul(arrays[0], arrays[1]), tw.gemm(*arrays[:3], beta=1)
    references = list(map(weakref.ref, arrays))
    del arrays
    assert [reference() for reference in references] == [None] * 9


def test_a_result_that_no_memory_holds_is_a_memory_error():
    x, y = (np.broadcast_to(1.0, shape) for shape in [(2**32, 1, 2), (2**32, 2)])
    with pytest.raises(MemoryError, match=r"\(4294967296, 4294967296\)") as raised:
        tw.vecdot(x, y)
    assert isinstance(raised.value, ValueError)  # As from NumPy.


def test_the_operators_are_registered_even_if_no_operation_has_run_python():
    pytest.importorskip("torch")
    code = """
    import torch, tilewise as tw
    x = torch.ones(1)
    tw.blas.sgemm(tw.blas.create("cpu"), 0, 0, 1, 1, 1, 1, x, 1, x, 1, 0, x.clone(), 1)
    tw.sum(x)
    print(torch.ops.tilewise.compute, torch.ops.tilewise.write)
    """
    assert run_python(code) == "tilewise.compute tilewise.write\n"
