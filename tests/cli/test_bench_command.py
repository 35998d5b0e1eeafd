"""`tilewise bench`, as a user runs it."""

import errno
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

import tilewise
from tilewise.bench import clocks, host, libraries, load, quick
from tilewise.bench.measure import blank_result
from tilewise.bench.results import Report
from tilewise.bench.runner import Runner
from tilewise.cli import main

SMALL = ["bench", "24", "16", "32", "--device", "cpu", "--rounds", "1"]
RELEASED_CODES = {
    "G1": "gpu-16-bit",
    "G2": "gpu-bfloat16-small",
    "G3": "gpu-odd-sizes",
    "G4": "gpu-float32",
    "G5": "gpu-float32-small",
    "G6": "gpu-precisions",
    "G7": "gpu-float64",
    "G8": "gpu-complex64",
    "G9": "gpu-int8",
    "G10": "gpu-wide-integers",
    "G11": "gpu-small-integers",
    "G12": "gpu-few-rows",
    "G13": "gpu-long-k",
    "G14": "gpu-tiny-batches",
    "G15": "gpu-reductions",
    "G16": "gpu-awkward-sums",
    "G17": "gpu-exact-sums",
    "G18": "gpu-small-calls",
    "G19": "gpu-host-arrays",
    "G-ladder": "gpu-ladder",
    "G-ladder-sums": "gpu-ladder-sums",
    "G-vector": "gpu-vector",
    "G-batches": "gpu-batches",
    "G-mma": "gpu-mma",
    "G-mixed": "gpu-mixed",
    "G-hostile": "gpu-hostile",
    "G-error": "gpu-error",
    "G-layouts": "gpu-layouts",
    "G-shapes-bfloat16": "gpu-shapes-bfloat16",
    "G-shapes-float32": "gpu-shapes-float32",
    "G-shapes-int8": "gpu-shapes-int8",
    "C1": "cpu-floats",
    "C2": "cpu-16-bit",
    "C3": "cpu-amx",
    "C4": "cpu-int8",
    "C5": "cpu-small-integers",
    "C6": "cpu-wide-integers",
    "C7": "cpu-bool",
    "C8": "cpu-thin",
    "C9": "cpu-tiny-batches",
    "C10": "cpu-reductions",
    "C11": "cpu-awkward-sums",
    "C12": "cpu-exact-sums",
    "C13": "cpu-small-calls",
    "C-ladder": "cpu-ladder",
    "C-shapes": "cpu-shapes",
    "C-threads": "cpu-threads",
    "C-memory": "cpu-memory",
    "C-layouts": "cpu-layouts",
    "C-dask": "cpu-dask",
}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(clocks.HostClock, "_LONGEST_PAUSE", 0)
    monkeypatch.setattr(clocks.HostClock, "_TURN", 0)
    monkeypatch.setattr(quick, "_SUM_LENGTH", 1000)


def cases_of(text):
    return [case for row in json.loads(text)["devices"][0]["rows"] for case in row["cases"]]


def test_the_default_types_and_a_sum_as_plain_lines(capsys):
    assert main(SMALL) == 0
    text = capsys.readouterr().out
    assert tilewise.devices()[0].model in text
    assert "\x1b" not in text
    for work in ("float32 24×16 @ 16×32", "float16 24", "int8 24", "int64 24", "float32 sum"):
        line = next(line for line in text.splitlines() if line.startswith(work))
        assert "× NumPy" in line
        assert line.split()[-1] == "checked"
    assert "NumPy (wraps)" in text
    assert "Every result is right." in text


def test_json_alone_is_printed_and_saved(capsys, tmp_path):
    types = ["--dtype", "float64,bool", "--dtype", "uint8"]
    assert main([*SMALL, *types, "--json", "--save", str(tmp_path / "run.json")]) == 0
    text = capsys.readouterr().out
    assert json.loads(text) == json.loads((tmp_path / "run.json").read_text())
    cases = cases_of(text)
    assert [case["label"].split()[0] for case in cases] == ["float64", "bool", "uint8"]
    for case in cases:
        ours, numpy = case["ours"], case["peers"][0]
        assert ours["rate"] * ours["seconds"] == pytest.approx(2 * 24 * 16 * 32)
        assert numpy["ratio"] == pytest.approx(numpy["seconds"] / ours["seconds"])


