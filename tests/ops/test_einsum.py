"""`einsum` and `tensordot`: seeded expressions, operands with modes, promises and refusals."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.contractions import assert_einsum, random_expression, shapes_of
from support.data import FLOAT8, TYPES, assert_same_bits, random_array
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.reference import reference_product
from support.sums import assert_reduction
from support.targets import DEVICES, FRAMEWORKS, KERNELS, NUMPY, NUMPY_BY_ISA, on
from tilewise.ops.registry import framework_of

# In each, an operand's rows, columns or terms are axes that do not merge.
MODES = {
    "crossed": ("aibj,cjdi->acbd", {"a": 5, "b": 9, "c": 7, "d": 11, "i": 16, "j": 20}),
    "along rows": ("iajb,jcid->abcd", {"a": 3, "b": 33, "c": 4, "d": 40, "i": 7, "j": 10}),
    "batch": ("zaib,cizd->dbzac", {"z": 3, "a": 6, "b": 4, "c": 2, "d": 9, "i": 70}),
    "dense batch": ("aiz,ibz->abz", {"z": 6, "a": 12, "b": 10, "i": 9}),
    "qubits": ("aibjckd,kejfi->abcdef", dict.fromkeys("abcdefijk", 2)),
    "gate": ("pq,aqb->apb", {"p": 4, "q": 4, "a": 5, "b": 64}),
    "vector": ("iaj,ji->a", {"a": 50, "i": 9, "j": 13}),
}


def arrays_for(shapes, dtype):
    return [random_array(shape, dtype, seed, binades=1) for seed, shape in enumerate(shapes)]


def check(target, text, operands, **options):
    result = target.run(partial(tw.einsum, text), *operands, **options)
    assert_einsum(result, text, operands, options.get("precision", "full"))
    return result


@on(*DEVICES)
@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("dtype", ["int64", "complex64"])
def test_seeded_expressions(target, count, dtype):
    for seed in range(60 if count == 2 else 20):
        text, shapes = random_expression(seed + 1000 * (dtype == "int64"), count)
        operands = [x.T.copy().T if seed % 3 == 0 else x for x in arrays_for(shapes, dtype)]
        check(target, text, operands, precision="reproducible" if seed % 4 == 0 else "full")


@pairwise(target=KERNELS, case=list(MODES), dtype=TYPES, layout=LAYOUTS)
def test_operands_with_modes(target, case, dtype, layout):
    text, sizes = MODES[case]
    a, b = arrays_for(shapes_of(text, **sizes), dtype)
    result = check(target, text, [lay_out(a, target.layout(layout)), b])
    assert result.dtype == target.run(tw.matmul, a.ravel()[:1], b.ravel()[:1]).dtype


@on(*DEVICES)
@pytest.mark.parametrize(
    "types", ["int8 float32", "float16 complex64", "bool int16", f"{FLOAT8[0]} bfloat16"]
)
def test_mixed_types(target, types):
    text, sizes = MODES["crossed"]
    pairs = zip(shapes_of(text, **sizes), types.split(), strict=True)
    check(target, text, [random_array(shape, dtype) for shape, dtype in pairs])


@on(*DEVICES)
@pytest.mark.parametrize("precision", ["full", "reproducible", "invariant"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", FLOAT8[0]])
def test_a_few_rows_with_modes_times_weights(target, dtype, precision):
    a, w = random_array((3, 92, 2), "float32"), random_array((128, 92), dtype)
    check(target, "aib,ci->abc", [a, w], precision=precision)


@pairwise(
    target=NUMPY_BY_ISA,
    text=["ij,ij->i", "ij,ij->j", "ij,ij->", "ij,ij->ij", "ij,i->ij", "j,ij->ij", "ij,ji->ij"],
    dtype=["float32", "float64", "complex64", "complex128"],
    length=[2, 7, 301],
)
def test_pairs_in_which_nothing_is_reused(target, text, dtype, length):
    check(target, text, arrays_for(shapes_of(text, i=9, j=length), dtype))


@on(*DEVICES)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_lone_product_is_a_sum_of_one_term(target, dtype):
    x = np.array([-0.0, 3, np.inf, np.nan, 1e-30, 2e30] * 4, dtype)
    y = np.array([1, -0.0, 0, 1, -1e-30, 2e30] * 4, dtype)
    with np.errstate(all="ignore"):
        true = (x.astype(np.result_type(x, np.float64)) * y + 0).astype(dtype)
    parts = true.view(true.real.dtype)
    parts[np.isnan(parts)] = np.nan
    assert_same_bits(target.run(partial(tw.einsum, "i,i->i"), x, y), true)


@on(NUMPY)
@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16", "int8", "int64", "bool"])
def test_many_blocks_and_tasks(target, set_threads, threads, dtype):
    set_threads(threads)
    for text in "aibj,cjdi->abcd", "iajb,jcid->abcd":
        shapes = shapes_of(text, a=7, b=43, c=19, d=31, i=37, j=35)
        a, b = (np.rint(3 * x).astype(dtype) for x in arrays_for(shapes, "float32"))
        wide = {"dtype": "float32"} if dtype == "bfloat16" else {}
        rows = np.einsum(f"{text[:4]}->abij", a.astype(np.float64 if wide else dtype))
        columns = np.einsum(f"{text[5:9]}->ijcd", b.astype(rows.dtype))
        true = np.tensordot(rows.real.astype(np.float64), columns.real.astype(np.float64))
        result = tw.einsum(text, a, b, **wide)
        np.testing.assert_array_equal(result, true.astype(result.dtype))
        assert "from several axes" in tw.explain(tw.einsum, text, a, b)


@on(*DEVICES)
class TestPromises:
    def operands(self, dtype):
        text, sizes = "aibj,cjdi->abcd", {"a": 3, "b": 4, "c": 5, "d": 2, "i": 6, "j": 7}
        a, b = arrays_for(shapes_of(text, **sizes), dtype)
        matrices = a.transpose(0, 2, 1, 3).reshape(12, 42), b.transpose(3, 1, 0, 2).reshape(42, 10)
        return partial(tw.einsum, text), (a, b), matrices

    @pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16"])
    def test_reproducible_bits_are_those_of_the_matrices(self, target, dtype):
        einsum, operands, matrices = self.operands(dtype)
        for order in "CF":
            laid_out = [np.asarray(x, order=order) for x in operands]
            result = target.run(einsum, *laid_out, precision="reproducible")
            assert_same_bits(result.reshape(12, 10), reference_product(*matrices, dtype))

    def test_invariant_rows(self, target):
        einsum, (a, b), _ = self.operands("bfloat16")
        whole = target.run(einsum, a, b, precision="invariant", dtype="float32")
        row = target.run(einsum, a[1:2, :, 2:3], b, precision="invariant", dtype="float32")
        assert_same_bits(row[0, 0], whole[1, 2])

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_exact_pairs_are_rounded_once(self, target, dtype):
        einsum, operands, (a, b) = self.operands(dtype)
        result = target.run(einsum, *operands, precision="exact").reshape(12, 10)
        assert_reduction(result, "vecdot", [a[:, None], b.T[None]], -1, exact=True)
        x, y = (
            np.array([1, 2.0**-60], dtype),
            np.array([1, 2.0**-53 if a.itemsize == 8 else 2.0**-24], dtype),
        )
        total = target.run(partial(tw.einsum, "i,j->"), x, y, precision="exact")
        assert total == np.nextafter(np.ones((), dtype), 2)

    def test_sums_stay_wide_between_operands(self, target):
        x = np.full(300, 300, np.float16)
        tiny = np.full((), 2.0**-14, np.float16)
        assert target.run(partial(tw.einsum, "i,i,->"), x, x, tiny) == np.float16(300**3 / 2**14)
        assert target.run(partial(tw.einsum, "i,->"), x, tiny) == np.float16(300**2 / 2**14)

    def test_chains_of_bools_and_narrow_integers(self, target):
        shapes = [(9, 8), (8, 300), (300, 2, 3)]
        assert check(target, "ij,jk,klm->il", arrays_for(shapes, "bool")).dtype == bool
        check(target, "ij,jk,klm->il", arrays_for(shapes, "int32"), dtype="int8")

    def test_reproducible_chains_go_from_left_to_right(self, target):
        a, b, c = arrays_for([(9, 8), (8, 7), (7,)], "float32")
        result = target.run(partial(tw.einsum, "ij,jk,k"), a, b, c, precision="reproducible")
        left = reference_product(a, b, "float32")
        assert_same_bits(result, reference_product(left, c, "float32"))

    @pytest.mark.parametrize("text", ["aib,bic->ac", "aib,cid->abcd", "aib,ba->i", "aia->"])
    def test_empty_axes(self, target, text):
        for empty in "ai":
            sizes = {**dict.fromkeys("abcdi", 3), empty: 0}
            check(target, text, arrays_for(shapes_of(text, **sizes), "float32"))


@pairwise(
    target=FRAMEWORKS,
    text=["aibj,cjdi->acbd", "aibj,cjdi->abcd", "aibj,cjdi,d->cba", "aibj->jba"],
    layout=WRITABLE_LAYOUTS,
)
def test_fresh_results_and_outputs(target, text, layout):
    operands = arrays_for(shapes_of(text, a=3, b=4, c=5, d=6, i=2, j=7), "float32")
    shape = check(target, text, operands).shape
    out = target.guarded(shape, "float64", layout)
    for _ in range(2):
        given = map(target.put, operands)
        assert target.call(tw.einsum, text, *given, out=out.array) is out.array
    assert_einsum(out.read(), text, operands)


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_an_adapter_permutes_a_fresh_result_as_the_executor_does(name):
    x = pytest.importorskip(name).ones((2, 3, 4))
    expected = tw.einsum("aib,ci->acb", x, x[0].T)
    framework = framework_of(type(x))
    layout = framework.operand(expected).layout
    fresh, address = framework.empty(layout.shape, layout.dtype, layout.device)
    assert framework.operand(fresh).layout != layout
    assert framework.operand(framework.restrided(fresh, layout.strides))[:2] == (address, layout)


@on(*DEVICES)
def test_the_output_may_be_an_operand(target):
    a = random_array((6, 6, 6), "int64")
    x = target.put(a)
    tw.einsum("ijk,kj->jki", x, target.put(a[0]), out=x)
    assert_einsum(target.get(x), "ijk,kj->jki", [a, a[0]])


@on(*FRAMEWORKS)
@pytest.mark.parametrize(
    "axes", [0, 1, 2, (0, 2), ((2, -3), (1, 2)), [[1], [0]], ([], []), (np.arange(1, 3), (0, 1))]
)
def test_tensordot(target, axes):
    a, b = arrays_for([(4, 4, 4), (4, 4, 4, 2)], "int64")
    for _ in range(2):
        result = target.run(partial(tw.tensordot, axes=axes), a, b)
        assert_same_bits(result, np.tensordot(a, b, axes))


@on(*DEVICES)
def test_a_repeated_chain_follows_its_sizes_types_and_values(target):
    text = "ij,jk,kl->li"
    for turn, (first, last) in enumerate([(2, 9), (9, 2)] * 2):
        for dtype in "int16", "float64":
            shapes = shapes_of(text, i=first, j=5, k=6, l=last)
            check(target, text, [random_array(shape, dtype, turn) for shape in shapes])


@on(*DEVICES)
def test_a_chain_may_end_in_one_of_its_operands(target):
    a = random_array((6, 6), "int64")
    for _ in range(2):
        x = target.put(a)
        assert tw.einsum("ij,jk,kl->li", x, x, x, out=x) is x
        assert_einsum(target.get(x), "ij,jk,kl->li", [a] * 3)


def test_a_list_of_axes_may_change_between_calls():
    a, axes = random_array((3, 3), "int64"), [[0], [0]]
    for axes[0][0] in 0, 1:
        assert_same_bits(tw.tensordot(a, a, axes), np.tensordot(a, a, axes))
    axes[0][0] = True
    with pytest.raises(TypeError, match="axes must be an integer"):
        tw.tensordot(a, a, axes)


def test_a_path_avoids_the_large_product():
    a, v = np.ones((300, 300)), np.ones(300)
    steps = [
        line for line in tw.explain(tw.einsum, "ij,jk,k", a, a, v).splitlines() if line[0] != " "
    ]
    assert [line.split(":")[0] for line in steps] == ["einsum jk,k->j", "einsum ij,j->i"]
    assert "tensordot: float64" in tw.explain(tw.tensordot, a, v, 1)


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tw.einsum("ij,jk", X, X), ValueError, "index 'j' has size 2 in operand 1, but 3"),
        (lambda: tw.einsum("ij,ij,j", X, X, X[:, 0]), ValueError, "'j' has size 2 in operand 2"),
        (lambda: tw.einsum("ii", X), ValueError, "index 'i' is repeated in operand 0"),
        (lambda: tw.einsum("...,...", X, X.T), ValueError, "an axis of '...' has size 3"),
        (lambda: tw.einsum("ij->ik", X), ValueError, "index 'k' of the output"),
        (lambda: tw.einsum("ij->ii", X), ValueError, "index 'i' is repeated in the output"),
        (lambda: tw.einsum("...j->j", X), ValueError, "needs '...'"),
        (lambda: tw.einsum("ijk", X), ValueError, "operand 0 has 2 axes"),
        (lambda: tw.einsum("i", X), ValueError, "operand 0 has 2 axes"),
        (lambda: tw.einsum("i1", X), ValueError, "stray '1'"),
        (lambda: tw.einsum("i..j", X), ValueError, "stray '.'"),
        (lambda: tw.einsum("ij->i->j", X), ValueError, "stray '-'"),
        (lambda: tw.einsum("ij,ij", X), ValueError, "for 2 operand"),
        (lambda: tw.einsum("ij"), ValueError, "not 0"),
        (lambda: tw.einsum("ij", X, None), ValueError, "not 2"),
        (lambda: tw.einsum(X, [0, 1]), TypeError, "subscripts come first"),
        (lambda: tw.einsum("ij,ij", X, X, dtype="int8"), TypeError, "lower kind"),
        (lambda: tw.einsum("ij,ij,ij", X, X, X, precision="exact"), TypeError, "two operands"),
        (lambda: tw.einsum("ij,ij,ij->i", X, X, X, out=X), ValueError, "out has shape"),
        (lambda: tw.einsum("ij,ij", X, tw.quantize(X, "int8")), TypeError, "Quantized"),
        (lambda: tw.tensordot(X, X, 1), ValueError, "axis -1 of a has size 3, but axis 0 of b"),
        (lambda: tw.tensordot(X, X[:1], (0, 0)), ValueError, "has size 2"),
        (lambda: tw.tensordot(X, X, 3), ValueError, "cannot sum over 3 axes"),
        (lambda: tw.tensordot(X, X, ((0, 1), 0)), ValueError, "do not pair up"),
        (lambda: tw.tensordot(X, X, (2, 0)), ValueError, "axis 2 is out of bounds for a"),
        (lambda: tw.tensordot(X, X, ((0, -2), (0, 1))), ValueError, "repeat one"),
        (lambda: tw.tensordot(X, X, 1.0), TypeError, "axes must be an integer"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
