"""What a backward pass computes in Python takes the path of its forward pass under `accelerate`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest

import tilewise as tw
from support.tensors import assert_equal, normal, on_both, on_cuda, torch

checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
F = torch.nn.functional

both_modes = pytest.mark.parametrize("reentrant", [False, True])


def layer(x, weight, bias):
    return F.gelu(F.linear(x, weight, bias))


def operands(device):
    return normal((40, 700), (600, 700), (600,), device=device, grad=True)


def reproducible():
    return tw.accelerate(precision="reproducible")


def by_defaults():
    blocks = ExitStack()
    blocks.enter_context(tw.accelerate())
    blocks.enter_context(tw.defaults(precision="reproducible"))
    return blocks


def gradients(function, device, forward=reproducible, backward="after"):
    inputs = operands(device)
    with forward():
        loss = function(*inputs).square().sum()
        if backward == "inside":
            loss.backward()
    if backward == "after":
        loss.backward()
    elif backward == "in another block":
        with tw.accelerate(precision="exact"):  # It would round otherwise, if it took any.
            loss.backward()
    elif backward == "in another thread":
        with ThreadPoolExecutor(1) as pool:
            pool.submit(loss.backward).result()
    return [each.grad for each in inputs]


def checkpointed(function, reentrant):
    return lambda *inputs: checkpoint(function, *inputs, use_reentrant=reentrant)


@on_both
@both_modes
@pytest.mark.parametrize("forward", [reproducible, by_defaults, tw.accelerate, nullcontext])
@pytest.mark.parametrize("backward", ["inside", "after", "in another block", "in another thread"])
def test_a_checkpoint_changes_no_bit(reentrant, forward, backward, device):
    actual = gradients(checkpointed(layer, reentrant), device, forward, backward)
    assert_equal(actual, gradients(layer, device, forward))


@on_both
def test_a_checkpoint_changes_no_rounding_of_a_strided_batch(device):
    def narrow(*inputs):
        x, weight, bias = (each.bfloat16() for each in inputs)
        return layer(x.view(5, 8, -1).transpose(0, 1), weight, bias)

    assert_equal(gradients(checkpointed(narrow, False), device), gradients(narrow, device))


@on_both
def test_the_layer_tells_the_paths_apart(device):
    assert not torch.equal(gradients(layer, device)[0], gradients(layer, device, nullcontext)[0])


@on_both
@both_modes
@pytest.mark.parametrize("inner", [False, True])
def test_checkpoints_nest(reentrant, inner, device):
    nested = checkpointed(checkpointed(layer, inner), reentrant)
    assert_equal(gradients(nested, device), gradients(layer, device))


@on_both
@both_modes
def test_a_block_inside_a_checkpoint_covers_only_its_own_products(reentrant, device):
    def layers(x, weight, bias):
        hidden = layer(x, weight, bias)
        with reproducible():
            return hidden @ weight

    actual = gradients(checkpointed(layers, reentrant), device, nullcontext)
    assert_equal(actual, gradients(layers, device, nullcontext))


@on_cuda
@both_modes
def test_recomputation_keeps_the_tf32_setting_of_the_forward_pass(reentrant, device):
    x, weight = normal((1024, 1024), (1024, 1024), device=device, grad=True)
    products = []

    def function(x):
        products.append(x @ weight)
        return products[-1].sin()

    with tw.accelerate():
        result = checkpoint(function, x, use_reentrant=reentrant)
    torch.set_float32_matmul_precision("high")
    try:
        result.sum().backward()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_equal(products[1], products[0])


class ProductOnlyInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.weight = weight
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ ctx.weight, None


@on_both
def test_a_custom_functions_backward_has_the_precision_of_its_forward(device):
    x, weight = normal((40, 700), (700, 700), device=device)
    leaf = x.clone().requires_grad_()
    with reproducible() as context:
        inside = ProductOnlyInBackward.apply(leaf, weight)
    outside = ProductOnlyInBackward.apply(leaf, weight)
    expected = tw.matmul(x, weight, precision="reproducible")
    assert_equal(torch.autograd.grad(inside, leaf, x)[0], expected)
    assert_equal(torch.autograd.grad(outside, leaf, x)[0], x @ weight)
    assert context.calls == 1


def test_a_backward_that_fails_leaves_no_block_behind():
    x, weight = normal((4, 4), (5, 5), grad=True)
    with reproducible() as context:
        result = ProductOnlyInBackward.apply(x, weight)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        result.sum().backward()
    x @ x
    assert (context.calls, torch.overrides.has_torch_function((x,))) == (0, False)
