"""`accelerate`: unchanged PyTorch code gives what it gave, from tilewise's kernels."""

import operator
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_operands
from support.gpu_methods import every_option
from support.tensors import assert_equal, normal, on_both, on_cuda, tensors, torch, with_gradients
from tilewise import gpu

F = torch.nn.functional
MM, ADDMM, BADDBMM = [(3, 4), (4, 5)], [(3, 5), (3, 4), (4, 5)], [(2, 3, 5), (2, 3, 4), (2, 4, 5)]

SPELLINGS = {
    "@": (operator.matmul, *MM),
    "in-place operator": (lambda a, b: operator.imatmul(a + 0, b), *MM),
    "reflected operator": (lambda a, b: b.__rmatmul__(a), *MM),
    "vectors": (torch.matmul, (4,), (4,)),
    "vector and batch": (torch.Tensor.matmul, (4,), (2, 4, 5)),
    "batch and vector": (torch.linalg.matmul, (2, 3, 4), (4,)),
    "matrix and batch": (torch.matmul, (3, 4), (2, 4, 5)),
    "broadcast": (torch.matmul, (2, 1, 3, 4), (3, 4, 5)),
    "views": (lambda a, b: a.mH @ b[:, ::2], (4, 3), (4, 6)),
    "empty rows": (lambda x, w, c: F.linear(x[:, :2, :0], w, c), (2, 3, 4), (5, 0), (5,)),
    "empty": (torch.matmul, (3, 0), (0, 5)),
    "mm": (torch.mm, *MM),
    "operator object": (torch.ops.aten.mm.default, *MM),
    "keywords": (lambda a, b: torch.mm(mat2=b, input=a), *MM),
    "bmm": (torch.Tensor.bmm, *BADDBMM[1:]),
    "mv": (torch.mv, (3, 4), (4,)),
    "dot": (torch.dot, (4,), (4,)),
    "addmm": (torch.addmm, (5,), *MM),
    "addmm of a column": (torch.addmm, (3, 1), *MM),
    "scaled addmm": (lambda c, a, b: c.addmm(a, b, beta=2, alpha=-3), (), *MM),
    "addmm_": (lambda c, a, b: (c + 0).addmm_(a, b, alpha=2), *ADDMM),
    "addmm_ of a view": (lambda c, a, b: (c + 0)[1:].addmm_(a, b), (4, 5), *MM),
    "baddbmm": (torch.baddbmm, (3, 1), *BADDBMM[1:]),
    "baddbmm_": (lambda c, a, b: (c + 0).baddbmm_(a, b, beta=-1), *BADDBMM),
    "addmv": (torch.addmv, (3,), (3, 4), (4,)),
    "linear": (F.linear, (2, 3, 4), (5, 4), (5,)),
    "linear of a vector": (F.linear, (4,), (5, 4), (5,)),
    "linear of a view": (lambda x, *w: F.linear(x.transpose(0, 1), *w), (2, 3, 4), (5, 4), (5,)),
    "linear without bias": (lambda x, w: F.linear(x, w, None), (2, 3, 4), (5, 4)),
    "einsum": (lambda a, b: torch.einsum("bij,bjk->kbi", a, b), *BADDBMM[1:]),
    "tensordot": (lambda a, b: torch.tensordot(a, b, 1), (2, 3, 4), (4, 5)),
    "multi_dot": (lambda a, b: torch.linalg.multi_dot([a, b]), *MM),
}
each_spelling = pytest.mark.parametrize("name", SPELLINGS)


@on_both
@each_spelling
def test_each_spelling_gives_pytorchs_result(name, device):
    function, *shapes = SPELLINGS[name]
    for dtype in (torch.float32, torch.bfloat16, torch.complex128):
        for mode in (nullcontext, torch.inference_mode):
            operands = tensors(*shapes, dtype=dtype, device=device)
            with mode():
                expected = function(*operands)
                with tw.accelerate() as context:
                    actual = function(*operands)
            assert_equal(actual, expected)
            assert (context.calls, actual.stride()) == (1, expected.stride())


@on_both
@each_spelling
def test_each_spelling_gives_pytorchs_gradients(name, device):
    function, *shapes = SPELLINGS[name]
    operands = tensors(*shapes, dtype=torch.complex64, device=device, grad=True)
    with tw.accelerate() as context:
        actual = with_gradients(function, *operands)
    assert_equal(actual, with_gradients(function, *operands))
    by_elements = ("vectors", "dot")  # Their gradients hold no matrix product.
    assert context.calls == 1 if name in by_elements else context.calls > 1