@pytest.mark.parametrize("call", [(Runner, "_measure"), (os, "fsync")], ids=["work", "disk"])
def test_a_failure_leaves_the_saved_run(monkeypatch, tmp_path, call):
    (saved := tmp_path / "run.json").write_text("an earlier run")
    monkeypatch.setattr(*call, Mock(side_effect=OSError(errno.ENOSPC, "full")))
    assert main([*SMALL, "--dtype", "int8", "--save", str(saved)]) == 2
    assert (saved.read_text(), os.listdir(tmp_path)) == ("an earlier run", ["run.json"])


@pytest.mark.linux
def test_a_file_that_cannot_be_replaced_is_saved_in_place(monkeypatch, tmp_path):
    saved, arguments = tmp_path / "run.json", [*SMALL, "--dtype", "int8", "--save"]
    with saved.open("w+") as file:
        assert main([*arguments, f"/dev/fd/{file.fileno()}"]) == 0
        assert len(cases_of(file.read())) == 1
    saved.write_text("")
    monkeypatch.setattr(Path, "replace", Mock(side_effect=OSError(errno.EBUSY, "a mount point")))
    assert main([*arguments, str(saved)]) == 0
    assert (len(cases_of(saved.read_text())), os.listdir(tmp_path)) == (1, ["run.json"])


@pytest.mark.parametrize(
    ("our_turns", "taken", "shown", "warning"),
    [
        ([1, 1.05, 1], 0.1, r"2.00× NumPy[^[]* 5% ", None),
        ([1, 2, 0.5], 0.1, r"2.00× NumPy \[1.00–4.00].* 300% ", "turns differ by over 20%"),
        ([1, 1, 1], 50, r" 0% ", "Other programs took up to 50.0 cores"),
    ],
)
def test_the_spread_and_the_warnings(capsys, monkeypatch, our_turns, taken, shown, warning):
    def turn(self, call, brief):
        return (next(turns) if getattr(call, "func", None) is tilewise.matmul else 2) / 1000

    turns = itertools.cycle(our_turns)
    monkeypatch.setattr(clocks.HostClock, "turn", turn)
    monkeypatch.setattr(load.LoadMeter, "cores_taken", lambda self: taken)
    arguments = [*SMALL, "--dtype", "float32", "--rounds", "3"]
    assert main(arguments) == 0
    text = capsys.readouterr().out
    assert re.search(shown, text), text
    assert main([*arguments, "--json"]) == 0
    printed = capsys.readouterr()
    assert Report.from_json(printed.out).devices[0].rows[0].cores_taken == taken
    for said in text, printed.err:
        assert warning in said if warning else "Warning" not in said


@pytest.mark.parametrize(("threads", "taken"), [(4, 1.5), (3, 0.5), (1, 0)])
@pytest.mark.linux
def test_the_load_is_that_of_others_on_the_cores_that_we_need(monkeypatch, threads, taken):
    """In ten seconds, four cores work for 35 with what is stolen, and 20 of those are ours."""
    seconds = 0

    def stat(path):
        counts = [seconds * share // 8 for share in (400, 80, 120, 60, 40, 0, 0, 100, 300, 0)]
        names = "cpu", "cpu0", "cpu1", "cpu2", "cpu3", "cpu4"
        return "".join(f"{name} {' '.join(map(str, counts))}\n" for name in names)

    monkeypatch.setattr(load, "read_text", stat)
    monkeypatch.setattr(load, "time", Mock(perf_counter=lambda: seconds))
    monkeypatch.setattr(os, "times", lambda: (seconds, seconds / 2, seconds / 2, 0, seconds))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1, 2, 4})
    meter = load.LoadMeter(threads)
    assert meter.cores_taken() is None
    seconds = 10
    assert meter.cores_taken() == pytest.approx(taken)


def test_the_precision_reaches_the_call(monkeypatch):
    seen = set()
    monkeypatch.setattr(tilewise, "matmul", lambda a, b, precision: seen.add(precision) or a @ b)
    assert main([*SMALL, "--dtype", "float32", "--precision", "reproducible"]) == 0
    assert seen == {"reproducible"}


