"""Which `accelerate` block and which precision apply to a product of PyTorch's."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import pytest

import tilewise as tw
from support.gpu_methods import forced
from support.tensors import assert_equal, normal, on_both, on_cuda, tensors, torch, with_gradients

MM = (3, 4), (4, 5)


def long_operands(device):
    """Their product's bits tell the precisions apart."""
    return normal((512, 1024), (1024, 1024), device=device)


@on_both
def test_a_later_backward_pass_inherits_the_precision(device):
    a, b = long_operands(device)
    expected = tw.matmul(a, b.T, precision="reproducible")
    assert not torch.equal(expected, tw.matmul(a, b.T))
    leaf = a.clone().requires_grad_()
    with tw.accelerate(precision="reproducible") as context:
        result = leaf @ b
    (gradient,) = torch.autograd.grad(result, leaf, leaf, create_graph=True)
    assert_equal(gradient, expected)
    second = torch.autograd.grad(gradient, leaf, a)[0]
    assert_equal([result, second], [tw.matmul(a, b, precision="reproducible")] * 2)
    assert context.calls == 3


@pytest.fixture
def split():
    """Of the methods for float32, only this one is faster with fewer bits."""
    with forced("tensor"):
        yield


@on_cuda
@pytest.mark.parametrize(
    "allow",
    [
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('high')",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.fp32_precision = 'tf32'",
    ],
)
def test_the_tf32_setting_is_followed_unless_a_precision_is_named(allow, device, split):
    a, b = long_operands(device)
    full, fast = tw.matmul(a, b), tw.matmul(a, b, precision="fast")
    assert not torch.equal(full, fast)
    try:
        with tw.accelerate():
            assert_equal(a @ b, full)
            exec(allow)
            assert_equal(a @ b, fast)
        with tw.accelerate(precision="full"):
            assert_equal(a @ b, full)
    finally:
        torch.set_float32_matmul_precision("highest")
        for level in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
            level.fp32_precision = "none"


@pytest.mark.parametrize("allowed", [False, True])
def test_the_tf32_setting_of_an_older_pytorch_is_read(allowed, monkeypatch):
    from tilewise.frameworks.torch import state

    monkeypatch.delattr(torch._C, "_get_fp32_precision_getter", raising=False)
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(allow_tf32=allowed))
    assert state.allows_tf32 is allowed


def test_precisions_that_are_refused():
    with pytest.raises(ValueError, match="precision must be"):
        tw.accelerate(precision="best")
    with tw.accelerate(precision="exact"), pytest.raises(RuntimeError, match="go with a bias"):
        torch.addmm(*[torch.eye(2)] * 3)


def test_the_vendors_kernel_may_be_the_default():
    a, b = tensors(*MM, grad=True)
    with tw.defaults(kernel="vendor"), tw.accelerate() as context:
        actual = with_gradients(torch.mm, a, b)
    assert_equal(actual, with_gradients(torch.mm, a, b))
    assert context.calls == 3


def test_a_backward_pass_in_the_block_is_left_if_its_forward_pass_was_outside():
    a, b = tensors(*MM, grad=True)
    result = (a @ b).sum()
    with tw.accelerate(precision="exact") as context:
        result.backward()
    assert context.calls == 0


def test_blocks_nest_and_follow_the_defaults():
    a, b = long_operands("cpu")
    full, reproducible = tw.matmul(a, b), tw.matmul(a, b, precision="reproducible")
    with tw.accelerate() as outer:
        with tw.accelerate(precision="reproducible") as inner:
            assert_equal([a @ b, a.mm(mat2=b), tw.matmul(a, b)], [reproducible, reproducible, full])
        assert_equal(a @ b, full)
        with tw.defaults(precision="reproducible"):
            assert_equal(a @ b, reproducible)
    a @ b
    assert (outer.calls, inner.calls) == (2, 2)


@on_both
def test_a_failed_backward_pass_leaves_nothing_behind(device):
    a, b = tensors(*MM, device=device, grad=True)
    changed = b + 0
    with tw.accelerate() as context:
        result = a @ changed
    changed.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
    with_gradients(torch.mm, a, b)
    assert context.calls == 1


def test_each_thread_has_its_own_block():
    together = Barrier(2, timeout=60)

    def work(count):
        with tw.accelerate() as context:
            together.wait()
            for _ in range(count):
                with_gradients(torch.mm, *tensors(*MM, grad=True))
        return context.calls

    with tw.accelerate() as outer, ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [20, 30])) == [60, 90]
        pool.submit(torch.mm, *tensors(*MM)).result()
    assert outer.calls == 0
