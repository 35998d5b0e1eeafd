"""Whole rows at small sizes. No test here depends on how long anything takes."""

import ctypes
import json
import re
import subprocess
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tilewise
from tilewise import blas, gpu
from tilewise.bench import clocks, host, libraries, measure, pointers
from tilewise.bench.cases import Case, Peer, Row, product, streaming
from tilewise.bench.peers import CUBLAS_BY_POINTERS, CUPY, NUMPY
from tilewise.bench.results import DeviceResult, Report, RowResult
from tilewise.bench.runner import Runner
from tilewise.bench.suite import CPU_ROWS, GPU_ROWS
from tilewise.bench.tables import device_notes, row_table
from tilewise.bench.transfers import HostArena
from tilewise.core import _native_numpy

SMALL = product("float32", (20, 24, 16))


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(clocks.HostClock, "settle", lambda self: None)
    monkeypatch.setattr(clocks.HostClock, "_TURN", 0)
    monkeypatch.setattr(clocks.GpuClock, "_FLUSH_BYTES", 1024)
    monkeypatch.setattr(host.memory_rates, "__defaults__", (2**16,))


def shrunk(row, longest=32):
    def shrink(case):
        limit = 64 if case.work.numpy_call else longest  # So that `accelerate` still takes it.
        operands = [
            replace(operand, shape=tuple(min(size, limit) for size in operand.shape))
            for operand in case.work.operands
        ]
        shapes = case.new_shapes and replace(case.new_shapes, count=10)
        return replace(case, work=replace(case.work, operands=tuple(operands)), new_shapes=shapes)

    cases = row.cases[:1] if row.kind == "memory" else row.cases  # Each starts a process.
    return replace(row, cases=list({str(c): c for c in map(shrink, cases)}.values()))


def run(*rows, device=0, rounds=1):
    runner = Runner(tilewise.devices()[device], rows, rounds)
    return [case for row in runner.run(lambda label, count: None) for case in row.cases]


def assert_sound(results):
    for result in results:
        assert [score.failure for score in (result.ours, *result.peers) if score.failure] == []
        assert result.wrong_elements == 0, result.label
        assert result.ours.rate or result.extra_bytes is not None
        # The peers must compute what we do.
        for peer in result.peers:
            wraps = peer.name == "CuPy" and result.label.startswith("int8→")
            assert peer.ratio
            assert wraps or (peer.error or 0) < 0.02, result


@pytest.mark.linux
def test_every_cpu_row_runs():
    results = run(*map(shrunk, CPU_ROWS))
    assert len(results) > 100
    assert_sound(results)


@pytest.fixture
def cublas_on_the_cpu(monkeypatch):
    """A C function with cuBLAS's signature. The list gains the first table of each call."""
    torch, tables = pytest.importorskip("torch"), []
    kinds = {"p": ctypes.c_void_p, "i": ctypes.c_int, "f": ctypes.POINTER(ctypes.c_float)}

    @ctypes.CFUNCTYPE(ctypes.c_int, *map(kinds.get, "piiiiifpiipiifpiiiii"))
    def gemm(handle, *arguments):
        tables.append(list((ctypes.c_int64 * arguments[-3]).from_address(arguments[6])))
        values = (each if isinstance(each, int) else each[0] for each in arguments)
        blas.gemm_batched_ex(blas.create("cpu"), *values)
        return int(handle != 2**40)

    monkeypatch.setattr(torch.cuda, "current_blas_handle", lambda: 2**40)
    monkeypatch.setattr(pointers, "_cublas", lambda torch: gemm)
    return tables


def test_both_calls_by_pointers_give_the_product_from_shuffled_tables(cublas_on_the_cpu):
    torch = pytest.importorskip("torch")
    a, b = torch.arange(300.0).reshape(20, 3, 5), torch.arange(700.0).reshape(20, 5, 7) % 11
    for bind in (pointers.our_call, pointers.cublas_call):
        assert torch.equal(bind(a.clone(), b)(), a @ b)
    (table,) = cublas_on_the_cpu
    assert table != sorted(table) == [matrix.data_ptr() for matrix in b]


