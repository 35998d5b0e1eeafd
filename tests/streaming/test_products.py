"""Products whose operands are many times the memory that they may use."""

import re

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.epilogue import check_fused, exact_array
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.pairwise import pairwise
from support.reference import reference_product

SHAPES = {
    "square": (150, 140, 130),
    "deep": (5, 9001, 7),
    "tall": (3001, 20, 9),
    "wide": (9, 20, 3001),
    "matrix-vector": (3, 20011, 1),
    "dot": (1, 40009, 1),
}


def parts_of_each_sum(target, *args, **kwargs):
    text = target.call(tw.explain, tw.matmul, *args, **kwargs)
    assert int(re.search(r"in (\d+) panel", text)[1]) > 1, text
    return int(found[1]) if (found := re.search(r"has (\d+) parts", text)) else 1


@pairwise(dtype=TYPES, shape=list(SHAPES), layout=LAYOUTS, out_layout=WRITABLE_LAYOUTS)
def test_any_type_shape_and_layout(limited, dtype, shape, layout, out_layout):
    m, k, n = SHAPES[shape]
    target = limited(12000 * np.dtype(dtype).itemsize)
    a, b = random_operands(m, k, n, dtype)
    if dtype == "float16":
        a /= 16
    a, b = lay_out(a, layout), lay_out(b, layout)
    target.check_matmul(a, b)
    alpha, beta = (1, 1) if dtype == "bool" else (3, 2)
    target.check_gemm(a, b, random_array((m, n), dtype), out_layout, alpha=alpha, beta=beta)


@pairwise(
    dtype=["bool", "int16", "bfloat16", "float32", "float64", "complex64"],
    shape=list(SHAPES),
    bias=["row", "column", "dense"],
    layout=["contiguous", "transposed", "swapped", "reversed"],
    precision=["full", "reproducible"],
)
def test_a_bias_and_an_activation(limited, dtype, shape, bias, layout, precision):
    m, k, n = SHAPES[shape]
    target = limited(12000 * np.dtype(dtype).itemsize)
    shapes = (m, k), (k, n), {"row": (n,), "column": (m, 1), "dense": (m, n)}[bias]
    a, b, bias = (exact_array(each, dtype, seed) for seed, each in enumerate(shapes))
    activation = ("gelu" if precision == "full" else "relu") if "float" in dtype else None
    check_fused(target, a, b, lay_out(bias, layout), activation, precision=precision)


@pytest.mark.parametrize("k", [0, 30, 6000])
def test_a_batch_of_biases(limited, k):
    shapes = (7, 3, 4, k), (3, k, 100 if k < 100 else 5), (7, 1, 4, 1)
    check_fused(limited("16K"), *(exact_array(shape, "float32") for shape in shapes), "silu")


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize(
    "shapes",
    [((7, 3, 20, 30), (3, 30, 10)), ((5, 4, 6000), (6000, 3)), ((4, 6000), (2, 3, 6000, 3))],
    ids=str,
)
def test_batches(limited, dtype, shapes):
    a, b = (random_array(shape, dtype, seed) for seed, shape in enumerate(shapes))
    target = limited("16K")
    parts_of_each_sum(target, a, b)
    target.check_matmul(a, b)


@pairwise(
    dtype=["float16", "bfloat16", "float32", "float64", "complex64", "complex128"],
    sizes=[(5, 601, 7), (1, 2501, 1), (40, 300, 37)],
    out_layout=["contiguous", "transposed"],
)
def test_reproducible_bits_survive_a_cut_k(limited, dtype, sizes, out_layout):
    a, b = random_operands(*sizes, dtype)
    target = limited(2000 * np.dtype(dtype).itemsize)
    assert parts_of_each_sum(target, a, b, precision="reproducible") > 2
    out = target.guarded(sizes[::2], dtype, out_layout)
    result = target.check_matmul(a, b, out=out, precision="reproducible")
    assert_same_bits(result, reference_product(a, b, dtype))
    c = random_array(sizes[::2], dtype)
    target.check_gemm(a, b, c, out_layout, alpha=0.3, beta=-2, precision="reproducible")


@pairwise(shape=["deep", "tall", "dot"], modulus=[251, 2**63])
def test_a_modulus_with_a_bias(limited, shape, modulus):
    (a, b), target = random_operands(*SHAPES[shape], "int64"), limited("96K")
    assert (parts_of_each_sum(target, a, b, modulus=modulus) > 1) == (shape != "tall")
    result = target.run(tw.matmul, a, b, bias=b[0], modulus=modulus)
    assert result.tolist() == ((a.astype(object) @ b.astype(object) + b[0]) % modulus).tolist()


