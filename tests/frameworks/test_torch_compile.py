"""torch.compile, the other tracers, and CUDA graphs."""

from contextlib import nullcontext

import numpy as np
import pytest

import tilewise as tw
from support.process import run_python
from support.tensors import (
    assert_equal,
    normal,
    on_both,
    on_cuda,
    tensors,
    torch,
    with_gradients,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# Inductor takes seconds to compile C++, but on a GPU it is the back end that people use.
BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


def ours(x, w, v):
    y = tw.matmul(x, w)
    lengths = tw.norm(y, -1, squared=True, keepdims=True, dtype=torch.float64)
    return tw.vecdot(y, v) * tw.sum(lengths, (0, 2)) + tw.norm(v)


def usual(x, w, v):
    y = x @ w
    return (y * v).sum(-1) * y.square().sum((0, 2)) + v.norm()


def operands(size, device, seed=0):
    shapes = (size, size + 1, size + 2), (size + 2, size + 3), (size + 3,)
    return tensors(*shapes, device=device, grad=True, seed=seed)


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_forward_and_backward_in_one_graph(backend, dynamic, device):
    compiled = torch.compile(ours, fullgraph=True, backend=backend, dynamic=dynamic)
    for size, stance in [(2, "default"), (5 if dynamic else 2, "fail_on_recompile")]:
        inputs = operands(size, device)
        with torch.compiler.set_stance(stance):
            actual = with_gradients(compiled, *inputs)
        torch.testing.assert_close(actual, with_gradients(usual, *inputs))


@pytest.mark.parametrize(
    "modules", ["tilewise, torch", pytest.param("torch, tilewise", marks=pytest.mark.slow)]
)
def test_the_first_call_may_be_compiled(modules):
    printed = run_python(f"""
        import {modules}
        a = torch.ones(2, 2, requires_grad=True)
        total = lambda a: tilewise.sum(tilewise.matmul(a, a))
        compiled = torch.compile(total, fullgraph=True, backend="eager")
        compiled(a).backward()
        with torch.compiler.set_stance("fail_on_recompile"):
            print(compiled(a).item(), a.grad.tolist())
    """)
    assert printed.strip() == "8.0 [[4.0, 4.0], [4.0, 4.0]]"


@pytest.mark.slow
def test_eager_calls_do_not_load_the_compiler():
    printed = run_python("""
        import sys, torch, tilewise
        a = torch.ones(2, 2, requires_grad=True)
        with tilewise.accelerate():
            tilewise.sum(a @ a).backward()
        print("torch._dynamo" in sys.modules)
    """)
    assert printed.strip() == "False"


@on_both
def test_a_tracer_is_told_each_results_shape_and_type(device):
    from torch.fx.experimental.proxy_tensor import make_fx

    def calls(a, v, z):
        return [
            tw.matmul(a, v),
            tw.matmul(v, a.mT, dtype="int16"),
            tw.matmul(v, v, dtype=np.float32, device="cpu"),
            tw.matmul(a[:, None], a.mT, device=a.device),
            tw.sum(a > 0, (2, 0), keepdims=True),
            tw.sum(a[0, 0, 0], 0),
            tw.vecdot(a > 0, v > 0),
            tw.vecdot(a.permute(2, 0, 1), v, 0, keepdims=True),
            tw.norm(a, 1),
            tw.norm(z, keepdims=True),
        ]

    def inputs(seed):
        integers = tensors((2, 3, 4), (4,), dtype=torch.int8, device=device, seed=seed)
        return integers + tensors((2, 3), dtype=torch.complex64, device=device, seed=seed)

    expected = calls(*inputs(1))
    graph = make_fx(calls, tracing_mode="fake")(*inputs(0))
    foreseen = [node.meta["val"] for node in graph.graph.output_node().args[0]]
    for fake, real in zip(foreseen, expected, strict=True):
        assert (fake.shape, fake.dtype, fake.device) == (real.shape, real.dtype, real.device)
    assert_equal(graph(*inputs(1)), expected)
    assert_equal(torch.compile(calls, fullgraph=True, backend="eager")(*inputs(1)), expected)


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
def test_writes_in_place(backend, device):
    def update(a, c, alpha):
        tw.gemm(a, a, c, alpha=alpha, beta=-1)
        tw.axpy(np.float64(3), a[0], c)
        tw.sum(c, 0, out=a[1])
        return tw.matmul(c, a, out=c) + 1

    compiled = torch.compile(update, fullgraph=True, backend=backend)
    for alpha in (2.0, 0.5, 0):
        actual, expected = (tensors((3, 3), (3, 3), device=device) for _ in range(2))
        assert_equal([compiled(*actual, alpha), actual], [update(*expected, alpha), expected])


@on_both
def test_compiled_code_follows_the_defaults(device):
    a, b, weights = normal((40, 600), (600, 600), (40, 600), device=device)
    compiled = torch.compile(lambda a: tw.matmul(a, b), fullgraph=True, backend="aot_eager")
    results = []
    for precision in (None, "reproducible", None):
        leaf = a.clone().requires_grad_()
        with tw.defaults(precision=precision):
            results.append(compiled(leaf))
        results[-1].backward(weights)
        assert_equal(results[-1], tw.matmul(a, b, precision=precision))
        assert_equal(leaf.grad, tw.matmul(weights, b.T, precision=precision))
    assert not torch.equal(results[0], results[1])


def test_a_gradient_is_never_dropped():
    x, out = tensors((2, 2), (2, 2))
    for transformed in (lambda x: torch.func.jvp(tw.sum, (x,), (x,)), torch.func.grad(tw.sum)):
        with pytest.raises(RuntimeError, match="cannot be compiled under"):
            torch.compile(transformed, fullgraph=True)(x)
    write = torch.compile(lambda x: tw.matmul(x, x, out=out), backend="eager")
    with pytest.raises(ValueError, match="requires a gradient"):
        write(x.requires_grad_())


def test_an_axis_may_be_an_argument_of_compiled_code():
    (x,) = tensors((2, 3))
    compiled = torch.compile(tw.sum, fullgraph=True, dynamic=True, backend="eager")
    for axis in (0, 1, (0, 1)):
        assert_equal(compiled(x, axis), x.sum(axis))


def test_vmap_is_compiled():
    a, b = tensors((4, 2, 3), (4, 3))
    compiled = torch.compile(torch.vmap(tw.matmul), fullgraph=True, backend="aot_eager")
    assert_equal(compiled(a, b), torch.vmap(torch.matmul)(a, b))


def test_a_model_is_exported():
    class Model(torch.nn.Module):
        def forward(self, x, w, v):
            return ours(x, w, v)

    exported = torch.export.export(Model(), tuple(operands(2, "cpu"))).module()
    inputs = operands(2, "cpu", seed=1)
    torch.testing.assert_close(with_gradients(exported, *inputs), with_gradients(usual, *inputs))


def layers(x, w, bias):
    hidden = torch.nn.functional.linear(x, w, bias).relu()
    return torch.baddbmm(bias, hidden @ w, x.mT @ x, alpha=-1, beta=2)


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("precision", [None, "reproducible"])
def test_accelerate_puts_tilewise_in_the_graph(backend, autocast, precision, device):
    inputs = tensors((2, 3, 3), (3, 3), (3,), dtype=torch.float32, device=device)
    inputs = [each.sign().requires_grad_() for each in inputs]
    compiled = torch.compile(layers, fullgraph=True, backend=backend)
    with torch.autocast(device, enabled=autocast):
        expected = with_gradients(layers, *inputs)
        with tw.accelerate(precision=precision):
            with_gradients(compiled, *inputs)
        with torch.profiler.profile() as trace, tw.accelerate(precision=precision) as context:
            actual = with_gradients(compiled, *inputs)
    assert_equal(actual, expected)
    assert context.calls == 0
    names = [event.name for event in trace.events()]
    assert names.count("tilewise::compute") >= 4 * 3
    assert not {"aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm"} & set(names)


@pytest.mark.parametrize(
    ("dtype", "alpha"),
    [(torch.float16, 1 / 64), (torch.int32, 2.0), (torch.float32, torch.tensor(2.0))],
)
def test_a_scaled_product_keeps_pytorchs_type_and_range(dtype, alpha):
    def scores(q):
        return torch.baddbmm(q[..., :1], q, q.mT, alpha=alpha)

    q = torch.full((1, 2, 64), 40, dtype=dtype)  # q @ q.mT overflows float16.
    try:
        torch.compile(scores, fullgraph=True, backend="aot_eager")(q)
    except torch._dynamo.exc.InternalTorchDynamoError:
        pytest.skip("this PyTorch cannot compile the call by itself")
    torch.compiler.reset()
    with tw.accelerate():
        actual = torch.compile(scores, fullgraph=True, backend="aot_eager")(q)
    assert_equal(actual, scores(q))


@on_both
@pytest.mark.parametrize("precision", [None, "reproducible"])
def test_a_zero_factor_keeps_nan_out_of_a_compiled_product(precision, device):
    def scaled(ones, nans):
        return [
            torch.addmm(ones, nans, ones, alpha=0),
            torch.addmv(ones[0], ones, nans[0], alpha=0).expand(3, 3),
            torch.baddbmm(ones, nans[None], nans[None], alpha=0.0)[0],
            torch.addmm(nans, ones, ones, beta=0) - 2,
            torch.addmm(nans, nans, nans, alpha=0, beta=0) + 1,
        ]

    ones = torch.ones(3, 3, device=device)
    compiled = torch.compile(scaled, fullgraph=True, backend="aot_eager")
    with tw.accelerate(precision=precision):
        assert_equal(compiled(ones, ones * torch.nan), [ones] * 5)


@pytest.mark.parametrize("breaks", [False, True])
def test_a_block_may_stand_in_compiled_code(breaks):
    a, b = normal((40, 600), (600, 600))

    def function(a):
        with tw.accelerate(precision="reproducible"):
            if breaks:
                torch._dynamo.graph_break()
            inside = torch.linalg.matmul(a, b)
        return inside, a @ b

    compiled = torch.compile(function, fullgraph=not breaks, backend="aot_eager")
    assert_equal(compiled(a), (tw.matmul(a, b, precision="reproducible"), a @ b))


@on_both
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.bool, torch.int8], ids=str)
def test_compiled_integer_products_keep_their_type(backend, dtype, device):
    def products(x):
        return x @ x, torch.bmm(x[:, :1], x), x[0] @ x[0, 0]

    (x,) = tensors((2, 20, 20), dtype=dtype, device=device)
    compiled = torch.compile(products, fullgraph=True, backend=backend)
    with tw.accelerate():
        assert_equal(
            compiled(x), tuple(each.to(device, dtype) for each in products(x.cpu().long()))
        )


