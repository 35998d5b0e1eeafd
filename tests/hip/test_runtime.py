"""The HIP runtime on the stand-in library: `pytest --simulate=gfx90a`, as .ci/hip runs it."""

import ctypes
import json
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

import simulator
import tilewise as tw
from simulator import hip
from support.data import assert_same_bits, random_array, random_operands
from support.foreign import Edited, Interfaced, Shared, filled
from support.oracle import assert_product
from tilewise import blas, compat, gpu
from tilewise.cli import main
from tilewise.core import _native, dtypes
from tilewise.core.box import Box
from tilewise.gpu import runtime
from tilewise.gpu.products import bare, groups
from tilewise.gpu.runtime import binaries, disk_cache
from tilewise.gpu.runtime.hip import compiler
from tilewise.gpu.runtime.hip.calls import call
from tilewise.selftest import coverage, trials

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def driver():
    """A framework must find the thread as it left it: on its device, and with no error."""
    if not (simulator.card and simulator.card.gfx):
        pytest.skip("no simulated AMD card")
    yield runtime.driver()
    assert hip.library().hipGetLastError() == 0
    assert runtime.driver().current_device() == 0


def queued_product():
    """A product that has not run yet, and its operands."""
    a, b = random_operands(9, 20, 7, "float32")
    return tw.matmul(tw.to_device(a), tw.to_device(b)), a, b


def read_on(stream, address, like):
    result = np.empty_like(like)
    runtime.driver().copy_async(result.ctypes.data, address, result.nbytes, stream)
    return result


def test_info_describes_the_cards(capsys):
    assert main(["info", "--json"]) == 0
    found, gfx = json.loads(capsys.readouterr().out), simulator.card.gfx
    assert (found["platform"], found["nvrtc"], found["problems"]) == ("ROCm", None, [])
    expected = {
        "name": "cuda:1",
        "model": "Simulated AMD GPU",
        "architecture": gfx,
        "compute_capability": None,
        "cuda_cores": None,
        "multiprocessors": 4,
        "clock": 1_700_000_000,
        "memory_clock": 1_600_000_000,
        "memory": 8 << 30,
        "memory_bus_bits": 4096,
        "l2_cache": 8 << 20,
        "shared_memory_per_block": 64 << 10,
        "shared_memory_per_multiprocessor": 128 << 10,
        "registers_per_block": 1 << 16,
        "registers_per_multiprocessor": 1 << 17,
        "threads_per_block": 1024,
        "warp_size": simulator.card.lanes,
        "tier": "portable",
        "peer_access": ["cuda:0"],
    }
    assert {key: found["gpus"][1][key] for key in expected} == expected
    assert main(["info"]) == 0
    compat.log_cuda_devices()
    text = capsys.readouterr().out
    assert all(words in text for words in (gfx, "experimental"))
    assert not any(words in text for words in ("None", "CUDA", "NVRTC"))
    assert compat.supports_cuda()


@pytest.mark.timeout(1800)  # It compiles dozens of kernels, each in two ways.
def test_check_passes_for_one_type(capsys, monkeypatch):
    monkeypatch.setattr(trials, "_TYPES", (dtypes.FLOAT32,))
    monkeypatch.setattr(coverage, "KERNELS", [groups.FIND_BANDS, *bare.TWINS.values()])
    assert main(["check", "--device", "cuda:1"]) == 0
    text = capsys.readouterr().out
    assert "cuda:1: Simulated AMD GPU, portable" in text
    assert "Every result is right." in text


def test_a_kernel_is_compiled_once(monkeypatch):
    def total():
        tw.release()
        return tw.sum(np.arange(9), device="cuda")

    monkeypatch.setattr(disk_cache, "read", lambda key: None)
    monkeypatch.setattr(disk_cache, "write", (written := {}).__setitem__)
    assert total() == 36
    assert written
    assert all(f"-{simulator.card.gfx}-" in key for key in written)
    monkeypatch.undo()
    assert total() == 36
    monkeypatch.delattr(compiler, "compile_kernel")
    assert total() == 36


def test_a_binary_for_another_card_is_refused():
    kernel = groups.FIND_BANDS
    with pytest.raises(tw.DeviceError, match="209 while loading the kernel find_bands"):
        _native.LoadedKernel(0, binaries.binary_for(kernel, "gfx942"), kernel.name, 0)


def test_memory_is_given_back():
    tw.release()
    before = hip.library().count_allocations()
    result, a, b = queued_product()
    pinned = tw.pinned_empty(9)
    assert hip.library().count_allocations() > before
    assert_product(tw.to_host(result), a, b)
    del result, pinned
    tw.release()
    assert hip.library().count_allocations() == before


def test_running_out_of_memory_leaves_the_card_usable():
    with pytest.raises(MemoryError, match="the GPU ran out of memory"):
        _native.Block(9 << 30, 1, 0)
    with pytest.raises(MemoryError, match="the host cannot lock"):
        tw.pinned_empty(9 << 30, "uint8")
    assert tw.sum(np.arange(9), device="cuda:1") == 36


def test_a_failed_kernel_is_reported_by_the_next_wait():
    x = tw.to_device(np.ones(4000, "float32"))
    stretched = Interfaced(x, shape=(2, 4000), strides=(32768, 4))
    with pytest.raises(tw.DeviceError, match=r"(?s)simulated GPU.* while waiting for the GPU"):
        tw.sum(stretched)


