"""Unchanged programs on the real cuBLAS, under the hook."""

import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from support.c_library import build, flags, hooked, report, run
from tilewise import gpu

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent

_TORCH = f"""
import sys
sys.path.insert(0, {str(HERE.parent)!r})
import torch
from torch.nn.functional import gelu, linear, relu
torch.manual_seed(0)

def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)

def product(a, b):
    # In float64, and so few rows at a time that the hook leaves them to cuBLAS.
    b = b.detach().double()
    return torch.cat([rows.double() @ b for rows in a.detach().split(64, -2)], -2)

def check(result, truth, most=1e-6):
    error = float((result - truth).norm() / truth.norm())
    assert error < most, error
"""


@pytest.fixture
def verdicts(tmp_path):
    """Runs a command, and counts its calls by name and by the reason to take or leave them."""
    if gpu.description(0).tier != "wgmma":
        pytest.skip("which calls are taken depends on the card")

    def count(*command, precision=""):
        run(*command, **hooked(tmp_path, precision))
        found = Counter()
        for line in report(tmp_path):
            assert line.taken == (line.why in ("faster", "precision"))
            found[line.call, line.why] += line.count
        return found

    return count


def with_torch(code):
    pytest.importorskip("torch")
    return sys.executable, "-c", _TORCH + textwrap.dedent(code)


def taken(verdicts):
    return sum(count for (_, why), count in verdicts.items() if why == "faster")


def test_pytorch_forward_and_backward(verdicts):
    code = """
        x, w, bias = random(4096, 2048), random(3072, 2048), random(3072)
        x.requires_grad_(), w.requires_grad_()
        slope = random(4096, 3072)
        y = linear(x, w, bias)
        y.backward(slope)
        sums = product(x, w.T) + bias
        check(y.detach(), sums)
        check(x.grad, product(slope, w)), check(w.grad, product(slope.T, x))
        with torch.no_grad():
            check(torch._addmm_activation(bias, x, w.T), relu(sums))
            fused = torch._addmm_activation(bias, x, w.T, use_gelu=True)
            check(fused, gelu(sums, approximate="tanh"))
            truth = 3 * slope.double() - 2 * product(x, w.T)
            check(torch.addmm(slope, x, w.T, alpha=-2, beta=3), truth)
            pair = x.view(2, 2048, 2048)
            check(pair @ pair, product(pair, pair))
    """
    found = verdicts(*with_torch(code))
    assert taken(found) == 7, found
    assert found["cublasLtMatmul", "faster"] >= 3


def test_pytorch_in_int8(verdicts):
    code = """
        a, b = torch.randint(-128, 128, (2, 8192, 8192), device="cuda", dtype=torch.int8)
        for b in b, b.T:
            assert torch.equal(torch._int_mm(a, b).double(), product(a, b))
    """
    assert taken(verdicts(*with_torch(code))) == 1


def test_pytorch_in_float64(verdicts):
    code = """
        for dtype, side in (torch.float64, 8192), (torch.complex128, 4096):
            a, b = random(2, side, side, dtype=dtype)
            check((a @ b)[::128], a[::128] @ b, 1e-14)
    """
    assert taken(verdicts(*with_torch(code))) == 2


def test_streams_and_graphs(verdicts):
    code = """
        a, b = random(3072, 2048), random(2048, 3072)
        a[:64] @ b[:, :64]  # cuBLAS must start before a capture.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = a @ b
        for _ in range(2):
            a.normal_()
            graph.replay()
            check(captured, product(a, b))
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            a.normal_()
            check(a @ b, product(a, b))
    """
    assert taken(verdicts(*with_torch(code))) == 2


@pytest.mark.slow
def test_a_compiled_function(verdicts):
    code = """
        x, w, bias = random(4096, 2048), random(3072, 2048), random(3072)
        result = torch.compile(lambda x: linear(x, w, bias).relu())(x)
        check(result, (product(x, w.T) + bias).relu())
    """
    assert taken(verdicts(*with_torch(code))) == 1


