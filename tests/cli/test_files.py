"""`tilewise matmul` and `tilewise sum`."""

import gzip
import math
import os
import pickle
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.lib import format as npy_format

from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.files import assert_nothing_changed, command, save
from support.oracle import assert_product
from support.pairwise import pairwise
from support.process import run_python
from support.reference import reference_product
from support.sums import assert_reduction
from tilewise.core.system import SYSTEM

pytestmark = pytest.mark.usefixtures("in_a_folder_with_little_memory")

STORABLE = [name for name in TYPES if name != "bfloat16"]
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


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


@on_each_device
@pairwise(
    flags=["a", "b", "ab"],
    orders=["CC", "CF", "FC", "FF"],
    dtype=["int16", "float32", "complex64"],
    shapes=[((130, 90), (90, 110)), ((4, 9001), (9001, 3)), ((2, 1, 40, 70), (3, 70, 50))],
)
def test_transposes(device, flags, orders, dtype, shapes):
    a, b = (random_array(shape, dtype, seed) for seed, shape in enumerate(shapes))
    for name, array, order in zip("ab", (a, b), orders, strict=True):
        save(f"{name}.npy", array.mT if name in flags else array, order, swapped=name == "a")
    options = " ".join(f"--transpose-{name}" for name in flags)
    assert command(f"matmul a.npy b.npy -o c.npy {options} --device {device}") == 0
    assert_product(np.load("c.npy"), a, b, matrix_units=device == "cuda")


@on_each_device
@pairwise(
    flags=["a", "b", "ab"],
    order="CF",
    shape=[(170, 170), (5, 9001), (9001, 5), (3, 60, 60), (1, 1), (0, 0)],
    dtype=["int32", "complex128"],
)
def test_one_file_is_both_operands(device, flags, order, shape, dtype):
    x = random_array(shape, dtype)
    if shape[-2] != shape[-1]:
        flags = "a" if shape[-2] > shape[-1] else "b"
    save("x.npy", x, order)
    options = " ".join(f"--transpose-{name}" for name in flags)
    assert command(f"matmul x.npy x.npy -o c.npy {options} --device {device}") == 0
    a, b = (x.mT if name in flags else x for name in "ab")
    assert_product(np.load("c.npy"), a, b, matrix_units=device == "cuda")


@pytest.mark.parametrize(("shape", "flag"), [((200_001, 5), "a"), ((5, 200_001), "b")])
def test_a_small_gram_matrix_reads_its_file_once(monkeypatch, shape, flag):
    monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", "2M")
    x, read, counts = random_array(shape, "float32"), SYSTEM.read_at, []
    save("x.npy", x)
    monkeypatch.setattr(SYSTEM, "read_at", lambda *given: counts.append(read(*given)) or counts[-1])
    assert command(f"matmul x.npy x.npy -o c.npy --transpose-{flag}") == 0
    assert sum(counts) == x.nbytes


def test_a_vector_is_its_own_transpose():
    save("v.npy", np.array([1, 2j])), save("m.npy", np.array([[1, 2], [3, 4], [5, 6]]))
    assert command("matmul v.npy v.npy -o c.npy --transpose-a") == 0
    assert np.load("c.npy").tolist() == -3
    assert command("matmul v.npy m.npy -o c.npy --transpose-a --transpose-b") == 0
    assert np.load("c.npy").tolist() == [1 + 4j, 3 + 8j, 5 + 12j]


def test_a_modulus():
    a, b = random_operands(4, 9001, 3, "int64")
    save("a.npy", a), save("b.npy", b)
    assert command(f"matmul a.npy b.npy -o c.npy --modulus {2**63}") == 0
    assert np.load("c.npy").tolist() == (a.astype(object) @ b.astype(object) % 2**63).tolist()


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


def _saved(array):
    return lambda good: np.save("a.npy", array)


def _with_shape(shape):
    def spoil(good):
        with open("a.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            npy_format.write_array_header_1_0(file, header)
            file.write(good)

    return spoil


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
        (_with_shape((0, 2**62, 2**62)), "damaged"),
        (_with_shape((1,) * 65), "damaged"),
        (_edited(lambda good: gzip.compress(good)), "unpack"),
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
        pytest.param(
            "matmul missing.npy b.npy -o c.npy",
            "missing.npy: No such file",
            marks=pytest.mark.linux,
        ),
        ("matmul . b.npy -o c.npy", "not a regular file"),
        ("matmul a.npy a.npy -o c.npy", "(150, 120)"),
        ("matmul a.npy b.npy -o c.npy --transpose-a", "(120, 150)"),
        ("matmul a.npy b.npy -o .", "not a regular file"),
        ("matmul a.npy b.npy -o nowhere/c.npy", f"nowhere{os.sep}c.npy: No such file"),
        ("matmul a.npy b.npy", "--output"),
        ("matmul a.npy b.npy -o c.npy --dtype bool", "lower kind"),
        ("matmul a.npy b.npy -o c.npy --dtype bfloat16", "bfloat16"),
        ("matmul a.npy b.npy -o c.npy --dtype real", "real"),
        ("matmul a.npy b.npy -o c.npy --modulus 1", "modulus must lie"),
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


def test_a_terminal_gets_a_progress_bar(operands, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError))  # It needs none.
    assert command("matmul a.npy b.npy -o c.npy") == 0
    assert "100%" in capsys.readouterr().err


@pytest.mark.linux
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
