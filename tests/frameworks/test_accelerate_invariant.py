"""Under "invariant", a row's bits depend neither on its batch nor on PyTorch's path."""

from contextlib import contextmanager

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_operands
from support.tensors import assert_equal, normal, on_both, torch

F = torch.nn.functional


@contextmanager
def by_argument():
    with tw.accelerate(precision="invariant") as context:
        yield context


@contextmanager
def by_defaults():
    with tw.defaults(precision="invariant"), tw.accelerate() as context:
        yield context


def with_gaps(x):
    return torch.stack([x, x], 1)[:, 0]


def without_gradient(x, w, bias):
    with torch.inference_mode():
        return F.linear(x, w, bias)


# Each gives `x @ w.T + bias` for 12 rows.
PATHS = {
    "row by row": lambda x, w, bias: torch.stack([F.linear(row, w, bias) for row in x]),
    "batches of one": lambda x, w, bias: torch.cat([F.linear(r[None], w, bias) for r in x]),
    "3-D": lambda x, w, bias: F.linear(x.view(3, 4, -1), w, bias),
    "3-D with gaps": lambda x, w, bias: F.linear(with_gaps(x.view(3, 4, -1)), w, bias),
    "4-D with gaps": lambda x, w, bias: F.linear(with_gaps(x.view(3, 2, 2, -1)), w, bias=bias),
    "by columns": lambda x, w, bias: F.linear(x.T.contiguous().T, w.T.contiguous().T, bias),
    "a bias with gaps": lambda x, w, bias: F.linear(x.view(3, 4, -1), w, with_gaps(bias)),
    "with a gradient": lambda x, w, bias: F.linear(x.clone().requires_grad_(), w, bias).detach(),
    "inference mode": lambda x, w, bias: without_gradient(with_gaps(x.view(3, 4, -1)), w, bias),
    "in place": lambda x, w, bias: bias.repeat(12, 1).addmm_(x, w.T),
    "out": lambda x, w, bias: torch.addmm(bias, x, w.T, out=x.new_empty(0)),
    "einsum": lambda x, w, bias: torch.einsum("mk,nk->mn", x, w) + bias,
    "inner": lambda x, w, bias: torch.inner(x, w) + bias,
}


@on_both
@pytest.mark.parametrize("block", [by_argument, by_defaults])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_every_path_of_a_layer(device, block, dtype):
    x, w, bias = normal((12, 700), (40, 700), (40,), dtype=dtype, device=device)
    expected = tw.matmul(x, w.T, precision="invariant") + bias
    for name, path in {"2-D": F.linear, **PATHS}.items():
        with block() as context:
            actual = path(x, w, bias)
        assert context.calls > 0, name
        assert torch.equal(actual.reshape(12, 40), expected), name


@on_both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_addmv_keeps_the_bits_of_its_matrixs_rows(device, dtype):
    x, w, bias = normal((12, 700), (40, 700), (40,), dtype=dtype, device=device)
    with by_argument():
        actual = torch.stack([torch.addmv(bias, w, row) for row in x])
    assert torch.equal(actual, tw.matmul(w, x.T, precision="invariant").T + bias)


@on_both
def test_autocast_and_the_backward_pass(device):
    x, w, bias = normal((12, 700), (40, 700), (40,), device=device, grad=True)
    (slopes,) = normal((12, 40), dtype=torch.bfloat16, device=device)

    def first_rows(rows):
        with by_argument(), torch.autocast(device, torch.bfloat16):
            result = F.linear(with_gaps(x.view(12, 1, -1)[:rows]), w, bias)[:, 0]
        return result[:1], torch.autograd.grad(result, x, slopes[:rows])[0][:1]

    assert_equal(first_rows(1), first_rows(12))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@on_both
def test_a_compiled_layer(device):
    x, w, bias = normal((12, 700), (40, 700), (40,), dtype=torch.bfloat16, device=device)
    compiled = torch.compile(lambda x: F.linear(x, w, bias), backend="aot_eager", fullgraph=True)
    with by_argument():
        eager = F.linear(x, w, bias)
        assert_equal([compiled(x), compiled(x[:1])], [eager, eager[:1]])


def test_errors_stay_pytorchs():
    x, w, bias = normal((3, 8), (4, 8), (2, 3, 4), dtype=torch.bfloat16)
    with by_argument(), pytest.raises(RuntimeError, match="expand"):
        torch.addmm(bias, x, w.T)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_numpy(dtype):
    a, b = random_operands(9, 700, 5, dtype)
    with tw.accelerate("numpy", precision="invariant") as context:
        results = (a @ b)[3], a[3] @ b, a[3:4].dot(b)[0], np.einsum("k,kn", a[3], b)
    assert context.calls == len(results)
    for result in results:
        assert_same_bits(result, tw.matmul(a, b, precision="invariant")[3])
