"""Starts the command of `tilewise run` on Linux. As a script, it waits and prints the report.

The script imports only the standard library. So it has one thread, which gets every signal.
"""

import ctypes
import errno
import os
import resource
import runpy
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

assert sys.platform == "linux"

# These stop and resume the whole group, and the shell must see that this process stops too.
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
_PR_SET_PDEATHSIG = 1


def starting_environment() -> dict[str, str]:
    """As it was before Python, which may set LC_CTYPE, and any library changed it."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (each.partition("=") for each in entries) if name}


def _execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    try:
        os.execvpe(command[0] or "''", command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # The shell runs a script that names no interpreter, and refuses a foreign binary.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)


def become(command: list[str], environment: dict[str, str]) -> int:
    """It returns only if the command cannot start, with the status that a shell would give."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        _execute(command, environment)
    except OSError as error:
        _say(f"tilewise: cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126


def _say(text: str) -> None:
    with suppress(OSError):  # There is nowhere else to say it.
        os.write(2, os.fsencode(text + "\n"))


def _supervise(command: list[str], environment: dict[str, str]) -> int:
    """Return the exit status, or minus the signal that ended the command."""
    awaited = signal.valid_signals() - _JOB_CONTROL
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it loses the status.
    child = os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        signal.signal(signal.SIGCHLD, on_child)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os._exit(become(command, environment))
    # Whoever waits for the command to close a pipe must not have to wait for this process too.
    os.closerange(0, 2)
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    while True:
        arrived = signal.sigwaitinfo(awaited)
        if arrived.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # The terminal's keys, and the command's signals to its group, have reached it already.
        elif arrived.si_pid != child and (arrived.si_code <= 0 or _is_ours_alone(arrived.si_signo)):
            os.kill(child, arrived.si_signo)


def _is_ours_alone(from_kernel: int) -> bool:
    is_hangup = from_kernel == signal.SIGHUP and os.getsid(0) == os.getpid()
    return is_hangup or from_kernel == signal.SIGALRM


def _main(command: list[str]) -> int:
    # An import would bring the whole package, with its threads.
    reporting = runpy.run_path(str(Path(__file__).with_name("report.py")))["reporting"]
    with reporting(_say) as variables:
        status = _supervise(command, starting_environment() | variables)
    if status < 0:  # End in the same way, but leave the command's core file in place.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
