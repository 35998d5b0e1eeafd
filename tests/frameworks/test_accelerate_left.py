"""What `accelerate` leaves to PyTorch: its errors, and the calls that are no plain product."""

import re

import pytest

import tilewise as tw
from support.tensors import assert_equal, normal, on_cuda, tensors, torch

F, forward_ad = torch.nn.functional, torch.autograd.forward_ad

MISTAKES = {
    "inner sizes": lambda x: x @ x,
    "a scalar": lambda x: x @ x[0, 0],
    "no tensor": lambda x: x @ None,
    "two types": lambda x: x @ x.T.float(),
    "type of bias": lambda x: F.linear(x, x, x[:, 0].float()),
    "shape of bias": lambda x: F.linear(x, x, x[0]),
    "rank": lambda x: torch.mm(x[None], x.T),
    "batch": lambda x: torch.bmm(x[None], x.T.expand(2, 3, 2)),
    "in place": lambda x: x[:1, :2].clone().addmm_(x, x.T),
    "shape of an unread bias": lambda x: torch.addmm(x, x, x.T, beta=0),
    "complex alpha": lambda x: torch.addmm(x[:, :2], x, x.T, alpha=1j),
    "type of out": lambda x: torch.mm(x, x.T, out=torch.empty(2, 2, dtype=torch.int8)),
    "gradient of out": lambda x: torch.mm(x.clone().requires_grad_(), x.T, out=x.new_empty(2, 2)),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_errors_are_pytorchs_own(name):
    (x,) = tensors((2, 3))
    with pytest.raises((RuntimeError, TypeError)) as usual:
        MISTAKES[name](x)
    with tw.accelerate() as context:
        with pytest.raises(usual.type, match=re.escape(str(usual.value))):
            MISTAKES[name](x)
        assert context.calls == 0
        assert_equal(x @ x.T, (x[:, None] * x).sum(-1))
        assert context.calls == 1


@on_cuda
def test_running_out_of_memory_is_pytorchs_error(device):
    column = torch.ones(2**20, 1, device=device)
    with tw.accelerate(), pytest.raises(torch.OutOfMemoryError):
        column @ column.T


@on_cuda
def test_so_is_running_out_of_memory_for_the_workspace(device):
    x, out = torch.ones(8192, 8192, device=device), torch.empty(8192, 8192, device=device)
    tw.matmul(x, x, out=out)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (100 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(MemoryError, match="workspace"):
            tw.matmul(x, x, out=out)
        with tw.accelerate(), pytest.raises(torch.OutOfMemoryError):
            torch.mm(x, x, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_pytorchs_error_is_found_beneath_that_for_a_workspace(monkeypatch):
    def no_room(*_):
        of_bytes = MemoryError("no room for uint8")
        of_bytes.__cause__ = torch.OutOfMemoryError("PyTorch's words")
        raise MemoryError("no room for the workspace") from of_bytes

    monkeypatch.setattr("tilewise.frameworks.torch.products._multiply", no_room)
    with tw.accelerate(), pytest.raises(torch.OutOfMemoryError, match="PyTorch's words"):
        torch.ones(2, 2) @ torch.ones(2, 2)


class Subclass(torch.Tensor):
    pass


def counting_flops(x):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        x @ x
    return counter.get_total_flops()


def tangent_of_square(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(x, x) @ x).tangent


@torch.library.custom_op("tilewise_tests::matmul", mutates_args=())
def namesake(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b


UNTOUCHED = {
    "namesake": lambda x: torch.ops.tilewise_tests.matmul(x, x),
    "sparse": lambda x: x.to_sparse() @ x,
    "nested": lambda x: torch.bmm(*[torch.nested.nested_tensor([x])] * 2)[0],
    "subclass": lambda x: x.as_subclass(Subclass) @ x,
    "subclass in a batch": lambda x: F.linear(x[None].as_subclass(Subclass), x),
    "meta": lambda x: (x.to("meta") @ x.to("meta")).shape,
    "float8": lambda x: (x.to(torch.float8_e5m2) @ x.to(torch.float8_e5m2)).float(),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
    "convolution": lambda x: F.conv1d(x, x[..., None]),
    "recurrent": lambda x: torch.rnn_tanh_cell(x, x, x, x),
    "matrix functions": lambda x: torch.linalg.pinv(x).matrix_exp().matrix_power(3),
    "loops of products": lambda x: F.bilinear(x, x, x.expand(4, 4, 4)).addbmm(x[None], x[None]),
    "forward mode": tangent_of_square,
    "vendor": lambda x: tw.matmul(x, x, kernel="vendor"),
    "vmap": lambda x: torch.vmap(torch.mv, (None, 0))(x, x),
    "jvp": lambda x: torch.func.jvp(torch.mm, (x, x), (x, x))[1],
    "another mode": counting_flops,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UNTOUCHED)
def test_all_else_is_left_to_pytorch(name):
    (x,) = normal((4, 4))
    with tw.accelerate() as context:
        actual = UNTOUCHED[name](x)
    expected = UNTOUCHED[name](x)
    assert_equal(actual, expected)
    assert (context.calls, type(actual)) == (0, type(expected))
