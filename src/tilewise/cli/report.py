"""The table of `tilewise run --report`. It imports only the standard library."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_MOST_LINES = 10  # Of the calls taken, and of those left.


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


@contextmanager
def reporting(say: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Yield the variables that make a command's processes report, and then say the table."""
    with tempfile.TemporaryDirectory(prefix="tilewise-", ignore_cleanup_errors=True) as folder:
        yield {"TILEWISE_RUN_REPORT": folder}
        say(_table(_read_calls(Path(folder))))
