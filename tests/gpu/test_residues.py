"""float64, complex128 and wide integers by residues on the int8 tensor cores."""

from contextlib import contextmanager

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_none, assert_same_bits, random_array, random_operands
from support.gpu_methods import replanned
from support.layouts import lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from tilewise.gpu.products import crt, residue_product, staged

pytestmark = pytest.mark.gpu

TYPES = ["float64", "complex128"]
each_type = pytest.mark.parametrize("dtype", TYPES)
U = 2.0**-53


@pytest.fixture
def residues(tier):
    with residue_product.forced():
        yield tier


def normal(shape, dtype="float64", seed=0):
    return random_array(shape, dtype, seed, binades=0)


def exact(a, b):
    return np.asarray(tw.vecdot(a.conj()[..., None, :], b.mT[..., None, :, :], precision="exact"))


def assert_within_bound(result, a, b):
    """The truth has been rounded once, which takes one unit of the bound."""
    truth, depth = exact(a, b), a.shape[-1]
    units = (depth + 7) * (4 if result.dtype.kind == "c" else 1)
    allowed = units * U * (abs(a) @ abs(b)) + depth * 5e-324
    assert_none(~(abs(result - truth) <= allowed), result, truth, "are outside the bound")


def redone(target, result, a, b):
    """Which squares have the bits of the float64 kernel, which "invariant" always takes."""
    same = result == target.run(tw.matmul, a, b, precision="invariant")
    rows, columns = (range(0, size, 256) for size in result.shape)
    return [[bool(same[i : i + 256, j : j + 256].all()) for j in columns] for i in rows]


@contextmanager
def small_panels():
    with replanned(staged, "_SHARE_OF_THE_CARD", 2**60):
        yield


