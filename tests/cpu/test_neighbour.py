"""The CPU back end shares a process and a machine well."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import tilewise as tw
from support.data import assert_same_bits, random_operands
from support.process import run_python
from tilewise import cpu
from tilewise.core.system import SYSTEM

COUNT = "import tilewise; print(tilewise.get_num_threads())"

# Each operand is one element, repeated: hours of work in little memory.
ENDLESS = """
import os, signal, threading, time
import numpy as np, tilewise as tw

def ones(*shape, dtype="float32"):
    return np.broadcast_to(np.ones(1, dtype), shape)

def next_call_works():
    return (tw.matmul(ones(300, 300), ones(300, 300)) == 300).all()
"""


def run_endless(code):
    return run_python(ENDLESS + "if True:" + code)


def test_the_default_follows_omp_num_threads():
    assert run_python(COUNT, OMP_NUM_THREADS="1") == "1\n"


@pytest.mark.linux
def test_the_default_follows_affinity():
    usable = min(len(os.sched_getaffinity(0)), SYSTEM.processor_quota())
    code = f"{COUNT}; import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {COUNT}"
    assert run_python(code, OMP_NUM_THREADS="999") == f"{usable}\n1\n"


@pytest.mark.linux
def test_the_default_follows_the_quota():
    code = f"import tilewise.core.system.linux as s; s.cgroup_quota = lambda: 1; {COUNT}"
    assert run_python(code, OMP_NUM_THREADS="999") == "1\n"


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, sys.maxsize),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("0::/outside/the/container", {"cpu.max": "1000 100000"}, 1),
        (
            "5:cpuset:/\n4:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, sys.maxsize),
        ("", {}, sys.maxsize),
    ],
)
@pytest.mark.linux
def test_cgroup_quota(tmp_path, cgroup, files, expected):
    from tilewise.core.system.linux import cgroup_quota

    paths = {f"sys/fs/cgroup/{name}": text + "\n" for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota(str(tmp_path)) == expected


@pytest.mark.linux
def test_threadpoolctl_limits_a_plan_that_is_already_cached():
    code = """
    import os, numpy as np, tilewise as tw
    from threadpoolctl import threadpool_limits

    def new_threads():
        before = len(os.listdir("/proc/self/task"))
        tw.matmul(*np.ones((2, 300, 300)))
        return len(os.listdir("/proc/self/task")) - before

    tw.set_num_threads(4)
    with threadpool_limits(1, "openmp"):
        print(tw.get_num_threads(), new_threads())
    print(tw.get_num_threads(), new_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "1 0\n4 3\n"


def test_a_count_that_is_set_inside_a_limit_wins(set_threads):
    with threadpool_limits(1):
        set_threads(3)
        assert tw.get_num_threads() == 3


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error, match="number of threads"):
        tw.set_num_threads(count)


def test_tilewise_isa_caps_the_kernels():
    code = """
    import tilewise.cpu
    try:
        print(tilewise.cpu.description().isa)
    except ValueError as error:
        print(error)
    """
    assert run_python(code, TILEWISE_ISA="portable") == "portable\n"
    assert "TILEWISE_ISA must be one of" in run_python(code, TILEWISE_ISA="sse9")
    foreign = "amx" if "neon" in cpu.available_isas() else "neon"
    assert run_python(code, TILEWISE_ISA=foreign) == "portable\n"


def test_calls_from_many_python_threads(set_threads):
    set_threads(2)
    dtypes = ["float32", "int64", "float16", "complex64"] * 2
    jobs = [random_operands(90, 200, 110, dtype, seed=seed) for seed, dtype in enumerate(dtypes)]
    expected = [tw.matmul(*job) for job in jobs]
    tw.core.caching.forget_plans()
    with ThreadPoolExecutor(8) as pool:
        for index, result in enumerate(pool.map(lambda job: tw.matmul(*job), jobs * 4)):
            assert_same_bits(result, expected[index % len(jobs)])


@pytest.mark.linux
def test_a_forked_child_runs_on_all_threads():
    code = """
    import multiprocessing

    def in_child(_):
        return bool(next_call_works()), len(os.listdir("/proc/self/task"))

    tw.set_num_threads(3)
    assert next_call_works()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(set(pool.map(in_child, range(4))), next_call_works())
    """
    assert run_endless(code) == "{(True, 3)} True\n"


@pytest.mark.parametrize("imports", ["torch, tilewise", "tilewise, torch"])
def test_beside_pytorch(imports):
    pytest.importorskip("torch")
    code = f"""
    import {imports}
    x, before = torch.ones(300, 300), torch.get_num_threads()
    tilewise.set_num_threads(before + 1)
    for _ in range(2):
        assert torch.equal(tilewise.matmul(x, x), x @ x)
    print(torch.get_num_threads() - before, tilewise.get_num_threads() - before)
    """
    assert run_python(code) == "0 1\n"


