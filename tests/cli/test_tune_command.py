"""`tilewise tune` and its table. On the stand-in driver, each launch takes 5 µs."""

import subprocess
import sys
from dataclasses import replace

import pytest

from support.process import run_python
from support.simulated_card import CARD
from support.stand_in import run_on_stand_in
from tilewise.gpu.runtime import tuned
from tilewise.gpu.timings.table import Table
from tilewise.tuning.recording import Recording

TABLE = Table(CARD.rates, {"merge_launch": 1.5}, {"tiny_float32": {"launch": 2.5}})


def on_stand_in(code, folder, ignore=""):
    return run_on_stand_in(code, TILEWISE_CACHE_DIR=str(folder), TILEWISE_IGNORE_TUNING=ignore)


def test_it_measures_fits_and_changes_the_plans_of_later_processes(tmp_path):
    printed = on_stand_in(
        f"""
        sys.modules.update(dict.fromkeys(["torch", "cupy", "scipy"]))
        from tilewise.cli import main
        sys.modules["tilewise.cli.tune"]._FEWEST_PRODUCTS = 120
        assert main(["tune", "--seconds", "1", "--save", "{tmp_path}/times.json"]) == 0
        assert main(["info"]) == 0
        """,
        tmp_path,
    )
    assert all(words in printed for words in ("before:", "after:", "tuned on this card"))
    trials = Recording.from_json((tmp_path / "times.json").read_text()).trials
    assert len(trials) >= 120
    for shape, _, samples in trials:
        for method, part_k, microseconds in samples:
            if method.startswith("tiled"):
                assert microseconds == (10 if part_k < shape.k else 5)

    # Here the fastest plan is the one with the fewest launches.
    count = "tw.matmul(*[phantom((1024, 1024), 'float32')] * 2); print(len(launches()))"
    assert on_stand_in(count, tmp_path) == "1\n"
    assert on_stand_in(count, tmp_path, ignore="1") != "1\n"


def test_each_run_follows_a_flush_and_is_repeated_if_the_host_was_late():
    run_on_stand_in("""
    import pytest, re
    from tilewise.tuning.agenda import options_of
    from tilewise.tuning.shapes import Shape
    from tilewise.tuning.stopwatch import stopwatch
    card, shape = tw.gpu.description(1), Shape("float32", "float32", "full", "nn", 64, 64, 8, 1)
    option = options_of(shape, card)[0]

    def story():
        assert watch.times(shape, [option]) == [pytest.approx(5)]
        found = calls("launch", "record")
        assert {call.context for call in found} == {CONTEXTS[1]}
        return "".join(
            "|" if call.call == "record" else "P" if call.kernel == "tiny_float32_bare" else "f"
            for call in found
        )

    with stopwatch(card) as watch:
        story()  # It uploads the values.
        assert re.fullmatch(r"(f+\\|P\\|){3}", story())
        driver().fail(b"keeping ahead", 1)
        flushes = [len(each) for each in re.findall("f+", story())]
        assert len(flushes) == 9 and flushes[0] < flushes[1] < flushes[2]
    """)


def test_a_failed_launch_is_named_and_what_was_measured_is_saved(tmp_path):
    printed = on_stand_in(
        f"""
        from tilewise.cli import main
        from tilewise.tuning.recording import Recording
        add = Recording.add
        Recording.add = lambda *arguments: (add(*arguments), driver().fail(b"launch", 719))
        sys.stderr = sys.stdout
        assert main(["tune", "--save", "{tmp_path}/times.json"]) == 2
        """,
        tmp_path,
    )
    assert "CUDA_ERROR_LAUNCH_FAILED" in printed
    assert " with k=" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["times.json"]
    assert len(Recording.from_json((tmp_path / "times.json").read_text()).trials) == 1


def test_what_cannot_be_kept_is_refused_before_anything_runs(tmp_path):
    (tmp_path / "file").touch()
    code = f"""
    import os
    from tilewise.cli import main
    sys.stderr = sys.stdout
    assert main(["tune", "--device", "cpu"]) == 2
    assert main(["tune", "--save", "{tmp_path}/missing/times.json"]) == 2
    os.environ["TILEWISE_CACHE_DIR"] = "{tmp_path}/file/cache"
    assert main(["tune"]) == 2
    assert not calls("load", "launch")
    """
    cpu, save, cache = on_stand_in(code, tmp_path).splitlines()
    assert "only a GPU" in cpu
    assert "missing/times.json" in save
    assert "TILEWISE_CACHE_DIR" in cache


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run([sys.executable, "-m", "tilewise", "tune"], capture_output=True)
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 2
    assert "GPU" in line


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TILEWISE_IGNORE_TUNING")
    monkeypatch.setattr(tuned, "_tables", {})
    tuned.store(CARD, TABLE)
    return tmp_path / tuned.key(CARD)


def test_a_table_serves_only_the_same_kind_of_card(entry):
    assert tuned.load(replace(CARD, index=1)) == TABLE
    assert tuned.load(replace(CARD, model="Other")) is None
    assert tuned.load(replace(CARD, multiprocessors=16)) is None


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"2.5", b"3.5"), lambda data: b""]
)
def test_a_damaged_table_is_ignored(entry, damage):
    entry.write_bytes(damage(entry.read_bytes()))
    assert tuned.load(CARD) is None


def test_so_is_one_for_other_kernels(entry, monkeypatch):
    monkeypatch.setattr(tuned, "_SOURCES", tuned._SOURCES[1:])
    monkeypatch.setattr(tuned, "_fingerprint", tuned._fingerprint.__wrapped__)
    assert tuned.load(CARD) is None


@pytest.mark.gpu
def test_on_a_gpu_no_time_is_shorter_than_memory_allows():
    run_python("""
    import tilewise as tw
    from tilewise.tuning.agenda import options_of
    from tilewise.tuning.shapes import Shape
    from tilewise.tuning.stopwatch import stopwatch
    card = tw.gpu.description(0)
    shape = Shape("float32", "float32", "full", "nn", 4096, 1, 8192, 1)
    option = min(options_of(shape, card), key=lambda option: option.time)
    with stopwatch(card) as watch:
        (microseconds,) = watch.times(shape, [option])
    assert microseconds > 4 * shape.m * shape.k / card.bandwidth * 1e6
    """)
