"""Cases whose operands are NumPy arrays, so that each call takes them to a GPU and back."""

from collections.abc import Sequence
from typing import Any

import tilewise
from tilewise.bench.cases import Case
from tilewise.bench.clocks import Clock, HostClock
from tilewise.bench.libraries import Library, NumPy
from tilewise.bench.measure import Arena, Entry
from tilewise.bench.peers import Call, called_by_name, our_block, our_call
from tilewise.bench.results import PARTS, CaseResult, Score
from tilewise.gpu import runtime
from tilewise.ops import backends


class HostArena(Arena):
    """All times are wall times. A framework on the GPU, if there is one, draws and checks."""

    def __init__(self, device: str, libraries: Sequence[Library], rounds: int | None) -> None:
        super().__init__(device, [*libraries, NumPy()], rounds)

    def _make_clock(self) -> Clock:
        return HostClock()

    def _hand_out(self, operand: Any) -> Any:
        return self.home.to_host(operand)

    def _take_back(self, value: Any) -> Any:
        return self.home.from_host(value)

    def _finished(self, call: Call) -> Call:
        def finished() -> None:
            call()
            runtime.driver().finish(backends.parse_device(self.device, ()), 0)

        return finished

    def _parts(self, case: Case, operands: Sequence[Any]) -> list[Call]:
        def upload() -> list[Any]:
            return [tilewise.to_device(operand, self.device) for operand in operands]

        compute = our_call(called_by_name(case.work), upload())
        value = compute()
        return [self._finished(upload), self._finished(compute), lambda: tilewise.to_host(value)]

    def _our_entries(self, case: Case, operands: Sequence[Any], result: CaseResult) -> list[Entry]:
        whole, block = our_call(case.work, operands, self.device), our_block(case.work, self.device)
        entries = [Entry(result.ours, whole, bool(case.work.kernel), block)]
        try:
            calls = self._parts(case, operands)
        except MemoryError:  # The whole call works in panels, and needs no room for the arrays.
            result.parts = [Score("kernel", failure="the card cannot hold the whole arrays")]
            return entries
        result.parts = list(map(Score, PARTS))
        return [*entries, *map(Entry, result.parts, calls)]
