"""`tilewise info`: on this machine, and on mock drivers."""

import json
import subprocess
import sys

import pytest

import tilewise
from support.process import run_python
from support.stand_in import run_on_stand_in
from support.targets import TORCH_CUDA, on
from tilewise.cli import main
from tilewise.core.caching import forget_plans
from tilewise.gpu import runtime
from tilewise.gpu.card import Card, best_tier
from tilewise.gpu.runtime.cuda import compiler

INFO = "import sys; from tilewise.cli import main; sys.exit(main(['info']))"
HIDE_PACKAGES = "import sys; sys.modules.update(dict.fromkeys(['cuda', 'cuda.bindings'])); "


def report(capsys):
    assert main(["info", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_cpu_and_the_cache_folder(capsys, monkeypatch, tmp_path, set_threads):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path))
    set_threads(3)
    found, host = report(capsys), tilewise.devices()[0]
    assert (found["cpu"]["instruction_set"], found["cpu"]["threads"]) == (host.tier, 3)
    assert found["cache"] == str(tmp_path)
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in (host.model, host.tier, str(tmp_path)))


@pytest.mark.parametrize("has_packages", [False, True])
@pytest.mark.linux
def test_without_a_driver_it_says_so_and_names_no_package(has_packages, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # It cannot be loaded, and hides any real one.
    code = ("" if has_packages else HIDE_PACKAGES) + INFO
    text = run_python(code, LD_LIBRARY_PATH=str(tmp_path))
    assert "there is no NVIDIA driver" in text
    assert "cuda13" not in text


def test_with_a_driver_and_no_cuda_packages_it_says_what_to_install():
    text = run_on_stand_in(HIDE_PACKAGES + INFO)
    assert "install tilewise with its cuda13 extra" in text


def test_without_a_card_it_says_what_to_look_at():
    pytest.importorskip("cuda.bindings")
    assert "nvidia-smi" in run_python(INFO, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("command", ["info", "check"])
def test_a_bad_setting_gives_one_line(command, monkeypatch):
    monkeypatch.setenv("TILEWISE_ISA", "mmx")
    done = subprocess.run([sys.executable, "-m", "tilewise", command], capture_output=True)
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 2
    assert line.startswith("tilewise: TILEWISE_ISA must be")


@pytest.fixture
def three_cards(monkeypatch):
    """Two A100s that reach each other, and a card that is too old."""
    driver = pytest.importorskip("tilewise.gpu.runtime.cuda.driver")
    attributes = {"MEMORY_CLOCK_RATE": 1_215_000, "GLOBAL_MEMORY_BUS_WIDTH": 5120, "WARP_SIZE": 32}

    def describe(index):
        capability = (8, 0) if index < 2 else (6, 1)
        return Card(index, "Mock", capability, 108, 40 << 30, 163 << 10, best_tier(capability))

    monkeypatch.setattr(driver, "device_count", lambda: 3)
    monkeypatch.setattr(driver, "describe", describe)
    monkeypatch.setattr(driver, "attribute", lambda index, name: attributes.get(name, 65536))
    monkeypatch.setattr(driver, "can_access_peer", lambda index, peer: max(index, peer) < 2)
    monkeypatch.setattr(driver, "version", lambda: (12, 4))
    monkeypatch.setattr(compiler, "version", lambda: (12, 9))
    monkeypatch.setattr(runtime, "driver", lambda: driver)
    forget_plans()
    yield
    forget_plans()


def test_several_cards(three_cards, capsys):
    found = report(capsys)
    first, second, old = found["gpus"]
    # As on the A100's data sheet.
    assert (first["cuda_cores"], first["peak_bandwidth"] // 10**9) == (6912, 1555)
    assert (first["peer_access"], second["peer_access"]) == (["cuda:1"], ["cuda:0"])
    assert (first["tier"], old["tier"], old["peer_access"]) == ("mma", None, [])
    assert (found["driver_cuda"], found["nvrtc"]) == ("12.4", "12.9")
    (problem,) = found["problems"]
    assert "cuda:2 (Mock) has compute capability 6.1" in problem

    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all(words in text for words in ("1555 GB/s", "163 KiB", "40 GiB", "6912", problem))


def test_a_driver_older_than_the_compiler_is_named(three_cards, capsys, monkeypatch):
    monkeypatch.setattr(compiler, "version", lambda: (13, 0))
    assert "cuda12 extra" in report(capsys)["problems"][-1]


@on(TORCH_CUDA)
def test_a_real_card_is_described_as_torch_sees_it(target, capsys):
    found = report(capsys)
    card, seen = found["gpus"][0], target.framework.module.cuda.get_device_properties(0)
    assert card["compute_capability"] == f"{seen.major}.{seen.minor}"
    assert (card["warp_size"], card["l2_cache"]) == (seen.warp_size, seen.L2_cache_size)
    assert card["registers_per_multiprocessor"] == seen.regs_per_multiprocessor
    assert 1e11 < card["peak_bandwidth"] < 3e13
    assert found["driver_cuda"]
    assert found["nvrtc"]