def test_calls_that_are_left_keep_their_bits(verdicts, tmp_path):
    """The real functions are called through their library's handle, which passes the hook by."""
    code = """
        from support.blas_calls import Call
        from support.cublas import Cublas
        from support.targets import TORCH_CUDA
        import ctypes
        for side, dtype, function in (300, torch.float32, "sgemm"), (1024, torch.float64, "dgemm"):
            a, b, c = (random(side, side, dtype=dtype) for _ in range(3))
            call = Call(function, (str(dtype)[6:],) * 3)
            sizes = dict(transa=0, transb=0, m=side, n=side, k=side, alpha=1)
            matrices = dict(a=b, lda=side, b=a, ldb=side, beta=0, c=c, ldc=side)
            assert Cublas().bind(call, sizes | matrices)() == 0
            assert torch.equal(a @ b, c)
        torch.backends.cuda.matmul.allow_tf32 = True
        random(2048, 2048) @ random(2048, 2048)
        assert "libtilewise.so" not in open("/proc/self/maps").read()
    """
    found = verdicts(*with_torch(code))
    assert sorted(why for _, why in found) == ["TF32", "small", "small"]


def test_a_precision_that_promises_bits(verdicts):
    code = """
        import tilewise as tw
        a, b, bias = random(70, 300), random(300, 50), random(50)
        ours = lambda a, b, **more: tw.matmul(a.cpu(), b.cpu(), precision="reproducible", **more)
        assert torch.equal((a @ b).cpu(), ours(a, b))
        assert torch.equal(torch.addmm(bias, a, b).cpu(), ours(a, b, bias=bias.cpu()))
        a, b = a.bfloat16(), b.bfloat16()
        assert torch.equal((a @ b).cpu(), ours(a, b))
    """
    found = verdicts(*with_torch(code), precision="reproducible")
    assert {why for _, why in found} == {"precision"}


def test_cusolver(verdicts):
    code = """
        a = random(8192, 8192)
        lu, pivots = torch.linalg.lu_factor(a)
        p, lower, upper = torch.lu_unpack(lu.double(), pivots)
        check(product(product(p, lower), upper), a.double(), 1e-3)
    """
    assert taken(verdicts(*with_torch(code))) > 0


def test_cupy(verdicts):
    pytest.importorskip("cupy")
    code = """
        import cupy, numpy
        a, b = numpy.random.default_rng(0).standard_normal((2, 2048, 2048), "float32")
        for a, b in (a, b), (a + 1j * b, b - 1j * a):
            result = (cupy.asarray(a) @ cupy.asarray(b)).get()[::16]
            truth = a[::16].astype(complex) @ b
            assert numpy.linalg.norm(result - truth) < 1e-6 * numpy.linalg.norm(truth)
    """
    assert taken(verdicts(sys.executable, "-c", textwrap.dedent(code))) == 2


def with_cublas(target, source, library):
    finder = pytest.importorskip("cuda.pathfinder")
    path = Path(finder.load_nvidia_dynamic_lib(library).abs_path)
    linking = "-Xlinker", path, "-Xlinker", f"-rpath={path.parent}"
    return build(target, HERE / source, f"-I{path.parents[1]}/include", *linking, compiler="nvcc")


def test_a_c_program(verdicts, tmp_path):
    program = with_cublas(tmp_path / "program", "for_cublas.c", "cublas")
    found = verdicts(program, 2048)
    assert taken(found) == 6, found
    assert found["cublasSgemm", "unsupported"] == 1


def test_the_epilogues_of_cublas_lt(verdicts, tmp_path):
    found = verdicts(with_cublas(tmp_path / "program", "for_cublas_lt.c", "cublasLt"))
    assert {why: count for (_, why), count in found.items()} == {
        "faster": 5,
        "unsupported": 1,
        "context": 1,
    }


def test_the_same_c_program_on_libtilewise(tmp_path):
    moved = "-include", "tilewise_cublas.h", *flags()
    program = build(tmp_path / "program", HERE / "for_cublas.c", *moved, compiler="nvcc")
    assert "cublas" not in run("ldd", program)
    assert run(program, 2048) == "all are right\n"