def test_too_many_threads_are_refused():
    x = tw.to_device(np.ones(1, "float32"))
    wide = Interfaced(x, shape=(2**24, 2), strides=(0, 0))
    out = Interfaced(tw.to_device(np.empty(2**24, "float32")))
    with pytest.raises(tw.DeviceError, match=r"fewer than 2\^32 threads"):
        tw.sum(wide, axis=1, out=out, kernel="blocks")


def test_only_dense_pinned_memory_is_copied_directly(driver):
    pinned, pageable = tw.pinned_empty(8192, "uint8"), np.empty(8192, "uint8")
    on_gpu, start = tw.to_device(pageable), pinned.ctypes.data
    assert driver.is_pinned(Box(start + 2, 8190))
    assert not driver.is_pinned(Box(start + 2, 8191))
    assert not driver.is_pinned(Box(start, 2048, ((2, 4096),)))
    assert not driver.is_pinned(Box(pageable.ctypes.data, 8192))
    assert not driver.is_pinned(Box(on_gpu.data_ptr(), 8192))


@pytest.mark.parametrize("allocate", [np.empty, tw.pinned_empty])
def test_host_arrays_pass_through_in_panels(allocate, monkeypatch):
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", "1M")
    a, b = random_operands(600, 40, 520, "int32")
    left, right, out = (allocate(shape, "int32") for shape in (a.shape, b.shape, (600, 520)))
    left[...], right[...] = a, b
    assert "panel" in str(tw.explain(tw.matmul, left, right, device="cuda"))
    assert_product(tw.matmul(left, right, out=out, device="cuda"), a, b)


def test_copies_between_cards_keep_every_bit():
    x = filled((33, 5), "float64")
    moved = tw.to_device(tw.to_device(x, "cuda:0"), "cuda:1")
    assert tw.sum(Interfaced(moved)).device == "cuda:1"
    assert_same_bits(tw.to_host(moved), x)


def test_each_thread_keeps_its_device(driver):
    seen = []

    def work():
        with driver.current(1):
            seen.append((tw.sum(np.arange(9), device="cuda:0"), driver.current_device()))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [(36, 1)]


def test_events_time_the_work_between_them(driver):
    x, y = (tw.to_device(np.ones(9, "float32")) for _ in range(2))
    start, end = driver.create_event(timed=True), driver.create_event(timed=True)
    with closing(start), closing(end):
        assert end.has_passed()
        start.set(0)
        tw.axpy(1, x, y)
        end.set(0)
        assert not end.has_passed()
        end.wait()
        assert end.has_passed()
        assert end.seconds_since(start) == pytest.approx(5e-6)


def test_dlpack_exports_rocm_memory_in_order(driver):
    stream = driver.create_stream()
    result, a, b = queued_product()
    assert np.isnan(read_on(stream, result.data_ptr(), a @ b)).all()
    assert result.__dlpack_device__() == (10, 0)
    address, place, *_ = _native.describe_capsule(result.__dlpack__(stream=stream))
    assert place == (10, 0)
    assert_product(read_on(stream, address, a @ b), a, b)


def test_dlpack_imports_rocm_memory():
    class Strict(Shared):
        def __dlpack__(self, *, stream, **options):
            assert stream == 0  # PyTorch refuses CUDA's number for the default stream.
            return super().__dlpack__(stream=stream, **options)

    x = np.arange(9)
    assert tw.to_host(tw.sum(Strict(tw.to_device(x, "cuda:1")))) == 36
    assert tw.sum(Edited(x, device_type=11)) == 36  # Pinned.
    with pytest.raises(ValueError, match="this array needs CUDA, and tilewise uses ROCm"):
        tw.sum(Edited(x, device_type=2))


def test_the_array_interface_is_ready_at_once(driver):
    result, a, b = queued_product()
    interface = result.__cuda_array_interface__
    assert interface["stream"] is None
    assert_product(read_on(driver.create_stream(), interface["data"][0], a @ b), a, b)
    assert tw.to_host(tw.sum(Interfaced(tw.to_device(np.arange(9)), stream=1))) == 36
    on_host = np.arange(9)
    with pytest.raises(ValueError, match="on no GPU"):
        tw.sum(Interfaced(result, data=(on_host.ctypes.data, False), shape=(9,)))


@contextmanager
def captured(stream):
    graph = ctypes.c_void_p()
    call("capturing", "hipStreamBeginCapture", stream, 0)
    try:
        yield graph
    finally:
        call("capturing", "hipStreamEndCapture", stream, ctypes.byref(graph))


def test_a_graph_can_capture_the_first_call(driver):
    a, b = random_operands(9, 20, 7, "float32")
    left, right, out = map(tw.to_device, (a, b, np.zeros((9, 7), "float32")))
    handle, stream = blas.create(), driver.create_stream()
    blas.set_stream(handle, stream)
    tw.release()
    pinned = tw.pinned_empty(9)
    with captured(stream) as graph:
        addresses = right.data_ptr(), 7, left.data_ptr(), 20, 0.0, out.data_ptr(), 7
        blas.sgemm(handle, blas.Op.N, blas.Op.N, 7, 9, 20, 1.0, *addresses)
        _native.Block(300 << 20, 0, 0).free()  # So much that it is freed at once.
        del pinned
    tw.release()
    assert not read_on(stream, out.data_ptr(), a @ b).any()
    call("replaying", "hipGraphLaunch", graph, stream)
    assert_product(read_on(stream, out.data_ptr(), a @ b), a, b)


def test_tensor_cores_are_refused_by_name():
    x = tw.to_device(random_array((8, 8), "float16"))
    with gpu.capped("wgmma"), pytest.raises(ValueError, match="kernel='tensor' is not among"):
        tw.matmul(x, x, kernel="tensor")