def test_the_ladder_times_each_kernel_by_its_name(capsys, monkeypatch):
    seen, matmul = [], tilewise.matmul

    def spy(a, b, kernel):
        seen.append(kernel)
        return matmul(a, b, kernel=kernel)

    monkeypatch.setattr(tilewise, "matmul", spy)
    monkeypatch.setattr(quick, "_refusal", lambda work, device: None)
    assert main([*SMALL, "--kernel", "all", "--json"]) == 0
    cases = cases_of(capsys.readouterr().out)
    products, sums = (tilewise.kernels(function, "cpu") for function in ("matmul", "sum"))
    assert [case["kernel"] for case in cases] == products + sums
    assert list(dict.fromkeys(seen)) == products
    assert all(case["verdict"] == "checked" and case["ratio"] for case in cases)


@pytest.mark.parametrize(
    ("arguments", "kernels"),
    [
        ("--kernel tiled:8,naive --dtype int8", ["tiled:8", "naive"]),
        ("--kernel tuned --dtype float16,int8", ["tuned", "tuned"]),
        ("--kernel all --precision reproducible", ["naive", "tiled", "packed", "tuned"]),
        ("--kernel all --precision exact", ["naive", "tiled", "packed", "tuned"]),
    ],
)
def test_kernels_run_where_they_apply(capsys, arguments, kernels):
    assert main([*SMALL, *arguments.split(), "--json"]) == 0
    assert [case["kernel"] for case in cases_of(capsys.readouterr().out)] == kernels


def test_a_wrong_rung_exits_non_zero(capsys, monkeypatch):
    monkeypatch.setattr(tilewise, "matmul", lambda a, b, kernel: a @ b + (kernel == "tiled"))
    monkeypatch.setattr(quick, "_refusal", lambda work, device: None)
    assert main([*SMALL, "--kernel", "naive,tiled", "--json"]) == 1
    assert [case["verdict"] for case in cases_of(capsys.readouterr().out)] == ["checked", "WRONG"]


@pytest.mark.linux
def test_host_without_a_gpu_says_why(capsys):
    if len(tilewise.devices()) > 1:
        pytest.skip("there is a GPU")
    assert main(["bench", "--host"]) == 2
    assert "install" in capsys.readouterr().err


@pytest.mark.gpu
def test_host_shows_the_transfers_and_the_kernel(capsys):
    assert main(["bench", "200", "300", "100", "--host", "--rounds", "1", "--json"]) == 0
    for case in cases_of(capsys.readouterr().out):
        assert [part["name"] for part in case["parts"]] == ["to GPU", "kernel", "to host"]
        assert all(score["seconds"] for score in (*case["parts"], *case["peers"])), case
        assert case["wrong_elements"] == 0


@pytest.mark.gpu
def test_the_gpus_ladder_runs_beside_its_peers(capsys):
    pytest.importorskip("cupy")
    assert main([*SMALL, "--device", "cuda", "--kernel", "all", "--json"]) == 0
    cases = cases_of(capsys.readouterr().out)
    assert {case["kernel"] for case in cases} == set(tilewise.kernels(device="cuda"))
    errors = {peer["name"]: peer["error"] for case in cases for peer in case["peers"]}
    names = ["cuBLAS (CuPy)", "CUB", *["Thrust"] * bool(shutil.which("nvcc"))]
    assert all(errors[name] < 1e-4 for name in names), cases


def test_only_picks_rows_and_a_missed_floor_is_no_error(capsys, monkeypatch):
    def turn(self, call, brief):
        return 0.1 if call.func is tilewise.matmul else 0.001

    monkeypatch.setattr(clocks.HostClock, "turn", turn)
    assert main(["bench", "--suite", "--only", "c13", "--json"]) == 0
    case = cases_of(capsys.readouterr().out)[0]
    assert (case["label"], case["floor"], case["verdict"]) == ("float32 4³", 0.8, "MISS")


