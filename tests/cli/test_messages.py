"""What the commands say beside their results: warnings, remedies, and that printing failed."""

import json
import os
import pickle
import re
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import tilewise
from support.files import command, save
from tilewise.selftest import OracleTrial

pytestmark = pytest.mark.usefixtures("in_a_folder_with_little_memory")


def test_the_version(capsys):
    assert command("--version") == 0
    assert capsys.readouterr() == (f"tilewise {tilewise.__version__}\n", "")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("line", ["sum x.npy", "sum x.npy -o y.npy", "matmul x.npy x.npy -o y.npy"])
def test_an_overflow_names_a_type_that_holds_the_result(capsys, line, device):
    save("x.npy", np.ones(100_000, np.float16))
    assert command(f"{line} --device {device}") == 0
    printed, warning = capsys.readouterr()
    assert float(printed or np.load("y.npy")) == np.inf
    (remedy,) = re.findall(r"overflowed float16.*(--dtype \w+)\n", warning)
    assert command(f"{line} --device {device} {remedy}") == 0
    printed, warning = capsys.readouterr()
    assert (float(printed or np.load("y.npy")), warning) == (100_000, "")


@pytest.mark.parametrize(
    ("rows", "dtype", "remedy"),
    [
        ([[3e38, 3e38]], "float32", "--dtype float64"),
        ([[3e38j, 3e38j]], "complex64", "--dtype complex128"),
        ([[1e308, 1e308]], "float64", "scale the input"),
        ([[np.nan, 1], [6e4, 6e4]], "float16", "--dtype float32"),
        ([[np.nan, 1]], "float16", None),
        ([[1, -np.inf]], "float16", None),
        ([[np.inf, -np.inf]], "float32", None),
        ([[1, complex(0, np.inf)]], "complex128", None),
    ],
)
def test_the_type_is_blamed_only_for_what_the_input_does_not_explain(capsys, rows, dtype, remedy):
    x = np.zeros((70_000, 2), dtype)
    x[-len(rows) :] = rows
    save("x.npy", x, swapped=True)
    assert command("sum x.npy --axis 1 -o y.npy") == 0
    warning = capsys.readouterr().err
    assert remedy in warning if remedy else warning == ""


def test_a_printed_bfloat16_can_overflow(capsys):
    save("x.npy", np.full(2, 3e38, np.float32))
    assert command("sum x.npy --dtype bfloat16") == 0
    assert "overflowed bfloat16" in capsys.readouterr().err


def test_integers_can_overflow_a_float_result(capsys):
    save("x.npy", np.full(3, 0x7C00, np.int16))  # The bits of float16's infinity.
    assert command("sum x.npy --dtype float16") == 0
    assert "--dtype float32" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["c.csv", "c.npz", "c.h5", "c.npy.gz", "c.NPY", "c", "c.npy.new"])
def test_an_output_named_for_another_format_gets_a_warning(capsys, name):
    save("x.npy", np.arange(4))
    assert command(f"sum x.npy -o {name}") == 0
    assert np.load(name) == 6
    assert ("gets the .npy format" in capsys.readouterr().err) == name.endswith(("csv", "z", "5"))


def _write_hdf5(h5py, x, **options):
    with h5py.File("data", "w", **options) as file:
        file["x"] = x


def _write_npz(numpy, x):
    with open("data", "wb") as file:
        numpy.savez(file, x=x)


WRITERS = {
    "CSV": ("numpy", lambda numpy, x: numpy.savetxt("data", x, delimiter=",")),
    "text": ("numpy", lambda numpy, x: numpy.savetxt("data", x)),
    "';'": (
        "numpy",
        lambda numpy, x: numpy.savetxt("data", x, delimiter=";", encoding="utf-8-sig"),
    ),
    "raw": ("numpy", lambda numpy, x: x.tofile("data")),
    ".npz": ("numpy", _write_npz),
    "JSON": ("json", lambda _, x: Path("data").write_text(json.dumps(x.tolist()))),
    "pickle": ("pickle", lambda _, x: Path("data").write_bytes(pickle.dumps(x))),
    "HDF5": ("h5py", _write_hdf5),
    "but HDF5": ("h5py", lambda h5py, x: _write_hdf5(h5py, x, userblock_size=512)),
    "safetensors": ("safetensors.numpy", lambda module, x: module.save_file({"x": x}, "data")),
    "PyTorch": ("torch", lambda torch, x: torch.save(torch.tensor(x).requires_grad_(), "data")),
    "Parquet": ("pandas", lambda pandas, x: pandas.DataFrame(x).to_parquet("data")),
    "Arrow": ("pandas", lambda pandas, x: pandas.DataFrame(x).to_feather("data")),
    "MATLAB": ("scipy.io", lambda io, x: io.savemat("data", {"x": x}, appendmat=False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_another_format_gets_code_that_converts_it(capsys, name):
    x, (library, write) = np.arange(6.0).reshape(2, 3), WRITERS[name]
    if library == "pandas":
        pytest.importorskip("pyarrow")
    write(pytest.importorskip(library), x)
    assert command("sum data") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert name in message
    package = library.partition(".")[0]
    names = {"numpy": np, package: import_module(package), "NAME": "x", "HEADER_LINES": 0}
    exec(message.partition("as in ")[2], names | {"DTYPE": x.dtype, "SHAPE": x.shape})
    assert np.array_equal(np.load("new.npy"), x)


def test_a_thread_that_cannot_start_gets_one_line(capsys, monkeypatch):
    def start(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", start)
    monkeypatch.setattr(OracleTrial, "outcomes", lambda *arguments: threading.Thread().start())
    assert command("check --device cpu") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot start a thread" in line


def shell(line, **options):
    """The exit status and the standard error. No framework is loaded, as that takes long."""
    program = "import sys; sys.modules['torch'] = None; import tilewise.__main__"
    done = subprocess.run(
        ["sh", "-c", line.replace("tilewise", '"$0" -c "$1"'), sys.executable, program],
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
    return done.returncode, done.stderr


def cannot_write(cause):
    return 2, f"tilewise: cannot write to standard output: {cause}\n"


@pytest.mark.parametrize(
    "arguments",
    ["sum x.npy", "info", "check", "bench 4 4 4 --dtype int8 --device cpu", "--help", "--version"],
)
@pytest.mark.linux
def test_a_full_standard_output_gets_one_line(arguments):
    save("x.npy", np.ones(3))
    assert shell(f"tilewise {arguments} > /dev/full") == cannot_write("No space left on device")


@pytest.mark.parametrize("arguments", ["sum x.npy", "check --device cpu"])
@pytest.mark.linux
def test_a_closed_pipe_gets_one_line(arguments):
    save("x.npy", np.ones(3))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert shell(f"tilewise {arguments}", stdout=pipe) == cannot_write("Broken pipe")


@pytest.mark.linux
def test_a_closed_standard_output_fails_only_what_prints():
    save("x.npy", np.ones(3))
    assert shell("tilewise sum x.npy >&-") == cannot_write("Bad file descriptor")
    assert shell("tilewise sum x.npy -o y.npy >&-") == (0, "")
    assert np.load("y.npy") == 3


@pytest.mark.linux
def test_a_result_that_is_printed_in_part_is_a_failure():
    save("x.npy", np.ones((1, 5000)))
    line = "ulimit -f 1; PYTHONUNBUFFERED=1 tilewise sum x.npy --axis 0 > y.txt"
    assert shell(line) == cannot_write("File too large")
