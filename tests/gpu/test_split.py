"""float32 and complex64 as float16 planes, and the values that this cannot serve."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.hostile import HOSTILE, infinities, one_small_entry_counts
from support.layouts import lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from support.reference import reference_product

pytestmark = pytest.mark.gpu

TYPES = ["float32", "complex64"]
PRECISIONS = ["full", "fast"]


def is_split(target, a, b, **options):
    return "float16 tensor cores" in tw.explain(tw.matmul, target.put(a), target.put(b), **options)


@pairwise(
    dtype=TYPES,
    precision=PRECISIONS,
    sizes=[(256, 256, 128), (257, 321, 129), (127, 1000, 260), (2, 300, 70), (70, 257, 2)],
    a_layout=["contiguous", "transposed", "sliced", "broadcast"],
    b_layout=["contiguous", "transposed", "padded"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_edges(tensor_cores, dtype, precision, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, dtype)
    a, b = lay_out(a, a_layout), lay_out(b, b_layout)
    assert is_split(tensor_cores, a, b, precision=precision)
    out = tensor_cores.guarded((sizes[0], sizes[2]), dtype, out_layout)
    tensor_cores.check_matmul(a, b, out, precision=precision)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_batches(tensor_cores, dtype, precision):
    a, b = random_array((10, 1, 20, 256), dtype), random_array((15, 256, 36), dtype)
    a *= np.logspace(-8, 8, 10, dtype="float32")[:, None, None, None]
    a[7, 0, 18, 3] = np.inf
    tensor_cores.check_matmul(a, b, precision=precision)


@pytest.mark.parametrize(
    "types",
    [
        ("int8", "float32"),
        ("float32", "uint16"),
        ("float16", "bfloat16"),
        ("bool", "float32"),
        ("int16", "uint16"),
        ("float32", "complex64"),
        ("complex64", "int16"),
    ],
)
def test_mixed_operands(tensor_cores, types):
    a, b = random_operands(130, 300, 140, *types)
    dtype = "complex64" if "complex64" in types else "float32"
    assert is_split(tensor_cores, a, b, dtype=dtype)
    tensor_cores.check_matmul(a, b, dtype=dtype)


@pytest.mark.real_gpu
def test_lazy_conjugates(tensor_cores):
    a, b = random_operands(130, 300, 70, "complex64")
    result = tw.matmul(tensor_cores.put(a).conj(), tensor_cores.put(b).conj())
    assert_product(tensor_cores.get(result), a.conj(), b.conj())


@pytest.mark.parametrize("spoil", HOSTILE)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_hostile_values(tensor_cores, spoil, dtype, precision):
    a, b = random_operands(150, 300, 280, dtype)
    spoil(a, b, np.random.default_rng(0))
    assert is_split(tensor_cores, a, b, precision=precision)
    tensor_cores.check_matmul(a, b, precision=precision)
    tensor_cores.check_matmul(b.T, a.T, precision=precision)


@pytest.mark.parametrize("spoil", [infinities, one_small_entry_counts])
@pytest.mark.parametrize("dtype", TYPES)
def test_gemm_updates_each_strip_once(tensor_cores, spoil, dtype):
    a, b = random_operands(150, 300, 280, dtype)
    spoil(a, b, None)
    tensor_cores.check_gemm(a, b, random_array((150, 280), dtype), alpha=0.5, beta=3)


def test_overflow_lands_where_the_reference_loop_puts_it(tensor_cores):
    a, b = np.ones((20, 256), "float32"), np.ones((256, 20), "float32")
    a[2, :4] = 3e38, 3e38, -3e38, -3e38
    assert_same_bits(tensor_cores.run(tw.matmul, a, b), reference_product(a, b, "float32"))


def test_ordinary_values_stay_on_the_tensor_cores(tensor_cores):
    """Plain FMAs would give the reference loop's bits, and so show which strips were redone."""
    a, b = random_operands(256, 1024, 256, "float32")
    a[::16, 5] = 1e-20
    split = tensor_cores.run(tw.matmul, a, b)
    plain = tensor_cores.run(tw.matmul, a, b, precision="reproducible")
    assert (split != plain).reshape(16, 16, 2, 128).any(axis=(1, 3)).all()


@pytest.mark.parametrize("k", [1024, 2**15])
@pytest.mark.parametrize("positive", [False, True])
def test_the_error_is_below_a_plain_loop(tensor_cores, k, positive):
    rng = np.random.default_rng(k)
    a, b = rng.standard_normal((2, 128, k), "float32")
    a, b = (abs(a), abs(b.T)) if positive else (a, b.T)
    true = a.astype(float) @ b.astype(float)
    split = tensor_cores.check_matmul(a, b)
    plain = tensor_cores.run(tw.matmul, a, b, precision="reproducible")
    assert np.linalg.norm(split - true) < np.linalg.norm(plain - true) * 0.6


@pairwise(
    dtype=TYPES,
    k=[2047, 2049, 4096, 4097, 8200, 16384, 16385],
    layout=["contiguous", "transposed", "sliced"],
)
def test_a_row_is_scaled_by_its_largest_entry_wherever_that_is(tensor_cores, dtype, k, layout):
    """There are enough rows for the pre-pass that is one launch, as long as k allows."""
    rng = np.random.default_rng(k)
    a, b = rng.integers(-3, 4, (1061, k), "int8").astype(dtype), rng.integers(-1, 2, (k, 3))
    a[np.arange(1061), np.linspace(0, k - 1, 1061).astype(int)] = 2**20
    a, b = lay_out(a, layout), b.astype(dtype)
    assert (tensor_cores.run(tw.matmul, a, b) == a @ b).all()
