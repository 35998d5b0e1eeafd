"""Take a device through its rows."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

import tilewise
from tilewise import gpu
from tilewise.api.devices import Device
from tilewise.api.vendor import VENDOR
from tilewise.bench import host, libraries
from tilewise.bench.after_threads import measure_after_threads
from tilewise.bench.cases import Case, Row
from tilewise.bench.clocks import GpuClock
from tilewise.bench.codes import json_name
from tilewise.bench.footprint import measure_footprint
from tilewise.bench.judge import judge_case, judge_row
from tilewise.bench.measure import Arena, blank_result
from tilewise.bench.new_shapes import measure_new_shapes
from tilewise.bench.peers import FLINT, NUMPY, PYTORCH_SCALED
from tilewise.bench.programs import measure_programs
from tilewise.bench.results import CaseResult, DeviceResult, Report, RowResult
from tilewise.bench.rotations import measure_rotations
from tilewise.bench.transfers import HostArena
from tilewise.core import platforms


class Runner:
    """`result` describes the device at once, and gains a row with each step of `run`."""

    def __init__(self, device: Device, rows: Sequence[Row], rounds: int | None) -> None:
        self._device, self._rounds = device, rounds
        found = libraries.installed(device.name)
        if device.name == "cpu":
            host.check_room(device.processors)
        self._has_framework = device.name == "cpu" or isinstance(found[0], libraries.GpuLibrary)
        self._arena = Arena(device.name, found, rounds)
        self._host_arena = HostArena(device.name, found, rounds)
        versions = {"tilewise": tilewise.__version__}
        versions |= {library.name: str(library.xp.__version__) for library in found}
        self.result = DeviceResult(
            device.name, device.model, device.tier, device.processors, versions
        )
        rows = [replace(row, cases=list(filter(self._applies, row.cases))) for row in rows]
        self.rows = [row for row in rows if row.cases]
        self._add_notes([json_name(row.name) for row in rows if not row.cases])
        self.result.memory_rates = self._memory_rates()

    def _memory_rates(self) -> dict[str, float]:
        """They are measured only if a floor depends on them."""
        cases, clock = [case for row in self.rows for case in row.cases], self._arena.clock
        if self._device.name == "cpu" and any(case.unit == "B" and case.floor for case in cases):
            return host.memory_rates(self._device.processors)
        if isinstance(clock, GpuClock) and any(case.copy_floor for case in cases):
            return {"copy": clock.copy_rate()}
        return {}

    def _applies(self, case: Case) -> bool:
        if not self._has_framework and (NUMPY not in case.peers or case.work.kernel == VENDOR):
            return False  # The GPU's floors are ratios to a framework.
        if case.work.chunks is not None and find_spec("dask") is None:
            return False
        if FLINT in case.peers and find_spec("flint") is None:
            return False
        if (
            case.work.by_pointers or PYTORCH_SCALED in case.peers
        ) and self._arena.home.name != "PyTorch":
            return False
        if case.program and case.program.library not in self._arena.libraries:
            return False
        if case.program and platforms.current() is not platforms.CUDA:
            return False  # It needs the cuBLAS hook.
        has_threads = (case.threads or 1) <= self._device.processors
        return has_threads and (case.tiers is None or self._device.tier in case.tiers)

    def _add_notes(self, skipped: list[str]) -> None:
        notes = self.result.notes
        if skipped:
            notes.append(f"Rows that do not apply here: {', '.join(skipped)}.")
        if not self._has_framework:
            notes.append(
                "Neither PyTorch nor CuPy works on this GPU. The operands are NumPy arrays, "
                "so times include transfers, and NumPy runs on the CPU."
            )
        if self._device.name == "cpu" and not host.can_limit_blas():
            notes.append("NumPy picks its own thread count; install tilewise[bench] to match ours.")

    def _measure(self, row: Row, cases: Sequence[Case]) -> list[CaseResult]:
        if row.kind == "memory":
            return [measure_footprint(case) for case in cases]
        if row.kind == "programs":
            return list(measure_programs(cases, self._device.name, self._arena.rounds))
        threads = cases[0].threads or self._device.processors
        on_cpu = self._device.name == "cpu"
        with host.thread_count(threads) if on_cpu else gpu.capped(cases[0].tier_cap):
            if row.after_threads:
                return measure_after_threads(self._arena, cases, row.after_threads)
            if shapes := cases[0].new_shapes:
                return [measure_new_shapes(self._arena, case, shapes) for case in cases]
            if cases[0].rotations:
                return [measure_rotations(self._arena, case) for case in cases]
            travels = cases[0].from_host or not self._has_framework
            return (self._host_arena if travels else self._arena).measure(cases)

    def _run_row(self, row: Row, starting: Callable[[str, int], None]) -> RowResult:
        results = []
        for cases in row.groups:
            starting(f"{row.name} {cases[0] if len(cases) == 1 else row.title}", len(cases))
            results += self._measure(row, cases)
        for case, result in zip(row.cases, results, strict=True):
            judge_case(case, result, self.result)
        return judge_row(row, results)

    def _device_is_lost(self) -> bool:
        """After a fault in any kernel, CUDA refuses all further work in the same process."""
        try:
            self._arena.clock.settle()
        except Exception:
            return True
        return False

    def _run_in_new_process(self, rows: Sequence[Row]) -> list[RowResult]:
        command = [sys.executable, "-m", "tilewise", "bench", "--json"]
        command += ["--device", self._device.name, "--only", ",".join(row.name for row in rows)]
        command += ["--rounds", str(self._rounds)] if self._rounds else []
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if child.stdout:
            return Report.from_json(child.stdout).devices[0].rows
        return [judge_row(row, [blank_result(case) for case in row.cases]) for row in rows]

    def run(self, starting: Callable[[str, int], None]) -> Iterator[RowResult]:
        """`starting` is told the label and the number of the cases that come next."""
        for position, row in enumerate(self.rows):
            in_suite = row.name != self._device.name  # Only those can be asked for by name.
            lost = position > 0 and in_suite and self._device_is_lost()
            if lost:
                results = self._run_in_new_process(self.rows[position:])
            else:
                results = [self._run_row(row, starting)]
            for result in results:
                self.result.rows.append(result)
                yield result
            if lost:
                return
