"""What works alike on every system, and how the others refuse what only Linux has."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tilewise as tw
from support.data import random_operands
from support.oracle import assert_product
from support.process import run_python
from tilewise.cli import main
from tilewise.core.system import SYSTEM

elsewhere = pytest.mark.skipif(sys.platform == "linux", reason="Linux has it")


def run(*arguments):
    command = [sys.executable, "-m", "tilewise", "run", *arguments]
    environment = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.run(command, env=environment, input="", capture_output=True, encoding="utf-8")


def test_any_bytes_are_written_and_read_at_a_position(tmp_path):
    data, memory = b"\r\n\x1a\n\0", memoryview(bytearray(8))
    descriptor = os.open(tmp_path / "file", os.O_CREAT | os.O_RDWR)
    try:
        assert SYSTEM.write_at(descriptor, memoryview(data), 3) == 5
        assert SYSTEM.write_at(descriptor, memoryview(b"ab"), 0) == 2
        assert SYSTEM.read_at(descriptor, memory, 1) == 7
    finally:
        os.close(descriptor)
    assert memory[:7] == b"b\0" + data
    assert (tmp_path / "file").read_bytes() == b"ab\0" + data


def test_a_result_replaces_its_own_operand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = random_operands(30, 20, 10, "int16")
    np.save("a.npy", a), np.save("b.npy", b)
    assert main(["matmul", "a.npy", "b.npy", "-o", "a.npy"]) == 0
    assert_product(np.load("a.npy"), a, b)
    assert sorted(os.listdir()) == ["a.npy", "b.npy"]


def test_python_can_end_while_a_daemon_thread_plans():
    """The main thread lingers in its shutdown, so the other one is sure to ask for the GIL."""
    code = """
        import sys, threading, time, types, numpy as np, tilewise as tw
        from tilewise.ops import call

        inside = threading.Event()

        def for_ever(*_, sleep=time.sleep):
            inside.set()
            while True:
                sleep(0.001)

        class Linger:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        sys.modules["lingering"] = types.ModuleType("lingering")
        sys.modules["lingering"].last = Linger()
        call.make_job = for_ever
        threading.Thread(target=tw.sum, args=[np.ones(3)], daemon=True).start()
        print(inside.wait(60))
    """
    assert run_python(code) == "True\n"


@elsewhere
def test_run_takes_numpys_products_and_says_that_it_has_no_hook():
    code = "import numpy as np; a = np.ones((64, 64), int); print((a @ a).min()); exit(3)"
    done = run("--report", sys.executable, "-c", code)
    assert (done.returncode, done.stdout) == (3, "64\n")
    assert "cuBLAS hook exists only on Linux" in done.stderr
    assert "tilewise took 1 of 1 products" in done.stderr


@elsewhere
def test_run_says_when_a_command_is_missing():
    done = run("no-such-command")
    assert done.returncode == 127
    assert "cannot run no-such-command" in done.stderr


@elsewhere
def test_a_gpu_is_refused():
    assert [device.name for device in tw.devices()] == ["cpu"]
    with pytest.raises(tw.DeviceError, match="GPUs only on Linux"):
        tw.matmul([1.0], [1.0], device="cuda")


@elsewhere
def test_the_c_library_is_refused(capsys):
    assert main(["config"]) == 2
    assert "libtilewise and the cuBLAS hook only on Linux" in capsys.readouterr().err
