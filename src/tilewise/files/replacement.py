"""Writes a file whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{path}: {error.strerror or error}") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


def _mode_to_keep(path: Path) -> int | None:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise ValueError("it is not a regular file")
    if not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    return stat.S_IMODE(mode)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft beside the file, which takes its place when the block ends without an error."""
    with naming(path):
        mode = _mode_to_keep(path)
        target = Path(os.path.realpath(path))  # A link stays a link.
    draft = target.with_name(f".tilewise-{secrets.token_hex(6)}.part")
    try:
        with naming(path):
            file = draft.open("xb", buffering=0)
        with file:
            with naming(path):
                if mode is not None:
                    draft.chmod(mode)
            yield file
            with naming(path):
                os.fsync(file.fileno())
                draft.replace(target)
    finally:
        if os.path.lexists(draft):
            draft.unlink()
