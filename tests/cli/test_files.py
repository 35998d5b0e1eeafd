"""`tilewise matmul` and `tilewise sum`."""

import errno
import math
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy_format

from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.oracle import assert_product
from support.pairwise import pairwise
from support.process import run_python
from support.reference import reference_product
from support.sums import assert_reduction
from tilewise.cli import main

STORABLE = [name for name in TYPES if name != "bfloat16"]
OLD = b"what was there"
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@pytest.fixture(autouse=True)
def in_a_folder_with_little_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", "48K")


def save(name, array, order="C", swapped=False, version=None):
    stored = np.asarray(array, array.dtype.newbyteorder() if swapped else None, order=order)
    with open(name, "wb") as file:
        npy_format.write_array(file, stored, version)


def command(line):
    return main(line.split())


@pytest.fixture
def operands():
    a, b = random_operands(150, 120, 130, "int16")
    save("a.npy", a), save("b.npy", b)
    Path("c.npy").write_bytes(OLD)
    return a, b


def assert_nothing_changed():
    assert Path("c.npy").read_bytes() == OLD
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "c.npy"]


@on_each_device
@pairwise(
    dtype=STORABLE,
    sizes=[(130, 90, 110), (4, 9001, 3)],
    orders=["CC", "CF", "FC"],
    version=[(1, 0), (2, 0), (3, 0)],
)
def test_matmul(device, dtype, sizes, orders, version):
    a, b = random_operands(*sizes, dtype)
    save("a.npy", a, orders[0], swapped=True, version=version), save("b.npy", b, orders[1])
    assert command(f"matmul a.npy b.npy -o c.npy --device {device}") == 0
    assert_product(np.load("c.npy"), a, b, matrix_units=device == "cuda")


@on_each_device
@pairwise(order="CF", axis=[None, 0, -1, (0, 1)], precision=["full", "exact"])
def test_sum(device, order, axis, precision):
    x = random_array((9, 400, 7), "float32")
    save("x.npy", x, order, swapped=order == "F")
    option = "" if axis is None else "--axis " + ",".join(map(str, np.atleast_1d(axis)))
    assert command(f"sum x.npy -o y.npy {option} --precision {precision} --device {device}") == 0
    assert_reduction(np.load("y.npy"), "sum", [x], axis, exact=precision == "exact")


@pytest.mark.parametrize(
    "shapes", [((3,), (3,)), ((5, 2, 3), (3,)), ((0, 3), (3, 2)), ((2, 0), (0, 2))], ids=str
)
def test_vectors_batches_and_empty_arrays(shapes):
    a, b = (random_array(shape, "int32") for shape in shapes)
    save("a.npy", a), save("b.npy", b)
    assert command("matmul a.npy b.npy -o c.npy --dtype int32") == 0
    assert_same_bits(np.load("c.npy"), a @ b)


def test_reproducible_bits():
    a, b = random_operands(4, 9001, 3, "float32")
    save("a.npy", a), save("b.npy", b)
    assert command("matmul a.npy b.npy -o c.npy --precision reproducible") == 0
    assert_same_bits(np.load("c.npy"), reference_product(a, b, "float32"))


def test_a_sum_is_printed_in_full(capsys):
    x = np.full((3, 1200), 0.1)
    save("x.npy", x), save("scalar.npy", np.int8(7))
    assert command("sum x.npy --precision exact") == command("sum scalar.npy") == 0
    assert capsys.readouterr() == (f"{math.fsum(x.flat)}\n7\n", "")
    assert command("sum x.npy --axis 0") == 0
    assert list(map(float, capsys.readouterr().out.strip("[]\n").split())) == [0.1 * 3] * 1200


def test_the_output_may_be_an_operand_behind_a_link_and_keeps_its_mode(operands):
    os.chmod("a.npy", 0o640)
    os.symlink("a.npy", "link.npy")
    assert command("matmul a.npy b.npy -o link.npy") == 0
    assert_product(np.load("a.npy"), *operands)
    assert (os.path.islink("link.npy"), os.stat("a.npy").st_mode & 0o777) == (True, 0o640)


def _saved(array):
    return lambda good: np.save("a.npy", array)


def _edited(edit):
    return lambda good: Path("a.npy").write_bytes(edit(good))


