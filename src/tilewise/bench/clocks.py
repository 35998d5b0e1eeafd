"""Time one contestant's turn: a short burst of calls, of which the median counts."""

import statistics
import time
from timeit import Timer
from typing import Any, Protocol

from tilewise.bench.libraries import GpuLibrary
from tilewise.bench.peers import Call
from tilewise.core.dtypes import FLOAT32
from tilewise.core.system import SYSTEM


class Clock(Protocol):
    rounds: int
    """The turns that each contestant gets by default."""

    def settle(self) -> None:
        """Wait until the last contestant has left the machine."""

    def turn(self, call: Call, brief: bool) -> float:
        """Seconds per call."""


class HostClock:
    rounds = 3
    _TURN, _BRIEF_TURN = 0.03, 0.004
    _SHORTEST_SAMPLE = 1e-4
    _LONGEST_PAUSE = 0.3

    def settle(self) -> None:
        # Idle BLAS and OpenMP threads spin for up to 0.2 s before they sleep.
        deadline = time.perf_counter() + self._LONGEST_PAUSE
        while SYSTEM.other_threads_run() and time.perf_counter() < deadline:
            time.sleep(0.002)

    def turn(self, call: Call, brief: bool) -> float:
        timer = Timer(call)
        first = timer.timeit(1)  # Wakes the threads, so it counts only where that is negligible.
        if first > self._TURN:
            return first
        deadline = time.perf_counter() + (self._BRIEF_TURN if brief else self._TURN)
        samples = [timer.timeit(1)]
        calls = max(1, int(self._SHORTEST_SAMPLE / samples[0]))
        while time.perf_counter() < deadline:
            samples.append(timer.timeit(calls) / calls)
        return statistics.median(samples)


class GpuClock:
    """CUDA events around each call, after a flush of the L2 cache.

    The flush reads, so it leaves nothing for the call to write back. The host queues each call
    while the flush before it still runs, so the device does not wait for any contestant's Python.
    Where the host was too late for that, the sample is taken again behind more flushes.
    """

    rounds = 6
    _TURN = 0.008
    _MOST_CALLS = 9
    _FLUSH_BYTES = 2**29
    _FLUSHES = 2, 4, 16  # In each attempt. One takes 170 µs at 3 TB/s.

    def __init__(self, library: GpuLibrary) -> None:
        self._library = library
        self._ballast = library.normal(self._FLUSH_BYTES // FLOAT32.itemsize, FLOAT32, seed=0)

    def settle(self) -> None:
        self._library.record_event().synchronize()

    def _queue(self, call: Call) -> tuple[Any, Any]:
        """The events around one call. A call that itself waits for the device is always late."""
        library = self._library
        for flushes in self._FLUSHES:
            for _ in range(flushes):
                self._ballast.sum()
            start = library.record_event()
            call()
            end = library.record_event()
            if not library.has_passed(start):
                break
        return start, end

    def _median(self, call: Call, count: int) -> float:
        spans = [self._queue(call) for _ in range(count)]
        return statistics.median(self._library.seconds_between(*span) for span in spans)

    def turn(self, call: Call, brief: bool) -> float:
        first = self._median(call, 1)
        if brief or first > self._TURN:
            return first
        return self._median(call, min(self._MOST_CALLS, round(self._TURN / max(first, 1e-6))))

    def copy_rate(self) -> float:
        """Bytes read plus written per second, in the best of a few turns."""
        target = self._library.xp.empty_like(self._ballast)

        def copy() -> None:
            target[...] = self._ballast

        return 2 * self._FLUSH_BYTES / min(self.turn(copy, brief=False) for _ in range(self.rounds))


class IssueClock:
    """Wall time per call of a long run of calls on a GPU, until the last one has finished."""

    _CALLS = 1000

    def __init__(self, device_clock: Clock) -> None:
        self._device_clock = device_clock
        self.rounds = device_clock.rounds

    def settle(self) -> None:
        self._device_clock.settle()

    def turn(self, call: Call, brief: bool) -> float:
        issuing = Timer(call).timeit(self._CALLS)
        return (issuing + Timer(self.settle).timeit(1)) / self._CALLS