@pytest.fixture
def unmeasured(monkeypatch):
    """A CPU and a GPU on which every case fails at once."""
    cpu = tilewise.devices()[0]
    command = sys.modules["tilewise.cli.bench"]  # The function of that name hides the module.
    monkeypatch.setattr(command, "choose_devices", lambda name: [cpu, replace(cpu, name="cuda:0")])
    monkeypatch.setattr(libraries, "installed", lambda device: [libraries.NumPy()])
    monkeypatch.setattr(host, "memory_rates", lambda threads: {})
    monkeypatch.setattr(Runner, "_applies", lambda self, case: True)
    monkeypatch.setattr(Runner, "_measure", lambda self, row, cases: map(blank_result, cases))


@pytest.mark.parametrize(("code", "name"), RELEASED_CODES.items())
def test_a_released_code_picks_its_row_and_stays_in_the_json(capsys, unmeasured, code, name):
    for spelling in (code, code.lower(), code.upper(), name, name.upper(), f"{code},{name}"):
        main(["bench", "--only", spelling, "--json"])
        (device,) = json.loads(capsys.readouterr().out)["devices"]
        assert [(row["name"], row["display_name"]) for row in device["rows"]] == [(code, name)]


def test_the_screen_shows_names_and_no_codes(capsys, monkeypatch, unmeasured):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    main(["bench", "--only", "C7"])
    text = capsys.readouterr().out
    for shown in ("cpu-bool bool 1000³", "cpu-bool: bools", "Failed calls: cpu-bool."):
        assert shown in text
    assert "C7" not in text


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert main([*SMALL, "--dtype", "float32,float64"]) == 0
    assert "1/2" in capsys.readouterr().out


def _last_element_off(result):
    result[-1, -1] += 1
    return result


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("spoil", [_last_element_off, lambda result: result[None]])
def test_a_wrong_result_exits_non_zero(capsys, monkeypatch, dtype, spoil):
    monkeypatch.setattr(tilewise, "matmul", lambda a, b: spoil(a @ b))
    assert main([*SMALL, "--dtype", dtype]) == 1
    text = capsys.readouterr().out
    assert "WRONG" in text
    assert "Every result is right." not in text


def test_the_status_reaches_the_shell():
    program = (
        "import runpy, sys, tilewise;"
        "sys.modules['torch'] = None;"
        "tilewise.matmul = lambda a, b: -(a @ b);"
        "runpy.run_module('tilewise', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, *SMALL, "--dtype", "float32"]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (child.returncode, child.stderr) == (1, "")
    assert "Wrong results: cpu." in child.stdout


def test_sizes_too_large_for_memory_fail_with_the_cause(capsys):
    assert main(["bench", *["100000000"] * 3, "--dtype", "float32", "--device", "cpu"]) == 1
    assert "MemoryError" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bench 1 2", "three positive sizes"),
        ("bench 1 0 3", "three positive sizes"),
        ("bench 1 2 x", "valid int"),
        ("bench --dtype float8", "float8 is not supported"),
        ("bench --dtype", "--dtype"),
        ("bench --device tpu", "'tpu'"),
        ("bench --device cuda:99", "GPU"),
        ("bench --precision best", "'best'"),
        ("bench --only C99", "no row 'C99'; it has gpu-16-bit, "),
        ("bench --only G1 --device cpu", "gpu-16-bit does not run"),
        ("bench --suite 1 2 3", "its own sizes"),
        ("bench --rounds 0", "--rounds"),
        ("bench --save /dev/null/run.json", "run.json"),
        ("bench --kernel turbo", "no kernel named 'turbo'"),
        ("bench --kernel tiled:65", "no kernel named 'tiled:65'"),
        ("bench --kernel all,warp --device cpu", "cpu has naive, tiled"),
        ("bench --kernel vendor --precision reproducible", "cannot give the bits"),
        ("bench --kernel vendor --host", "cannot take NumPy arrays"),
        ("bench --suite --kernel all", "its own sizes"),
        ("bench --host --device cpu", "cannot run on the CPU"),
        ("bench --plot chart.txt", "must end in .svg"),
        ("bench --quickly", "--quickly"),
        ("brench", "brench"),
    ],
)
def test_bad_arguments_give_one_clear_line(capsys, arguments, cause):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("tilewise: ")
    assert cause in line
    assert printed.out == ""


def test_no_command_lists_the_commands(capsys):
    assert main([]) == 0
    assert "bench" in capsys.readouterr().out