@on_both
@pytest.mark.parametrize("name", ["broadcast", "mm", "bmm", "mv", "addmm", "baddbmm", "addmv"])
@pytest.mark.parametrize(("kind", "inference"), [("empty", False), ("strided", True)])
def test_out(name, kind, inference, device):
    function, *shapes = SPELLINGS[name]
    function = getattr(torch, function.__name__)
    operands = tensors(*shapes, device=device)
    expected = function(*operands)
    out = expected.new_empty(0) if kind == "empty" else expected.new_zeros(*expected.shape, 2)
    out = out if kind == "empty" else out[..., 0]
    with torch.inference_mode(inference), tw.accelerate() as context:
        assert function(*operands, out=out) is out
    assert_equal(out, expected)
    assert context.calls == 1


@pytest.mark.parametrize("position", range(3))
def test_out_may_be_an_operand(position):
    operands = tensors((3, 3), (3, 3), (3, 3))
    expected = torch.addmm(*operands)
    with tw.accelerate():
        torch.addmm(*operands, out=operands[position])
    assert_equal(operands[position], expected)


@on_both
def test_a_bias_is_added_before_the_rounding_and_ignored_if_beta_is_zero(device):
    x = torch.tensor([[2048, 1]] * 2, dtype=torch.float16, device=device)
    weight, bias = torch.ones_like(x), x.new_ones(2)
    with tw.accelerate():
        assert F.linear(x, weight, bias).tolist() == [[2050] * 2] * 2
        assert torch.addmm(bias * torch.nan, x, weight, beta=0).tolist() == [[2048] * 2] * 2


@on_cuda
@pytest.mark.parametrize("tier", ["mma", "wgmma"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (300, 520, 328),
        *(pytest.param(*s, marks=pytest.mark.slow) for s in [(3, 2048, 37), (1, 256, 264)]),
    ],
)
def test_every_gpu_kernel_adds_an_addend_where_it_lies(m, k, n, dtype, tier, device):
    a, b, c = tensors((m, k), (k, n), (m + 1, n + 1), dtype=dtype, device=device)
    a[-1, 0], b[0] = torch.inf, 1  # The float32 split leaves this row to another kernel.
    addends = [c[0, :n].clone(), c[0, 1:], c[1:, :1], c[1:, 1:], c[0, 0]]
    expected = [(a.double() @ b.double() + addend).to(dtype) for addend in addends]
    gpu.cap_tier(tier)
    try:
        for addend, wanted in zip(addends, expected, strict=True):
            for _ in every_option():
                with tw.accelerate():
                    actual = torch.addmm(addend, a, b)
                assert_equal(actual, wanted)
    finally:
        gpu.cap_tier(None)


@on_both
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "int64"])
def test_integers_keep_their_type_and_wrap(dtype, device):
    a, b = random_operands(33, 70, 9, dtype)
    x, y = torch.from_numpy(a).to(device), torch.from_numpy(b).to(device)
    with tw.accelerate():
        results = [x @ y, x[0] @ y[:, 0], torch.einsum("ij,jk", x, y), (x @ y).addmm_(x, y)]
    for result, expected in zip(
        results, [a @ b, a[0] @ b[:, 0], a @ b, a @ b + a @ b], strict=True
    ):
        assert_same_bits(result.cpu().numpy(), np.asarray(expected))


INTO_OUT = {
    "matrices": (torch.matmul, *MM),
    "vectors": (torch.matmul, (4,), (4,)),
    "vector and matrix": (torch.matmul, (4,), (4, 5)),
    "matrix and vector": (torch.matmul, (3, 4), (4,)),
    "batch and matrix": (torch.matmul, (2, 3, 4), (4, 5)),
    "batch and vector": (torch.linalg.matmul, (2, 3, 4), (4,)),
    "broadcast": SPELLINGS["broadcast"],
    "linear": (F.linear, (3, 4), (5, 4), (5,)),
    "linear of a batch": (F.linear, (2, 3, 4), (5, 4), (5,)),
    "linear without bias": (F.linear, (3, 4), (5, 4)),
    "multi_dot": (lambda *pair, **out: torch.linalg.multi_dot(pair, **out), *MM),
    "tensordot": (lambda *pair, **out: torch.tensordot(*pair, 1, **out), *MM),
}


@on_both
@pytest.mark.parametrize("name", INTO_OUT)
@pytest.mark.parametrize("kind", ["empty", "strided"])
def test_integers_go_into_any_out(name, kind, device):
    function, *shapes = INTO_OUT[name]
    operands = tensors(*shapes, dtype=torch.int32)
    expected = function(*operands).to(device)
    pairs = expected.new_zeros(*expected.shape, 2)
    out = expected.new_empty(0) if kind == "empty" else pairs[..., 0]
    with tw.accelerate() as context:
        function(*(each.to(device) for each in operands), out=out)
    assert_equal(out, expected)
    assert not pairs[..., 1].any()
    assert context.calls == 1


