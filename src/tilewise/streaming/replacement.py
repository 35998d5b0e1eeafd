"""Writes a file whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tilewise.core.system import SYSTEM

# What is in these names an open file, as /dev/stdout does, whose holder would miss a replacement.
_FOLDERS_OF_OPEN_FILES = Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")
# None is for a refusal of our own.
_CANNOT_REPLACE = None, errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{path}: {error.strerror or error}") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def where_supported() -> Iterator[None]:
    """For a system call that only adds safety, and that some file systems lack."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
            raise


def _status_of_old(path: Path, target: Path) -> os.stat_result | None:
    """None if there is no file yet. `target` is the path without links."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if not target.exists():  # As /dev/fd/3 may be.
        raise ValueError("it is in no folder, so it cannot be replaced")
    if not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    return status


@contextmanager
def replacing(path: Path) -> Iterator[int]:
    """A draft beside the file, which takes its place when the block ends without an error.

    The descriptor is readable too: where there is no fallocate, glibc's stand-in reads the file.
    """
    with naming(path):
        target = Path(os.path.realpath(path))  # A link stays a link.
        old = _status_of_old(path, target)
    mode = 0o666 if old is None else old.st_mode & 0o777
    draft = target.with_name(f".tilewise-{secrets.token_hex(6)}.part")
    try:
        with naming(path):
            nameless = descriptor = SYSTEM.open_nameless(target.parent, mode)
            if descriptor is None:
                descriptor = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode)
        try:
            if old is not None:
                SYSTEM.inherit(descriptor, target, old)
            yield descriptor
            with naming(path):
                with where_supported():
                    os.fsync(descriptor)
                if nameless is not None:
                    SYSTEM.give_name(descriptor, draft)
        finally:
            with naming(path):
                os.close(descriptor)  # NFS may report a failed write only here.
        with naming(path):
            draft.replace(target)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    """Whole or not at all. What can be written but not replaced is written in place: a device, a
    pipe, a file that is mounted on its own, or one in a folder that is not ours."""
    if path.parent not in _FOLDERS_OF_OPEN_FILES:
        try:
            with (
                replacing(path) as descriptor,
                naming(path),
                open(descriptor, "w", encoding="utf-8", closefd=False) as file,
            ):
                file.write(text)
            return
        except (OSError, ValueError) as error:
            if getattr(error.__cause__, "errno", None) not in _CANNOT_REPLACE:
                raise
    with naming(path):
        path.write_text(text, "utf-8")
