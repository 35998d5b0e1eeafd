"""`precision="exact"` for products of floats, against rational arithmetic."""

import numpy as np
import pytest

import tilewise as tw
from support.data import FLOAT8, assert_same_bits, finfo, native, random_array, random_operands
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.quantized import put
from support.sums import assert_reduction
from support.targets import DEVICES, FRAMEWORKS, KERNELS, TARGETS, on

NARROW = "float16", "bfloat16", "float32"


def assert_exact(result, a, b):
    a, b = (native(each) for each in (a, b))
    rows = (a.conj() if a.dtype.kind == "c" else a)[..., None, :]
    columns = b.mT[..., None, :, :]
    assert_reduction(result, "vecdot", np.broadcast_arrays(rows, columns), -1, exact=True)


def check(target, a, b, out=None, **options):
    options.update(precision="exact", out=out and out.array)
    result = target.run(tw.matmul, put(target, a), put(target, b), **options)
    assert_exact(out.read() if out else result, a, b)


@pairwise(
    target=TARGETS,
    a_type=[*NARROW, "float64", "complex64", "int8", "int64", FLOAT8[0]],
    b_type=[*NARROW, "complex128"],
    layout=LAYOUTS,
    shape=[(1, 70, 9), (6, 37, 11), (9, 5, 23), (4, 0, 5)],
)
def test_types_layouts_and_shapes(target, a_type, b_type, layout, shape):
    a, b = random_operands(*shape, a_type, b_type)
    a = a if a.itemsize == 1 else lay_out(a, target.layout(layout))
    check(target, a, b)
    check(target, b.T, a.T)


@pairwise(target=FRAMEWORKS, result=[*NARROW, "float64", "complex64"], layout=WRITABLE_LAYOUTS)
def test_batches_into_any_output(target, result, layout):
    a, b = random_array((2, 1, 5, 45), "float32"), random_array((2, 45, 6), "bfloat16")
    check(target, a, b, target.guarded((2, 2, 5, 6), result, layout))


def cancelling(a, b, info):
    """Large terms hide the small ones from float64, and then cancel."""
    a[:, 0], a[:, -1], b[0], b[-1] = info.max, -info.max, b[1] * 4096, b[1] * 4096


def near_ties(a, b, info):
    """A tie, which only a term far below float64's last bit may break."""
    a[:], b[:3] = 0, [[1024], [1024], [info.smallest_subnormal]]
    a[:, 0], a[:, 1] = 1 + np.arange(len(a)) % 2 * info.eps, info.eps / 2
    a[:, 2] = (np.arange(len(a)) % 3 - 1) * info.smallest_subnormal


def hidden_beside_zero(a, b, info):
    """float64 gives zero, although some rows and columns meet."""
    a[:, 3:], a[::2, 1] = 0, 0
    a[:, 0], a[:, 2], b[0], b[2] = info.max, -info.max, 4096, 4096
    b[1] *= info.smallest_normal
    b[:3, ::3] = 0


def whole_numbers(a, b, info):
    a[:], b[:] = (np.rint(each * 2.0 ** (info.nmant // 2 - 2)) for each in (a, b))


def sparse(a, b, info):
    a[abs(a) < 2], b[abs(b) < 2] = 0, 0


def spread(a, b, info):
    a[:], b[:] = (random_array(x.shape, "float64", binades=info.maxexp // 2 - 2) for x in (a, b))


def tiny(a, b, info):
    """Results are subnormal, or round to a zero of either sign."""
    a *= info.smallest_subnormal * 8
    b *= 2.0 ** -np.arange(b.shape[1])


def huge(a, b, info):
    a[:] = np.tanh(a) * info.max
    b /= 16


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    "shape_values",
    [cancelling, near_ties, hidden_beside_zero, whole_numbers, sparse, spread, tiny, huge],
)
@on(*KERNELS)
def test_values_that_float64_sums_leave_in_doubt(target, dtype, shape_values):
    (a, b), info = random_operands(6, 67, 13, "float64"), finfo(dtype)
    fields = "max", "eps", "smallest_normal", "smallest_subnormal"
    limits = type("Limits", (), {name: float(getattr(info, name)) for name in fields})
    limits.nmant, limits.maxexp = info.nmant, info.maxexp
    shape_values(a, np.clip(b, -8, 8, out=b), limits)
    check(target, a.astype(dtype), b.astype(dtype))


@pytest.mark.parametrize("dtype", [*NARROW, "float64"])
@on(*KERNELS)
def test_infinities_and_nans(target, dtype):
    a, b = (np.rint(each).astype(dtype) for each in random_operands(8, 40, 9, "float64"))
    a[1, 3], a[2, 3:5], a[4, 39], b[7, 2] = np.inf, [np.inf, -np.inf], np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a.astype(float)[:, None] * b.T.astype(float)).sum(-1) + 0.0
    expected = np.where(np.isnan(expected), np.nan, expected).astype(dtype)
    assert_same_bits(target.run(tw.matmul, a, b, precision="exact"), expected)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((300, 1100), (1100, 250)), ((40, 9, 50), (40, 50, 20)), ((300, 2**16), (2**16, 4))],
    ids=str,
)
@pytest.mark.real_gpu
@on(*DEVICES)
def test_many_tiles_and_panels_agree_with_vecdot(target, set_threads, a_shape, b_shape):
    set_threads(3)
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in (a_shape, b_shape))
    columns = np.ascontiguousarray(b.mT)[..., None, :, :]
    expected = tw.vecdot(a[..., None, :], columns, precision="exact")
    assert_same_bits(target.run(tw.matmul, a, b, precision="exact"), expected)