@pairwise(
    dtype=TYPES,
    sizes=[(16, 128, 32), (33, 129, 47), (130, 70, 18), (2, 1, 2), (5, 600, 131)],
    a_layout=["contiguous", "transposed", "sliced"],
    b_layout=["contiguous", "transposed"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_edges(residues, dtype, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, dtype)
    a, b = lay_out(a, a_layout), lay_out(b, b_layout)
    assert "of residues" in tw.explain(tw.matmul, residues.put(a), residues.put(b))
    residues.check_matmul(a, b, residues.guarded((sizes[0], sizes[2]), dtype, out_layout))


@pytest.mark.parametrize(
    ("types", "result"),
    [
        (("int64", "float32"), "float64"),
        (("float64", "complex64"), "complex128"),
        (("float64", "float64"), "float16"),
        (("complex128", "int8"), "complex64"),
    ],
)
def test_other_operands_and_results(residues, types, result):
    residues.check_matmul(*random_operands(20, 140, 36, *types), dtype=result)


@each_type
def test_gemm_of_a_batch_with_special_values(residues, dtype):
    a, b, c = (normal(shape, dtype) for shape in [(2, 1, 20, 90), (2, 90, 35), (2, 2, 20, 35)])
    a[1, 0, 3, 5], a[1, 0, 4], b[1, 23, 9], a[0, 0, 7] = np.inf, 0, np.nan, 0
    residues.check_gemm(a, b, c, alpha=0.5, beta=-2)


def test_a_bias_and_an_activation(residues):
    a, b, bias = normal((20, 128)), normal((128, 36)), normal(36)
    result = residues.get(
        tw.matmul(*map(residues.put, (a, b)), bias=residues.put(bias), activation="relu")
    )
    assert_same_bits(result, np.maximum(residues.run(tw.matmul, a, b) + bias, 0))


@each_type
@pytest.mark.parametrize("depth", [256, 580])  # The second leaves the scaled rows the fewest bits.
def test_the_error_is_below_a_loops_and_does_not_lean(residues, dtype, depth):
    a, b = normal((64, depth), dtype), normal((depth, 64), dtype)
    truth = exact(a, b)
    error = residues.run(tw.matmul, a, b) - truth
    size = np.linalg.norm(error)
    assert size < np.linalg.norm(tw.matmul(a, b, precision="reproducible") - truth)
    # Of random errors, a 64th lies along the truth.
    assert abs(np.vdot(truth, error)) < size * np.linalg.norm(truth) / 16


@each_type
def test_sums_as_large_as_their_norms_allow(residues, dtype):
    """Rows of 64 sizes within a factor of two, of which one comes near the limit."""
    row = normal(128, dtype)
    a = np.exp2(np.arange(64) / 64)[:, None] * row
    for b in (a.conj().T, -a.conj().T, *[1j * a.conj().T] * (dtype == "complex128")):
        truth = exact(a, b)
        assert (abs(residues.run(tw.matmul, a, b) - truth) < 8 * U * abs(truth)).all()


@each_type
def test_sparse_whole_numbers_are_exact_and_never_redone(residues, dtype):
    """A loop of FMAs would lose the last two terms."""
    a, b = (np.rint(x) * (abs(x) > 2) for x in (normal((40, 200), dtype, seed) for seed in (0, 1)))
    a[0, :4], b[0, :4] = (2**30, 1, -(2**30), 0), (2**30, 1, 2**30, 0)
    assert_same_bits(residues.run(tw.matmul, a, b.T) + 0, exact(a, b.T) + 0)


@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_a_selection_of_large_whole_numbers_is_exact(residues, unit):
    """Scaling rounds them, by little enough for the bound."""
    a = np.random.default_rng(0).integers(3 << 50, 1 << 52, (16, 64)) * 1.0 * unit
    b = np.eye(64)[::-1].copy()
    assert_same_bits(residues.run(tw.matmul, a, b), a[:, ::-1].copy())


@pytest.mark.parametrize("step", [1e-3, 1e-9, 1e-100])
@pytest.mark.parametrize("turn", [1, 1j])
@pytest.mark.parametrize("of_b", [0, 1])
def test_each_part_of_a_complex_sum_has_its_own_bound(residues, step, turn, of_b):
    """As a derivative by a complex step needs."""
    a = turn * (normal((16, 128)) + 1j * step * normal((16, 128), seed=1))
    b = normal((128, 24)) + 1j * of_b * step * normal((128, 24), seed=1)
    error = residues.run(tw.matmul, a, b) - exact(a, b)
    for part, x, y in (error.real, b.real, b.imag), (error.imag, b.imag, b.real):
        assert (abs(part) <= 4 * 135 * U * (abs(a.real) @ abs(x) + abs(a.imag) @ abs(y))).all()


@pytest.mark.parametrize("unit", [1, 1j])
def test_lines_with_one_part_are_not_in_doubt(residues, unit):
    a, b = normal((16, 128)) * unit + 0j, normal((128, 24), "complex128")
    assert redone(residues, residues.check_matmul(a, b), a, b) == [[False]]


def _spread(a, b, binades):
    rng = np.random.default_rng(binades)
    return (x * np.exp2(rng.integers(-binades, binades + 1, x.shape)) for x in (a, b))


def _graded(a, b):
    scales = np.exp2(np.linspace(-40, 40, len(b)))
    return a * scales, b / scales[:, None]


def _cancelling(a, b):
    return np.hstack([a, a]), np.vstack([b, -b * (1 + 2.0**-40)])


def _with_zeros(a, b):
    a[3], b[:, 5], a[:, ::2] = 0, 0, 0
    return a, b


def _lost_in_scaling(a, b):
    """The small entries underflow, and are all that the sums have."""
    a *= 2.0**-1000
    a[:, 0], b[0] = 2.0**400, 0
    return a, b


HOSTILE = {
    **{f"spread over 2^±{n}": lambda a, b, n=n: _spread(a, b, n) for n in (4, 12, 40, 400)},
    "scaled lines": lambda a, b: (
        a * np.exp2(np.linspace(-440, 440, len(a)))[:, None],
        b * 2.0**-440,
    ),
    "graded": _graded,
    "triangular": lambda a, b: (np.tril(a), np.triu(b)),
    "disjoint": lambda a, b: (np.triu(a, 20), np.triu(b)),
    "identity": lambda a, b: (np.eye(*a.shape), b),
    "cancelling": _cancelling,
    "zeros": _with_zeros,
    "subnormal": lambda a, b: (a * 1e-320, b * 1e300),
    "subnormal sums": lambda a, b: (a * 1e-160, b * 1e-160),
    "squares that underflow": lambda a, b: (a * 1e-200, b),
    "lost in scaling": _lost_in_scaling,
}


@pairwise(dtype=TYPES, name=list(HOSTILE))
def test_the_bound_holds(residues, dtype, name):
    a, b = HOSTILE[name](normal((24, 128), dtype), normal((128, 40), dtype))
    assert_within_bound(residues.run(tw.matmul, a, b), a, b)


@pytest.mark.parametrize("share", [0.5, 0.3, 0.2, 0.1, 0.01])
def test_errors_that_all_have_one_sign(residues, share):
    """The scaling loses all but two entries. Under a share of about 0.23, that breaks the bound."""
    a, b = np.full((2, 128), 0.49 * 2.0**-54), np.ones((128, 2))
    a[:, :2], b[0] = (1, share), 0
    assert_within_bound(residues.run(tw.matmul, a, b), a, b)
    assert_within_bound(residues.run(tw.matmul, b.T, a.T), b.T, a.T)


@pytest.mark.parametrize("density", [1, 0.4])  # The second needs the product of magnitudes.
def test_only_squares_in_doubt_are_redone(residues, density):
    a, b = normal((270, 128)), normal((128, 290))
    a *= np.random.default_rng(0).random(a.shape) < density
    a[269, 0], b[0, :256] = 1e9, 0
    b[0, 256:] = 4
    result = residues.check_matmul(a, b)
    assert redone(residues, result, a, b) == [[False, False], [True, False]]


@each_type
def test_panels_give_the_same_bits(residues, dtype):
    a, b = normal((260, 100), dtype), normal((100, 270), dtype)
    b[7, 260] = np.inf
    whole = residues.check_matmul(a, b)
    with small_panels():
        assert "in 4 panels" in tw.explain(tw.matmul, residues.put(a), residues.put(b))
        assert_same_bits(residues.run(tw.matmul, a, b), whole)


@pytest.mark.parametrize("dtype", [*TYPES, "int64"])
def test_k_in_parts(residues, dtype):
    a, b, c = (normal(shape, dtype) for shape in [(9, 700), (700, 20), (9, 20)])
    a[:, 256:512] = a[:, 256:512] >> 60 if dtype == "int64" else a[:, 256:512] * 1e-200
    with replanned(crt, "LONGEST_DEPTH", 256):
        assert "in 3 panels" in tw.explain(tw.matmul, residues.put(a), residues.put(b))
        residues.check_gemm(a, b, c, alpha=3, beta=2)


@pytest.mark.parametrize("precision", ["reproducible", "invariant", "exact"])
def test_promised_bits_take_no_residues(residues, precision):
    for dtype in ("float32", "float64"):
        a, b = map(residues.put, random_operands(40, 128, 40, dtype))
        assert "residues" not in tw.explain(tw.matmul, a, b, precision=precision)


@pairwise(
    types=[("int64", "int64"), ("uint64", "int32"), ("int32", "int32"), ("uint32", "uint64")],
    sizes=[(16, 128, 32), (33, 129, 47), (130, 70, 18)],
    layout=["contiguous", "transposed", "sliced"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_wide_integers(residues, types, sizes, layout, out_layout):
    a, b = (lay_out(x, layout) for x in random_operands(*sizes, *types))
    text = tw.explain(tw.matmul, residues.put(a), residues.put(b), dtype="int64")
    assert "CRT" in text
    residues.check_matmul(a, b, residues.guarded((sizes[0], sizes[2]), "int64", out_layout))


@pytest.mark.parametrize("shift", [0, 24, 32, 56])
def test_one_way_alone_adds_to_the_result(residues, shift):
    a, b, c = (random_array(shape, "int64") for shape in [(2, 20, 130), (130, 36), (2, 20, 36)])
    a[0, 0], b[:, 0], b[:, 1] = -(2**63), -(2**63), 2**63 - 1
    residues.check_gemm(a >> shift, b >> shift, c, alpha=-3, beta=2**40 + 5)


@pytest.mark.parametrize("modulus", [257, 2**31 - 1, 2**32, 2**61 - 1, 2**63])
def test_a_modulus(residues, modulus):
    a, b, bias = (random_array(shape, "int64") for shape in [(2, 19, 140), (140, 21), 21])
    a[0, 0], b[:, 0], b[:, 1] = modulus // 2, modulus // 2, (modulus - 1) // 2
    x, y, z = map(residues.put, (a, b, bias))
    assert "mma_residues" in tw.explain(tw.matmul, x, y, modulus=modulus)
    result = residues.get(tw.matmul(x, y, bias=z, modulus=modulus))
    assert result.tolist() == ((a.astype(object) @ b.astype(object) + bias) % modulus).tolist()


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_bytes_modulo_a_byte(tier, dtype):
    a, b = random_array((3, 19, 140), dtype), random_array((140, 48), dtype)
    result = tier.run(tw.matmul, a, b, modulus=127, dtype=dtype)
    assert_same_bits(result, (a.astype("int64") @ b % 127).astype(dtype))


@pytest.mark.real_gpu
@pytest.mark.parametrize("dtype", [*TYPES, "int64"])
def test_k_past_the_accumulators(residues, dtype):
    a, b = normal((6, 2**17 + 300), dtype), normal((2**17 + 300, 5), dtype)
    a[0], b[:, 0] = a[0, 0], b[0, 0]  # So their residues add up.
    residues.check_matmul(a, b)


@pytest.mark.real_gpu
@pytest.mark.parametrize("dtype", [*TYPES, "int64"])
def test_the_default_at_a_large_size(hopper, dtype):
    """Each row and column is one of a few, so that the whole result is known."""
    few_rows, few_columns = normal((37, 4000), dtype), normal((4000, 41), dtype)
    rows, columns = np.arange(5100) % 36, np.arange(4900) % 41
    if dtype != "int64":
        few_rows[36, 5], rows[2000] = np.inf, 36
    x, y = tw.to_device(few_rows[rows]), tw.to_device(np.ascontiguousarray(few_columns[:, columns]))
    assert "split_doubles" in tw.explain(tw.matmul, x, y) or "CRT" in tw.explain(tw.matmul, x, y)
    result = tw.to_host(tw.matmul(x, y))
    doubtful = np.arange(5100) // 256 == 2000 // 256
    for band in (doubtful, ~doubtful):
        distinct, first, places = np.unique(rows[band], return_index=True, return_inverse=True)
        few = result[band][first, :41]
        assert_product(few, few_rows[distinct], few_columns)
        assert np.array_equal(result[band], few[places][:, columns], equal_nan=dtype != "int64")
