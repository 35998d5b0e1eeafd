"""Whole programs by the wall clock, in a process with the cuBLAS hook and in one without it."""

import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

from tilewise.bench import libraries
from tilewise.bench.cases import Case, Program
from tilewise.bench.measure import blank_result, failures_go_to
from tilewise.bench.results import CaseResult, Score
from tilewise.blas.files import HOOK
from tilewise.core.dtypes import FLOAT32

_TURN, _SHORTEST_SAMPLE = 0.1, 0.015  # Seconds.
_CHECKED_ELEMENTS = 100_003


class _Run:
    """The program that a worker has started."""

    library: libraries.Library
    steps: Iterator[Any]

    def start(self, program: Program, device: str) -> Any:
        """Return a sample of its first result."""
        library = self.library = getattr(libraries, program.library)(device)
        seeds = iter(range(2**31))

        def random(*shape: int) -> Any:
            return library.normal(math.prod(shape), FLOAT32, next(seeds)).reshape(shape)

        self.steps = program.steps(random)
        values = next(self.steps).reshape(-1)
        return library.to_host(values[:: len(values) // _CHECKED_ELEMENTS + 1])

    def turn(self, count: int) -> float:
        """The median of a few samples, each of so many steps."""
        deadline, samples = time.perf_counter() + _TURN, [self.time(count)]
        while time.perf_counter() < deadline:
            samples.append(self.time(count))
        return statistics.median(samples)

    def time(self, count: int) -> float:
        """Seconds per step, until the last has ended."""
        start = time.perf_counter()
        for _ in range(count):
            values = next(self.steps)
        float(values[(0,) * values.ndim])
        return (time.perf_counter() - start) / count

    def end(self) -> None:
        self.steps = iter(())
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()


_own_run = cache(_Run)


def _in_worker(method: Callable[..., Any], *arguments: Any) -> Any:
    return method(_own_run(), *arguments)


class _Worker:
    def __init__(self, **environment: str) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        # A pool of compilers would disturb the timings, and is slow to end.
        with patch.dict(os.environ, environment, TORCHINDUCTOR_COMPILE_THREADS="1"):
            self.submit(_Run.end)  # The first request starts the process.

    def submit(self, method: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(_in_worker, method, *arguments)

    def close(self) -> None:
        self._pool.shutdown()


def _take_turns(sides: list[tuple[Score, _Worker]], rounds: int) -> None:
    for _, worker in sides:  # Warm up: step two may still allocate or compile.
        worker.submit(_Run.time, 1).result()
    count = math.ceil(_SHORTEST_SAMPLE / sides[-1][1].submit(_Run.time, 1).result())
    for _ in range(rounds):
        for score, worker in sides:
            score.turns.append(worker.submit(_Run.turn, count).result())
        sides.reverse()
    for score, _ in sides:
        score.seconds = statistics.median(score.turns)


def _measure(case: Case, device: str, workers: Sequence[_Worker], rounds: int) -> CaseResult:
    result, program = blank_result(case), case.program
    assert program is not None
    result.peers.append(Score(case.peers[0].name))
    with failures_go_to(result.ours):
        starts = [worker.submit(_Run.start, program, device) for worker in workers]
        ours, theirs = (start.result().astype(float) for start in starts)
        result.ours.error = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
        result.wrong_elements = 0 if result.ours.error <= program.tolerance else ours.size
        _take_turns(list(zip((result.ours, *result.peers), workers, strict=True)), rounds)
        for worker in workers:
            worker.submit(_Run.end).result()
    return result


def measure_programs(cases: Sequence[Case], device: str, rounds: int) -> Iterator[CaseResult]:
    """An error is the distance from the result that the program has without the hook."""
    with (
        closing(_Worker(LD_PRELOAD=str(HOOK), TILEWISE_PYTHON=sys.executable)) as hooked,
        closing(_Worker(LD_PRELOAD="")) as plain,
    ):
        for case in cases:
            yield _measure(case, device, (hooked, plain), rounds)
