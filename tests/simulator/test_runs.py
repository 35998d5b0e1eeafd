"""Runs the other tests of this folder on simulated cards, each in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tilewise import cpu
from tilewise.gpu.kernel import HEADERS

pytest.importorskip("cuda.bindings")
pytestmark = pytest.mark.skipif(
    not shutil.which("g++") or platform.machine() != "x86_64" or "avx2" not in cpu.available_isas(),
    reason="the simulator needs g++ and AVX2",
)

HERE = Path(__file__).parent
FAMILIES = HERE / "test_families.py"


def simulate(card, tests, headers=HEADERS, **environment):
    """Return pytest's exit status and its output."""
    program = (
        "import pathlib, sys, pytest, tilewise.gpu.kernel\n"
        f"tilewise.gpu.kernel.HEADERS = pathlib.Path({str(headers)!r})\n"
        "sys.exit(pytest.main())"
    )
    command = sys.executable, "-c", program, f"--simulate={card}", "-q", "--capture=sys", tests
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def assert_passes(*arguments, **environment):
    status, output = simulate(*arguments, **environment)
    assert status == 0, output
    assert "skipped" not in output


def planted(folder, header, right, wrong):
    """A copy of the kernels, with one fault."""
    path = shutil.copytree(HEADERS, folder / "kernels") / header
    assert right in path.read_text()
    path.write_text(path.read_text().replace(right, wrong, 1))
    return folder / "kernels"


@pytest.mark.parametrize("name", ["families", "instructions", "misuse"])
def test_hopper(name):
    assert_passes("wgmma", HERE / f"test_{name}.py")


def test_a_deadlock_is_caught(tmp_path):
    headers = planted(tmp_path, "wgmma/engine.cuh", "has_bands() && top", "kGrouped && top")
    case = f"{HERE.parent}/gpu/test_ring.py::test_a_group_of_warps_with_no_rows_keeps_in_step"
    assert_passes("wgmma", case)
    _, output = simulate("wgmma", case, headers)
    assert "deadlock in wgmma_float16_wide" in output, output


def test_64_lanes():
    assert_passes("portable64", f"{FAMILIES}::test_portable")


def test_a_missing_barrier_is_caught(tmp_path):
    headers = planted(tmp_path, "product/tiled.cuh", "fetch();\n    __syncthreads();", "fetch();")
    _, output = simulate("wgmma", f"{FAMILIES}::test_portable[tiled_product]", headers)
    assert "are outside the bound" in output, output


def test_an_assumed_warp_size_is_caught(tmp_path):
    headers = planted(
        tmp_path, "ladder/sums.cuh", "merge_lanes(sum, warpSize)", "merge_lanes(sum, 32)"
    )
    case = f"{FAMILIES}::test_portable[plain_sum]"
    assert_passes("wgmma", case, headers)
    _, output = simulate("portable64", case, headers)
    assert "are outside the bound" in output, output


def test_a_read_past_the_end_is_caught(tmp_path):
    """The value that is read goes unused, so only AddressSanitizer can tell."""
    right = "values[i] = left > 0 ? *(const S*)x : S{};"
    wrong = "values[i] = left > 0 ? *(const S*)x : left ? S{} : (*(volatile const char*)x, S{});"
    headers = planted(tmp_path, "ladder/sums.cuh", right, wrong)
    libraries = (
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    sanitizer = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    _, output = simulate("wgmma", f"{FAMILIES}::test_portable[plain_sum]", headers, **sanitizer)
    assert "ERROR: AddressSanitizer" in output, output
    assert "ladder/sums.cuh" in output
