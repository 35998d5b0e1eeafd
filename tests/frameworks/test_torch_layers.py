"""Quantised weights, FP8 and groups in PyTorch: gradients, the compiler and CUDA graphs."""

import copy
import io
from functools import partial

import pytest

import tilewise as tw
from support.tensors import assert_equal, normal, on_both, on_cuda, tensors, torch, with_gradients

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

F = torch.nn.functional
BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
ENDS = [2, 2, 7]  # One group is empty, and of nine rows, two are in none.


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


def weights(*shape, device="cpu", format="int4", seed=3):
    """A Quantized with blocks along its rows, and its values, which are whole or halves."""
    (codes,) = tensors(shape, dtype=torch.int8, device=device, seed=seed)
    (scales,) = tensors((*shape[:-1], -(-shape[-1] // 4)), device=device, seed=seed + 1)
    values = codes * (scales / 2).repeat_interleave(4, -1)[..., : shape[-1]]
    return tw.Quantized(codes, scales / 2, format, (1, 4)), values


def by_loop(a, b, bias=None, activation=None, ends=ENDS):
    biases = a.new_zeros(()) if bias is None else bias
    biases = biases.expand(len(b), b.shape[-1])
    bounds = enumerate(zip([0, *ends], ends, strict=False))
    parts = [ACTIVATIONS[activation](a[low:high] @ b[g] + biases[g]) for g, (low, high) in bounds]
    return F.pad(torch.cat(parts), (0, 0, 0, len(a) - ends[-1]))


def grouped(a, b, bias=None, activation=None):
    ends = torch.tensor(ENDS, device=(a if isinstance(a, torch.Tensor) else b).device)
    return tw.grouped_matmul(a, b, ends, bias=bias, activation=activation)


@on_both
@pytest.mark.parametrize(
    ("activation", "bias_shape"),
    list(zip(ACTIVATIONS, [(3, 4), (4,), (3, 1), (), (1, 4)], strict=True)),
)
def test_gradients_of_groups(device, activation, bias_shape):
    operands = normal((9, 5), (3, 5, 4), bias_shape, dtype=torch.float64, device=device, grad=True)
    ours, usual = (partial(each, activation=activation) for each in (grouped, by_loop))
    torch.testing.assert_close(with_gradients(ours, *operands), with_gradients(usual, *operands))


@on_both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.complex64])
def test_gradients_of_groups_have_their_operands_types(device, dtype):
    operands = tensors((9, 5), (3, 5, 4), (4,), dtype=dtype, device=device, grad=True)
    assert_equal(with_gradients(grouped, *operands), with_gradients(by_loop, *operands))


@pytest.mark.parametrize(("dtype", "activation"), [("float64", "silu"), ("complex128", None)])
def test_second_derivatives_of_groups(dtype, activation):
    operands = normal((9, 2), (3, 2, 2), (3, 2), dtype=getattr(torch, dtype), grad=True)
    function = partial(grouped, activation=activation)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


@on_both
def test_rows_in_no_group_reach_no_gradient(device):
    a, b, bias = tensors((9, 5), (3, 5, 4), (4,), device=device)
    hostile = a.clone()
    hostile[7:] = torch.nan
    operands = b.requires_grad_(), bias.requires_grad_()
    actual, expected = (with_gradients(grouped, each, *operands) for each in (hostile, a))
    assert_equal(actual, expected)


@on_both
@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize(
    ("plain", "coded"),
    [((2, 3, 10), (4, 10)), ((10,), (4, 10)), ((3, 10), (2, 4, 10)), ((10,), (2, 4, 10))],
    ids=str,
)
def test_the_plain_operand_and_the_bias_get_gradients(device, activation, plain, coded):
    (w, values), finish = weights(*coded, device=device), ACTIVATIONS[activation]
    x, bias = tensors(plain, (1,), device=device, grad=True)

    def columns(x):
        return x.mT if x.ndim > 1 else x

    for ours, usual in (
        (lambda x, c: tw.matmul(x, w.mT, bias=c, activation=activation), lambda x: x @ values.mT),
        (
            lambda x, c: tw.matmul(w, columns(x), bias=c, activation=activation),
            lambda x: values @ columns(x),
        ),
    ):
        expected = with_gradients(lambda x, c, usual=usual: finish(usual(x) + c), x, bias)
        torch.testing.assert_close(with_gradients(ours, x, bias), expected)


@on_both
def test_gradients_beside_quantized_groups(device):
    (experts, values), (rows, row_values) = (
        weights(*shape, device=device) for shape in ((3, 4, 10), (9, 10))
    )
    a, b, bias = tensors((9, 10), (3, 10, 4), (3, 4), device=device, grad=True)
    assert_equal(
        with_gradients(lambda a, bias: grouped(a, experts.mT, bias, "relu"), a, bias),
        with_gradients(lambda a, bias: by_loop(a, values.mT, bias, "relu"), a, bias),
    )
    assert_equal(
        with_gradients(partial(grouped, rows), b), with_gradients(partial(by_loop, row_values), b)
    )


def test_a_parameter_is_only_read():
    layer = torch.nn.Linear(8, 3)
    w = tw.quantize(layer.weight, "int8")
    assert_equal(w.codes, tw.quantize(layer.weight.detach().clone(), "int8").codes)
    again = tw.Quantized(w.codes, torch.nn.Parameter(w.scales), "int8")
    assert not tw.matmul(torch.ones(8), again.T).requires_grad
    assert_equal(again.dequantize(), w.dequantize())


def test_converting_the_module_of_its_parts_leaves_it_alone():
    (values,) = normal((6, 64))
    codes, scales = values.to(torch.float8_e4m3fn), torch.arange(6.0)[:, None]
    parts = torch.nn.ParameterList(torch.nn.Parameter(each, False) for each in (codes, scales))
    w = tw.Quantized(*parts, "float8_e4m3fn")
    parts.half()
    compiled = torch.compile(lambda w: w.dequantize(), backend="aot_eager", fullgraph=True)
    assert_equal([w.dequantize(), compiled(w)], [codes.float() * scales] * 2)


def test_a_graph_whose_scales_were_converted_is_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    (w, _), (x,) = weights(6, 10), tensors((3, 10))
    for function in (lambda x: tw.matmul(x, w.T), lambda x: w.dequantize()):
        with pytest.raises(TypeError, match=r"converted, to .* and float16"):
            make_fx(function)(x).half()(x)


class Layer(torch.nn.Module):
    def __init__(self, weight, bias):
        super().__init__()
        self.weight, self.bias = weight, torch.nn.Parameter(bias)

    def forward(self, x):
        assert self.weight.T.shape[0] == x.shape[-1]
        return tw.matmul(x, self.weight.T, bias=self.bias, activation="relu")


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_module_with_quantized_weights_compiles_once_for_all_rows(device, backend):
    (w, values), (bias,) = weights(6, 10, device=device), tensors((6,), device=device)
    layer = Layer(w, bias)
    compiled = torch.compile(layer, fullgraph=True, backend=backend, dynamic=True)
    for rows, stance in [(7, "default"), (11, "fail_on_recompile")]:
        (x,) = tensors((rows, 10), device=device, grad=True)
        with torch.compiler.set_stance(stance):
            actual = with_gradients(lambda x, _: compiled(x), x, layer.bias)
        assert_equal(actual, with_gradients(lambda x, c: F.relu(x @ values.T + c), x, layer.bias))


@pytest.mark.parametrize("dynamic", [None, True])
def test_compiled_code_follows_another_quantized(dynamic):
    """Some have stored arrays of the same shapes."""
    compiled = torch.compile(
        lambda x, w: tw.matmul(x, w.mT), fullgraph=True, backend="aot_eager", dynamic=dynamic
    )
    for k, format, seed in [(10, "int4", 0), (10, "int4", 1), (11, "int4", 0), (10, "int8", 0)]:
        (w, values), (x,) = weights(6, k, format=format, seed=seed), tensors((3, k))
        assert_equal(compiled(x, w), x @ values.T)


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
def test_quantize_and_dequantize_compile(device, backend):
    def function(x, weight):
        rows = tw.quantize(x, "float8_e4m3fn", block=(1, 8))
        columns = tw.quantize(weight.T, "int4", block=(None, 1))
        product = tw.matmul(rows, columns, dtype=torch.float16)
        return columns, product, columns.T.dequantize(torch.bfloat16), rows.shape

    compiled = torch.compile(function, fullgraph=True, backend=backend, dynamic=True)
    for rows, stance in [(3, "default"), (11, "fail_on_recompile")]:
        operands = normal((rows, 20), (6, 20), device=device, grad=True)
        with torch.compiler.set_stance(stance):
            w, *actual = compiled(*operands)
        expected_w, *expected = function(*operands)
        assert_equal(actual, expected)
        assert (type(w), repr(w)) == (tw.Quantized, repr(expected_w))
        assert_equal([w.codes, w.scales], [expected_w.codes, expected_w.scales])


def test_parts_break_the_graph():
    def function(x, codes):
        w = tw.Quantized(codes, x[:, :1], "int4")
        return tw.matmul(x, w.T), w.codes, w.scales

    x, codes = tensors((3, 10), (3, 10), dtype=torch.float32)
    operands = x, codes.to(torch.int8)
    assert_equal(torch.compile(function, backend="aot_eager")(*operands), function(*operands))


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
def test_groups_compile_once_for_all_rows_and_ends(device, backend):
    experts, values = weights(3, 6, 4, device=device)

    def ours(a, b, bias, ends):
        hidden = tw.grouped_matmul(a, b, ends, bias=bias, activation="silu")
        return tw.grouped_matmul(hidden, experts.mT, ends)

    def usual(a, b, bias, ends):
        return by_loop(by_loop(a, b, bias, "silu", ends), values.mT, ends=ends)

    compiled = torch.compile(ours, fullgraph=True, backend=backend, dynamic=True)
    for rows, ends, stance in [(9, ENDS, "default"), (14, [0, 13, 14], "fail_on_recompile")]:
        operands = tensors((rows, 5), (3, 5, 4), (3, 4), device=device, grad=True)
        with torch.compiler.set_stance(stance):
            actual = with_gradients(compiled, *operands, torch.tensor(ends, device=device))
        torch.testing.assert_close(actual, with_gradients(partial(usual, ends=ends), *operands))


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
def test_float8_weights_compile(device, backend):
    x, w, bias = tensors((3, 10), (6, 10), (6,), dtype=torch.float32, device=device, grad=True)
    narrow = w.detach().to(torch.float8_e5m2)

    def ours(x, bias):
        return tw.matmul(x, narrow.T, bias=bias, activation="relu")

    expected = with_gradients(lambda x, bias: F.relu(x @ w.T + bias), x, bias)
    for function in (ours, torch.compile(ours, fullgraph=True, backend=backend)):
        assert_equal(with_gradients(function, x, bias), expected)


def test_out_compiles():
    (w, values), (x, out) = weights(6, 10), tensors((3, 10), (3, 6))
    torch.compile(lambda: tw.matmul(x, w.T, out=out), fullgraph=True, backend="aot_eager")()
    assert_equal(out, x @ values.T)


def test_a_module_is_copied_and_exported():
    (w, values), (x, bias) = weights(6, 10), tensors((3, 10), (6,))
    layer, file = copy.deepcopy(Layer(w, bias)), io.BytesIO()
    torch.export.save(torch.export.export(layer, (x,)), file)
    assert_equal(torch.export.load(file).module()(x), F.relu(x @ values.T + bias))


def test_what_has_no_rule_is_refused():
    (w, _), (x, experts) = weights(6, 10), tensors((9, 10), (3, 10, 4))
    for name, function in {
        "Quantized": lambda x: tw.matmul(x, w.T),
        "grouped_matmul": lambda x: grouped(x, experts),
        "quantize": lambda x: tw.quantize(x, "int8").dequantize(),
    }.items():
        with pytest.raises(TypeError, match=f"{name} does not work under vmap"):
            torch.vmap(function)(x[None])
        with pytest.raises(TypeError, match=f"{name} does not work under .*forward mode"):
            torch.func.jvp(function, (x,), (x,))
    with pytest.raises(TypeError, match="float8_e4m3fn gets no gradient"):
        tw.matmul(x.to(torch.float8_e4m3fn).requires_grad_(), x.T)
    x.requires_grad_()
    with pytest.raises(ValueError, match="without out="):
        tw.matmul(x, w.T, out=x.new_empty(9, 6))
    with pytest.raises(TypeError, match="two frameworks"):
        tw.matmul(x, tw.to_host(w).T)
    with pytest.raises(TypeError, match="two frameworks"):
        tw.grouped_matmul(x, experts, ENDS)
    with pytest.raises(TypeError, match="a Quantized can only be"):
        tw.matmul(x, x.T, bias=w)
    with pytest.raises(ValueError, match="takes no FP8 or Quantized"):
        tw.matmul(x, w.T, kernel="naive")


def captured(function):
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, function()


@on_cuda
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_cuda_graph_follows_new_ends(device, dtype):
    a, b, bias = tensors((90, 16), (3, 16, 8), (3, 8), dtype=dtype, device=device)
    (experts, values), ends = weights(3, 8, 16, device=device), torch.tensor(ENDS, device=device)
    graph, results = captured(
        lambda: [tw.grouped_matmul(a, each, ends, bias=bias) for each in (b, experts.mT)]
    )
    for new in ([0, 0, 90], [70, 71, 80], [0, 0, 0]):
        ends.copy_(torch.tensor(new))
        graph.replay()
        exact = (by_loop(a.double(), each.double(), bias, ends=new) for each in (b, values.mT))
        assert_equal(results, [each.to(dtype) for each in exact])


@on_cuda
@pytest.mark.parametrize("rows", [1, 200])
def test_quantized_products_in_a_cuda_graph(device, rows):
    w, _ = weights(64, 256, device=device)
    x, other, bias = normal((rows, 256), (rows, 256), (64,), dtype=torch.bfloat16, device=device)

    def step():
        operands = x, tw.quantize(x, "float8_e4m3fn")
        return [tw.matmul(each, w.T, bias=bias, activation="gelu") for each in operands]

    graph, results = captured(step)
    x.copy_(other)
    graph.replay()
    assert_equal(results, step())
