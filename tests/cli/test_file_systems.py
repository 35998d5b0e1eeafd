"""An output is written whole or not at all, whatever the file system and other programs do."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from support.files import OLD, assert_nothing_changed, command, save
from support.oracle import assert_product
from support.process import run_python

pytestmark = pytest.mark.linux

PRODUCT = "matmul a.npy b.npy -o c.npy"


def failing(number):
    return Mock(side_effect=OSError(number, os.strerror(number)))


def assert_written(operands):
    assert_product(np.load("c.npy"), *operands)
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "c.npy"]


@pytest.fixture(params=["nameless", "named"])
def either_draft(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(os, "O_TMPFILE", 0)


def test_the_output_may_be_an_operand_behind_a_link_and_keeps_its_mode(operands):
    os.chmod("a.npy", 0o640)
    os.symlink("a.npy", "link.npy")
    assert command("matmul a.npy b.npy -o link.npy") == 0
    assert_product(np.load("a.npy"), *operands)
    assert (os.path.islink("link.npy"), os.stat("a.npy").st_mode & 0o777) == (True, 0o640)


def test_the_output_keeps_its_owner_and_attributes_and_other_names_keep_the_old_file(operands):
    try:
        os.chown("c.npy", 1234, 5678)
        os.setxattr("c.npy", "user.note", b"kept")
    except OSError:
        pytest.skip("this takes root, and a file system with attributes")
    os.utime("c.npy", (0, 0))
    os.link("c.npy", "backup")
    assert command(PRODUCT) == 0
    status = os.stat("c.npy")
    assert (status.st_uid, status.st_gid, status.st_mtime > 0) == (1234, 5678, True)
    assert (os.getxattr("c.npy", "user.note"), Path("backup").read_bytes()) == (b"kept", OLD)


def test_a_private_output_stays_private_without_chmod(operands, either_draft, monkeypatch):
    os.chmod("c.npy", 0o600)
    for call in "chmod", "fchmod", "fchown":
        monkeypatch.setattr(os, call, failing(errno.EPERM))
    assert command(PRODUCT) == 0
    assert_written(operands)
    assert os.stat("c.npy").st_mode & 0o777 == 0o600


def test_glibcs_stand_in_for_fallocate_can_read(operands, either_draft, monkeypatch):
    def emulated(descriptor, start, size):
        for position in range(start + size - 1, start, -4096):
            if os.pread(descriptor, 1, position) in (b"", b"\0"):
                os.pwrite(descriptor, b"\0", position)

    monkeypatch.setattr(os, "posix_fallocate", emulated)
    assert command(PRODUCT) == 0
    assert_written(operands)


@pytest.mark.parametrize("number", [errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS])
@pytest.mark.parametrize("call", ["posix_fallocate", "fsync"])
def test_a_file_system_that_lacks_a_call(operands, monkeypatch, call, number):
    monkeypatch.setattr(os, call, failing(number))
    assert command(PRODUCT) == 0
    assert_written(operands)


def test_short_reads_and_writes(operands, monkeypatch):
    def short(call):
        return lambda descriptor, buffers, at: call(descriptor, [buffers[0][:77]], at)

    for name in "preadv", "pwritev":
        monkeypatch.setattr(os, name, short(getattr(os, name)))
    assert command(PRODUCT) == 0
    assert_written(operands)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: os.truncate("a.npy", 200), "became shorter"),
        (lambda: save("a.npy", np.zeros((150, 120), "int16")), "was changed"),
    ],
)
def test_an_operand_that_changes_midway_is_refused(operands, capsys, monkeypatch, change, words):
    os.utime("a.npy", (0, 0))  # The file system's clock may be coarse.
    write = os.pwritev
    monkeypatch.setattr(os, "pwritev", lambda *arguments: change() or write(*arguments))
    assert command(PRODUCT) == 2
    assert capsys.readouterr().err == f"tilewise: a.npy: it {words} while in use\n"
    assert_nothing_changed()


def test_a_pipe_is_refused_without_a_wait(operands, capsys):
    os.mkfifo("pipe")
    assert command("sum pipe") == command("sum a.npy -o pipe") == 2
    assert "save it to a file" in capsys.readouterr().err


def test_standard_streams_that_are_files(operands):
    line = [sys.executable, "-m", "tilewise", "matmul", "/dev/stdin", "b.npy", "-o", "/dev/stdout"]
    with open("a.npy", "rb") as source, open("c.npy", "wb") as target:
        subprocess.run(line, stdin=source, stdout=target, check=True)
    assert_written(operands)


def test_an_output_that_has_no_name_is_refused(operands, capsys):
    with tempfile.TemporaryFile(dir=".") as file:
        assert command(f"sum a.npy -o /dev/fd/{file.fileno()}") == 2
    assert "in no folder" in capsys.readouterr().err
    assert_nothing_changed()


@pytest.mark.parametrize("limit", [50, 5000])
def test_a_limit_on_the_size_of_files(operands, limit):
    code = f"""
        import resource, sys
        from tilewise.cli import main
        sys.stderr = sys.stdout
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        assert main("{PRODUCT}".split()) == 2
    """
    assert run_python(code) == "tilewise: c.npy: File too large\n"
    assert_nothing_changed()


def test_a_fork_midway(operands):
    code = f"""
        import os
        from tilewise.cli import main
        write, forked = os.pwritev, []
        def fork_and_write(*arguments):
            if not forked:
                forked.append(os.fork() or os._exit(main("sum a.npy".split())))
                assert os.wait()[1] == 0
            return write(*arguments)
        os.pwritev = fork_and_write
        assert main("{PRODUCT}".split()) == 0
    """
    assert int(run_python(code)) == operands[0].sum()
    assert_written(operands)


@pytest.mark.parametrize("call", ["posix_fallocate", "pwritev", "fsync"])
def test_a_full_disk_leaves_the_old_file(operands, capsys, monkeypatch, call):
    monkeypatch.setattr(os, call, failing(errno.ENOSPC))
    assert command(PRODUCT) == 2
    assert capsys.readouterr().err == "tilewise: c.npy: No space left on device\n"
    assert_nothing_changed()


def test_a_file_system_without_nameless_files(operands, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", 0)
    assert command(PRODUCT) == 0
    assert_written(operands)


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_midway_leaves_the_old_file(operands, name, status):
    number = signal.Signals[name]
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