@on_both
def test_an_out_of_another_shape_is_resized_with_a_warning(device):
    a, b, out = tensors(*MM, (2, 2), dtype=torch.int32, device=device)
    with tw.accelerate() as context, pytest.warns(UserWarning, match="resized"):
        torch.mm(a, b, out=out)
    assert_equal(out.cpu(), a.cpu() @ b.cpu())
    assert context.calls == 1


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_model_is_taken():
    layer, (x,) = torch.nn.Linear(4, 4), normal((4, 4))
    with tw.accelerate() as context:
        result = torch.jit.script(layer)(x)
    torch.testing.assert_close(result, layer(x))
    assert context.calls == 1


@pytest.mark.filterwarnings("ignore")
def test_a_model_can_be_traced_in_the_block():
    layer, (x, y) = torch.nn.Linear(4, 4), normal((4, 4), (4, 4))
    with tw.accelerate():
        traced = torch.jit.trace(layer, x)
    assert_equal(traced(y), layer(y))


@on_both
@pytest.mark.parametrize("name", ["@", "linear", "mv", "baddbmm", "addmm_"])
def test_autocast_chooses_the_types(name, device):
    function, *shapes = SPELLINGS[name]
    operands = tensors(*shapes, dtype=torch.float32, device=device, grad=True)
    with torch.autocast(device):
        expected = with_gradients(function, *operands)
        with tw.accelerate():
            assert_equal(with_gradients(function, *operands), expected)
            assert_equal(function(*(each.detach() for each in operands)), expected[0])


def python_calls_of(function):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls[1:]


@pytest.mark.parametrize("precision", [None, "full", "fast"])
def test_no_python_runs_for_other_operators_or_after_the_block(precision):
    (x,) = normal((4, 4), grad=True)
    with tw.accelerate(precision=precision):
        assert python_calls_of(lambda: (x + x).relu().sum(0)[1:].shape) == []
        assert python_calls_of(lambda: x.mm(x)) != []
    assert python_calls_of(lambda: x.mm(x)) == []


@on_both
@pytest.mark.parametrize("name", ["@", "linear", "scaled addmm", "addmm_", "baddbmm_"])
def test_a_known_product_goes_straight_to_the_executor(name, device):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("the executor cannot read this PyTorch's tensors")
    function, *shapes = SPELLINGS[name]
    operands = tensors(*shapes, device=device)
    with tw.accelerate() as context:
        function(*operands)
        calls = python_calls_of(lambda: function(*operands))
    assert context.calls == 2
    assert "prepare" not in calls


@on_both
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_every_product_of_an_encoders_fast_path_is_taken(activation, device):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, 0, activation, batch_first=True)
    layer, (x,) = layer.to(device).eval(), normal((2, 3, 8), device=device)
    expected = layer(x)  # With gradients, it takes the slow path.
    with torch.no_grad(), tw.accelerate() as context:
        torch.testing.assert_close(layer(x), expected)
    assert context.calls == 6 or (device, context.calls) == ("cuda", 4)  # Attention may be fused.


@on_both
def test_the_product_inside_cdist_is_taken(device):
    x, y = normal((30, 8), (40, 8), dtype=torch.float64, device=device, grad=True)
    with tw.accelerate() as context:
        actual = with_gradients(torch.cdist, x, y)
    expected = with_gradients(lambda x, y: (x[:, None] - y).norm(dim=-1), x, y)
    torch.testing.assert_close(actual, expected)
    assert context.calls == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fast_path", [False, True])
def test_the_projections_of_attention_are_taken(fast_path):
    layer = torch.nn.MultiheadAttention(8, 2, batch_first=True).train(not fast_path)
    (x,) = normal((2, 3, 8))
    with torch.no_grad():
        expected = layer(x, x, x)
        with tw.accelerate() as context:
            torch.testing.assert_close(layer(x, x, x), expected)
    assert context.calls >= 2


@on_both
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_transformer_layer_trains(checkpointed, device):
    from torch.utils.checkpoint import checkpoint

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, dropout=0).to(device)
    (x,) = normal((4, 2, 8), device=device, grad=True)

    def forward(x, *_):
        return checkpoint(layer, x, use_reentrant=False) if checkpointed else layer(x)

    with tw.accelerate() as context:
        actual = with_gradients(forward, x, *layer.parameters())
    torch.testing.assert_close(actual, with_gradients(forward, x, *layer.parameters()))
    assert context.calls >= 3 * 4  # Two projections in the attention, and two layers after it.
