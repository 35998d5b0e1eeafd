"""Measure cases on one device: check first, then let the contestants take turns."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewise.bench.cases import Case, Peer, Work
from tilewise.bench.clocks import Clock, GpuClock, HostClock, IssueClock
from tilewise.bench.data import make_operands
from tilewise.bench.libraries import GpuLibrary, Library
from tilewise.bench.oracles import Oracle, make_oracle
from tilewise.bench.peers import Call, our_call, peer_call
from tilewise.bench.results import CaseResult, Score, describe_failure
from tilewise.dtypes import Kind

_SLOW_CALL = 0.4  # Seconds. A peer on the CPU that takes longer needs no second call.
_SECONDS_PER_ROUND = 0.12  # A slower peer sits some rounds out.
_LONGEST_WHOLE, _SHORTEST_PART = 0.4, 0.06  # Seconds, where a peer's product may be shortened.


@dataclass
class _Entry:
    score: Score
    call: Call


@contextmanager
def _failures_go_to(score: Score) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:  # Whatever one contestant raises, the others go on.
        score.failure = describe_failure(error)


def _timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def blank_result(case: Case) -> CaseResult:
    integer = case.work.result_type.kind <= Kind.INTEGER
    return CaseResult(str(case), case.unit, integer, Score("tilewise"))


class Arena:
    """A device with its libraries, of which the first holds the data."""

    def __init__(self, device: str, libraries: Sequence[Library], rounds: int | None) -> None:
        self.home = libraries[0]
        self.libraries = {library.name: library for library in libraries} | {"tilewise": self.home}
        self.clock: Clock = HostClock()
        self.transfers_to = None
        if device != "cpu" and isinstance(self.home, GpuLibrary):
            self.clock = GpuClock(self.home)
        elif device != "cpu":
            self.transfers_to = device
        self._rounds = rounds or self.clock.rounds

    def check(self, result: CaseResult, oracle: Oracle, value: Any) -> None:
        value = self.home.adopt(value)
        if tuple(value.shape) != oracle.shape:
            result.wrong_elements = math.prod(oracle.shape)
        else:
            result.wrong_elements = oracle.count_wrong(value)
            result.ours.error = oracle.error(value)

    def _shortened(self, peer: Peer, work: Work, a: Any, b: Any) -> tuple[Call, float]:
        """The peer's call on as many rows as it can do in a moment, and their share of all."""
        library, rows = self.libraries[peer.library], 4
        while rows < len(a):
            call = peer_call(peer, library, work, (a[:rows], b))
            limit = max(_SHORTEST_PART, _LONGEST_WHOLE * rows / len(a))
            # The second try tells a slow product from a slow start.
            if all(_timed(call)[1] > limit for _ in range(2)):
                return call, rows / len(a)
            rows *= 2
        return peer_call(peer, library, work, (a, b)), 1

    def _enter_peer(
        self, peer: Peer, case: Case, operands: tuple[Any, ...], oracle: Oracle, score: Score
    ) -> _Entry:
        work = case.work if peer.substitute is None else peer.substitute(case.work)
        on_host = isinstance(self.clock, HostClock)
        if case.may_shorten and on_host:
            call, score.share_timed = self._shortened(peer, work, *operands)
        else:
            call = peer_call(peer, self.libraries[peer.library], work, operands)
        value, seconds = _timed(call)
        if on_host and seconds > _SLOW_CALL and peer.library == "NumPy":  # It has no warm-up.
            score.turns.append(seconds / score.share_timed)
        if work == case.work and score.share_timed == 1 and not work.in_place:
            score.error = oracle.error(self.home.adopt(value))
        return _Entry(score, call)

    def _enter(self, case: Case, result: CaseResult) -> list[_Entry]:
        """Make each contestant's first call, which compiles what it needs, and check it."""
        with _failures_go_to(result.ours):
            operands = make_operands(self.home, case.work)
            oracle = make_oracle(self.home, case.work, operands)
            entries = [_Entry(result.ours, our_call(case.work, operands, self.transfers_to))]
            self.check(result, oracle, entries[0].call())
        if result.ours.failure:
            return []
        for peer in (*case.peers, *case.others):
            if peer.library in self.libraries:
                result.peers.append(score := Score(peer.name))
                with _failures_go_to(score):
                    entries.append(self._enter_peer(peer, case, operands, oracle, score))
        return entries

    def _wants_turn(self, score: Score) -> bool:
        spent = sum(score.turns) * score.share_timed
        has_time = score.name == "tilewise" or spent < self._rounds * _SECONDS_PER_ROUND
        return has_time and not score.failure

    def _take_turns(self, entries: list[_Entry], clock: Clock, brief: bool) -> None:
        """Another contestant opens each round, so that none always gets the cool machine."""
        names = list(dict.fromkeys(entry.score.name for entry in entries))
        for _ in range(self._rounds):
            for name in names:
                due = [e for e in entries if e.score.name == name and self._wants_turn(e.score)]
                for position, entry in enumerate(due):
                    with _failures_go_to(entry.score):
                        if position == 0:
                            clock.settle()
                        seconds = clock.turn(entry.call, brief)
                        entry.score.turns.append(seconds / entry.score.share_timed)
            names = names[1:] + names[:1]

    def measure(self, cases: Sequence[Case]) -> list[CaseResult]:
        """Several cases share their pauses, and take brief turns."""
        results = [blank_result(case) for case in cases]
        entries = [e for pair in zip(cases, results, strict=True) for e in self._enter(*pair)]
        counts_issuing = cases[0].unit == "call" and isinstance(self.clock, GpuClock)
        clock = IssueClock(self.clock) if counts_issuing else self.clock
        self._take_turns(entries, clock, brief=len(cases) > 1)
        for entry in entries:
            if not entry.score.failure:
                entry.score.seconds = statistics.median(entry.score.turns)
        return results
