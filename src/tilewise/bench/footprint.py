"""The memory that a product takes beyond its operands and its result."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tilewise
from tilewise.bench.cases import Case
from tilewise.bench.data import make_operands
from tilewise.bench.libraries import NumPy
from tilewise.bench.measure import Arena, blank_result
from tilewise.bench.oracles import make_oracle
from tilewise.bench.results import CaseResult, describe_failure
from tilewise.core.system import require_linux


def _resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def _measure_here(case: Case, threads: int) -> CaseResult:
    tilewise.set_num_threads(threads)
    arena, result = Arena("cpu", [NumPy()], None), blank_result(case)
    a, b = make_operands(arena.home, case.work)
    out = np.ones((len(a), b.shape[1]), arena.home.own_type(case.work.result_type))
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = _resident_bytes("VmRSS")
    tilewise.matmul(a, b, out=out)
    result.extra_bytes = max(_resident_bytes("VmHWM") - before, 0)
    arena.check(result, make_oracle(arena.home, case.work, (a, b)), out)
    return result


def measure_footprint(case: Case) -> CaseResult:
    """In a fresh process, where no earlier call has left buffers to be used again."""
    try:
        require_linux("this measure of memory")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_measure_here, case, tilewise.get_num_threads()).result()
    except Exception as error:
        result = blank_result(case)
        result.ours.failure = describe_failure(error)
        return result
