"""What `accelerate` takes under "reproducible" and "exact", and how it rounds, is fixed."""

from contextlib import contextmanager, nullcontext
from itertools import product

import pytest

import tilewise as tw
from support.tensors import assert_equal, normal, on_both, torch

F = torch.nn.functional


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *operands):
        return F.linear(*operands)


@on_both
@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
@pytest.mark.parametrize("linear", [F.linear, Linear.apply], ids=["function", "custom"])
@pytest.mark.parametrize("bias_shape", [(), (4,), (2, 4), (2, 1), (3, 1, 4), (1, 1, 4)], ids=str)
def test_linear_without_gradients_rounds_once(mode, linear, bias_shape, device):
    x = torch.tensor([2048, 1], dtype=torch.float16, device=device).repeat(3, 2, 1)
    count = torch.Size(bias_shape).numel()
    strided = (1 + torch.arange(2 * count, device=device)).half()[::2].view(bias_shape)
    batches = [x, x.transpose(0, 1).contiguous().transpose(0, 1)] + [x[0, 0]] * (strided.ndim < 2)
    for batch, bias in product(batches, [strided, strided.contiguous()]):
        with mode(), tw.accelerate(precision="reproducible") as context:
            result = linear(batch, x.new_ones(4, 2), bias)
        assert_equal(result, (2049 + bias.float()).half().expand(*batch.shape[:-1], 4))
        assert context.calls == 1


@contextmanager
def by_argument(precision):
    with tw.accelerate(precision=precision) as context:
        yield context


@contextmanager
def by_defaults(precision):
    with tw.accelerate() as context, tw.defaults(precision=precision):
        yield context


UNLISTED = {
    "cdist": lambda x: torch.cdist(x, x),
    "cov": torch.cov,
    "inner": lambda x: torch.inner(x, x),
    "vdot": lambda x: torch.vdot(x[0], x[1]),
    "TorchScript": lambda x: torch.jit.CompilationUnit("def f(x):\n  return x @ x.t()\n").f(x),
    "nested": lambda x: F.linear(torch.nested.nested_tensor([x]), x)[0],
    "linear of one weight": lambda x: F.linear(x, x[0]),
    "linear with out": lambda x: F.linear(x, x, out=x.new_empty(30, 30)),
    "linear with a larger bias": lambda x: F.linear(x[0], x, x[:1, :30]),
    "a constant under vmap": lambda x: torch.vmap(lambda row: row[0] + x @ x.T)(x),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UNLISTED)
@pytest.mark.parametrize("block", [by_argument, by_defaults])
@pytest.mark.parametrize("precision", ["reproducible", "exact"])
def test_products_inside_other_operators_stay_pytorchs(name, block, precision):
    (x,) = normal((30, 700))
    with block(precision) as context:
        actual = UNLISTED[name](x)
        x.int() @ x.int().T
    assert_equal(actual, UNLISTED[name](x))
    assert context.calls == 1


@pytest.mark.parametrize(("mode", "calls"), [(torch.no_grad, 4), (torch.inference_mode, 2)])
def test_unfused_attention_is_part_of_multihead_attention(mode, calls):
    layer, (x,) = torch.nn.MultiheadAttention(8, 2, dropout=0.5), normal((3, 2, 8))
    with mode(), tw.accelerate(precision="reproducible") as context:
        layer(x, x, x, need_weights=False)
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
    assert context.calls == calls


class IntegerLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.weight = weight
        return (x.int() @ weight).float()

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ ctx.weight.float().T, None


@pytest.mark.parametrize("block", [by_argument, by_defaults])
def test_an_exact_layer_may_have_a_float_gradient(block):
    x = torch.ones(2, 3, requires_grad=True)
    with block("exact") as context:
        IntegerLayer.apply(x, torch.ones(3, 4, dtype=torch.int32)).sum().backward()
    assert_equal(x.grad, torch.full((2, 3), 4.0))
    assert context.calls == 1
