"""The ways in which a GPU's pre-pass permutes a tensor: as it writes planes, or by a gather."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.contractions import assert_einsum, shapes_of
from support.data import assert_same_bits, random_array
from support.gpu_methods import every_option, forced, kind_of, limited_workspace, replanned
from support.layouts import lay_out
from support.targets import TORCH_CUDA, on
from tilewise import gpu
from tilewise.gpu.products import choice, contractions, gathers, permuting, residue_product, staged

CROSSED = "aibj,cjdi->acbd"
CASES = [
    (CROSSED, {"a": 5, "b": 29, "c": 7, "d": 11, "i": 20, "j": 16}),
    (CROSSED, {"a": 3, "b": 5, "c": 7, "d": 3, "i": 19, "j": 15}),
    (CROSSED, {"a": 3, "b": 3, "c": 2, "d": 5, "i": 75, "j": 64}),  # Too long for the registers.
    ("ziajb,jzcid->zcdab", {"z": 2, "a": 3, "b": 24, "c": 2, "d": 37, "i": 9, "j": 31}),
    ("ai,cid->adc", {"a": 33, "c": 3, "d": 10, "i": 300}),
]


def operands_of(text, sizes, dtype):
    return [random_array(shape, dtype, at) for at, shape in enumerate(shapes_of(text, **sizes))]


def explained(target, text, operands, **options):
    return tw.explain(tw.einsum, text, *map(target.put, operands), **options)


@pytest.fixture(autouse=True)
def with_tensor_cores():
    if tw.devices()[-1].tier == "portable":
        pytest.skip("no tensor cores")


@on(TORCH_CUDA)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
class TestSplit:
    @pytest.fixture(autouse=True)
    def never_in_real_form(self):
        with replanned(contractions, "real_form", lambda *_: None):
            yield

    @pytest.mark.parametrize(("text", "sizes"), CASES)
    def test_it_reads_tensors(self, target, text, sizes, dtype):
        operands = operands_of(text, sizes, dtype)
        with forced("tensor"):
            words = explained(target, text, operands)
            result = target.run(partial(tw.einsum, text), *operands)
        is_too_long = sizes.get("j") == 64 and "find_extents" in words
        assert is_too_long or ("_of_tensors" in words and "gather" not in words)
        assert_einsum(result, text, operands)

    def test_every_way_to_cut_k_and_redo_strips(self, target, dtype):
        a, b = operands_of(CROSSED, {"a": 2, "b": 19, "c": 3, "d": 5, "i": 63, "j": 24}, dtype)
        a[1, 3, 7, 5], b[2, 1, 4, 60] = np.nan, 3e37
        for _ in every_option(lambda option: kind_of(option) == "tensor"):
            result = target.run(partial(tw.einsum, CROSSED), lay_out(a, "sliced"), b / 16)
            assert_einsum(result, CROSSED, [a, b / 16])

    @pytest.mark.slow
    def test_rows_too_long_for_the_cache(self, target, dtype):
        sizes = {"a": 8 * gpu.description(0).multiprocessors, "b": 3, "i": 130, "j": 128}
        a, b = operands_of("iaj,jbi", sizes, dtype)
        with forced("tensor"), limited_workspace(2**31):
            assert "_of_tensors" in explained(target, "iaj,jbi", [a, b])
            assert_einsum(target.run(partial(tw.einsum, "iaj,jbi"), a, b), "iaj,jbi", [a, b])

    def test_fast(self, target, dtype):
        operands = operands_of(CROSSED, dict.fromkeys("abcdij", 6), dtype)
        with forced("tensor"):
            assert "_of_tensors" in explained(target, CROSSED, operands, precision="fast")
            result = target.run(partial(tw.einsum, CROSSED), *operands, precision="fast")
        assert_einsum(result, CROSSED, operands, "fast")

    def test_subproblems_read_gathered_planes(self, target, dtype):
        operands = operands_of(CROSSED, {"a": 9, "b": 61, "c": 3, "d": 5, "i": 17, "j": 16}, dtype)
        with forced("tensor"), limited_workspace(500_000):
            assert "subproblems" in explained(target, CROSSED, operands)
            assert_einsum(target.run(partial(tw.einsum, CROSSED), *operands), CROSSED, operands)


@on(TORCH_CUDA)
@pytest.mark.real_gpu
def test_the_split_takes_lazy_conjugates(target):
    a, b = operands_of(*CASES[0], "complex64")
    a[0, 0, 0, 0] = 1e37  # Its strip is redone.
    with forced("tensor"):
        result = tw.einsum(CROSSED, target.put(a).conj(), target.put(b / 64))
    assert_einsum(target.get(result), CROSSED, [a.conj(), b / 64])


@on(TORCH_CUDA)
@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "int32", "float64", "complex128"])
@pytest.mark.parametrize(("text", "sizes"), [CASES[0], CASES[1], CASES[3]])
def test_a_gather_in_several_launches(target, text, sizes, dtype):
    operands = operands_of(text, sizes, dtype)
    with replanned(permuting, "plan", lambda *_: None):
        whole = target.run(partial(tw.einsum, text), *operands)
        assert_einsum(whole, text, operands)
        with replanned(gathers, "_MOST_WORDS", 700):
            assert explained(target, text, operands).count("gather:") > 2
            assert_same_bits(target.run(partial(tw.einsum, text), *operands), whole)


@on(TORCH_CUDA)
@pytest.mark.real_gpu
@pytest.mark.parametrize("dtype", ["float32", "complex64", "bfloat16", "float64", "complex128"])
def test_a_large_contraction_has_the_values_of_its_matrices(target, dtype):
    sizes = {"a": 40, "b": 33, "c": 24, "d": 56, "i": 48, "j": 40}
    a, b = (
        np.rint(x.real.astype(np.float32)).astype(dtype) for x in operands_of(CROSSED, sizes, dtype)
    )
    wide = "float32" if dtype == "bfloat16" else dtype
    rows = a.transpose(0, 2, 1, 3).reshape(40 * 33, -1).astype(wide)
    columns = b.transpose(3, 1, 0, 2).reshape(-1, 24 * 56).astype(wide)
    result = target.run(partial(tw.einsum, CROSSED), a, b, dtype=wide)
    expected = (rows @ columns).reshape(40, 33, 24, 56).transpose(0, 2, 1, 3)
    np.testing.assert_allclose(result, expected, rtol=0, atol=0.05)


def assert_permutes_itself(target, text, operands, **options):
    words = explained(target, text, operands, **options)
    assert "permutes the axes" in words
    assert "gather" not in words
    result = target.run(partial(tw.einsum, text), *operands, **options)
    with np.errstate(invalid="ignore"):
        assert_einsum(result, text, operands)


@on(TORCH_CUDA)
class TestWideTypes:
    @pytest.mark.parametrize(("text", "sizes"), [CASES[0], CASES[3], CASES[4]])
    def test_planes(self, target, text, sizes):
        with forced("tensor"):
            assert_permutes_itself(target, text, operands_of(text, sizes, "complex128"))

    def test_mixed_types_and_every_way_to_cut_k(self, target):
        sizes = {"a": 2, "b": 19, "c": 3, "d": 5, "i": 37, "j": 24}
        a, b = map(random_array, shapes_of(CROSSED, **sizes), ("float32", "complex128"))
        for _ in every_option(lambda option: kind_of(option) == "tensor"):
            assert_permutes_itself(target, CROSSED, [lay_out(a, "sliced"), b])

    @pytest.mark.parametrize("dtype", ["float64", "complex128"])
    @pytest.mark.parametrize(("text", "sizes"), [CASES[1], CASES[3], CASES[4]])
    def test_residues(self, target, text, sizes, dtype):
        operands = operands_of(text, sizes, dtype)
        with residue_product.forced():
            assert "residues" in explained(target, text, operands)
            assert_permutes_itself(target, text, operands)

    @pytest.mark.parametrize("dtype", ["float64", "complex128"])
    def test_squares_in_doubt(self, target, dtype):
        a, b = operands_of(*CASES[0], dtype)
        a[1, 3, 7, 5] = np.nan
        with residue_product.forced():
            assert_permutes_itself(target, CROSSED, [a, b])

    def test_residues_of_integers_read_gathered_planes(self, target):
        text, sizes = CASES[1]
        operands = operands_of(text, sizes, "int64")
        with residue_product.forced():
            words = explained(target, text, operands)
            assert_einsum(target.run(partial(tw.einsum, text), *operands), text, operands)
        assert "gather" in words
        assert "residues" in words

    @pytest.mark.parametrize("types", [("float32", "float64"), ("float64", "float64")])
    def test_residues_gather_what_needs_converting_or_panels(self, target, types):
        sizes = {"a": 9, "b": 31, "c": 3, "d": 5, "i": 7, "j": 6}
        operands = list(map(random_array, shapes_of(CROSSED, **sizes), types))
        room = 2**30 if "float32" in types else 400_000
        with residue_product.forced(), replanned(staged, "largest_workspace", lambda _: room):
            words = explained(target, CROSSED, operands)
            result = target.run(partial(tw.einsum, CROSSED), *operands)
        assert "gather" in words
        assert ("panels" in words) == ("float32" not in types)
        assert_einsum(result, CROSSED, operands)


@on(TORCH_CUDA)
@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        *CASES[:2],
        *CASES[3:],
        ("ai,ib->ab", {"a": 20, "b": 33, "i": 7}),
        ("ia,bi->ba", {"a": 21, "b": 3, "i": 41}),
        ("aiz,ibz->zab", {"z": 3, "a": 12, "b": 10, "i": 9}),
        ("a,b->ab", {"a": 30, "b": 35}),
    ],
)
def test_complex64_in_real_form(target, text, sizes):
    a, b = operands_of(text, sizes, "complex64")
    a.flat[5], b.flat[9] = np.inf, complex(1, np.nan)

    def choose(options):
        real = [o for o in options if kind_of(o) in ("threads", "fragments")]
        return min(real, key=lambda o: o.time) if real else options[0]._replace(time=np.inf)

    for layout in "contiguous", "sliced":
        operands = [a, lay_out(b, layout)]
        with choice.steered(choose):
            assert "real 2×2" in explained(target, text, operands)
            result = target.run(partial(tw.einsum, text), *operands)
        with np.errstate(invalid="ignore"):
            assert_einsum(result, text, operands)


@on(TORCH_CUDA)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_outer_modes_as_a_batch_save_the_gather(target, dtype):
    text = "aeib,cid->adecb"
    a, b = operands_of(text, {"a": 2, "e": 3, "b": 32, "c": 2, "d": 64, "i": 16}, dtype)
    operands = [a[:, :2], b]
    with replanned(gathers, "time_of", lambda planes, _: 1e6 * len(planes)):
        assert "gather" not in explained(target, text, operands)
        assert_einsum(target.run(partial(tw.einsum, text), *operands), text, operands)


@on(TORCH_CUDA)
def test_a_permuted_vector_alone_is_gathered(target):
    text = "aij,ji->a"
    operands = operands_of(text, {"a": 30, "i": 5, "j": 40}, "float32")
    assert "gathers the axes of b in" in explained(target, text, operands)
    assert_einsum(target.run(partial(tw.einsum, text), *operands), text, operands)
