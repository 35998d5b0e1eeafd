"""Short of memory or of threads, a call runs on fewer threads or raises MemoryError."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.process import run_python

pytestmark = pytest.mark.linux

# `other_team` is another library's parallel region, on the same OpenMP runtime.
PRELUDE = """
import ctypes, os, resource, time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
import numpy as np, tilewise as tw

openmp = ctypes.CDLL(tw.core._native.__file__)
random = np.random.default_rng(0)
whole, real = random.integers(-9, 9, (300, 300)).astype("f"), random.random((300, 1000), "f")
square = whole @ whole

def promised_bits():
    product = tw.matmul(real, real.T, precision="reproducible")
    return product.tobytes(), tw.sum(real, precision="exact").tobytes()

tw.set_num_threads(1)
with ThreadPoolExecutor(1) as pool:  # Or this thread would keep scratch memory, and need no more.
    bits_of_one_thread = pool.submit(promised_bits).result()
tw.set_num_threads(16)

def works():
    return np.array_equal(tw.matmul(whole, whole), square) and promised_bits() == bits_of_one_thread

def thread_count():
    return len(os.listdir("/proc/self/task"))

def other_team(threads, work=ctypes.CDLL(None).getpid):
    openmp.GOMP_parallel(work, None, threads, 0)

def leave_memory(limit, spare):
    status = dict(line.split()[:2] for line in open("/proc/self/status") if line.startswith("Vm"))
    most = (int(status["VmSize:" if limit == "AS" else "VmData:"]) << 10) + spare
    resource.setrlimit(getattr(resource, "RLIMIT_" + limit), (most, resource.RLIM_INFINITY))

def leave_threads(spare):
    os.environ["MOST_THREADS"] = str(thread_count() + spare)

def lift_limits():
    os.environ.pop("MOST_THREADS", None)
    for limit in resource.RLIMIT_AS, resource.RLIMIT_DATA:
        resource.setrlimit(limit, (resource.RLIM_INFINITY,) * 2)

def fork():
    if os.fork() == 0:
        os._exit(0)
    os.wait()

if True:
"""

LIMITS = ["leave_memory('AS', 40 << 20)", "leave_memory('DATA', 40 << 20)", "leave_threads(3)"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("needs a compiler")
    library = tmp_path_factory.mktemp("preloaded") / "thread_limit.so"
    source = Path(__file__).with_name("thread_limit.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    usual = {"LD_PRELOAD": str(library), "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    return lambda code, **variables: run_python(PRELUDE + code, **usual, **variables)


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("placed", ["false", "true"])
def test_a_call_takes_the_threads_that_there_is_room_for(run, limit, placed):
    code = f"""
    {limit}
    print(works(), thread_count() < 16)
    lift_limits()
    while works() and thread_count() < 16:
        pass
    print(thread_count() >= 16)
    """
    assert run(code, OMP_PROC_BIND=placed) == "True True\nTrue\n"


def test_a_large_product_under_a_cap_still_has_several_threads(run):
    code = """
    a = np.ones((1000, 1000), "float32")
    leave_memory("AS", 100 << 20)
    print((tw.matmul(a, a) == 1000).all(), thread_count() > 1)
    """
    assert run(code) == "True True\n"


def test_a_new_helper_is_not_starved_by_the_trial_for_the_next(run):
    """Some of these caps leave no page beside the trial's stacks."""
    code = """
    out, statuses = np.empty_like(whole), set()
    tw.explain(tw.matmul, whole, whole, out=out)
    for pages in range(48):
        if os.fork() == 0:
            os.environ["SLOW_UNMAP"] = "1"
            leave_memory("AS", (32 << 20) + pages * 4096)
            with suppress(MemoryError):
                tw.matmul(whole, whole, out=out)
            os._exit(0)
        statuses.add(os.wait()[1])
    print(statuses)
    """
    assert run(code) == "{0}\n"


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize(
    "history",
    [
        "works(); fork()",
        "works(); other_team(2)",
        "tw.set_num_threads(2); works(); tw.set_num_threads(16)",
        "works(); tw.set_num_threads(2); works(); tw.set_num_threads(16)",
    ],
)
def test_a_team_that_has_to_grow_again(run, history, limit):
    code = f"""
    {history}
    time.sleep(0.05)  # For dismissed workers to end, and leave no room behind.
    {limit}
    print(works())
    """
    assert run(code) == "True\n"


@pytest.mark.parametrize("limit", ["leave_threads(16)", "leave_threads(31)", LIMITS[0]])
def test_calls_alternate_with_another_librarys_smaller_team(run, limit):
    code = f"""
    other_team(2)
    {limit}
    print(all((other_team(2), tw.matmul(whole, whole))[1][0, 0] == square[0, 0] for _ in range(99)))
    """
    assert run(code) == "True\n"


def test_a_team_that_pytorch_has_shrunk(run):
    pytest.importorskip("torch")
    code = """
    import torch
    assert works()
    torch.set_num_threads(2)
    torch.ones(1 << 20).sum()
    tw.set_num_threads(16)
    os.environ["MOST_THREADS"] = "4"
    print(works())
    """
    assert run(code, OMP_NUM_THREADS="16") == "True\n"


