"""What plans know about this CPU."""

import os
import platform
import re
from dataclasses import dataclass
from functools import cache

from tilewise.core import _native, caching
from tilewise.core.system import read_text

# Each instruction set, and the one that it builds on.
_BASES = {
    "portable": None,
    "avx2": "portable",
    "avx512": "avx2",
    "vnni": "avx512",
    "amx": "vnni",
    "neon": "portable",
    "dotprod": "neon",
}

ISA_NUMBERS = _native.available_isas()
"""By which plans name the instruction sets to the executor."""

_USUAL_L2_SIZE = 512 << 10

_cap: str | None = None


@dataclass(frozen=True)
class Description:
    model: str
    isa: str  # The best instruction set in use.
    memory: int
    l2_size: int  # Bytes of second-level cache for one thread.


def available_isas() -> list[str]:
    """The instruction sets that this CPU runs, lowest first, whatever the cap."""
    return list(ISA_NUMBERS)


def lineage(isa: str) -> list[str]:
    """An instruction set, then all that it builds on."""
    base = _BASES[isa]
    return [isa] if base is None else [isa, *lineage(base)]


def cap_isa(name: str | None) -> None:
    """Use nothing above this instruction set. None goes back to what TILEWISE_ISA says."""
    global _cap
    _cap = None if name is None else _checked(name, "the instruction set")
    description.cache_clear()
    caching.forget_plans()


def _checked(name: str, role: str) -> str:
    if name not in _BASES:
        raise ValueError(f"{role} must be one of {', '.join(_BASES)}, not {name!r}")
    return name


def _best_isa() -> str:
    available = available_isas()
    cap = _cap or _checked(os.environ.get("TILEWISE_ISA") or available[-1], "TILEWISE_ISA")
    return next(isa for isa in lineage(cap) if isa in available)


def _model() -> str:
    match = re.search(r"^model name\s*: (.+)", read_text("/proc/cpuinfo"), re.MULTILINE)
    return match[1].strip() if match else platform.machine()


def _l2_size() -> int:
    folder = "/sys/devices/system/cpu/cpu0/cache/index2"
    size = re.match(r"([1-9][0-9]*)K", read_text(f"{folder}/size"))
    if size is None:
        return _USUAL_L2_SIZE
    sharers = int(read_text(f"{folder}/shared_cpu_map").replace(",", "") or "1", 16).bit_count()
    return (int(size[1]) << 10) // max(sharers, 1)


@cache
def description() -> Description:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return Description(_model(), _best_isa(), memory, _l2_size())
