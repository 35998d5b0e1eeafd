"""Handles, their streams and their workspace."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from support.blas_calls import TABLED, Call
from support.data import assert_same_bits, random_array
from support.foreign import CUDA_DLPACK, CUDA_INTERFACE, HOST_DLPACK
from support.oracle import assert_product
from support.process import run_python
from support.streams import held, side_stream
from support.targets import CUPY_TENSOR, DEVICES, NUMPY, TORCH_CUDA, TORCH_TENSOR, on
from tilewise import blas

WITH_WORKSPACE = Call(TABLED, m=260, n=140, k=300, beta=0, on_device=("alpha", "beta"))


def test_the_public_names_are_documented():
    page = (Path(__file__).parents[2] / "docs/blas.md").read_text("utf-8")
    assert len(blas.__all__) == 19
    assert [name for name in blas.__all__ if f"`{name}" not in page] == []
    assert all(getattr(blas, name).__doc__ for name in blas.__all__)


def test_it_is_loaded_on_first_use_and_needs_no_gpu():
    code = """
        import sys, tilewise as tw
        assert "tilewise.blas" not in sys.modules and not hasattr(tw, "lapack")
        print(tw.blas.create("cpu").device, "cuda" in sys.modules)
        try:
            tw.blas.create()
        except tw.blas.BlasError as error:
            print(error.status.name, "GPU" in str(error))
    """
    printed = run_python(code, CUDA_VISIBLE_DEVICES="")
    assert printed.split() == ["cpu", "False", "NOT_INITIALIZED", "True"]


@on(*DEVICES)
def test_a_handle_ends_with_its_block_or_by_destroy(target):
    with blas.create(None if target.on_gpu else "cpu") as ended:
        assert ended.device == ("cuda:0" if target.on_gpu else "cpu")
    with blas.create("cuda:0" if target.on_gpu else "cpu") as destroyed:
        blas.destroy(destroyed)
    for dead in (ended, destroyed, None):
        Call(status=blas.Status.NOT_INITIALIZED).check(dead, target)
        for use in (blas.destroy, blas.get_stream, lambda handle: blas.set_stream(handle, 0)):
            with pytest.raises(blas.BlasError, match="NOT_INITIALIZED"):
                use(dead)


def test_bad_devices():
    with pytest.raises(blas.BlasError, match="INVALID_VALUE: device must be"):
        blas.create("tpu")
    with pytest.raises(blas.BlasError, match="NOT_INITIALIZED"):
        blas.create("cuda:99")


@on(NUMPY)
def test_a_stream_is_remembered(handle):
    class Stream:
        def __cuda_stream__(self):
            return 0, 4096

    assert blas.get_stream(handle) == 0
    for stream, raw in [(Stream(), 4096), (None, 0), (np.uint64(2), 2)]:
        blas.set_stream(handle, stream)
        assert blas.get_stream(handle) == raw
    for stream in ("default", -1, 1.0):
        with pytest.raises(blas.BlasError, match="INVALID_VALUE"):
            blas.set_stream(handle, stream)
    assert blas.get_stream(handle) == 2


@on(TORCH_CUDA)
@pytest.mark.real_gpu
def test_a_stream_of_cuda_core(handle):
    device = pytest.importorskip("cuda.core").Device(0)
    device.set_current()
    stream = device.create_stream()
    blas.set_stream(handle, stream)
    assert blas.get_stream(handle) == int(stream.handle) != 0


@on(NUMPY)
def test_defaults_do_not_apply(target, handle):
    with tw.defaults(precision="exact", kernel="vendor"):
        Call(m=13).check(handle, target)


@on(TORCH_TENSOR, CUPY_TENSOR)
def test_queued_work_outlives_growth_a_change_of_stream_and_the_handle(target):
    calls = WITH_WORKSPACE, Call(TABLED, m=700, n=600, k=500)
    handle = blas.create()
    expected = [call.check(handle, target) for call in calls]
    blas.destroy(handle)
    prepared = [call.arguments(target) for call in calls * 2]
    target.get(prepared[-1][1][2][0])
    handle = blas.create()
    with side_stream(target) as (first, first_raw), side_stream(target) as (second, second_raw):
        with held(first, first_raw):
            blas.set_stream(handle, first)
            assert blas.get_stream(handle) == first_raw
            for arguments, _ in prepared[:2]:
                blas.gemm_batched_ex(handle, **arguments)
            assert np.isnan(target.get(prepared[0][1][2][0])).all()
            blas.set_stream(handle, second_raw)
            for arguments, _ in prepared[2:]:
                blas.gemm_batched_ex(handle, **arguments)
            blas.destroy(handle)
        second.synchronize()
    for (_, arrays), memory in zip(prepared, expected * 2, strict=True):
        assert_same_bits(target.get(arrays[2][0]), memory)


@on(TORCH_CUDA)
def test_an_array_of_to_device_is_not_freed_under_the_handles_work(target, handle):
    ones = np.ones((8, 8))
    gc.collect()
    tw.release()
    other, c = tw.to_device(-ones), tw.to_device(ones)
    blas.dgemm(handle, 0, 0, 8, 8, 8, 1, other, 8, other, 8, 0, c, 8)  # Loading may wait.
    tw.sum(other, ())
    a = tw.to_device(ones)
    with side_stream(target) as (stream, raw), held(stream, raw):
        blas.set_stream(handle, stream)
        blas.dgemm(handle, 0, 0, 8, 8, 8, 1, a, 8, other, 8, 0, c, 8)
        del a
        successors = [tw.sum(other, ()) for _ in range(50)]
        time.sleep(0.05)
    assert_same_bits(tw.to_host(c), -8 * ones)
    assert_same_bits(tw.to_host(successors[0]), -ones)


@on(TORCH_TENSOR)
@pytest.mark.parametrize("made_in_capture", [False, True])
@pytest.mark.real_gpu
def test_a_graph_reads_scalars_and_tables_when_it_runs_and_outlives_the_handle(
    target, made_in_capture
):
    import torch

    graph, first = torch.cuda.CUDAGraph(), blas.create()
    arguments, arrays = WITH_WORKSPACE.arguments(target)
    expected = WITH_WORKSPACE.check(first, target)
    arguments["alpha"].fill_(7)
    table = arguments["c_array"].clone()
    arguments["c_array"].zero_()
    with torch.cuda.graph(graph), blas.create() if made_in_capture else first as handle:
        blas.set_stream(handle, torch.cuda.current_stream())
        blas.gemm_batched_ex(handle, **arguments)
    arguments["alpha"].fill_(WITH_WORKSPACE.alpha)
    arguments["c_array"].copy_(table)
    graph.replay()
    assert_same_bits(target.get(arrays[2][0]), expected)


@on(NUMPY, TORCH_TENSOR)
def test_threads_may_share_a_handle(target, handle):
    expected = WITH_WORKSPACE.check(handle, target)
    with ThreadPoolExecutor(4) as pool:
        for _, memory in pool.map(lambda _: WITH_WORKSPACE.run(handle, target), range(8)):
            assert_same_bits(memory, expected)


@on(HOST_DLPACK, CUDA_DLPACK, CUDA_INTERFACE)
def test_arrays_of_other_libraries_are_complete_on_return(target, handle):
    if target.on_gpu:
        device = pytest.importorskip("cuda.core").Device(0)
        device.set_current()
        blas.set_stream(handle, device.create_stream())
    a, b, c = (random_array((600, 600), "float64", seed) for seed in range(3))
    out = target.guarded_copy(c)
    alpha, left, right = (target.put(x) for x in (np.array([2.0]), a, b))
    blas.dgemm(handle, 0, 0, 600, 600, 600, alpha, left, 600, right, 600, 1, out.array, 600)
    assert_product(out.read(), b, a, alpha=2, beta=1, c=c)


@on(TORCH_TENSOR)
def test_a_handle_outlives_release(target):
    with blas.create() as handle:
        expected = WITH_WORKSPACE.check(handle, target)
        tw.release()
        assert_same_bits(WITH_WORKSPACE.run(handle, target)[1], expected)
