"""What each `precision` promises for products."""

import numpy as np
import pytest

import tilewise as tw
from support.data import (
    COMPLEXES,
    INEXACT,
    INTEGERS,
    TYPES,
    assert_same_bits,
    finfo,
    random_array,
    random_operands,
)
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import DEVICES, KERNELS, NUMPY_BY_ISA, TARGETS, on

PRECISIONS = ("full", "fast", "reproducible", "exact")


def check_bits(target, a, b, dtype, layout="contiguous"):
    expected = reference_product(a, b, dtype)
    out = target.guarded(expected.shape, dtype, layout)
    target.call(tw.matmul, target.put(a), target.put(b), out=out.array, precision="reproducible")
    assert_same_bits(out.read(), expected)


def check_gemm_bits(target, a, b, c, **scalars):
    result = target.run(tw.gemm, a, b, c, precision="reproducible", **scalars)
    assert_same_bits(result, reference_product(a, b, c.dtype, c=c, **scalars))


def sprinkled(shape, dtype, values, share, seed):
    """Random numbers, with a share of their components drawn from `values`."""
    array = random_array(shape, dtype, seed)
    parts = array.view(finfo(dtype).dtype)
    rng = np.random.default_rng(seed)
    chosen = rng.random(parts.shape) < share
    parts[chosen] = rng.choice(np.array(values, float), chosen.sum())
    return array


@pairwise(
    target=TARGETS,
    dtype=INEXACT,
    sizes=[(1, 300, 1), (1, 67, 70), (70, 67, 1), (3, 1100, 5), (33, 17, 65), (136, 32, 72)],
    a_layout=LAYOUTS,
    b_layout=["contiguous", "transposed", "sliced"],
    out_layout=WRITABLE_LAYOUTS,
)
def test_reproducible_has_the_reference_bits(target, dtype, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, dtype)
    check_bits(target, lay_out(a, target.layout(a_layout)), lay_out(b, b_layout), dtype, out_layout)


@on(*KERNELS)
@pytest.mark.parametrize("result", INEXACT)
def test_reproducible_with_mixed_types(target, result):
    types = [name for name in TYPES if result in COMPLEXES or name not in COMPLEXES]
    for shift in (0, 3, 10):
        for a_type, b_type in zip(types, np.roll(types, shift).tolist(), strict=True):
            check_bits(target, *random_operands(5, 9, 6, a_type, b_type), result)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_reproducible_in_a_batch(target, dtype):
    a = random_array((70, 3, 5), dtype)
    check_bits(target, a, random_array((70, 5, 3), dtype), dtype)
    check_bits(target, a, random_array((5, 3), dtype), dtype)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("depth", [1, 2, 5, 17])
def test_reproducible_with_special_values(target, dtype, depth):
    info = finfo(dtype)
    edges = [0, np.inf, np.nan, info.max, info.smallest_normal, info.smallest_subnormal]
    values = [sign * float(edge) for edge in edges for sign in (1, -1)]
    a = sprinkled((20, depth), dtype, values, 0.7 / depth, seed=0)
    b = sprinkled((depth, 35), dtype, values, 0.7 / depth, seed=1)
    check_bits(target, a, b, dtype)
    c = sprinkled((20, 35), dtype, values, 0.5, seed=2)
    for alpha, beta in [(1, 1), (-1, 0), (0, -1), (np.inf, 0.3)]:
        check_gemm_bits(target, a, b, c, alpha=alpha, beta=beta)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("depth", [1, 3, 16, 33])
def test_reproducible_keeps_a_negative_zero(target, dtype, depth):
    # Each product underflows to -0, which one padded step would turn into +0.
    tiny = float(finfo(dtype).smallest_normal)
    a, b = np.full((9, depth), -tiny, dtype), np.full((depth, 9), tiny, dtype)
    assert np.signbit(reference_product(a, b, dtype).real).all()
    check_bits(target, a, b, dtype)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_reproducible_stores_one_nan(target, dtype):
    payloads = np.full((9, 2 * np.dtype(dtype).itemsize), 0xFF, np.uint8).view(dtype)
    check_bits(target, payloads, random_array((2, 20), dtype), dtype)
    check_gemm_bits(target, *random_operands(9, 3, 2, dtype), payloads, alpha=1, beta=1)


@pairwise(
    target=KERNELS,
    dtype=INEXACT,
    alpha=[1, 0, -0.3, 0.1 + 0.7j],
    beta=[1, 0, 1 / 3, 0.9 - 0.2j],
    sizes=[(19, 23, 35), (2, 600, 3), (5, 0, 4)],
)
def test_reproducible_gemm(target, dtype, alpha, beta, sizes):
    if dtype not in COMPLEXES:
        alpha, beta = alpha.real, beta.real
    c = random_array(sizes[::2], dtype, seed=2)
    check_gemm_bits(target, *random_operands(*sizes, dtype), c, alpha=alpha, beta=beta)


@on(*NUMPY_BY_ISA)
@pytest.mark.parametrize("sizes", [(150, 300, 170), (4, 5000, 4)], ids=str)
def test_reproducible_on_any_number_of_threads(target, set_threads, sizes):
    a, b = random_operands(*sizes, "float32")
    expected = reference_product(a, b, "float32")
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        assert_same_bits(tw.matmul(a, b, precision="reproducible"), expected)


@pairwise(target=DEVICES, dtype=INEXACT, sizes=[(200, 300, 264), (8, 20000, 8)])
def test_the_same_call_gives_the_same_bits(target, dtype, sizes):
    a, b = map(target.put, random_operands(*sizes, dtype))
    first = target.get(tw.matmul(a, b))
    for _ in range(3):
        assert_same_bits(target.get(tw.matmul(a, b)), first)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_fast_keeps_its_bound(target, dtype):
    target.check_matmul(*random_operands(72, 136, 40, dtype), precision="fast")


@pairwise(target=KERNELS, dtype=("bool", *INTEGERS), precision=PRECISIONS)
def test_integers_are_exact_at_any_precision(target, dtype, precision):
    target.check_matmul(*random_operands(17, 40, 33, dtype), precision=precision)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_infinities_and_nans_land_where_the_reference_puts_them(target, dtype):
    values = [0, 0, np.inf, -np.inf, np.nan]
    a = sprinkled((70, 261), dtype, values, 0.002, seed=0)
    b = sprinkled((261, 72), dtype, values, 0.002, seed=1)
    result = target.check_matmul(a, b)
    assert np.isinf(result).any()
    assert np.isnan(result).any()
    assert np.isfinite(result).any()


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_subnormals_count(target, dtype):
    info = finfo(dtype)
    steps = np.random.default_rng(0).integers(1, 4, (40, 256))
    a = (steps * float(info.smallest_subnormal)).astype(dtype)
    large = np.full((256, 40), 2.0 ** (info.maxexp - 2), dtype)
    target.check_matmul(a, large)
    target.check_matmul(large.T, a.T)
    assert target.check_matmul(a, np.ones((256, 40), dtype)).all()


@on(*KERNELS)
def test_a_float16_result_overflows_only_at_the_end(target):
    a = np.array([[60000, 60000, -60000], [60000, 60000, 0], [-60000, -60000, 0]], np.float16)
    result = target.run(tw.matmul, a, np.ones((3, 1), np.float16))
    assert result.ravel().tolist() == [60000, np.inf, -np.inf]
