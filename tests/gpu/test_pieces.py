"""float32 as three bfloat16 pieces, which the kernel cuts."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.gpu_methods import every_option
from support.hostile import HOSTILE, infinities
from support.layouts import lay_out
from support.reference import reference_product
from support.tensor_core import lean

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("spoil", HOSTILE)
def test_hostile_values(pieces, spoil):
    a, b = random_operands(150, 300, 280, "float32")
    spoil(a, b, np.random.default_rng(0))
    pieces.check_matmul(a, b)
    pieces.check_matmul(b.T, a.T)


def test_gemm_updates_each_element_once(pieces):
    a, b = random_operands(150, 300, 280, "float32")
    infinities(a, b, None)
    pieces.check_gemm(a, b, random_array((150, 280), "float32"), alpha=0.5, beta=3)


@pytest.mark.parametrize(("large", "factor"), [(3e38, 1), (1e20, 1e20), (1.7e19, 1.7e19)])
def test_overflow_lands_where_the_reference_loop_puts_it(pieces, large, factor):
    a, b = np.ones((70, 16), "float32"), np.ones((16, 20), "float32")
    a[2, :4], b[:4, 5] = (large, large, -large, -large), factor
    result, expected = pieces.run(tw.matmul, a, b), reference_product(a, b, "float32")
    assert np.isinf(expected).any()
    assert (np.isinf(result) == np.isinf(expected)).all()


@pytest.mark.parametrize("k", [1, 2, 8, 9, 16, 17, 33])
def test_the_bound_holds_for_a_short_k_whose_terms_are_all_cut(pieces, k):
    """One large term sets where the tensor cores cut, and all others lie just under that."""
    rng = np.random.default_rng(k)
    a = np.exp2(-rng.integers(10, 15, (128, 1))) * (2 - rng.random((128, k)) / 8)
    b = np.exp2(-rng.integers(10, 15, 128)) * (2 - rng.random((k, 128)) / 8)
    a[:, 0], b[0] = 1 + rng.random((2, 128)) / 128
    pieces.check_matmul(a.astype("float32"), b.astype("float32"))


def test_the_identity_changes_no_bit(pieces):
    rng = np.random.default_rng(0)
    a = (rng.standard_normal((100, 100)) * np.exp2(rng.integers(-149, 60, (100, 100)))).astype("f")
    eye = np.eye(100, dtype="float32")
    assert_same_bits(pieces.run(tw.matmul, a, eye) + 0, a + 0)
    assert_same_bits(pieces.run(tw.matmul, eye, a) + 0, a + 0)


@pytest.mark.parametrize(
    ("a_range", "b_range", "k"),
    [
        ((-255, 255), (-255, 255), 512),
        ((129, 175), (129, 175), 512),
        ((2049, 2500), (0, 18), 512),
        ((-2047, 2047), (-2047, 2047), 4),
        ((-(2**21), 2**21), (-2, 3), 4),
    ],
)
def test_whole_numbers_stay_exact(pieces, a_range, b_range, k):
    rng = np.random.default_rng(0)
    a, b = rng.integers(*a_range, (128, k)), rng.integers(*b_range, (k, 128))
    assert (pieces.run(tw.matmul, a.astype("float32"), b.astype("float32")) == a @ b).all()


@pytest.mark.parametrize("k", [16, 64, 300, 4096])
@pytest.mark.parametrize("scale", [1, 1e12, 1e-12])
def test_normal_data_does_not_lean(pieces, k, scale):
    a, b = np.random.default_rng(k).standard_normal((2, 256, k), "float32")
    a *= scale
    assert abs(lean(pieces.run(tw.matmul, a, b.T), a.astype(float) @ b.T.astype(float))) < 1.5e-8


@pytest.mark.parametrize("k", [64, 1024, 2**15])
@pytest.mark.parametrize("positive", [False, True])
def test_the_error_is_below_a_plain_loop(pieces, k, positive):
    a, b = np.random.default_rng(k).standard_normal((2, 96, k), "float32")
    a, b = (abs(a), abs(b.T)) if positive else (a, b.T)
    true = a.astype(float) @ b.astype(float)
    plain = np.zeros((96, 96), "float32")
    for column, row in zip(a.T.astype(float), b.astype(float), strict=True):
        plain = (plain + np.outer(column, row)).astype("float32")
    assert np.linalg.norm(pieces.run(tw.matmul, a, b) - true) < 0.6 * np.linalg.norm(plain - true)


@pytest.mark.parametrize("k", [33, 63, 301])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_from_aligned_copies(hopper, k, layout):
    rng = np.random.default_rng(k)
    a, b = (
        rng.integers(-99, 100, shape).astype("float32") for shape in ((2, 1, 515, k), (2, k, 517))
    )
    expected = hopper.put(a @ b)
    a, b = hopper.put(lay_out(a, layout)), hopper.put(b)
    for _ in every_option(lambda option: getattr(option.method, "copies", False)):
        assert (tw.matmul(a, b) == expected).all()
