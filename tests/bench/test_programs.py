"""The row of whole programs, at small sizes on the CPU."""

import os
from dataclasses import replace
from functools import partial

import pytest

import tilewise
from tilewise.bench import workloads
from tilewise.bench.programs import measure_programs
from tilewise.bench.runner import Runner
from tilewise.bench.suite import GPU_ROWS

pytestmark = pytest.mark.linux

pytest.importorskip("torch")

(ROW,) = (row for row in GPU_ROWS if row.kind == "programs")


def with_steps(case, steps):
    return replace(case, program=replace(case.program, steps=steps, library="PyTorch"))


def shrunk(case):
    steps = case.program.steps
    sizes = {name: min(size, 64) for name, size in steps.keywords.items() if name != "compiled"}
    if steps.func is workloads.gpt2:
        sizes |= {"width": 64, "depth": 1, "words": 99}
    return with_steps(case, partial(steps.func, **sizes))


def test_every_program_runs_and_a_fault_is_found(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(
        "def steps(random):\n"
        "    is_hooked = 'libtilewise_hook.so' in open('/proc/self/maps').read()\n"
        "    while True: yield random(5) * (1 + is_hooked / 1000)\n"
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.syspath_prepend(tmp_path)
    from faulty import steps

    cases = [with_steps(ROW.cases[0], each) for each in (steps, workloads.product)]
    before = dict(os.environ)
    wrong, failed, *results = measure_programs([*cases, *map(shrunk, ROW.cases)], "cpu", 1)
    assert dict(os.environ) == before
    assert wrong.wrong_elements
    assert wrong.ours.error == pytest.approx(1e-3, rel=0.01)
    assert failed.ours.failure.startswith("TypeError")
    assert [result.label for result in results] == [case.program.title for case in ROW.cases]
    for result in results:
        assert (result.ours.failure, result.wrong_elements) == (None, 0), result.label
        assert result.ours.seconds > 0 < result.peers[0].seconds


def test_a_program_is_left_out_without_its_library():
    (row,) = Runner(tilewise.devices()[0], [ROW], 1).rows
    assert row.cases == [case for case in ROW.cases if case.program.library == "PyTorch"]
    assert row.groups == [row.cases]
