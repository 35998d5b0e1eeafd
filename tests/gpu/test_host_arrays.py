"""Host arrays on a GPU: the pipeline with its rings full, pinned memory, and `release`."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array, random_operands
from support.oracle import assert_product
from support.process import run_python
from support.targets import NUMPY_CUDA, TORCH_CPU, TORCH_CUDA, on
from tilewise.core import _native
from tilewise.core.box import Box
from tilewise.gpu import runtime
from tilewise.gpu.runtime import binaries
from tilewise.streaming import pipeline

gpu = pytest.mark.gpu


def small_integers(shape, seed):
    """As floats, whose product is exact on any device."""
    return np.random.default_rng(seed).integers(-8, 8, shape, np.int8).astype(np.float32)


def pinned(array):
    copy = tw.pinned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@gpu
@pytest.mark.parametrize("limit", ["", "48M"])
@pytest.mark.parametrize("place", [np.asarray, pinned])
@pytest.mark.parametrize("sizes", [(9001, 700, 4099), (300, 70001, 260)], ids=str)
def test_large_products(monkeypatch, limit, place, sizes):
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", limit)
    m, k, n = sizes
    a, b, c = (place(small_integers(s, seed)) for seed, s in enumerate([(m, k), (k, n), (m, n)]))
    product = a @ b
    assert np.array_equal(tw.matmul(a, b, device="cuda"), product)
    expected = 2 * product - c
    assert np.array_equal(tw.gemm(a, b, c, alpha=2, beta=-1, device="cuda"), expected)


@gpu
@pytest.mark.parametrize("place", [np.asarray, pinned])
def test_large_reductions(monkeypatch, place):
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", "40M")
    x = place(small_integers((5003, 7001), 0))
    for view in x, x[1:, 3:-2], x.T[::-1]:
        for axis in None, 0, 1:
            expected = view.sum(axis, np.float64).astype(np.float32)
            assert np.array_equal(tw.sum(view, axis, device="cuda"), expected)


@gpu
def test_threads_share_no_buffers():
    arrays = [small_integers((1500, 1500), seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: tw.matmul(x, x, device="cuda"), arrays))
    assert all(np.array_equal(result, x @ x) for result, x in zip(results, arrays, strict=True))


@on(TORCH_CUDA)
@pytest.mark.parametrize("sizes", [(301, 200, 203), (9, 30001, 11)], ids=str)
@pytest.mark.real_gpu
def test_some_arrays_are_on_the_card_already(target, monkeypatch, sizes):
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", "96K")
    a, b = random_operands(*sizes, "float32")
    for owners in [(target, TORCH_CPU, target), (TORCH_CPU, target, TORCH_CPU), (TORCH_CPU,) * 3]:
        out = owners[2].guarded(sizes[::2], "float32", "padded")
        tw.matmul(owners[0].put(a), owners[1].put(b), out=out.array, device="cuda")
        assert_product(out.read(), a, b, matrix_units=True)


@gpu
def test_the_limit_holds_and_a_full_card_gets_smaller_panels(monkeypatch):
    asked, allocate, room = [], _native.Block, 1 << 40

    def allocate_within_room(size, *where):
        if size > room:
            raise MemoryError
        asked.append(size)
        return allocate(size, *where)

    monkeypatch.setattr(_native, "Block", allocate_within_room)
    a = small_integers((3000, 3000), 0)
    for limit, room in ("30M", 1 << 40), ("", 30 << 20):  # noqa: B007
        monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", limit)
        assert np.array_equal(tw.matmul(a, a, device="cuda"), a @ a)
    assert 0 < max(asked) <= 30 << 20


@gpu
def test_a_call_that_was_interrupted_twice_writes_nothing_later(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    a, out = small_integers((500, 500), 0), np.zeros((500, 500), np.float32)
    unload = pipeline.Pipeline.unload
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.Pipeline, "unload", lambda *call: interrupt(unload(*call)))
        patch.setattr(runtime.driver(), "synchronize", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tw.matmul(a, a, out=out, device="cuda")
    assert np.array_equal(tw.matmul(a, a, device="cuda"), a @ a)
    assert not out.any()


@gpu
@pytest.mark.parametrize(("shape", "dtype"), [(5, "int8"), ((), float), ((3, 0), "bfloat16")])
def test_pinned_empty_is_like_numpys(shape, dtype):
    array, like = tw.pinned_empty(shape, dtype), np.empty(shape, dtype)
    assert (type(array), array.shape, array.dtype) == (np.ndarray, like.shape, like.dtype)
    assert array.flags.writeable


@gpu
@pytest.mark.real_gpu
def test_pinned_memory_lives_as_long_as_a_view():
    view = tw.pinned_empty((1000, 1000))[500:]
    box = Box(view.ctypes.data, view.nbytes)
    gc.collect()
    tw.release()
    driver = runtime.driver()
    with driver.current(0):
        assert driver.is_pinned(box)
        del view
        assert not driver.is_pinned(box)


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        (-1, "int8", ValueError),
        (1.5, "int8", TypeError),
        (1, object, TypeError),
        (2**70, bool, MemoryError),
    ],
)
def test_pinned_empty_refuses(shape, dtype, error):
    with pytest.raises(error):
        tw.pinned_empty(shape, dtype)


def test_without_a_gpu_pinning_is_an_error_and_releasing_is_not():
    code = """
        import tilewise as tw
        try:
            tw.pinned_empty(3)
        except tw.DeviceError as error:
            print(error)
        tw.release()
        print(tw.matmul([1, 2], [3, 4]))
    """
    message, result = run_python(code, CUDA_VISIBLE_DEVICES="").splitlines()
    assert ("GPU" in message, result) == (True, "11")


@gpu
def test_release_frees_and_later_calls_work():
    from cuda.bindings import driver as cuda

    def reserved():
        key = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        return int(cuda.cuMemPoolGetAttribute(_native.pool(0), key)[1])

    a = small_integers((4000, 4000), 0)
    before = tw.matmul(a, a, device="cuda")
    held = reserved()
    tw.release()
    assert reserved() <= held - a.nbytes
    assert not binaries.loaded_names(0)
    assert not pipeline._idle[0]
    assert np.array_equal(tw.matmul(a, a, device="cuda"), before)


@on(TORCH_CUDA)
@pytest.mark.real_gpu
def test_a_graph_outlives_release(target):
    import torch

    values = random_array((300, 300), "int8")
    a = target.put(values)
    tw.matmul(a, a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = tw.matmul(a, a)
    tw.release()
    gc.collect()
    NUMPY_CUDA.check_matmul(*random_operands(3, 4, 5, "float64"))
    graph.replay()
    assert_product(target.get(result), values, values)
