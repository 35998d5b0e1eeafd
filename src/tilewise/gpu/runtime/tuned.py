"""The table that `tilewise tune` fitted to a card, in the disk cache."""

import hashlib
import os
import re

from tilewise.core.caching import forget_plans, memoized
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import HEADERS
from tilewise.gpu.runtime import disk_cache
from tilewise.gpu.timings.table import Table

_SOURCES = "kernels/**/*.cuh", "products/*.py", "timings/*.py"

_tables: dict[str, Table | None] = {}  # Read once, so that a process keeps its plans and bits.


def key(card: Card) -> str:
    """The table's name in the cache. The model alone would not tell a MIG slice from its card."""
    return re.sub(r"\W+", "-", f"timings {card.model} {card.multiprocessors}")


@memoized
def _fingerprint() -> bytes:
    """A hash of the kernels and the cost model. Figures are valid only for those."""
    paths = sorted(path for pattern in _SOURCES for path in HEADERS.parent.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _read(card: Card) -> Table | None:
    entry = disk_cache.read(key(card))
    if entry is None or not entry.startswith(_fingerprint()):
        return None
    return Table.from_json(entry.removeprefix(_fingerprint()))


def load(card: Card) -> Table | None:
    if os.environ.get("TILEWISE_IGNORE_TUNING") == "1":
        return None
    if key(card) not in _tables:
        _tables[key(card)] = _read(card)
    return _tables[key(card)]


def store(card: Card, table: Table) -> None:
    disk_cache.write(key(card), _fingerprint() + table.to_json().encode())
    if _read(card) != table:
        raise OSError(f"cannot write the table in {disk_cache.folder()}")
    _tables.clear()
    forget_plans()
