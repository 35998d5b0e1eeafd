"""`tilewise check` passes on a sound library, and fails on each kind of planted fault."""

import re

import numpy as np
import pytest

import tilewise
from support.stand_in import run_on_stand_in
from tilewise import gpu
from tilewise.bench.cases import streaming
from tilewise.cli import main
from tilewise.core import dtypes
from tilewise.gpu.products import choice
from tilewise.selftest import OracleTrial, coverage, trials

CHECK = ["check", "--device", "cpu"]


@pytest.fixture
def only(monkeypatch):
    """Narrow the check to one type."""
    return lambda name: monkeypatch.setattr(trials, "_TYPES", (dtypes.named(name),))


def plant(monkeypatch, function, spoil, when=lambda keywords: True):
    sound = getattr(tilewise, function)

    def faulty(*arguments, **keywords):
        result = np.array(sound(*arguments, **keywords))
        return spoil(result) if when(keywords) else result

    monkeypatch.setattr(tilewise, function, faulty)


def last_element_off(result):
    if result.dtype.kind in "biu":
        result.flat[-1] ^= True
    else:
        result.flat[-1] = result.flat[-1] * 1.05 + 0.01
    return result


def test_the_cpu_passes(capsys):
    assert main(CHECK) == 0
    text = capsys.readouterr().out
    assert "calls in 15 types" in text
    assert "Every result is right." in text


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        ("matmul", "bool"),
        ("matmul", "float32"),
        ("sum", "int8"),
        ("vecdot", "complex64"),
        ("norm", "bfloat16"),
        ("axpy", "int16"),
    ],
)
def test_one_wrong_element_fails_it(capsys, monkeypatch, only, function, dtype):
    only(dtype)
    plant(monkeypatch, function, last_element_off)
    assert main(CHECK) == 1
    text = capsys.readouterr().out
    assert re.search(rf"WRONG {dtype} .*: 1 of \d+ elements are wrong", text)
    assert "Every result is right." not in text


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda result: result.astype("float32"), "the result is float32"),
        (lambda result: result.astype("float32").astype("float64"), "elements are wrong"),
        (lambda result: result[..., None], "the result is float64"),
        (lambda result: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_other_faults_fail_it(capsys, monkeypatch, only, spoil, words):
    only("float64")
    plant(monkeypatch, "vecdot", spoil)
    assert main(CHECK) == 1
    assert words in capsys.readouterr().out


def test_a_missing_gpu_is_one_line(capsys):
    assert main(["check", "--device", "cuda:99"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "GPU" in line


@pytest.mark.gpu
@pytest.mark.slow
def test_a_gpu_passes_and_launches_every_kernel(capsys):
    assert main(["check", "--device", "cuda"]) == 0
    total = len(coverage.runnable(gpu.description(0)))
    assert f"launched {total} of the {total} kernels" in capsys.readouterr().out


@pytest.mark.slow
def test_the_trials_plan_every_kernel_of_hopper():
    printed = run_on_stand_in("""
    from tilewise import gpu
    from tilewise.selftest import OracleTrial, coverage, exact_outcomes, trials
    card = gpu.description(0)
    for work in trials.trials("cuda"):
        list(OracleTrial(work).outcomes("cuda", card)), calls()
    for trial in trials.trials_of_codes_and_groups():
        list(exact_outcomes(trial, "cuda", card)), calls()
    print(card.tier, *coverage.unreached(card))
    """)
    assert printed.split() == ["wgmma"]


@pytest.mark.gpu
def test_a_fault_in_a_kernel_that_is_seldom_chosen_is_found(capsys, monkeypatch, only):
    only("int16")
    monkeypatch.setattr(coverage, "compile_all", lambda card: ())
    plant(monkeypatch, "matmul", last_element_off, when=lambda keywords: choice._steering)
    assert main(["check", "--device", "cuda"]) == 1
    assert re.search(r"WRONG int16 .*, on \w+_uint64", capsys.readouterr().out)


@pytest.mark.parametrize("kernel", tilewise.kernels("matmul", "cpu"))
def test_a_fault_in_any_named_kernel_is_found(capsys, monkeypatch, only, kernel):
    only("float64")
    plant(monkeypatch, "matmul", last_element_off, lambda given: given.get("kernel") == kernel)
    assert main(CHECK) == 1
    assert re.search(rf"WRONG float64 .*, {kernel}: 1 of", capsys.readouterr().out)


def test_exact_results_are_compared_with_the_cpus_own_choice(monkeypatch):
    """A GPU is mocked, whose sums are one step off: within the error bound, but other bits."""
    sound, off = tilewise.sum, False

    def on_gpu(x, device, kernel=None, **keywords):
        if device == "cpu":
            return sound(x, kernel=kernel, **keywords)
        result = sound(x, **keywords)
        return np.nextafter(result, 0) if off else result

    monkeypatch.setattr(tilewise, "sum", on_gpu)
    trial = OracleTrial(
        streaming("sum", "float64", (99, 2), axes=(0,), precision="exact", kernel="warps")
    )
    assert next(trial.outcomes("cuda:0", None)).fault is None
    off = True
    assert "bits differ" in next(trial.outcomes("cuda:0", None)).fault