@pytest.mark.parametrize(
    ("call", "factor"),
    [
        pytest.param(lambda a: tw.matmul(a, np.ones_like(a)), 9, id="matmul"),
        pytest.param(lambda a: tw.sum(a, 0), 9, id="sum"),
        pytest.param(lambda a: tw.sum(a, 0, precision="exact"), 9, id="exact sum"),
        pytest.param(lambda a: tw.vecdot(a, np.ones_like(a)), 9, id="vecdot"),
        pytest.param(lambda a: tw.norm(a, 0), 3, id="norm"),
        pytest.param(lambda a: tw.axpy(2, a, a.copy()), 3, id="axpy"),
    ],
)
def test_another_library_may_flush_subnormals(call, factor, set_threads):
    torch = pytest.importorskip("torch")
    set_threads(1)
    a = np.full((9, 9), 2.0**-140, np.float32)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        result, still_flushing = call(a), not (a * 2).view(np.int32).any()
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(result, np.full_like(result, factor * 2.0**-140))
    assert still_flushing


@pytest.mark.parametrize(
    ("threads", "kernel", "modulus"),
    [(1, None, None), (3, None, None), (1, "naive", None), (3, "tiled", None), (3, None, 97)],
)
def test_ctrl_c_ends_a_long_call(threads, kernel, modulus):
    """The signal comes from a Python thread, so the call has also let go of the GIL."""
    dtype = "int8" if modulus else "float32"
    code = f"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tw.set_num_threads({threads})
    # Either is immune to a loaded machine.
    if hasattr(time, "pthread_getcpuclockid"):
        clock = time.pthread_getcpuclockid(threading.get_ident())
        busy = lambda: time.clock_gettime(clock)
    else:
        busy = lambda: time.process_time() / {threads}
    for a, b in [
        (ones(1000, 10**9, dtype={dtype!r}), ones(10**9, 1000, dtype={dtype!r})),
        (ones(10**13, dtype="int64"), ones(10**13, dtype="int64")),
    ]:
        sent = []
        def interrupt():
            sent.append(busy())
            signal.raise_signal(signal.SIGINT)
        threading.Timer(0.2, interrupt).start()
        try:
            tw.matmul(a, b, kernel={kernel!r}, modulus={modulus})
        except KeyboardInterrupt:
            print(busy() - sent[0] < 0.5, next_call_works())
    """
    assert run_endless(code) == "True True\n" * 2


@pytest.mark.linux
def test_a_signal_handler_may_itself_multiply():
    code = """
    seen = [next_call_works()]
    signal.signal(signal.SIGALRM, lambda *_: seen.append(next_call_works()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    depth = 1 << 10
    while len(seen) < 3:
        seen.clear()
        depth *= 2
        result = tw.matmul(ones(200, depth), np.broadcast_to(np.float32(2), (depth, 200)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(all(seen), (result == 2 * depth).all())
    """
    assert run_endless(code) == "True True\n"


def test_the_interpreter_exits_while_a_daemon_thread_multiplies():
    code = """
    operands = ones(500, 10**9), ones(10**9, 500)
    threading.Thread(target=tw.matmul, args=operands, daemon=True).start()
    time.sleep(0.2)
    print("done")
    """
    assert run_endless(code) == "done\n"


@pytest.mark.linux
def test_a_failed_allocation_is_a_memory_error():
    code = """
    import resource
    tw.set_num_threads(1)
    a, out = ones(1500, 1500, dtype="float16"), np.empty((1500, 1500), "float16")
    tw.explain(tw.matmul, a, a, out=out)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (256 << 10), limits[1]))
    try:
        tw.matmul(a, a, out=out)
    except MemoryError as error:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        print(error, next_call_works())
    """
    assert run_endless(code) == "std::bad_alloc True\n"


@pytest.mark.skipif(len(SYSTEM.allowed_cores()) < 2, reason="needs two cores")
@pytest.mark.linux
def test_a_worker_that_leaves_a_shared_core_keeps_its_affinity():
    code = """
    import os
    import numpy as np, tilewise as tw

    cores = os.sched_getaffinity(0)
    tw.set_num_threads(2)
    a = np.ones((400, 400), "float32")
    for allowed in (cores, {min(cores)}, cores):
        threads = list(map(int, os.listdir("/proc/self/task")))
        for thread in threads:
            os.sched_setaffinity(thread, allowed)
        assert all((tw.matmul(a, a) == 400).all() for _ in range(5))
        print(all(os.sched_getaffinity(thread) == allowed for thread in threads))
    """
    assert run_python(code).split() == ["True"] * 3