def test_a_call_by_pointers_that_does_nothing_is_caught(monkeypatch, cublas_on_the_cpu):
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.PyTorch("cpu")])
    monkeypatch.setattr(blas, "gemm_batched_ex", lambda *arguments: None)
    monkeypatch.setattr(pointers, "_cublas", lambda torch: lambda *arguments: 15)
    work = product("float16", 3, batch=(4,), by_pointers=True)
    (result,) = run(Row("R", "", [Case(work, [CUBLAS_BY_POINTERS])]))
    assert result.wrong_elements == 36
    assert result.peers[0].failure.endswith("the status 15")


def test_a_sweep_may_be_measured_in_groups():
    cases = [Case(product("float32", side), [NUMPY]) for side in range(1, 6)]
    counts = []
    runner = Runner(tilewise.devices()[0], [Row("R", "", cases, "sweep", group_size=2)], 1)
    (row,) = runner.run(lambda label, count: counts.append(count))
    assert counts == [2, 2, 1]
    assert [case.label for case in row.cases] == list(map(str, cases))


def test_a_gpu_s_copy_rate_counts_the_bytes_read_and_written(monkeypatch):
    card = Timeline()
    card.normal = partial(libraries.NumPy.normal, card)
    monkeypatch.setattr(libraries, "installed", lambda device: [card])
    monkeypatch.setattr(clocks.GpuClock, "turn", lambda self, call, brief: call() or 0.5)
    device = replace(tilewise.devices()[0], name="cuda:0")
    for copy_floor, rates in ((None, {}), (0.5, {"copy": 4096})):
        row = Row("R", "", [Case(SMALL, [NUMPY], copy_floor=copy_floor)])
        assert Runner(device, [row], 1).result.memory_rates == rates


@pytest.fixture
def scaled_mm_on_the_cpu(monkeypatch):
    """PyTorch's own takes no blocks here. This one has the demands that it has on a GPU."""
    torch = pytest.importorskip("torch")

    def decoded(codes, scales):
        for axis, (size, count) in enumerate(zip(codes.shape, scales.shape, strict=True)):
            assert count in (1, size, size / 128)
            scales = scales.repeat_interleave(size // count, axis)
        return codes.float() * scales

    def scaled_mm(a, b, a_scales, b_scales, out_dtype):
        assert a.dtype == b.dtype == torch.float8_e4m3fn
        assert all(each.is_contiguous() for each in (a, b.T, a_scales.T, b_scales.T))
        return (decoded(a, a_scales) @ decoded(b, b_scales)).to(out_dtype)

    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)


def test_the_float8_row_suits_its_peer(monkeypatch, scaled_mm_on_the_cpu):
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.PyTorch("cpu")])
    (row,) = (row for row in GPU_ROWS if row.name == "gpu-float8")
    for case in row.cases:
        (m, k), (_, n) = (operand.shape for operand in case.work.operands)
        assert m % 16 == n % 128 == k % 512 == 0
    assert_sound(run(shrunk(row, longest=256)))


@pytest.mark.parametrize(
    ("name", "function"), [("gpu-4-bit-weights", "matmul"), ("gpu-experts", "grouped_matmul")]
)
def test_a_layer_with_one_wrong_row_is_caught(monkeypatch, name, function):
    pytest.importorskip("torch")
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.PyTorch("cpu")])
    right = getattr(tilewise, function)

    def wrong(*operands):
        result = right(*operands)
        result[-1] *= 1.125
        return result

    monkeypatch.setattr(tilewise, function, wrong)
    (row,) = (row for row in GPU_ROWS if row.name == name)
    assert {result.verdict for result in run(shrunk(row))} == {"WRONG"}


