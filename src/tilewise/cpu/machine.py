"""What plans know about this CPU."""

import os
import platform
from dataclasses import dataclass
from functools import cache

from tilewise.core import _native, caching
from tilewise.core.system import SYSTEM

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


@cache
def description() -> Description:
    model = SYSTEM.cpu_model() or platform.machine()
    return Description(model, _best_isa(), SYSTEM.memory_size(), SYSTEM.l2_size() or _USUAL_L2_SIZE)
