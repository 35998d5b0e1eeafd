"""`accelerate("numpy")`. The oracle is the same call outside the block."""

import string
import warnings
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import tilewise as tw
from support.numpy_products import (
    PRODUCTS,
    assert_same,
    draw,
    each_product,
    everything_taken,
    taken,
)

WITHOUT_BLAS, WITH_BLAS = "?bBhHiIlLqQe", "fdFD"


@each_product
@pytest.mark.parametrize("code", WITHOUT_BLAS)
def test_a_large_product_is_taken_with_numpys_type_and_wrapping(product, code):
    assert taken(partial(product, draw(code, 60, 70), draw(code, 70, 50))) == 1


@each_product
@pytest.mark.parametrize("codes", ["bB", "?i", "lq", "ql", "be", "Ih", ">i4 <i2"])
def test_mixed_types_are_promoted_as_by_numpy(product, codes):
    first, second = codes.split() if " " in codes else codes
    a, b = (draw(first, 60, 70) % 3).astype(first), draw(second, 70, 50)
    assert taken(partial(product, a, b)) == 1


@each_product
def test_small_products_and_those_of_blas_are_left(product):
    assert taken(partial(product, draw("q", 20, 20), draw("q", 20, 20))) == 0
    assert taken(partial(product, draw("f", 60, 70), draw("f", 70, 50))) == 0
    assert taken(partial(product, draw("q", 60, 70) % 9, draw("Q", 70, 50) % 9)) == 0


@pytest.mark.parametrize("dtype", [object, np.longdouble, ml_dtypes.float8_e4m3b11fnuz])
@pytest.mark.parametrize("side", [3, 52])
def test_other_types_are_left(dtype, side):
    a = np.eye(side).astype(dtype)
    assert everything_taken(partial(np.dot, a, a)) == 0


def test_matrix_power_wraps_as_numpy_does():
    assert taken(partial(np.linalg.matrix_power, draw("i", 64, 64), 5)) == 3


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((400, 400), (400,)),
        ((400,), (400, 400)),
        ((2**17,), (2**17,)),
        ((3, 40, 40), (40, 40)),
        ((2, 1, 60, 60), (3, 60, 60)),
        ((1, 300, 1), (1, 1, 500)),
    ],
)
@pytest.mark.parametrize("function", [np.matmul, np.dot])
def test_vectors_and_stacks(function, a_shape, b_shape):
    a, b = draw("h", *a_shape), draw("h", *b_shape, seed=1)
    assert taken(partial(function, a, b)) >= 1
    assert taken(partial(function, np.flip(a), np.asfortranarray(b))) >= 1


def test_the_keywords_of_matmul_stay_numpys():
    a, b = draw("b", 60, 70), draw("b", 70, 50)
    assert taken(lambda: np.matmul(a, b, dtype="int32", order="F")) == 1
    assert taken(lambda: np.matmul(a, b, out=np.empty((120, 50))[::2])) == 1
    assert taken(lambda: np.matmul(b, a, axes=[(1, 0), (1, 0), (0, 1)])) == 1


@pytest.mark.parametrize("function", [np.matmul, np.dot, partial(np.einsum, "ij,jk")])
@pytest.mark.parametrize(("code", "side"), [("q", 64), ("?", 2048)])
def test_out_may_be_an_operand(function, code, side):
    a, b = draw(code, 32, side) & draw(code, 32, side, seed=1), draw(code, side, side)
    expected = np.einsum("ij,jk", a, b)
    with tw.accelerate("numpy") as context:
        assert function(a, b, out=a) is a
    assert context.calls == 1
    assert_same(a, expected)


def test_an_out_that_overlaps_itself_is_left():
    a = draw("q", 64, 64)
    assert taken(lambda: np.matmul(a, a, out=as_strided(np.zeros(127, "q"), a.shape, (8, 8)))) == 0


@pytest.mark.parametrize("name", ["@", "dot", "inner"])
def test_bools_whose_sums_end_early_count_as_small(name):
    a, b = np.ones((40, 3000), bool), np.ones((3000, 50), bool)
    assert taken(partial(PRODUCTS[name], a, b)) == 0
    b[:-1] = False
    assert taken(partial(PRODUCTS[name], a, b)) == 1


@pytest.mark.parametrize("density", [0.01, 0.5])
@pytest.mark.parametrize("true_only_at_the_end", [False, True])
def test_long_sums_of_bools(density, true_only_at_the_end):
    a, b = np.random.default_rng(0).random((2, 200, 40000)) < density
    a[3, :-5] &= not true_only_at_the_end
    assert taken(lambda: a @ b.T) == 1