def test_every_gpu_row_runs_on_cpu_tensors(monkeypatch, cublas_on_the_cpu, scaled_mm_on_the_cpu):
    stand_in = libraries.NumPy()
    stand_in.name = "CuPy"
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.PyTorch("cpu"), stand_in])
    on_any_device = [
        r for r in GPU_ROWS if r.kind not in ("ladder", "programs") and not r.cases[0].from_host
    ]
    results = run(*map(shrunk, on_any_device))
    assert all(result.peers for result in results)
    assert_sound(results)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        *["gpu-float32-small", "gpu-small-integers", "gpu-long-k", "gpu-awkward-sums"],
        *["gpu-small-calls", "gpu-new-shapes", "gpu-host-arrays", "gpu-ladder"],
        *["gpu-heads", "gpu-pointer-batches", "gpu-numpy"],
        *["gpu-4-bit-weights", "gpu-scaled-int8", "gpu-experts", "gpu-invariant"],
        *["gpu-quantize", "gpu-modulus", "gpu-exact-products"],
    ],
)
def test_gpu_rows_run(name):
    (row,) = (row for row in GPU_ROWS if row.name == name)
    assert_sound(run(shrunk(row), device=1))


@pytest.mark.gpu
def test_cupy_alone_can_hold_and_time_the_data(monkeypatch):
    pytest.importorskip("cupy")
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.CuPy(device)])
    cases = [Case(work, [CUPY]) for work in (SMALL, product("int64", 32))]
    cases += [Case(work, [NUMPY], from_host=True) for work in (SMALL, streaming("sum", "int8", 99))]
    assert_sound(run(Row("R", "", cases), device=1))


@pytest.mark.gpu
def test_a_gpu_without_frameworks_takes_numpy_arrays(monkeypatch):
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.NumPy()])
    runner = Runner(tilewise.devices()[1], [Row("R", "", [Case(SMALL, [NUMPY])])], 1)
    (row,) = runner.run(lambda label, count: None)
    assert_sound(row.cases)
    assert "include transfers" in runner.result.notes[0]


def test_numpy_arrays_are_sent_to_a_gpu_that_has_no_framework(monkeypatch):
    calls = []

    def matmul(a, b, device=None):
        calls.append((type(a), device))
        return a.array @ b.array if device is None else a @ b

    monkeypatch.setattr(tilewise, "matmul", matmul)
    monkeypatch.setattr(tilewise, "to_device", lambda x, device: SimpleNamespace(array=x))
    monkeypatch.setattr(tilewise, "to_host", np.array)
    monkeypatch.setattr(HostArena, "_finished", lambda self, call: call)
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.NumPy()])
    card = replace(tilewise.devices()[0], name="cuda:1")
    with_frameworks = [row for row in GPU_ROWS if row.name != "gpu-numpy"]
    runner = Runner(card, [Row("R", "", [Case(SMALL, [NUMPY])]), *with_frameworks], 1)
    (row,) = runner.run(lambda label, count: None)
    assert_sound(row.cases)
    assert set(calls) == {(np.ndarray, "cuda:1"), (SimpleNamespace, None)}
    assert row_table(row).header[:6] == ["work", "time", "rate", "to GPU", "kernel", "to host"]
    assert "do not apply here: G1, " in runner.result.notes[0]
    assert "do not apply here: gpu-16-bit, " in device_notes(runner.result)[1]


def test_each_row_has_a_name_of_its_own_in_words():
    names = [row.name for row in (*GPU_ROWS, *CPU_ROWS)]
    assert len(set(names)) == len(names)
    assert [name for name in names if not re.fullmatch(r"[cg]pu(-[a-z\d]+)+", name)] == []


class Timeline(libraries.NumPy, libraries.GpuLibrary):
    """A GPU on which only flushes, kernels and waiting for the host take time."""

    FLUSH, KERNEL = 170e-6, 5e-6

    def __init__(self):
        self.host = self.device = 0

    def launch(self, issuing, running):
        self.host += issuing
        self.device = max(self.device, self.host) + running

    def normal(self, count, dtype, seed):
        if seed == 0:
            return SimpleNamespace(sum=lambda: self.launch(10e-6, self.FLUSH))
        return super().normal(count, dtype, seed)

    def record_event(self):
        self.launch(10e-6, 0)
        return SimpleNamespace(time=self.device, synchronize=lambda: None)

    def has_passed(self, event):
        return event.time <= self.host

    def seconds_between(self, start, end):
        self.host = max(self.host, end.time)
        return end.time - start.time