def test_new_shapes_in_a_loop():
    a = random_array((12, 300), "float32", binades=30)
    for k in range(0, 300, 7):
        x, y = a[: k % 11, :k], a[3:, :k].T
        assert_same_bits(
            tw.matmul(x, y, precision="exact"), tw.vecdot(x[:, None], y.T, precision="exact")
        )


X = np.ones((3, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tw.matmul(X, X, bias=X), TypeError, "a bias"),
        (lambda: tw.matmul(X, X, activation="relu"), TypeError, "an activation"),
        (lambda: tw.matmul(X, tw.quantize(X, "int8")), TypeError, "a Quantized"),
        (lambda: tw.gemm(X, X, X.copy(), beta=0), TypeError, "gemm"),
        (lambda: tw.grouped_matmul(X, X[None], np.array([3])), TypeError, "grouped_matmul"),
        (lambda: tw.matmul(X, X, kernel="packed"), ValueError, "packed"),
    ],
)
def test_what_is_refused(call, error, words):
    with tw.defaults(precision="exact"), pytest.raises(error, match=words) as caught:
        call()
    assert "exact" in str(caught.value)


def test_dask_in_any_chunks():
    da = pytest.importorskip("dask.array")
    a, b = random_array((9, 50), "float32", binades=20), random_array((50, 7), "float32")
    product = tw.matmul(da.from_array(a, (4, 12)), da.from_array(b, (7, 5)), precision="exact")
    assert_exact(product.compute(scheduler="sync"), a, b)


def test_gradients_are_exact_too():
    torch = pytest.importorskip("torch")
    a, b, grad = (random_array((12, 12), "float32", seed, binades=20) for seed in range(3))
    x, y = (torch.from_numpy(each).requires_grad_() for each in (a, b))
    tw.matmul(x, y, precision="exact").backward(torch.from_numpy(grad))
    assert_exact(x.grad.numpy(), grad, b.T)
    assert_exact(y.grad.numpy(), a.T, grad)


def test_accelerate():
    a, b = random_array((9, 50), "float32", binades=20), random_array((50, 7), "float32")
    with tw.accelerate("numpy", precision="exact"):
        result = a @ b
    assert_exact(result, a, b)
    torch = pytest.importorskip("torch")
    with tw.accelerate(precision="exact"):
        result = torch.from_numpy(a) @ torch.from_numpy(b)
    assert_exact(result.numpy(), a, b)


@pytest.mark.parametrize("reentrant", [False, True])
def test_what_a_checkpoint_repeats_is_exact(reentrant):
    torch = pytest.importorskip("torch")
    checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
    (a, b), products = random_operands(9, 300, 7, "float32"), []

    def layer(x):
        products.append(x @ torch.from_numpy(b))
        return products[-1].sin()

    with tw.accelerate(precision="exact"):
        result = checkpoint(layer, torch.from_numpy(a).requires_grad_(), use_reentrant=reentrant)
    result.sum().backward()
    _, repeated = products
    assert_exact(repeated.detach().numpy(), a, b)


def test_a_compiled_layer_does_not_round_twice():
    torch = pytest.importorskip("torch")
    x = torch.ones(3, 3)
    layer = torch.compile(lambda: torch.nn.functional.linear(x, x, x[0]), backend="eager")
    with tw.accelerate(precision="exact"), pytest.raises(RuntimeError, match="does not go with"):
        layer()
