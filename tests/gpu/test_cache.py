"""The disk cache saves compilations, and never breaks a call."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import tilewise as tw
from support.data import random_operands
from support.gpu_methods import forced
from support.stand_in import run_on_stand_in
from support.targets import TORCH_CUDA, on
from tilewise.gpu.products.kernels import CLEAR_RANGES as KERNEL
from tilewise.gpu.runtime import binaries, disk_cache
from tilewise.gpu.runtime.cuda import compiler

pytest.importorskip("cuda.bindings")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations():
    with mock.patch.object(compiler, "compile_kernel", wraps=compiler.compile_kernel) as spy:
        yield spy


def test_the_second_request_comes_from_the_disk(folder, compilations):
    assert binaries.binary_for(KERNEL, "sm_90a") == binaries.binary_for(KERNEL, "sm_90a")
    assert compilations.call_count == 1
    assert len(list(folder.iterdir())) == 1


def test_the_key_has_the_card_the_settings_and_the_headers(folder, tmp_path, monkeypatch):
    binaries.binary_for(KERNEL, "sm_90a")
    binaries.binary_for(KERNEL, "sm_80")
    binaries.binary_for(replace(KERNEL, threads=64), "sm_80")
    headers = shutil.copytree(binaries.HEADERS, tmp_path / "kernels")
    (headers / "types.cuh").write_text((headers / "types.cuh").read_text() + "// Changed.\n")
    monkeypatch.setattr(binaries, "HEADERS", headers)
    monkeypatch.setattr(binaries, "_toolchain_digest", binaries._toolchain_digest.__wrapped__)
    binaries.binary_for(KERNEL, "sm_80")
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:500] + b"?!" + data[502:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_entry_is_replaced(folder, compilations, damage):
    good = binaries.binary_for(KERNEL, "sm_90a")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert binaries.binary_for(KERNEL, "sm_90a") == good
    assert binaries.binary_for(KERNEL, "sm_90a") == good
    assert compilations.call_count == 2


def test_a_folder_in_the_place_of_an_entry(folder):
    good = binaries.binary_for(KERNEL, "sm_90a")
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert binaries.binary_for(KERNEL, "sm_90a") == good
    assert list(folder.iterdir()) == [entry]


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert KERNEL.name.encode() in binaries.binary_for(KERNEL, "sm_90a")


def test_a_read_only_folder_still_serves(folder, compilations):
    binaries.binary_for(KERNEL, "sm_90a")
    # Permissions do not bind root, so the refusal is staged.
    with mock.patch("os.mkdir", side_effect=PermissionError):
        binaries.binary_for(KERNEL, "sm_90a")
        assert KERNEL.name.encode() in binaries.binary_for(KERNEL, "sm_80")
    assert compilations.call_count == 2


def test_writers_at_once_leave_one_whole_entry(folder, compilations):
    with ThreadPoolExecutor(4) as pool:
        cubins = set(pool.map(binaries.binary_for, [KERNEL] * 8, ["sm_90a"] * 8))
    compilations.reset_mock()
    assert {binaries.binary_for(KERNEL, "sm_90a")} == cubins
    assert not compilations.called
    assert len(list(folder.iterdir())) == 1


def test_a_full_folder_is_left_empty(folder):
    with mock.patch.object(Path, "write_bytes", side_effect=OSError(errno.ENOSPC, "")):
        assert KERNEL.name.encode() in binaries.binary_for(KERNEL, "sm_90a")
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("chosen", "xdg", "expected"),
    [("~/k", "/x", "/h/k"), ("", "/x", "/x/tilewise"), ("", "x", "/h/.cache/tilewise")],
)
def test_the_folder_follows_the_environment(monkeypatch, chosen, xdg, expected):
    for name, value in {"HOME": "/h", "TILEWISE_CACHE_DIR": chosen, "XDG_CACHE_HOME": xdg}.items():
        monkeypatch.setenv(name, value)
    assert disk_cache.folder() == Path(expected)


_LOAD_FOUR = """
    import atexit, threading
    from tilewise import gpu
    from tilewise.gpu.catalogue import KERNELS
    from tilewise.gpu.runtime import binaries
    four = list(KERNELS)[:4]
    load = lambda: print(list(binaries.load(four, gpu.description(0))) == four)
"""


@pytest.mark.parametrize("threads", [0, 1])
def test_kernels_load_when_threads_cannot_start(threads):
    code = f"""
    import time
    binary_for, start, started = binaries.binary_for, threading.Thread.start, []
    binaries.binary_for = lambda *arguments: time.sleep(0.05) or binary_for(*arguments)
    def limited(thread):
        if len(started) == {threads}:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))
    threading.Thread.start = limited
    load()
    """
    assert run_on_stand_in(_LOAD_FOUR + code) == "True\n"


def test_kernels_load_while_python_shuts_down():
    assert run_on_stand_in(_LOAD_FOUR + "    atexit.register(load)") == "True\n"


@on(TORCH_CUDA)
def test_a_new_shape_for_the_same_method_compiles_nothing(target):
    with forced("tensor"):
        target.run(tw.matmul, *random_operands(1024, 1024, 1536, "float32"))
        with mock.patch.object(binaries, "binary_for", side_effect=AssertionError):
            target.check_matmul(*random_operands(1100, 1101, 1299, "float32"))
