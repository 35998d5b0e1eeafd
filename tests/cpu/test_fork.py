"""Both sides of a fork go on, and a process ends in good order, whatever its threads are doing."""

import os

import pytest

from support.process import run_python

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

PRELUDE = """
import os, signal, threading, time
import numpy as np

def works():
    import tilewise as tw
    tw.set_num_threads(3)
    ones = np.ones((600, 600), "float32")
    return bool(tw.sum(tw.matmul(ones, ones)) == 600**3)

def in_child(check):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if check() else 1)
    return os.waitpid(child, 0)[1] == 0

def for_ever(call):
    def repeat():
        while True:
            call()
    threading.Thread(target=repeat, daemon=True).start()

if True:
"""


def run(code):
    return run_python(PRELUDE + code, OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


@needs_fork
def test_parent_child_and_grandchild_compute():
    code = "    print(works(), in_child(lambda: works() and in_child(works) and works()), works())"
    assert run(code) == "True True True\n"


@needs_fork
def test_a_fork_before_any_call():
    assert run("    import tilewise; print(in_child(works), works())") == "True True\n"


@pytest.mark.parametrize("forker_keeps_the_team", [False, True])
@needs_fork
def test_forks_while_other_threads_are_in_calls(forker_keeps_the_team):
    code = f"""
    import tilewise
    if {forker_keeps_the_team}:
        works()
    started = threading.Semaphore(0)
    for _ in range(2):
        for_ever(lambda: started.release() if works() else os._exit(1))
        started.acquire()
    print(all(in_child(works) and works() for _ in range(10)))
    """
    assert run(code) == "True\n"


@pytest.mark.parametrize("imports", ["torch, tilewise", "tilewise, torch", "torch"])
@needs_fork
def test_a_fork_after_pytorch_has_used_the_team(imports):
    """In the last case, tilewise is first loaded in the child."""
    pytest.importorskip("torch")
    code = f"""
    import {imports}
    torch.set_num_threads(3)
    torch.ones(1 << 20).sum()
    print(in_child(lambda: works() and in_child(works)), works(), int(torch.ones(1 << 20).sum()))
    """
    assert run(code) == f"True True {1 << 20}\n"


@pytest.mark.parametrize("size", [300, 10**9], ids=["short calls", "endless calls"])
@pytest.mark.parametrize("main_keeps_the_team", [False, True])
def test_exit_while_daemon_threads_are_in_calls(main_keeps_the_team, size):
    code = f"""
    import tilewise as tw
    tw.set_num_threads(3)
    if {main_keeps_the_team}:
        works()
    a = np.broadcast_to(np.float32(1), (300, {size}))
    for _ in range(2):
        for_ever(lambda: tw.matmul(a, a.T))
    time.sleep(0.3)
    print("done")
    """
    assert run(code) == "done\n"
