"""The standard streams: one-line messages, and a standard output whose failure is noticed."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import typer


def complain(message: object) -> None:
    with suppress(OSError):  # There is nowhere else to say it.
        typer.echo(" ".join(["tilewise:", *str(message).split()]), err=True)


class OutputError(Exception):
    """Not an OSError, as Typer and Rich each end the process at some of those."""


class _StandardOutput(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            raise OutputError(f"cannot write to standard output: {error.strerror}") from error


@contextmanager
def checked_output() -> Iterator[None]:
    """Within the block, printing to a full disk or a closed pipe raises OutputError.

    The stream has its own buffer. Python's would fail again at exit, and with PYTHONUNBUFFERED it
    drops the rest of a short write.
    """
    stream = sys.__stdout__
    # Only Python's own stream can write Unicode to a console of Windows.
    is_console = sys.platform == "win32" and stream is not None and stream.isatty()
    caller_collects_it = sys.stdout is not stream
    if is_console or caller_collects_it:
        yield
        return
    if stream is None:  # Standard output is closed. A read-only descriptor fails in the same way.
        raw, encoding = _StandardOutput(os.open(os.devnull, os.O_RDONLY), "w"), "utf-8"
    else:
        stream.flush()
        raw, encoding = _StandardOutput(stream.fileno(), "w", closefd=False), stream.encoding
    text = io.TextIOWrapper(io.BufferedWriter(raw), encoding, "replace", line_buffering=True)
    with text, redirect_stdout(text):
        yield