def test_the_function_mode_ends_with_the_compiled_call():
    compiled, x = torch.compile(lambda x: x @ x, backend="eager"), torch.ones(3, 3)
    with tw.accelerate() as context:
        compiled(x)
        with pytest.raises(RuntimeError):
            compiled(x[:2])
        assert not torch.overrides.has_torch_function((x,))
        before = context.calls
        x @ x
    x @ x
    assert context.calls == before + 1


@pytest.mark.slow
@pytest.mark.parametrize("compiles_first", [False, True])
def test_the_compiler_may_be_loaded_before_the_first_block_or_in_it(compiles_first):
    script = f"""
        import sys, torch, tilewise as tw
        def compiled():
            return torch.compile(lambda x: x @ x, backend=lambda graph, _: print(graph) or graph)
        early = {compiles_first} and compiled()
        with tw.accelerate():
            assert ("torch._dynamo" in sys.modules) == {compiles_first}
            (early or compiled())(torch.ones(3, 3))
    """
    assert "tilewise.compute" in run_python(script)


def test_the_compiler_leaves_accelerates_own_code_alone():
    graphs = []
    a, b = tensors((3, 4), (4, 5), grad=True)
    eager = torch.compiler.disable(lambda: a @ b, recursive=False)
    compiled = torch.compile(
        lambda: eager(), backend=lambda graph, _: graphs.append(graph) or graph
    )
    with tw.accelerate() as context:
        result = compiled()
    assert_equal(result, a @ b)
    assert (context.calls, graphs) == (1, [])


