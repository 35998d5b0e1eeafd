"""One thread keeps OpenMP's team, and all other callers share one set of helpers."""

import ctypes
import os

import pytest

from support.process import run_python
from tilewise.core import _native
from tilewise.core.system import SYSTEM

needs_gnu_runtime = pytest.mark.skipif(
    hasattr(ctypes.CDLL(_native.__file__), "kmp_get_stacksize_s"),
    reason="LLVM's workers outlive their team, and keep the process's first affinity",
)

# The team is kept by a thread that stays alive, so the main thread has the helpers.
WITHOUT_THE_TEAM = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, tilewise as tw

def ones(*shape, dtype="float32"):
    return np.broadcast_to(np.ones(1, dtype), shape)

def works(*_):
    return bool((tw.matmul(ones(300, 300), ones(300, 300)) == 300).all())

def thread_count():
    return len(os.listdir("/proc/self/task"))

def helper_count():
    names = (open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task"))
    return sum(name == "tilewise helper\\n" for name in names)

tw.set_num_threads(3)
keeper = ThreadPoolExecutor(1)
assert keeper.submit(works).result()
if True:
"""


def run(code, **variables):
    return run_python(WITHOUT_THE_TEAM + code, OPENBLAS_NUM_THREADS="1", **variables)


@pytest.mark.linux
def test_callers_add_no_teams():
    code = """
    before, everyone = thread_count(), threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: (everyone.wait(), works())[1], range(64)))
        print(thread_count() - before - 8)
    """
    assert 2 <= int(run(code)) <= max(2, len(os.sched_getaffinity(0)) - 1)


def test_the_bits_are_the_teams():
    code = """
    random = np.random.default_rng(0)
    def results():
        return [tw.matmul(a, b).tobytes() + tw.sum(b).tobytes() for a, b in pairs]
    shapes = [(200, 300, 250), (4, 50_000, 4), (1, 900, 900), (700, 9, 700)]
    pairs = [(random.random((m, k), "f"), random.random((k, n), "f")) for m, k, n in shapes]
    expected = keeper.submit(results).result()
    with ThreadPoolExecutor(6) as pool:
        print(results() == expected, all(pool.map(lambda _: results() == expected, range(60))))
    """
    assert run(code) == "True True\n"


def test_ctrl_c_ends_a_call_that_has_helpers():
    code = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    try:
        tw.matmul(ones(1000, 10**9), ones(10**9, 1000))
    except KeyboardInterrupt:
        print(works())
    """
    assert run(code) == "True\n"


def test_a_call_goes_on_while_another_holds_every_helper():
    code = """
    operands = ones(2000, 10**9), ones(10**9, 2000)
    threading.Thread(target=tw.matmul, args=operands, daemon=True).start()
    time.sleep(0.2)
    print(works())
    """
    assert run(code) == "True\n"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.linux
def test_a_forked_child_has_a_team_and_helpers_of_its_own():
    code = """
    assert works()
    if (child := os.fork()) == 0:
        with ThreadPoolExecutor(1) as other:
            right = works() and other.submit(works).result()
            os._exit(thread_count() if right else 0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), works())
    """
    assert run(code) == "6 True\n"


@needs_gnu_runtime
@pytest.mark.linux
def test_the_team_passes_on_when_its_thread_ends():
    code = """
    keeper.shutdown()
    while thread_count() > 1:
        time.sleep(0.01)
    print(works(), thread_count(), helper_count())
    """
    assert run(code) == "True 3 0\n"


@pytest.mark.linux
def test_a_fork_ends_the_helpers_and_the_next_call_has_new_ones():
    code = """
    for _ in range(20):
        while works() and helper_count() < 2:
            pass
        before = thread_count()
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        while thread_count() > before - 2:
            time.sleep(0.001)
    print(helper_count())
    """
    assert run(code) == "0\n"


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_THREAD_LIMIT=1"])
@pytest.mark.linux
def test_openmp_serves_all_callers_if_the_user_has_set_it_up(variable):
    code = "    print(all(works() for _ in range(50)), helper_count())"
    assert run(code, **dict([variable.split("=")])) == "True 0\n"


@pytest.mark.skipif(len(SYSTEM.allowed_cores()) < 2, reason="needs two cores")
@needs_gnu_runtime
@pytest.mark.linux
def test_a_pinned_caller_has_workers_on_its_own_cores():
    code = """
    assert works()
    core, before = min(os.sched_getaffinity(0)), set(os.listdir("/proc/self/task"))
    os.sched_setaffinity(0, {core})
    assert works()
    new = set(os.listdir("/proc/self/task")) - before
    print([os.sched_getaffinity(int(task)) == {core} for task in new])
    """
    assert run(code) == "[True, True]\n"
