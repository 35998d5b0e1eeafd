"""Measure cases on one device: check first, then let the contestants take turns."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tilewise import Quantized
from tilewise.api.vendor import VENDOR
from tilewise.bench.cases import Case, Peer
from tilewise.bench.clocks import Clock, GpuClock, HostClock, IssueClock
from tilewise.bench.data import make_operands
from tilewise.bench.libraries import GpuLibrary, Library
from tilewise.bench.oracles import Oracle, make_oracle
from tilewise.bench.peers import Call, our_block, our_call, peer_call
from tilewise.bench.results import CaseResult, Score, describe_failure
from tilewise.core.dtypes import Kind

_SLOW_CALL = 0.4  # Seconds. A peer on the CPU that takes longer needs no second call.
_SECONDS_PER_ROUND = 0.12  # A slower peer or rung sits some rounds out.
_LONGEST_WHOLE, _SHORTEST_PART = 0.4, 0.06  # Seconds, where a product may be shortened.
_FEWEST_OWN_ROWS = 64  # A whole tile, and work for every thread.


@dataclass
class Entry:
    score: Score
    call: Call
    may_sit_out: bool = True
    block: AbstractContextManager[Any] = field(default_factory=nullcontext)
    """It is open for a whole turn."""


@contextmanager
def failures_go_to(score: Score) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:  # Whatever one contestant raises, the others go on.
        score.failure = describe_failure(error)


def _timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _rows_to_time(call_on: Callable[[int], Call], total: int, rows: int) -> int:
    """As many rows of a product as a contestant can do in a moment, starting from these few."""
    while rows < total:
        call, limit = call_on(rows), max(_SHORTEST_PART, _LONGEST_WHOLE * rows / total)
        # The second try tells a slow product from a slow start.
        if all(_timed(call)[1] > limit for _ in range(2)):
            return rows
        rows *= 2
    return total


def blank_result(case: Case) -> CaseResult:
    integer = case.work.result_type.kind <= Kind.INTEGER
    return CaseResult(str(case), case.unit, integer, Score("tilewise"), kernel=case.work.kernel)


class Arena:
    """A device with its libraries, of which the first holds the data."""

    def __init__(self, device: str, libraries: Sequence[Library], rounds: int | None) -> None:
        self.home = libraries[0]
        self.libraries = {library.name: library for library in libraries} | {"tilewise": self.home}
        self.device = device
        self.clock = self._make_clock()
        self.rounds = rounds or self.clock.rounds

    def _make_clock(self) -> Clock:
        on_gpu = self.device != "cpu" and isinstance(self.home, GpuLibrary)
        return GpuClock(cast(GpuLibrary, self.home)) if on_gpu else HostClock()

    def _hand_out(self, operand: Any) -> Any:
        """An array of the first library, as the contestants get it."""
        return operand

    def _take_back(self, value: Any) -> Any:
        value = value.dequantize() if isinstance(value, Quantized) else value
        on_host = isinstance(value, np.ndarray)  # As Thrust's sum is.
        return self.home.from_host(value) if on_host else self.home.adopt(value)

    def _our_entries(self, case: Case, operands: Sequence[Any], result: CaseResult) -> list[Entry]:
        """Our contestants in a case. The first is the whole call."""
        work = case.work
        return [Entry(result.ours, our_call(work, operands), bool(work.kernel), our_block(work))]

    def check(self, result: CaseResult, oracle: Oracle, value: Any) -> None:
        value = self._take_back(value)
        if tuple(value.shape) != oracle.shape:
            result.wrong_elements = math.prod(oracle.shape)
            return
        result.ours.error = oracle.error(value)
        if result.kernel != VENDOR or result.integer:  # Our bounds are not the vendor's.
            result.wrong_elements = oracle.count_wrong(value)

    def _enter_peer(
        self, peer: Peer, case: Case, operands: tuple[Any, ...], oracle: Oracle, score: Score
    ) -> Entry:
        work = case.work if peer.substitute is None else peer.substitute(case.work)
        on_host = isinstance(self.clock, HostClock)
        library = self.libraries[peer.library]
        if case.may_shorten and on_host and peer.function is None:
            a, b = operands
            rows = _rows_to_time(lambda n: peer_call(peer, library, work, (a[:n], b)), len(a), 4)
            operands, score.share_timed = (a[:rows], b), rows / len(a)
        call = peer_call(peer, library, work, operands)
        value, seconds = _timed(call)
        # NumPy needs no warm-up, so this slow first call counts as a turn.
        if on_host and seconds > _SLOW_CALL and peer.library == "NumPy":
            score.turns.append(seconds / score.share_timed)
        if work == case.work and score.share_timed == 1 and peer.gives_array and not work.in_place:
            score.error = oracle.error(self._take_back(value))
        block = our_block(work) if peer.library == "tilewise" else nullcontext()
        return Entry(score, call, block=block)

    def _enter_ours(
        self, case: Case, operands: tuple[Any, ...], oracle: Oracle, result: CaseResult
    ) -> list[Entry]:
        work, score = case.work, result.ours
        if case.slow_kernel:
            a, b = operands
            rows = _rows_to_time(lambda n: our_call(work, (a[:n], b)), len(a), _FEWEST_OWN_ROWS)
            operands, score.share_timed = (a[:rows], b), rows / len(a)
            oracle = make_oracle(self.home, work, operands)
        entries = self._our_entries(case, operands, result)
        with entries[0].block:
            value = entries[0].call()
        self.check(result, oracle, value)
        return entries

    def enter(self, case: Case, result: CaseResult) -> list[Entry]:
        """Make each contestant's first call, which compiles what it needs, and check it."""
        with failures_go_to(result.ours):
            operands = make_operands(self.home, case.work)
            oracle = make_oracle(self.home, case.work, operands)
            operands = tuple(map(self._hand_out, operands))
            entries = self._enter_ours(case, operands, oracle, result)
        if result.ours.failure:
            return []
        for peer in (*case.peers, *case.others):
            if peer.library in self.libraries:
                result.peers.append(score := Score(peer.name))
                with failures_go_to(score):
                    entries.append(self._enter_peer(peer, case, operands, oracle, score))
        return entries

    def _wants_turn(self, entry: Entry) -> bool:
        score = entry.score
        spent = sum(score.turns) * score.share_timed
        has_time = not entry.may_sit_out or spent < self.rounds * _SECONDS_PER_ROUND
        return has_time and not score.failure

    def _take_turns(self, entries: list[Entry], clock: Clock, brief: bool) -> None:
        """Another contestant opens each round, so that none always gets the cool machine."""
        names = list(dict.fromkeys(entry.score.name for entry in entries))
        for _ in range(self.rounds):
            for name in names:
                due = [e for e in entries if e.score.name == name and self._wants_turn(e)]
                for position, entry in enumerate(due):
                    with failures_go_to(entry.score), entry.block:
                        if position == 0:
                            clock.settle()
                        seconds = clock.turn(entry.call, brief)
                        entry.score.turns.append(seconds / entry.score.share_timed)
            names = names[1:] + names[:1]

    def measure(self, cases: Sequence[Case]) -> list[CaseResult]:
        """Several cases share their pauses, and take brief turns."""
        results = [blank_result(case) for case in cases]
        entries = [e for pair in zip(cases, results, strict=True) for e in self.enter(*pair)]
        counts_issuing = cases[0].unit == "call" and isinstance(self.clock, GpuClock)
        clock = IssueClock(self.clock) if counts_issuing else self.clock
        self._take_turns(entries, clock, brief=len(cases) > 1)
        for entry in entries:
            if not entry.score.failure:
                entry.score.seconds = statistics.median(entry.score.turns)
        return results
