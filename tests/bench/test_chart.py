"""`--plot`, and charts of saved runs. An SVG keeps its text, so the tests can read it."""

import re
import sys
from xml.etree import ElementTree

import chart
import pytest

from tilewise.bench import clocks
from tilewise.bench.results import CaseResult, DeviceResult, Report, RowResult, Score
from tilewise.cli import main

pytest.importorskip("matplotlib")

SVG = "{http://www.w3.org/2000/svg}"
SMALL = ["bench", "24", "16", "32", "--device", "cpu", "--rounds", "1", "--dtype", "float32"]


def case(rate, ratio=None, **fields):
    ours = Score("tilewise", 1 / rate, rate=rate)
    peers = [Score("cuBLAS", ratio / rate, ratio=ratio)] if ratio else []
    return CaseResult("work", "FLOP", False, ours, peers, ratio=ratio, verdict="ok", **fields)


def drawn(tmp_path, *rows):
    """The texts of a saved run's chart, and the widths of its bars."""
    run, picture = tmp_path / "run.json", tmp_path / "chart.svg"
    run.write_text(Report([DeviceResult("cuda:0", "Card", "", 1, {}, rows=list(rows))]).to_json())
    assert chart.main([str(picture), str(run)]) is None
    tree = ElementTree.parse(picture)
    corners = [
        re.findall(r"[\d.]+", bar.get("d")) for bar in tree.iterfind(f".//{SVG}path[@clip-path]")
    ]
    return [text.text for text in tree.iter(f"{SVG}text")], [
        float(c[2]) - float(c[0]) for c in corners
    ]


def test_a_ladder_has_a_bar_for_each_rung_and_one_for_the_peer(tmp_path):
    rungs = [case(1e12, 0.02, kernel="naive"), case(2e14, 4, kernel="tensor")]
    texts, widths = drawn(tmp_path, RowResult("G", "square", "ladder", rungs))
    assert texts == [
        *["Card", "square", "naive", "1.00 TFLOP/s", "tensor", "200 TFLOP/s"],
        *["cuBLAS", "50.0 TFLOP/s"],
    ]
    assert [width / widths[1] for width in widths] == pytest.approx([0.005, 1, 0.25], rel=1e-3)


def test_each_program_has_a_bar_for_its_speed_around_one_for_before(tmp_path):
    texts, widths = drawn(
        tmp_path, RowResult("P", "steps", "programs", [case(8, 0.5), case(50, 2)])
    )
    assert texts[2:] == ["work", "2.00×: 40.0 ms → 20.0 ms", "work", "0.500×: 62.5 ms → 125 ms"]
    assert [width / widths[1] for width in widths] == pytest.approx([2, 1, 0.5, 1], rel=1e-3)


def test_every_other_kind_of_row_is_drawn(tmp_path):
    failed = CaseResult("broken", "B", False, Score("tilewise"))
    texts, _ = drawn(
        tmp_path,
        RowResult("A", "", "speed", [case(50, 2, parts=[Score("to GPU", 0.005)]), failed]),
        RowResult("B", "shapes", "sweep", [case(1, 8), case(1, 0.5)], [1, 0], 2),
        RowResult("C", "shapes", "sweep", [failed]),
        RowResult("D", "memory", "memory", [case(1, extra_bytes=3 << 20)]),
    )
    wanted = ["20.0 ms", "5.00 ms", "40.0 ms", "FAILED", "0.500×", "2.00×", "8.00×"]
    wanted += ["broken FAILED", "3.0 MiB"]
    assert [text for text in texts if text in wanted] == wanted


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_command_draws_its_results(tmp_path, monkeypatch, name, start):
    monkeypatch.setattr(clocks.HostClock, "_LONGEST_PAUSE", 0)
    assert main([*SMALL, "--plot", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(("name", "cause"), [("no/such.png", "such.png"), ("a.png", "bench extra")])
def test_what_would_stop_the_drawing_is_said_before_the_run(
    tmp_path, capsys, monkeypatch, name, cause
):
    if cause == "bench extra":
        monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main([*SMALL, "--plot", str(tmp_path / name)]) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert cause in line
    assert (printed.out, list(tmp_path.iterdir())) == ("", [])


def test_an_unreadable_run_leaves_the_picture_as_it_was(tmp_path):
    picture = tmp_path / "chart.svg"
    picture.write_text("old")
    assert "cannot draw" in chart.main([str(picture), str(tmp_path / "missing.json")])
    assert picture.read_text() == "old"
