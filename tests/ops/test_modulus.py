"""`matmul(modulus=)`, against Python's integers."""

import numpy as np
import pytest

import tilewise as tw
from support.data import INTEGERS, assert_same_bits, native, random_array, random_operands
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.targets import DEVICES, FRAMEWORKS, KERNELS, NUMPY, TARGETS, on
from tilewise.core.caching import forget_plans
from tilewise.cpu.products import staged

# Powers of two, composites, and the primes on both sides of each width's edge.
MODULI = [
    *(2, 3, 251, 255, 256, 257, 65521, 2**16, 65537, 2**24 - 3, 2**24, 2**24 + 43, 10**9),
    *(2**31 - 1, 2**31 + 11, 2**32 - 5, 2**32, 2**32 + 15, 2**53 - 111, 2**53 + 5, 2**61 - 1),
    *(256 * 255 * 253 * 251 * 247 * 241 * 239, 2**63 - 25, 2**63 - 1, 2**63),
]


@pytest.fixture(params=["ModularPlan", "WideSumsPlan"])
def each_method(request, target, monkeypatch):
    """The CPU has two, and would take the second for nearly every product that is this small."""
    if target.on_gpu and request.param == "WideSumsPlan":
        pytest.skip("a GPU has one method")
    monkeypatch.setattr("tilewise.cpu.products.plan_modular", getattr(staged, request.param))
    forget_plans()
    yield
    forget_plans()


def residues(a, b, modulus, dtype, bias=0):
    a, b, bias = (native(np.asarray(each)).astype(object) for each in (a, b, bias))
    return np.asarray((a * 1 @ b + bias) % modulus).astype(dtype)


def check(target, a, b, modulus, bias=None, out=None, **options):
    options.update(bias=None if bias is None else target.put(bias), out=out and out.array)
    result = target.run(tw.matmul, a, b, modulus=modulus, **options)
    result = out.read() if out else result
    assert_same_bits(result, residues(a, b, modulus, result.dtype, 0 if bias is None else bias))
    return result