def test_a_bool_may_be_any_nonzero_byte():
    a = (draw("?", 64, 64) * draw("B", 64, 64)).view(bool)
    assert taken(lambda: (a @ a).view("B")) == 1


class Tagged(np.ndarray):
    __array_priority__ = 5

    def __array_finalize__(self, model):
        self.tag = getattr(model, "tag", None)


@each_product
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [np.matrix, np.memmap, np.ma.MaskedArray, Tagged])
def test_a_subclass_gives_the_class_that_it_gave(product, kind):
    a = draw("q", 64, 64)
    special = a.view(kind)
    special.tag = "kept"
    for operands in ((special, a), (a, special), (special, special)):
        assert taken(partial(product, *operands)) >= 1
        with tw.accelerate("numpy"):
            result = product(*operands)
        assert getattr(result, "tag", None) == getattr(product(*operands), "tag", None)


def test_an_override_comes_first():
    class Own(np.ndarray):
        def __array_function__(self, *call):
            return "function"

        def __array_ufunc__(self, *call):
            return "ufunc"

    a = draw("q", 64, 64).view(Own)
    with tw.accelerate("numpy"):
        assert [np.dot(a, a), np.einsum("ij,jk", a, a), a @ a] == ["function", "function", "ufunc"]


@st.composite
def einsums(choose):
    """Subscripts and shapes. A few have diagonals, or axes that do not fit."""
    roles = choose(st.lists(st.sampled_from(["ab", "ab", "ac", "bc", "abc"]), max_size=6))
    labels = choose(st.permutations("aZkMb"[: len(roles)] + "x" * (len(roles) > 5)))
    sizes = {label: choose(st.integers(1, 4)) for label in labels}
    terms = [
        choose(st.permutations([x for x, role in zip(labels, roles, strict=True) if name in role]))
        for name in "abc"
    ]
    shapes = [[sizes[label] for label in term] for term in terms[:2]]
    for term, shape in zip(terms, [*shapes, []], strict=True):
        if choose(st.integers(0, 3)) == 0 or (term is terms[2] and "..." in terms[0] + terms[1]):
            place = choose(st.integers(0, len(term)))
            term.insert(place, "...")
            shape[place:place] = choose(st.sampled_from([[], [1], [2], [3, 1], [3, 2]]))
    a, b, result = (choose(st.sampled_from(["", " "])).join(term) for term in terms)
    return f"{a},{b}" + choose(st.sampled_from([f"->{result}", ""])), *shapes


@settings(max_examples=300)
@given(einsums(), st.sampled_from("bLeD"), st.sampled_from("KCFA"), st.randoms())
def test_einsum_in_any_form_and_layout(form, code, order, source):
    def in_any_layout(shape):
        axes = source.sample(range(len(shape)), len(shape))
        return draw(code, *(shape[axis] for axis in axes)).transpose(np.argsort(axes))

    subscripts, *shapes = form
    call = partial(np.einsum, subscripts, *map(in_any_layout, shapes), order=order)
    count = everything_taken(call)
    assert count == 1 or not any(shapes) or (count == 0 and not all(shapes))


@pytest.mark.parametrize("subscripts", ["ii,ij->j", "ij,jk->k", "ij,kl", "...j,jk->...k", "ij,ij"])
def test_einsums_that_are_no_plain_product_keep_their_values(subscripts):
    a = draw("i", 5, 5)
    everything_taken(partial(np.einsum, subscripts, a, a.T))


def test_the_keywords_of_einsum():
    a, b = draw("h", 5, 12, 70), draw("h", 70, 50)
    call = partial(np.einsum, "xij,jk->ikx", a, b)
    assert taken(partial(call, dtype="int64")) == 1
    assert taken(partial(call, dtype="int8", casting="unsafe")) == 1
    assert taken(lambda: call(out=np.empty((12, 50, 5), "int32"))) == 1
    assert taken(lambda: call(out=np.empty((12, 50, 5), "int8"), casting="unsafe")) == 0


def test_thin_products_are_left():
    a, slim = draw("i", 600, 600), draw("b", 20000, 9)
    assert taken(lambda: slim @ slim[0]) == 0
    assert taken(partial(np.einsum, "ij,j", a, a[0])) == 0
    assert taken(partial(np.einsum, "...j,...j->...", a, a)) == 0
    assert taken(partial(np.einsum, "bi,bj->bij", a[:, :40], a[:, :50])) == 0
    assert taken(partial(np.einsum, "...ij,...jk", a[:, :40, None], a[:, None, :50])) == 0


A = draw("q", 64, 64)