@pytest.mark.filterwarnings("ignore")
def test_higher_order_operators_and_export_work_in_a_block():
    class Branches(torch.nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: x + x, (x,))

    x = torch.ones(3, 3)
    with tw.accelerate():
        assert_equal([Branches()(x), Branches()(-x)], [3 * x, -2 * x])
        assert_equal(torch.export.export(Branches(), (x,)).module()(x), 3 * x)


def test_compiled_code_follows_the_precision_of_accelerate():
    a, b = normal((40, 600), (600, 600))
    compiled = torch.compile(lambda a: a @ b, fullgraph=True, backend="aot_eager")
    for precision in ("reproducible", "full"):
        with tw.accelerate(precision=precision):
            assert_equal(compiled(a), tw.matmul(a, b, precision=precision))
    assert_equal(compiled(a), a @ b)


def test_each_precision_has_its_own_graph():
    """A CUDA graph that the compiler captures would keep the first one's kernels."""
    graphs, (a, b) = [], tensors((3, 4), (4, 5))
    compiled = torch.compile(
        lambda a: a @ b, backend=lambda graph, _: graphs.append(graph) or graph
    )
    blocks = [nullcontext(), *(tw.accelerate(precision=p) for p in (None, "fast", "reproducible"))]
    for block in 2 * blocks:
        with block:
            compiled(a)
    assert len(graphs) == len(blocks)


