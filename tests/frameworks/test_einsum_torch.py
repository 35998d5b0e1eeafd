"""`einsum` and `tensordot` under autograd, torch.func and torch.compile."""

from functools import partial

import pytest

import tilewise as tw
from support.contractions import random_expression
from support.tensors import (
    assert_equal,
    no_arithmetic_by_pytorch,
    normal,
    on_both,
    tensors,
    torch,
    with_gradients,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CROSSED, SHAPES = "aibj,cjdi->acbd", [(2, 3, 4, 5), (3, 5, 2, 3)]


@on_both
@pytest.mark.parametrize("count", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 3))])
def test_gradients_of_seeded_expressions(count, device):
    for seed in range(25):
        text, shapes = random_expression(seed, count, sizes=(1, 2, 3, 4))
        dtype = torch.complex128 if seed % 2 else torch.float64
        operands = tensors(*shapes, dtype=dtype, device=device, grad=True)
        ours, theirs = (
            with_gradients(partial(f, text), *operands) for f in (tw.einsum, torch.einsum)
        )
        torch.testing.assert_close(ours, theirs, msg=lambda words, text=text: f"{text}: {words}")


def test_the_arithmetic_is_ours_and_the_result_may_change_in_place():
    a, b = tensors(*SHAPES, grad=True)
    with no_arithmetic_by_pytorch():
        ours = with_gradients(lambda a, b: tw.einsum(CROSSED, a, b).mul_(2), a, b)
    assert_equal(ours, with_gradients(lambda a, b: 2 * torch.einsum(CROSSED, a, b), a, b))


def test_mixed_types_and_higher_orders():
    (a,), (b,) = (
        normal((2, 3, 2), dtype=torch.float64, grad=True),
        normal((3, 2), dtype=torch.complex128, grad=True),
    )
    function = partial(tw.einsum, "iji,jk->ki")
    assert torch.autograd.gradcheck(function, (a, b), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, (a, b), fast_mode=True)


@on_both
def test_transforms(device):
    a, b = tensors(*SHAPES, device=device)
    for transform in (
        lambda f: torch.vmap(f, (1, None))(torch.stack([a, 2 * a], 1), b),
        lambda f: torch.vmap(f, (0, 4))(torch.stack([a, 2 * a]), torch.stack([b, -b], 4)),
        lambda f: torch.func.jacfwd(f, 1)(a, b),
        lambda f: torch.func.jacrev(f)(a, b),
    ):
        assert_equal(*(transform(partial(f, CROSSED)) for f in (tw.einsum, torch.einsum)))


def program(library, a, b, v):
    y = library.einsum("aibj,cjdi->acbd", a, b).relu()
    z = library.einsum("...d,d,ii->...", y, v, a[0, :, :, 0][:2, :2])
    return library.tensordot(z, y, ([0, 2], [0, 2])) + library.tensordot(v, v, 1)


@on_both
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_compiled_in_one_graph(backend, dynamic, device):
    torch.compiler.reset()
    compiled = torch.compile(partial(program, tw), backend=backend, fullgraph=True, dynamic=dynamic)
    for n in (3, 4)[: 1 + dynamic]:
        operands = tensors((2, n, 4, 5), (3, 5, n + 3, n), (n + 3,), device=device, grad=True)
        expected = with_gradients(partial(program, torch), *operands)
        assert_equal(with_gradients(compiled, *operands), expected)


@pytest.mark.slow
def test_compiled_with_sizes_from_the_data_and_axes_as_a_symbol():
    def function(einsum, tensordot, var, a, count):
        b = a[a[:, 0] > 0]
        return einsum("ij,ik,k->j", b, b, a[0]) + tensordot(b, b, count) + var(b, 0)

    ours = partial(function, tw.einsum, tw.tensordot, partial(tw.var, correction=1))
    theirs = partial(function, torch.einsum, torch.tensordot, torch.var)
    torch.compiler.reset()
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    (a,) = normal((20, 3), dtype=torch.float64, grad=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        results = [with_gradients(partial(f, count=2), a) for f in (compiled, theirs)]
    torch.testing.assert_close(*results)


@pytest.mark.slow
def test_compiled_with_an_output_and_under_vmap():
    torch.compiler.reset()
    a, b = tensors(*SHAPES, dtype=torch.int32)
    expected, out = torch.einsum(CROSSED, a, b), torch.zeros(2, 3, 4, 2, dtype=torch.int16)

    def function(a, b, out):
        tw.einsum(CROSSED, a, b, out=out)
        return torch.vmap(lambda x: tw.einsum(CROSSED, x, b))(a[None])

    mapped = torch.compile(function, backend="aot_eager", fullgraph=True)(a, b, out)
    assert_equal([out, mapped], [expected.short(), expected[None].long()])


def test_refusals():
    a, b = tensors(*SHAPES, grad=True)
    with pytest.raises(ValueError, match="requires a gradient"):
        tw.einsum(CROSSED, a, b, out=torch.empty(2, 3, 4, 2))
    with pytest.raises(ValueError, match="index 'j' has size"):
        tw.einsum(CROSSED, a, a)
    with pytest.raises(TypeError, match="two frameworks"):
        tw.tensordot(a, b.detach().numpy(), 0)
    assert "einsum aibj,cjdi->acbd" in tw.explain(tw.einsum, CROSSED, a, b)