@pytest.mark.parametrize("brief", [False, True])
@pytest.mark.parametrize("issuing", [5e-6, 100e-6, 500e-6, 2e-3])
def test_gpu_times_leave_out_the_time_to_issue_a_call(issuing, brief):
    card = Timeline()
    seconds = clocks.GpuClock(card).turn(lambda: card.launch(issuing, card.KERNEL), brief)
    assert seconds == pytest.approx(card.KERNEL)


def test_a_tier_cap_ends_with_its_case_and_calls_are_counted_on_the_host(monkeypatch):
    caps = []
    monkeypatch.setattr(tilewise, "matmul", lambda a, b: caps.append(gpu._tier_cap) or a @ b)
    monkeypatch.setattr(libraries, "installed", lambda device: [Timeline()])
    monkeypatch.setattr(clocks.IssueClock, "_CALLS", 7)
    cases = [Case(SMALL, [NUMPY], counts="call", tier_cap="mma")]
    runner = Runner(replace(tilewise.devices()[0], name="cuda:0"), [Row("R", "", cases)], 1)
    (row,) = runner.run(lambda label, count: None)
    assert_sound(row.cases)
    assert caps == ["mma"] * (1 + 7)
    assert gpu._tier_cap is None


def test_each_side_gets_an_out_of_its_own_and_must_fill_it(monkeypatch):
    outs = []
    monkeypatch.setattr(
        clocks.HostClock, "turn", lambda self, call, brief: outs.append(call.keywords["out"]) or 1
    )
    row = Row("R", "", [Case(replace(SMALL, out=True), [NUMPY])])
    assert_sound(run(row))
    ours, theirs = outs
    assert not np.shares_memory(ours, theirs)
    monkeypatch.setattr(tilewise, "matmul", lambda a, b, out: out)
    assert run(row)[0].wrong_elements == 20 * 24


def test_only_our_side_of_a_numpy_call_is_accelerated(monkeypatch):
    hooked = []
    monkeypatch.setattr(
        clocks.HostClock, "turn", lambda *_: hooked.append(bool(_native_numpy.get_handler())) or 1
    )
    assert_sound(run(Row("R", "", [Case(replace(SMALL, numpy_call="dot"), [NUMPY])])))
    assert hooked == [True, False]


def test_a_row_after_threads_is_timed_while_they_live(monkeypatch):
    callers, alive = set(), []

    def turn(self, call, brief):
        alive.append(sum(thread.is_alive() for thread in callers))
        return 1e-3

    monkeypatch.setattr(
        tilewise, "matmul", lambda a, b: callers.add(threading.current_thread()) or a @ b
    )
    monkeypatch.setattr(clocks.HostClock, "turn", turn)
    assert_sound(run(Row("R", "", [Case(SMALL, [NUMPY])], after_threads=8)))
    assert alive == [1 + 8] * 2
    assert [thread for thread in callers if thread.is_alive()] == [threading.current_thread()]


def test_a_wrong_result_on_another_thread_fails_the_row(monkeypatch):
    me = threading.get_ident()
    monkeypatch.setattr(tilewise, "matmul", lambda a, b: a @ b + (threading.get_ident() != me))
    (result,) = run(Row("R", "", [Case(SMALL, [NUMPY])], after_threads=2))
    assert result.verdict == "FAILED"
    assert "wrong when 2 threads call" in result.ours.failure


def test_a_failing_peer_or_case_loses_nothing_else(monkeypatch):
    def broken(*operands):
        raise RuntimeError("no such kernel\nand a long story")

    monkeypatch.setattr(tilewise, "sum", broken)
    cases = [
        Case(streaming("sum", "float32", 100), [NUMPY]),
        Case(SMALL, [Peer("Broken", "NumPy", broken), NUMPY]),
    ]
    failed, fine = run(Row("R", "", cases))
    assert (failed.verdict, fine.verdict) == ("FAILED", "checked")
    assert failed.ours.failure == fine.peers[0].failure == "RuntimeError: no such kernel"
    assert fine.ratio == fine.peers[1].ratio > 0


