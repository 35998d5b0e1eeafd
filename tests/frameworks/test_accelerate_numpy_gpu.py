"""`accelerate("numpy", device="cuda")`, also where the GPU is missing or fails."""

import numpy as np
import pytest

import tilewise as tw
from support.numpy_products import PRODUCTS, assert_same, draw
from support.process import run_python
from tilewise.frameworks.numpy import accelerator


def test_a_missing_gpu_is_an_error():
    with pytest.raises(tw.DeviceError):
        tw.accelerate("numpy", device="cuda:99")


@pytest.mark.parametrize(("code", "calls"), [("q", 1), ("f", 0)])
def test_a_gpu_that_fails_leaves_the_product_to_the_cpu(code, calls, monkeypatch):
    monkeypatch.setattr(accelerator, "gpu_pays", lambda *_: True)
    a, context = np.ones((420, 420), code), accelerator.Accelerator(tw.matmul, None, 99)
    with context, pytest.warns(RuntimeWarning, match="GPU"):
        result = a @ a
    assert context.calls == calls
    assert_same(result, 420 * a)


def test_invariant_floats_never_change_their_device():
    """Neither for a small batch, nor because the GPU fails."""
    a = np.ones((2, 8), "f")
    with accelerator.Accelerator(tw.matmul, "invariant", 99):
        assert_same(a.astype("q") @ a.T.astype("q"), np.full((2, 2), 8, "q"))
        with pytest.raises(tw.DeviceError):
            a @ a.T


@pytest.mark.gpu
def test_an_invariant_row_has_the_bits_of_the_gpu():
    a, b = (draw("d", *shape).astype("e") for shape in ((3, 200), (200, 40)))
    with tw.accelerate("numpy", precision="invariant", device="cuda") as context:
        row = a[1] @ b
    assert context.calls == 1
    assert row.tobytes() == tw.matmul(a, b, precision="invariant", device="cuda")[1].tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("code", "lefD")
def test_large_products_of_every_type_go_to_the_gpu(code, set_threads, monkeypatch):
    def multiply(*arguments, real=accelerator.multiply):
        devices.append(arguments[-1])
        real(*arguments)

    devices = []
    monkeypatch.setattr(accelerator, "multiply", multiply)
    set_threads(1)
    a, b = (draw("D" if code == "D" else "d", *shape) for shape in ((900, 800), (800, 1000)))
    expected, a, b = (each.astype(code) for each in (a @ b, a, b))
    with tw.accelerate("numpy", device="cuda"):
        for name in ("@", "dot", "einsum"):
            assert_same(PRODUCTS[name](a, b), expected)
        assert_same(a @ b[:, 0], expected[:, 0].copy())
    assert devices == ["cuda:0"] * 3 + [None] * (code in "le")


@pytest.mark.gpu
def test_a_forked_child_that_cannot_use_the_gpu_multiplies_on_the_cpu():
    code = """
        import os, warnings, numpy as np, tilewise as tw
        a = np.ones((2048, 2048), "float32")
        with tw.accelerate("numpy", device="cuda") as context:
            a @ a
            if os.fork():
                raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
            with warnings.catch_warnings(record=True, action="always") as caught:
                print((a @ a == 2048).all(), context.calls, caught[0].category.__name__)
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["True", "1", "RuntimeWarning"]