@pytest.mark.parametrize("defaults_first", [False, True])
def test_defaults_that_promise_bits_put_tilewise_in_the_graph(defaults_first):
    graphs, (a, b) = [], normal((40, 600), (600,))
    compiled = torch.compile(
        lambda a: a @ b, backend=lambda graph, _: graphs.append(graph) or graph
    )
    blocks = [tw.accelerate(), tw.defaults(precision="reproducible")]
    with blocks[defaults_first], blocks[not defaults_first]:
        result = compiled(a)
    assert_equal(result, tw.matmul(a, b, precision="reproducible"))
    assert "tilewise.compute" in graphs[0].code


def accelerated(x, w, v):
    with tw.accelerate():
        return usual(x, w, v)


@on_cuda
@pytest.mark.parametrize("function", [ours, accelerated])
@pytest.mark.parametrize("size", [3, 200])
def test_forward_and_backward_are_captured_in_a_cuda_graph(function, size, device):
    graphed = torch.cuda.make_graphed_callables(function, tuple(operands(size, device)))
    for seed in (1, 2):
        inputs = operands(size, device, seed)
        torch.testing.assert_close(with_gradients(graphed, *inputs), with_gradients(usual, *inputs))


@on_cuda
@pytest.mark.slow
@pytest.mark.parametrize(("function", "block"), [(ours, nullcontext), (usual, tw.accelerate)])
def test_the_compiler_captures_cuda_graphs(function, block, device):
    from torch._dynamo.utils import counters
    from torch._inductor.cudagraph_trees import get_manager

    counters.clear()
    compiled = torch.compile(function, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        inputs = operands(100, device, seed)
        with block():
            actual = [each.detach().clone() for each in with_gradients(compiled, *inputs)]
        torch.testing.assert_close(actual, with_gradients(usual, *inputs))
    assert not counters["inductor"]["cudagraph_skips"]
    assert get_manager(0).roots