def test_contestants_take_turns_to_go_first(monkeypatch):
    order = []
    monkeypatch.setattr(
        clocks.HostClock, "turn", lambda self, call, brief: order.append(call.func) or 1.0e-3
    )
    run(Row("R", "", [Case(SMALL, [NUMPY])]), rounds=4)
    assert [function is tilewise.matmul for function in order] == [True, False, False, True] * 2


def test_a_slow_peer_is_timed_on_a_few_rows_and_scaled_up(monkeypatch):
    monkeypatch.setattr(measure, "_timed", lambda call: (call(), 0.3))
    monkeypatch.setattr(clocks.HostClock, "turn", lambda self, call, brief: 0.01 * len(call()))
    (result,) = run(Row("R", "", [Case(SMALL, [NUMPY], may_shorten=True)]))
    assert result.peers[0].share_timed == 4 / 20
    assert result.ratio == pytest.approx(1)


def test_so_is_a_slow_rung_and_those_rows_are_checked(monkeypatch):
    monkeypatch.setattr(measure, "_timed", lambda call: (call(), 0.39))
    monkeypatch.setattr(clocks.HostClock, "turn", lambda self, call, brief: 1e-4 * len(call()))
    row = Row("R", "", [Case(product("float32", (256, 8, 8)), [NUMPY], slow_kernel=True)])
    (result,) = run(row)
    assert (result.ours.share_timed, result.wrong_elements) == (64 / 256, 0)
    assert result.ratio == pytest.approx(1)
    monkeypatch.setattr(tilewise, "matmul", lambda a, b: a @ b + 1)
    assert run(row)[0].wrong_elements == 64 * 8


def test_rows_apply_by_instruction_set_and_thread_count():
    rows = [row for row in CPU_ROWS if row.name in ("cpu-amx", "cpu-int8", "cpu-threads")]

    def counts(tier, processors):
        device = replace(tilewise.devices()[0], tier=tier, processors=processors)
        return {row.name: len(row.cases) for row in Runner(device, rows, 1).rows}

    assert counts("amx", 16) == {"cpu-amx": 2, "cpu-threads": 5}
    assert counts("avx2", 2) == {"cpu-int8": 1, "cpu-threads": 2}


def test_both_sides_get_the_thread_count_and_give_it_back(set_threads):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    set_threads(2)
    with host.thread_count(1):
        pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
        assert {tilewise.get_num_threads(), *(pool["num_threads"] for pool in pools)} == {1}
    assert tilewise.get_num_threads() == 2


def test_the_rows_after_a_device_fault_run_in_a_new_process(monkeypatch):
    def settle(self):
        raise RuntimeError("an illegal memory access")

    def child(command, **options):
        assert command[command.index("--only") + 1] == "B,C"
        rows = [RowResult(name, "from the child", "speed", []) for name in "BC"]
        report = Report([DeviceResult("cpu", "", "", 1, {}, rows=rows)])
        return subprocess.CompletedProcess(command, 0, report.to_json())

    runner = Runner(tilewise.devices()[0], [Row(n, "", [Case(SMALL, [])]) for n in "ABC"], 1)
    monkeypatch.setattr(clocks.HostClock, "settle", settle)
    monkeypatch.setattr(subprocess, "run", child)
    first, *rest = runner.run(lambda label, count: None)
    assert first.verdicts == ["FAILED"]
    assert [row.title for row in rest] == ["from the child"] * 2


def test_a_result_full_of_nans_still_gives_valid_json(monkeypatch):
    monkeypatch.setattr(tilewise, "matmul", lambda a, b: a @ b * np.nan)
    runner = Runner(tilewise.devices()[0], [Row("R", "", [Case(SMALL, [])])], 1)
    (row,) = runner.run(lambda label, count: None)
    assert row.cases[0].wrong_elements == 20 * 24
    json.loads(Report([runner.result]).to_json(), parse_constant=pytest.fail)