@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (_edited(lambda good: good[:-1]), "truncated"),
        (_edited(lambda good: good[:40]), "truncated"),
        (_edited(lambda good: good[:4]), "truncated"),
        (_edited(lambda good: b""), "empty"),
        (_edited(lambda good: b"1,2\n3,4\n"), "not a .npy"),
        (_edited(lambda good: b"PK\3\4" + good), ".npz"),
        (_edited(lambda good: pickle.dumps([1])), "pickle"),
        (_edited(lambda good: good[:6] + b"\x09" + good[7:]), "version 9.0"),
        (_edited(lambda good: good.replace(b"{", b"(", 1)), "damaged"),
        (_edited(lambda good: good.replace(b"(150", b"(-15", 1)), "damaged"),
        (_saved(np.array([[1, None]])), "pickled"),
        (_saved(np.array(["a"])), "string"),
        (_saved(np.zeros(2, "i4,f4")), "structured"),
        (_saved(np.zeros(2, "bfloat16")), "bfloat16"),
    ],
)
def test_a_bad_file_gets_one_line(operands, capsys, spoil, word):
    spoil(Path("a.npy").read_bytes())
    for line in "matmul a.npy b.npy -o c.npy", "sum a.npy":
        assert command(line) == 2
        (message,) = capsys.readouterr().err.splitlines()
        assert message.startswith("tilewise: a.npy: ")
        assert word in message
    assert_nothing_changed()


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("matmul missing.npy b.npy -o c.npy", "missing.npy: No such file"),
        ("matmul . b.npy -o c.npy", "not a regular file"),
        ("matmul a.npy a.npy -o c.npy", "(150, 120)"),
        ("matmul a.npy b.npy -o .", "not a regular file"),
        ("matmul a.npy b.npy -o nowhere/c.npy", "nowhere/c.npy: No such file"),
        ("matmul a.npy b.npy", "--output"),
        ("matmul a.npy b.npy -o c.npy --dtype bool", "lower kind"),
        ("matmul a.npy b.npy -o c.npy --dtype bfloat16", "bfloat16"),
        ("matmul a.npy b.npy -o c.npy --dtype real", "real"),
        ("matmul a.npy b.npy -o c.npy --precision high", "high"),
        ("matmul a.npy b.npy -o c.npy --device cuda:99", "GPU"),
        ("sum a.npy -o c.npy --axis 2", "out of bounds"),
        (f"sum a.npy -o c.npy --axis {2**70}", "out of bounds"),
        ("sum a.npy -o c.npy --axis rows", "rows"),
    ],
)
def test_bad_arguments_get_one_line(operands, capsys, line, word):
    assert command(line) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert word in message
    assert_nothing_changed()


@pytest.mark.parametrize("call", ["posix_fallocate", "pwritev", "fsync"])
def test_a_full_disk_leaves_the_old_file(operands, capsys, monkeypatch, call):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, call, fail)
    assert command("matmul a.npy b.npy -o c.npy") == 2
    assert capsys.readouterr().err == "tilewise: c.npy: No space left on device\n"
    assert_nothing_changed()


def test_a_file_system_without_nameless_files(operands, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", 0)
    assert command("matmul a.npy b.npy -o c.npy") == 0
    assert_product(np.load("c.npy"), *operands)
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "c.npy"]


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_midway_leaves_the_old_file(operands, number, status):
    if number is signal.SIGKILL:
        try:
            os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("this file system has no nameless files")
    code = f"""
import os, signal, sys
from tilewise.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
if {number is not signal.SIGKILL}:
    os.O_TMPFILE = 0  # The draft has a name, and must be removed.
write = os.pwritev
os.pwritev = lambda *arguments: (write(*arguments), signal.raise_signal({int(number)}))[0]
sys.exit(main("matmul a.npy b.npy -o c.npy".split()))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert_nothing_changed()


def test_a_terminal_gets_a_progress_bar(operands, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert command("matmul a.npy b.npy -o c.npy") == 0
    assert "100%" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_file():
    rows = 1 << 24
    x = npy_format.open_memmap("x.npy", "w+", np.float32, (rows, 4))  # 256 MiB, mostly a hole.
    x[[0, rows // 2, -1]] = 1
    x.flush()
    save("w.npy", np.ones(4, np.float32))
    code = """
        import re
        from tilewise.cli import main
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        main("matmul x.npy w.npy -o y.npy".split()), main(["sum", "y.npy"])
        print(peak() - before)
    """
    total, kibibytes = run_python(code, TILEWISE_MEMORY_LIMIT="8M").split()
    assert (total, int(kibibytes) < 32 << 10) == ("12.0", True)