@pytest.mark.parametrize("modulus", MODULI)
@on(*KERNELS)
@pytest.mark.usefixtures("each_method")
def test_negative_and_unreduced_operands(target, modulus):
    a, b = random_operands(9, 70, 35, "int64", "uint64")
    edges = [0, 1, -1, modulus // 2, -(modulus // 2), modulus - 1, -modulus, -(2**63), 2**63 - 1]
    a[:, 0], b[0, :9] = edges, np.array(edges).view(np.uint64)
    assert check(target, a, b, modulus).dtype == np.int64


@pytest.mark.parametrize("modulus", [251, 256, 2**24, 2**31 - 1, 2**61 - 1, 2**63])
@pytest.mark.parametrize("k", [2048, 2**17 + 3])
@on(*KERNELS)
@pytest.mark.usefixtures("each_method")
def test_a_long_k_of_the_largest_residues(target, modulus, k):
    values = np.array([modulus // 2, (modulus - 1) // 2, modulus - 1, 128, 127 * 128 * 126])
    a = np.repeat(values[:, None], k, axis=1)
    expected = residues(values[:, None], values[None].astype(object) * k, modulus, np.int64, 5)
    result = target.run(tw.matmul, a, a.T, modulus=modulus, bias=target.put(np.array(5)))
    assert_same_bits(result, expected)


@pairwise(
    target=TARGETS,
    a_type=["bool", *INTEGERS],
    b_type=["bool", "int8", "uint8", "int32", "uint64"],
    modulus=[2, 256, 257, 65537, 2**31 - 1, 2**63 - 25],
    a_layout=LAYOUTS,
    b_layout=["contiguous", "transposed", "reversed"],
    shape=[(1, 1, 1), (1, 90, 40), (33, 5, 1), (34, 20, 37), (3, 0, 5)],
)
@pytest.mark.usefixtures("each_method")
def test_types_layouts_and_shapes(target, a_type, b_type, modulus, a_layout, b_layout, shape):
    a, b = random_operands(*shape, a_type, b_type)
    a, b = lay_out(a, target.layout(a_layout)), lay_out(b, target.layout(b_layout))
    check(target, a, b, modulus, dtype="int64")


@pairwise(
    target=FRAMEWORKS,
    result=[("uint8", 256), ("int8", 128), ("int16", 7), ("int32", 2**31), ("int64", 2**61 - 1)],
    layout=WRITABLE_LAYOUTS,
    bias_shape=[(), (6,), (5, 1), (2, 1, 5, 6)],
    bias_type=["bool", "int8", "int64", "uint64"],
)
@pytest.mark.usefixtures("each_method")
def test_batches_with_a_bias_into_any_output(target, result, layout, bias_shape, bias_type):
    a, b = random_array((2, 1, 5, 9), "int64"), random_array((3, 9, 6), "int32")
    bias = lay_out(random_array(bias_shape, bias_type), target.layout(layout))
    check(target, a, b, result[1], bias, target.guarded((2, 3, 5, 6), result[0], layout))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((330, 300), (300, 350)), ((40, 30, 50), (40, 50, 20))], ids=str
)
@pytest.mark.parametrize("modulus", [97, 2**31 - 1, 2**61 - 1])
@pytest.mark.real_gpu
@on(*KERNELS)
@pytest.mark.usefixtures("each_method")
def test_many_tiles_and_threads(target, set_threads, a_shape, b_shape, modulus):
    set_threads(3)
    a, b = random_array(a_shape, "int64") % modulus, random_array(b_shape, "int64")
    result = target.run(tw.matmul, a, b, modulus=modulus)
    # With one residue of each row and column wrong, these could agree only by a rare chance.
    probe = random_array((b_shape[-1], 1), "uint32")
    expected = residues(a, residues(b, probe, modulus, np.int64), modulus, np.int64)
    assert_same_bits(residues(result, probe, modulus, np.int64), expected)
    assert 0 <= result.min() <= result.max() < modulus


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.real_gpu
@on(*DEVICES)
@pytest.mark.usefixtures("each_method")
def test_more_rows_than_a_panel_has(target, turned):
    modulus, steps = 2**61 - 1, np.arange(3000)
    a, b = np.broadcast_to(steps[:, None] << 50, (3000, 2048)), random_array((2048, 2), "int64")
    expected = residues(a[:, :1], b.astype(object).sum(0, keepdims=True), modulus, np.int64)
    result = target.run(tw.matmul, *((b.T, a.T) if turned else (a, b)), modulus=modulus)
    assert_same_bits(result.T if turned else result, expected)


@on(*DEVICES)
def test_vectors_and_a_result_that_overlaps(target):
    a = random_array((6, 6), "int64")
    check(target, a[0], a, 10**18)
    check(target, a[0], a[1], 10**18)
    x = target.put(a)
    tw.matmul(x, x, out=x, modulus=10**18)
    assert_same_bits(target.get(x), residues(a, a, 10**18, np.int64))


def test_new_shapes_and_moduli_in_a_loop():
    a = random_array((40, 70), "int64")
    for k in range(70):
        for modulus in 2**40 + k % 3, np.uint8(11):
            expected = residues(a[: k // 2, :k], a[:3, :k].T, int(modulus), np.int64)
            assert_same_bits(tw.matmul(a[: k // 2, :k], a[:3, :k].T, modulus=modulus), expected)


@pytest.mark.parametrize(
    ("types", "expected"),
    [(("bool", "bool"), "int64"), (("uint8", "uint64"), "uint64"), (("int8", "uint64"), "int64")],
)
def test_the_default_type(types, expected):
    assert check(NUMPY, *random_operands(2, 3, 4, *types), 5).dtype == expected


X = np.ones((3, 3), np.int32)


@pytest.mark.parametrize(
    ("a", "options", "error", "words"),
    [
        (X, {"modulus": 1}, ValueError, "from 2 to 2⁶³, not 1"),
        (X, {"modulus": 0}, ValueError, "not 0"),
        (X, {"modulus": -7}, ValueError, "not -7"),
        (X, {"modulus": 2**63 + 1}, ValueError, "from 2 to 2⁶³"),
        (X, {"modulus": 7.0}, TypeError, "an integer, not float"),
        (X, {"modulus": True}, TypeError, "an integer, not bool"),
        (X, {"modulus": [7]}, TypeError, "an integer, not list"),
        (X * 1.0, {}, TypeError, "integer operands, not float64"),
        (tw.quantize(X * 1.0, "int8"), {}, TypeError, "integer operands"),
        (X, {"dtype": "float64"}, TypeError, "holds 6, not float64"),
        (X, {"modulus": 129, "dtype": "int8"}, TypeError, "holds 128, not int8"),
        (X, {"modulus": 257, "out": X.astype("u1")}, TypeError, "holds 256, not uint8"),
        (X, {"bias": X * 1.0}, TypeError, "bias of float64"),
        (X, {"activation": "relu"}, TypeError, "real float result"),
        (X, {"kernel": "vendor"}, ValueError, "takes no modulus"),
        (X, {"kernel": "naive"}, ValueError, "takes no modulus"),
    ],
)
def test_what_is_refused(a, options, error, words):
    tw.matmul(X, X, modulus=7)  # A known call must not let 7.0 through.
    with pytest.raises(error, match=words):
        tw.matmul(a, X, **{"modulus": 7} | options)


def test_a_default_kernel_is_ignored_and_explain_tells_the_method():
    with tw.defaults(kernel="vendor"):
        check(NUMPY, *random_operands(4, 5, 6, "int64"), 2**61 - 1)
    large = np.ones((200, 200), np.int64)
    assert "joined by the CRT" in tw.explain(tw.matmul, large, large, modulus=2**61 - 1)
    assert "one product" in tw.explain(tw.matmul, large, large, modulus=7)
    for a, b in (large, large[0]), (X, X):
        assert "192 bits" in tw.explain(tw.matmul, a, b, modulus=2**61 - 1)


def test_dask_blocks_along_k(monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr("tilewise.frameworks.dask.products.SHORTEST_K", 1)
    (a, b), bias = random_operands(9, 50, 7, "int64"), random_array(7, "int64")
    x, y, z = (da.from_array(each, (12, 4)[-each.ndim :]) for each in (a, b, bias))
    for given, added in (None, 0), (z, bias):
        result = tw.matmul(x, y, bias=given, modulus=2**63).compute(scheduler="sync")
        assert_same_bits(result, residues(a, b, 2**63, np.int64, added))


@pytest.mark.parametrize("modulus", [65521, 2**63])
def test_torch_compile(modulus):
    torch = pytest.importorskip("torch")

    def square_twice(x, out):
        return tw.matmul(tw.matmul(x, x, modulus=modulus), x, bias=x, modulus=modulus, out=out)

    a = random_array((5, 5), "int64")
    compiled = torch.compile(square_twice, backend="aot_eager", fullgraph=True)
    result = compiled(torch.from_numpy(a), torch.empty(5, 5, dtype=torch.int64))
    assert_same_bits(result.numpy(), residues(residues(a, a, modulus, "i8"), a, modulus, "i8", a))


def test_a_compiled_function_takes_any_number_of_moduli():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(
        lambda x, q: tw.matmul(x, x.T, modulus=q), backend="eager", fullgraph=True, dynamic=True
    )
    for rows, modulus in enumerate([*range(90, 100), 2**63, np.int64(97), np.int64(2**61 - 1)], 2):
        a = random_array((rows, 5), "int64")
        result = compiled(torch.from_numpy(a), modulus)
        assert_same_bits(result.numpy(), residues(a, a.T, int(modulus), np.int64))


@pytest.mark.parametrize("size", [0, 3])
def test_vmap(size):
    torch = pytest.importorskip("torch")
    a, b = random_array((size, 4), "int64"), random_array((4, 4), "int64")
    x, y = map(torch.from_numpy, (a, b))
    result = torch.vmap(lambda row: tw.matmul(y, row, modulus=2**63))(x)
    assert_same_bits(result.numpy(), residues(a, b.T, 2**63, np.int64))
    result = torch.vmap(lambda row: tw.matmul(y, y, bias=row, modulus=97))(x)
    assert_same_bits(result.numpy(), residues(b, b, 97, np.int64, a[:, None]))
    with pytest.raises(TypeError, match="no memory of its own"):
        torch.vmap(lambda row: tw.matmul(y, y[0], out=row, modulus=97))(x)


def test_jax():
    jax = pytest.importorskip("jax")
    a, b = random_array((2, 4, 9), "int32"), random_array((9, 3), "int32")
    multiply = jax.jit(jax.vmap(lambda x: tw.matmul(x, jax.numpy.asarray(b), **options)))
    options = {"modulus": 2**31 - 1, "dtype": "int32"}
    assert_same_bits(np.asarray(multiply(a)), residues(a, b, 2**31 - 1, np.int32))