@pytest.mark.parametrize("limit", [*LIMITS[:2], "leave_threads(0)"])
def test_a_caller_that_has_no_team(run, limit):
    code = f"""
    other = ThreadPoolExecutor(1)
    assert works() and other.submit(thread_count).result()
    {limit}
    print(other.submit(works).result())
    """
    assert run(code) == "True\n"


@pytest.mark.parametrize("size", ["1G", " 1000 m ", "1000000"])
def test_stacks_that_do_not_fit(run, size):
    assert run("    leave_memory('AS', 4 << 30); print(works())", OMP_STACKSIZE=size) == "True\n"


@pytest.mark.parametrize(
    "variable", ["OMP_THREAD_LIMIT=3", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"]
)
def test_openmp_gives_fewer_threads_than_the_plan_has(run, variable):
    code = "    print(works(), works(), thread_count() <= max(3, os.cpu_count()))"
    assert run(code, **dict([variable.split("=")])) == "True True True\n"


@pytest.mark.parametrize("levels", ["1", "2"])
def test_a_call_inside_another_librarys_region(run, levels):
    code = """
    results = []
    work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: results.append(works()))
    other_team(2, work)
    leave_threads(0)
    other_team(2, work)
    print(results)
    """
    assert run(code, OMP_MAX_ACTIVE_LEVELS=levels) == f"{[True] * 4}\n"


@pytest.mark.parametrize("limit", ["AS", "DATA"])
@pytest.mark.parametrize("history", ["", "tw.sum(np.ones(1 << 22))", "other_team(16)"])
def test_memory_runs_out_among_the_workers(run, history, limit):
    """With one arena, and its holes filled, malloc has nothing in reserve."""
    code = f"""
    a, out = np.ones((1000, 1000), "float16"), np.empty((1000, 1000), "float16")
    tw.explain(tw.matmul, a, a, out=out)
    {history}
    ballast = []
    leave_memory({limit!r}, 0)
    with suppress(MemoryError):
        while True:
            ballast.append(bytearray(1 << 15))
    lift_limits()
    outcomes = set()
    for spare in [0, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 25, 1 << 27]:
        out[:] = 0
        leave_memory({limit!r}, spare)
        try:
            tw.matmul(a, a, out=out)
            lift_limits()
            outcomes.add(bool((out == 1000).all()))
        except MemoryError:
            lift_limits()
            outcomes.add("MemoryError")
    print(outcomes == {{True, "MemoryError"}} or outcomes, works())
    """
    assert run(code, MALLOC_ARENA_MAX="1", MALLOC_MMAP_THRESHOLD_="65536") == "True True\n"


@pytest.mark.parametrize("caller", ["call()", "ThreadPoolExecutor(1).submit(call).result()"])
@pytest.mark.parametrize("crumbs", [0, 2, 8, 64, 512])
def test_a_threads_first_call_finds_no_memory_at_all(run, caller, crumbs):
    """glibc allocates thread-local data at its first use, and ends the process if it cannot."""
    code = f"""
    libc, out = ctypes.CDLL(None), np.empty_like(whole)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    ThreadPoolExecutor(1).submit(tw.matmul, whole, whole, out=out).result()
    def call():
        out[:] = 0
        spare = [libc.malloc(128) for _ in range({crumbs})]
        leave_memory("AS", 0)
        for size in range(1032, 0, -16):  # malloc keeps a list of free blocks for each.
            while libc.malloc(size):
                pass
        for block in spare:
            libc.free(block)
        try:
            tw.matmul(whole, whole, out=out)
        except MemoryError:
            out[:] = square
        lift_limits()
        return np.array_equal(out, square) and works()
    print({caller})
    """
    assert run(code, MALLOC_ARENA_MAX="1") == "True\n"


@pytest.mark.parametrize(
    ("threads", "spare", "outcome"),
    [(1, 0, "Every result is right"), (2, 4, "Every result is right"), (2, 0, "OMP_NUM_THREADS")],
)
def test_the_benchmark_runs_or_asks_for_fewer_threads(run, threads, spare, outcome):
    code = f"""
    import sys
    from tilewise.bench import libraries
    from tilewise.cli import main
    sys.stderr = sys.stdout
    tw.devices(), libraries.installed("cpu")  # A GPU's driver, for one, starts a thread.
    tw.set_num_threads({threads})
    leave_threads({spare})
    main("bench 200 150 100 --dtype float32 --device cpu --rounds 1".split())
    """
    assert outcome in run(code, OMP_NUM_THREADS=str(threads))


@pytest.mark.parametrize("spare", [0, 1])
def test_the_benchmarks_data_are_the_same_on_fewer_threads(run, spare):
    code = f"""
    from tilewise.bench.libraries import NumPy
    draw = lambda: NumPy().normal(5 << 20, tw.core.dtypes.FLOAT32, 0)
    expected = draw()
    time.sleep(0.05)  # For its threads to end.
    leave_threads({spare})
    print(np.array_equal(draw(), expected), round(float(expected.std()), 2))
    """
    assert run(code) == "True 1.0\n"
