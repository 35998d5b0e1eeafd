"""`tilewise bench`, as a user runs it."""

import json
import subprocess
import sys

import pytest

import tilewise
from tilewise.bench import clocks, quick
from tilewise.cli import main

SMALL = ["bench", "24", "16", "32", "--device", "cpu", "--rounds", "1"]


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


def test_the_precision_reaches_the_call(monkeypatch):
    seen = set()
    monkeypatch.setattr(tilewise, "matmul", lambda a, b, precision: seen.add(precision) or a @ b)
    assert main([*SMALL, "--dtype", "float32", "--precision", "reproducible"]) == 0
    assert seen == {"reproducible"}


def test_only_picks_rows_and_a_missed_floor_is_no_error(capsys, monkeypatch):
    def turn(self, call, brief):
        return 0.1 if call.func is tilewise.matmul else 0.001

    monkeypatch.setattr(clocks.HostClock, "turn", turn)
    assert main(["bench", "--suite", "--only", "c13", "--json"]) == 0
    (case,) = cases_of(capsys.readouterr().out)
    assert (case["label"], case["floor"], case["verdict"]) == ("float32 4³", 0.2, "MISS")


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
        ("bench --precision exact --dtype float32", "not float32"),
        ("bench --only C99", "no row 'C99'"),
        ("bench --only G1 --device cpu", "G1 does not run"),
        ("bench --suite 1 2 3", "its own sizes"),
        ("bench --rounds 0", "--rounds"),
        ("bench --save /dev/null/run.json", "run.json"),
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