@pytest.mark.parametrize(
    "call",
    [
        lambda: A @ A[1:],
        lambda: np.dot(A, A[1:]),
        lambda: np.dot(A, A, np.empty((64, 64))),
        lambda: np.dot(A, A, np.empty((64, 64), "q").T),
        lambda: np.dot(A, A, np.broadcast_to(A, A.shape)),
        lambda: np.dot(A, A, out=[]),
        lambda: np.dot([[1], [2, 3]], A),
        lambda: A.dot(A, where=1),
        lambda: A.dot(A, None, None),
        lambda: np.inner(A, A[:, 1:]),
        lambda: np.vdot(A, A[1:]),
        lambda: np.einsum("ij,jk", A, A, order="X"),
        lambda: np.einsum("ij,jk", A, A, dtype="int8"),
        lambda: np.einsum("ij,jk", A, A, dtype="nothing"),
        lambda: np.einsum("ij,jk", A, A, casting="never"),
        lambda: np.einsum("ij,jk", A, A.astype(">i8"), casting="no"),
        lambda: np.einsum("ij,jk", A, A, out=np.empty((64, 63), "q")),
        *(
            partial(np.einsum, subscripts, A, A)
            for subscripts in (
                *("ij,jk->ii", "ij,jk->il", "ijk,jk", "i,jk", "ij", "ij,jk,kl", "", "i..j,jk"),
                *("ij,jk- >ik", "...j,jk->k", "ijk...,jk", "iß,ßk", string.ascii_letters + ",a"),
            )
        ),
    ],
)
@pytest.mark.parametrize("precision", ["full", "reproducible"])
def test_errors_are_numpys(call, precision):
    with pytest.raises((TypeError, ValueError)) as expected:
        call()
    with tw.accelerate("numpy", precision=precision), pytest.raises(expected.type) as raised:
        call()
    assert str(raised.value) == str(expected.value)


@each_product
@pytest.mark.parametrize("value", [1, 300, np.inf, np.nan])
def test_float_errors_follow_errstate(product, value):
    def warned():
        with warnings.catch_warnings(record=True, action="always") as caught:
            product(a, a)
        return [(str(each.message), each.filename) for each in caught]

    a = np.eye(64, dtype="float16")
    a[5, 5] = value
    expected = warned()
    with tw.accelerate("numpy"):
        assert warned() == expected
        with np.errstate(all="ignore"):
            assert warned() == []


def test_an_overflow_can_be_an_error():
    a = np.full((64, 64), 300, "float16")
    with tw.accelerate("numpy"), np.errstate(over="raise"), pytest.raises(FloatingPointError):
        a @ a


def test_float16_is_no_less_accurate():
    a, b = np.random.default_rng(0).standard_normal((2, 40, 3000)).astype("float16")
    truth, usual = a.astype(float) @ b.astype(float).T, a @ b.T
    with tw.accelerate("numpy"):
        ours = a @ b.T
    assert np.linalg.norm(ours - truth) <= 1.001 * np.linalg.norm(usual - truth)


@each_product
@pytest.mark.parametrize("code", WITH_BLAS)
def test_reproducible_takes_every_product(product, code):
    a, b = np.random.default_rng(0).standard_normal((2, 3, 600))
    a, b = (a + 1j * b if code in "FD" else a).astype(code), b.T.astype(code)
    with tw.accelerate("numpy", precision="reproducible"):
        result = product(a, b)
    expected = tw.matmul(a, b, precision="reproducible")
    if product is PRODUCTS["optimized einsum"]:
        expected = tw.matmul(b.T, a.T, precision="reproducible")
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("name", ["vdot", "vecdot", "matvec", "vecmat", "inner", "dot"])
@pytest.mark.parametrize("code", "?lD")
def test_the_kin_of_matmul(name, code):
    if not hasattr(np, name):
        pytest.skip("this NumPy lacks it")
    a, b = draw(code, 7, 7, 7), draw(code, 7, 7, 7, seed=1).mT
    assert everything_taken(partial(getattr(np, name), a, b)) >= 1


def test_reproducible_takes_lists_but_no_scalars_or_empty_arrays():
    assert everything_taken(lambda: np.dot([1.5, 2], (3, 4))) == 1
    assert everything_taken(lambda: np.dot(np.array(2), A)) == 0
    assert everything_taken(lambda: A[:, :0] @ A[:0]) == 0


def test_vdot_of_matrices_is_left_to_numpy():
    a = np.arange(4).reshape(2, 2).view(np.matrix)
    with (
        tw.accelerate("numpy", precision="reproducible"),
        pytest.raises(ValueError, match="lengths"),
    ):
        np.vdot(a, np.asarray(a))
