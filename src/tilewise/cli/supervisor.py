"""Starts the command of `tilewise run`. As a script, it waits for it and prints the report.

The script imports only the standard library. So it has one thread, which gets every signal.
"""

import ctypes
import errno
import json
import os
import resource
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

# These stop and resume the whole group, and the shell must see that this process stops too.
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
_PR_SET_PDEATHSIG = 1
_MOST_LINES = 10  # Of the calls taken, and of those left.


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


class _Call(NamedTuple):
    library: str
    call: str
    dtype: str
    batch: int
    m: int
    n: int
    k: int
    taken: bool
    why: str


def _read_calls(folder: Path) -> Counter[_Call]:
    counts: Counter[_Call] = Counter()
    for path in folder.glob("*.jsonl"):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # Its process was killed as it wrote, or is still writing.
                fields = json.loads(line)
                counts[_Call(*(fields.get(name, "") for name in _Call._fields))] += fields["count"]
    return counts


def _table(counts: Counter[_Call]) -> str:
    def work(call: _Call) -> int:
        return counts[call] * call.batch * call.m * call.n * call.k

    if not counts:
        return "tilewise saw no products."
    taken = [call for call in counts if call.taken]
    share = sum(map(work, taken)) / max(sum(map(work, counts)), 1)
    summary = f"tilewise took {sum(counts[call] for call in taken)} of {counts.total()} products"
    rows = [["", "calls", "library", "function", "type", "m×n×k", "why"]]
    for verdict, group in (("taken", taken), ("left", [call for call in counts if not call.taken])):
        group.sort(key=lambda call: (-work(call), str(call)))
        for call in group[:_MOST_LINES]:
            shape = f"{call.batch} of " * (call.batch > 1) + f"{call.m}×{call.n}×{call.k}"
            rows.append([verdict, str(counts[call]), *call[:3], shape, call.why or ""])
        if rest := group[_MOST_LINES:]:
            calls = str(sum(counts[call] for call in rest))
            rows.append([verdict, calls, "", "", "", f"{len(rest)} more", ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        row[1] = row[1].rjust(widths[1])
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([f"{summary}, with {share:.0%} of the arithmetic.", *lines])


def _main(command: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="tilewise-", ignore_cleanup_errors=True) as folder:
        status = _supervise(command, starting_environment() | {"TILEWISE_RUN_REPORT": folder})
        _say(_table(_read_calls(Path(folder))))
    if status < 0:  # End in the same way, but leave the command's core file in place.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