@pairwise(shape=["square", "tall", "matrix-vector"], dtype=["float32", "float64"])
def test_exact_bits_in_any_panels(limited, shape, dtype):
    (a, b), target = random_operands(*SHAPES[shape], dtype), limited("48K")
    parts_of_each_sum(target, a, b, precision="exact")
    expected = tw.vecdot(a[:, None], b.T, precision="exact")
    assert_same_bits(target.run(tw.matmul, a, b, precision="exact"), expected)


def test_a_sum_is_rounded_once(limited):
    a = np.ones((2, 6001), np.float16)
    a[:, -1] = 3
    target = limited("2K")
    assert parts_of_each_sum(target, a, a.T) > 8
    assert target.run(tw.matmul, a, a.T).tolist() == [[6008, 6008], [6008, 6008]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_error_of_a_matrix_times_a_vector_does_not_grow_with_the_parts(limited, dtype):
    a, b = np.full((2, 1 << 18), 0.1, dtype), np.ones(1 << 18, dtype)
    target = limited("32K")
    assert parts_of_each_sum(target, a, b) > 64
    np.testing.assert_allclose(
        target.run(tw.matmul, a, b), a[:, 0] * 2**18, 2 * np.finfo(dtype).eps
    )


def test_infinities_and_the_sign_of_zero_are_carried(limited):
    target = limited("8K")
    a, b = np.ones((2, 2000), np.complex64), np.full((2000, 2), 1 + 1j, np.complex64)
    a[0, 0] = np.inf
    assert target.run(tw.matmul, a, b)[0, 0] == complex(np.inf, np.inf)
    tiny = np.full((2, 4000), 1e-30, np.float32)
    assert np.signbit(target.run(tw.matmul, -tiny, tiny.T, precision="reproducible")).all()


def test_zero_scalars_read_nothing(limited):
    target = limited("16K")
    a, b = random_operands(90, 80, 70, "float32")
    c = random_array((90, 70), "float32")
    target.check_gemm(a * np.nan, b, c, alpha=0, beta=2)
    target.check_gemm(a, b, c * np.nan, alpha=2, beta=0)
    target.check_matmul(a[:, :0], b[:0])


def test_an_array_times_its_own_transpose(limited):
    target = limited("64K")
    for shape in (30, 5000), (300, 200):
        a = random_array(shape, "int8")
        wide = a.astype(np.int64)
        assert np.array_equal(target.call(tw.matmul, a, a.T), wide @ wide.T)


def test_an_output_may_overlap_an_operand(limited):
    a = random_array((100, 100), "int32")
    expected = a @ a
    assert np.array_equal(limited("16K").call(tw.matmul, a, a, out=a), expected)


@pytest.mark.parametrize(
    ("limit", "error"), [(100, MemoryError), ("a lot", ValueError), ("-1", ValueError)]
)
def test_a_bad_limit_is_named_before_anything_is_written(limited, limit, error):
    target = limited(limit)
    out = target.guarded((9, 9), "float64")
    with pytest.raises(error, match="TILEWISE_MEMORY_LIMIT"):
        target.call(tw.matmul, np.eye(9), np.eye(9), out=out.array)
    out.assert_unwritten()


def test_a_named_kernel_takes_whole_sums(limited):
    target = limited("64K")
    target.check_matmul(*random_operands(150, 140, 130, "float32"), kernel="naive")
    with pytest.raises(MemoryError, match="kernel="):
        target.call(tw.matmul, np.ones(10**5), np.ones(10**5), kernel="naive")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_invariant_sums_are_never_cut(limited, dtype):
    a, b = random_operands(40, 3001, 30, dtype)
    target, options = limited(60000 * np.dtype(dtype).itemsize), {"precision": "invariant"}
    assert parts_of_each_sum(target, a, b) > 1
    assert parts_of_each_sum(target, a, b, **options) == 1
    in_panels = target.run(tw.matmul, a, b, **options)
    assert_same_bits(in_panels, limited("1G").run(tw.matmul, a, b, **options))
    with pytest.raises(MemoryError, match="precision='invariant'"):
        limited(5000 * np.dtype(dtype).itemsize).run(tw.matmul, a, b, **options)
