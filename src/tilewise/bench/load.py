"""How much of the CPU other programs take."""

import os
import sys
import time

from tilewise.core.system import SYSTEM
from tilewise.core.system.interface import read_text

_SHORTEST_SPAN = 0.5  # Seconds. Linux counts in hundredths.


def _seconds_of_others(cores: set[int]) -> float:
    """Since some fixed moment. It includes what a hypervisor gave to other machines."""
    if sys.platform != "linux":
        return 0
    names, ticks = {f"cpu{core}" for core in cores}, 0
    for name, *counts in filter(None, map(str.split, read_text("/proc/stat").splitlines())):
        if name in names:
            user, nice, system, _idle, _waiting, *interrupts_and_stolen = map(int, counts[:8])
            ticks += user + nice + system + sum(interrupts_and_stolen)
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


class LoadMeter:
    """It starts when it is made."""

    def __init__(self, threads: int) -> None:
        self._cores = SYSTEM.allowed_cores()
        self._spare = max(len(self._cores) - threads, 0)
        self._start, self._others = time.perf_counter(), _seconds_of_others(self._cores)

    def cores_taken(self) -> float | None:
        """By other programs, on average, of those that the threads need.

        None if it is too soon, and on systems other than Linux.
        """
        seconds = time.perf_counter() - self._start
        if seconds < _SHORTEST_SPAN or sys.platform != "linux":
            return None
        return max((_seconds_of_others(self._cores) - self._others) / seconds - self._spare, 0)
