"""`mean` and `var` under autograd, torch.func and torch.compile."""

from functools import partial

import pytest

import tilewise as tw
from support.tensors import normal, on_both, torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def nanvar(x, axis):
    deviations = (x - x.detach().nanmean(axis, keepdim=True)).where(~x.isnan(), 0)
    count = (~x.isnan()).sum(axis)
    return (deviations.square().sum(axis) - deviations.sum(axis).square() / count) / (count - 1)


CASES = {
    "mean": (partial(tw.mean, axis=(0, 2)), partial(torch.mean, dim=(0, 2))),
    "whole": (tw.var, partial(torch.var, correction=0)),
    "var": (
        partial(tw.var, axis=1, correction=1.5, keepdims=True),
        partial(torch.var, dim=1, correction=1.5, keepdim=True),
    ),
    "nanmean": (partial(tw.mean, axis=-1, skip_nan=True), partial(torch.nanmean, dim=-1)),
    "nanvar": (partial(tw.var, axis=-1, correction=1, skip_nan=True), partial(nanvar, axis=-1)),
}


def operand(case, device, dtype=torch.float64):
    (x,) = normal((2, 3, 4), dtype=dtype, device=device)
    if case.startswith("nan"):
        x[0, 1, 0] = x[1, 2, 3] = torch.nan
    return x


@on_both
@pytest.mark.parametrize("case", CASES)
def test_every_transform(case, device):
    x = operand(case, device)
    for transform in (
        lambda f: f,
        torch.func.jacrev,
        torch.func.jacfwd,
        lambda f: torch.func.hessian(lambda x: f(x).sin().sum()),
        lambda f: lambda x: torch.vmap(f, 2)(torch.stack([x, 2 * x], 2)),
    ):
        torch.testing.assert_close(*(transform(function)(x) for function in CASES[case]))


@pytest.mark.parametrize("case", ["mean", "var"])
def test_complex_gradients(case):
    x = operand(case, "cpu", torch.complex128).requires_grad_()
    assert torch.autograd.gradcheck(CASES[case][0], x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(CASES[case][0], x, fast_mode=True)


@on_both
def test_gradients_survive_offsets_and_long_axes(device):
    x = (normal((1000,), device=device)[0] + 1e6).requires_grad_()
    (gradient,) = torch.autograd.grad(tw.var(x), x)
    wide = x.detach().double()
    torch.testing.assert_close(gradient.double() * 500, wide - wide.mean(), atol=1e-5, rtol=0)
    halves = torch.ones(100_000, dtype=torch.float16, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(1000 * tw.mean(halves), halves)
    torch.testing.assert_close(gradient, torch.full_like(halves, 0.01))


@pytest.mark.parametrize("function", [tw.mean, tw.var])
def test_a_row_of_nans_has_no_gradient(function):
    x = torch.tensor([[torch.nan] * 2, [1, 2]], requires_grad=True)
    (gradient,) = torch.autograd.grad(function(x, 1, skip_nan=True)[1], x)
    assert gradient[0].tolist() == [0, 0]


@on_both
@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_in_one_graph(dynamic, device):
    def normalised(x, correction):
        spread = tw.var(x, -1, correction=correction, skip_nan=True, keepdims=True)
        return (x - tw.mean(x, -1, keepdims=True)) * spread.rsqrt() * tw.var(x, correction=1)

    torch.compiler.reset()
    compiled = torch.compile(normalised, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for shape, correction in ((3, 5), 1), ((4, 7), 0.5):
        (x,) = normal(shape, dtype=torch.float64, device=device, grad=True)
        results = [function(x, correction) for function in (compiled, normalised)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in results))
