"""Runs the command of `tilewise run` on macOS and Windows, as a child of this process."""

import shutil
import signal
import subprocess
from contextlib import ExitStack
from functools import partial

import typer

from tilewise.cli.output import complain
from tilewise.cli.report import reporting
from tilewise.core.system import SYSTEM


def run_as_child(command: list[str], environment: dict[str, str], report: bool) -> int:
    """Return the status that a shell would give."""
    with ExitStack() as stack:
        if report:
            environment = environment | stack.enter_context(
                reporting(partial(typer.echo, err=True))
            )
        # Windows would look beside this interpreter first, and so miss a virtual environment's.
        program = shutil.which(command[0]) or command[0]
        try:
            child = subprocess.Popen([program, *command[1:]], env=environment)
        except OSError as error:
            complain(f"cannot run {command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the child too.
        for number in SYSTEM.ending_signals():
            signal.signal(number, lambda *_: child.terminate())
        status = child.wait()
    return 128 - status if status < 0 else status
