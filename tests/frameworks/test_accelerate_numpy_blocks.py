"""`accelerate("numpy")` as a context: its arguments, nesting, threads, and how it ends."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits
from support.numpy_products import PRODUCTS, assert_same, draw, taken
from support.process import run_python
from tilewise.core import _native_numpy as hooks
from tilewise.frameworks.numpy import accelerator

A = draw("q", 64, 64)


def test_an_error_of_ours_comes_out_with_no_frame_that_holds_freed_memory(monkeypatch):
    monkeypatch.setattr(accelerator, "multiply", lambda *arrays: len(arrays) / 0)
    a = np.ones((2, 3, 4, 4))
    with tw.accelerate("numpy", precision="exact"), pytest.raises(ZeroDivisionError) as e:
        a @ a[:, :1]
    assert len(e.traceback) == 1


def test_ctrl_c_ends_a_product(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setattr(accelerator, "multiply", lambda *_: signal.raise_signal(signal.SIGINT))
    for product in PRODUCTS.values():
        with tw.accelerate("numpy"), pytest.raises(KeyboardInterrupt):
            product(A, A)


def test_numpy_is_as_it_was_after_the_block():
    before = hash(np.dot.__wrapped__)  # Of the address of its C function.
    with pytest.raises(KeyError), tw.accelerate("numpy") as context:
        raise KeyError
    A @ A, A.dot(A)
    assert (context.calls, hooks.get_handler(), hash(np.dot.__wrapped__)) == (0, None, before)


def test_the_innermost_block_applies_and_may_be_entered_again():
    with tw.accelerate("numpy", precision="reproducible") as outer:
        with tw.accelerate("numpy") as inner, inner:
            A @ A, A[0] @ A[0]
        A[0] @ A[0]
    assert (outer.calls, inner.calls) == (1, 1)


def test_it_starts_from_the_defaults():
    with tw.defaults(precision="reproducible"):
        assert taken(lambda: A[0] @ A[0]) == 1
    with tw.defaults(kernel="vendor"):
        assert taken(lambda: A @ A) == 1


@pytest.mark.parametrize("precision", ["full", "exact"])
def test_the_vendors_kernel_stays_numpys(precision):
    floats = (A % 8).astype(np.float16)
    with tw.accelerate("numpy", precision=precision) as context:
        actual = tw.matmul(floats, floats, kernel="vendor")
        assert context.calls == 0
        A @ A
    assert context.calls == 1
    assert_same_bits(actual, tw.matmul(floats, floats, kernel="vendor"))


def test_other_threads_are_covered_but_prefer_their_own_block():
    both_inside, expected = threading.Barrier(2, timeout=60), A @ A

    def in_own_block(count):
        with tw.accelerate("numpy") as own:
            both_inside.wait()
            for _ in range(count):
                A @ A
            both_inside.wait()
        return own.calls

    with tw.accelerate("numpy") as shared, ThreadPoolExecutor(2) as pool:
        for result in pool.map(np.matmul, [A] * 6, [A] * 6):
            assert_same(result, expected)
        assert list(pool.map(in_own_block, [2, 3])) == [2, 3]
    assert shared.calls == 6


def test_python_can_end_while_a_daemon_thread_multiplies():
    run_python("""
        import threading, time, numpy as np, tilewise as tw
        def work(product):
            a = np.ones((200, 200), int)
            with tw.accelerate("numpy"):
                while True:
                    product(a, a)
        for product in (np.matmul, np.dot):
            threading.Thread(target=work, args=[product], daemon=True).start()
        time.sleep(0.2)
    """)


def test_it_needs_no_pytorch():
    run_python("""
        import sys, numpy as np, tilewise as tw
        with tw.accelerate("numpy") as context:
            np.ones((64, 64), int) @ np.ones((64, 64), int)
        assert context.calls == 1 and "torch" not in sys.modules
    """)


def test_both_frameworks_at_once():
    torch = pytest.importorskip("torch")
    tensor = torch.ones(512, 512)
    with tw.accelerate("torch") as alone:
        tensor @ tensor, A @ A
    with tw.accelerate("torch", "numpy", "torch") as both:
        tensor @ tensor, A @ A
    assert (alone.calls, both.calls, hooks.get_handler()) == (1, 2, None)


@pytest.mark.parametrize(
    ("frameworks", "options", "message"),
    [
        (["jax"], {}, "'torch' or 'numpy', not 'jax'"),
        ([np], {}, "'torch' or 'numpy'"),
        (["numpy"], {"precision": "best"}, "precision must be"),
        (["numpy"], {"device": "gpu"}, "device must be"),
        ([], {"device": "cuda"}, "device is for 'numpy'"),
    ],
)
def test_bad_arguments(frameworks, options, message):
    with pytest.raises(ValueError, match=message):
        tw.accelerate(*frameworks, **options)
