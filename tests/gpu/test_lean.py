"""Tensor cores truncate, which must not make float32 products lean to one side."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits
from support.gpu_methods import every_option, kind_of
from support.tensor_core import lean, tensor_core_of
from tilewise import gpu

pytestmark = pytest.mark.gpu

LIMIT = 1.5e-8


def normal(rng, shape, dtype="float32"):
    values = rng.standard_normal(shape)
    if dtype == "complex64":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def exact_product(a, b):
    wide = np.result_type(a, b, "float64")
    return a.astype(wide) @ b.astype(wide)


def lean_of(target, a, b):
    return lean(target.run(tw.matmul, a, b), exact_product(a, b))


def test_the_model_has_the_bits_of_the_card(tensor_cores):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((2, 64, 128)) * np.exp2(rng.integers(-22, 6, (2, 64, 128)))).astype(
        "float16"
    )
    a[::2] *= np.float16(2**-14)
    a[rng.random(a.shape) < 0.3] = 0
    expected = tensor_core_of(gpu.description(0).capability).dot(a[:, None], b).astype("float32")
    assert_same_bits(tensor_cores.run(tw.matmul, a, b.T, dtype="float32"), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("k", [256, 300, 4096])
@pytest.mark.parametrize("scale", [1, 1e12, 1e-12])
def test_normal_data(tensor_cores, dtype, k, scale):
    rng = np.random.default_rng(k)
    a, b = normal(rng, (200, k), dtype) * scale, normal(rng, (k, 300), dtype)
    assert abs(lean_of(tensor_cores, a, b)) < LIMIT


@pytest.mark.real_gpu
def test_split_k_and_gemm(tier):
    rng = np.random.default_rng(0)
    a, b = normal(rng, (256, 50_000)), normal(rng, (50_000, 256))
    assert "split-K" in tw.explain(tw.matmul, tier.put(a), tier.put(b))
    result = tier.run(tw.gemm, a, b, np.zeros((256, 256), "float32"), alpha=-2, beta=0)
    assert abs(lean(result, -2 * exact_product(a, b))) < LIMIT


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("zeros", [slice(1024), slice(3072, None)], ids=["first", "last"])
def test_stream_k_with_a_part_of_zeros(hopper, dtype, zeros):
    rng = np.random.default_rng(0)
    a, b = normal(rng, (200, 4096), dtype), normal(rng, (4096, 300), dtype)
    b[zeros] = 0
    for _ in every_option(lambda option: option.is_streamed and kind_of(option) == "tensor"):
        assert abs(lean_of(hopper, a, b)) < LIMIT


def rotations_of_pairs(b, rng):
    return b * np.kron(np.eye(len(b) // 2, dtype="float32"), np.ones((2, 2), "float32"))


RIGHT_OPERANDS = {
    "positive": lambda b, rng: abs(b),
    "half zeros": lambda b, rng: np.maximum(b, 0),
    "a tenth nonzero": lambda b, rng: b * (rng.random(b.shape) < 0.1),
    "a hundredth nonzero": lambda b, rng: b * (rng.random(b.shape) < 0.01),
    "diagonal": lambda b, rng: np.diag(np.diag(b)),
    "rotations of pairs": rotations_of_pairs,
    "signs": lambda b, rng: np.sign(b),
    "near the identity": lambda b, rng: np.eye(len(b), dtype="float32") + b / 1000,
    "float16": lambda b, rng: b.astype("float16"),
}


@pytest.mark.parametrize("name", RIGHT_OPERANDS)
def test_nothing_is_added_where_nothing_was_lost(tensor_cores, name):
    rng = np.random.default_rng(0)
    a, b = normal(rng, (300, 1024)), RIGHT_OPERANDS[name](normal(rng, (1024, 1024)), rng)
    assert abs(lean_of(tensor_cores, a, b)) < LIMIT
    assert abs(lean_of(tensor_cores, b.T, a.T)) < LIMIT


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_data_of_one_sign(tensor_cores, draw, sign):
    a, b = abs(getattr(np.random.default_rng(0), draw)((2, 256, 1024), "float32"))
    assert abs(lean_of(tensor_cores, a, sign * b.T)) < 2 * LIMIT


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    ("a_range", "b_range"),
    [
        ((-255, 255), (-255, 255)),
        ((129, 175), (129, 175)),
        ((-5000, 5000), (-20, 20)),
        ((-(2**15), 2**15), (-8, 8)),
        ((2049, 2500), (0, 18)),
    ],
)
def test_whole_numbers_stay_exact(tensor_cores, dtype, a_range, b_range):
    """Sums come close to 2²⁴, and entries over 2048 have low halves."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(*a_range, (128, 512)), rng.integers(*b_range, (128, 512))
    a, b = (x.astype("float32").view(dtype) for x in (a, b))
    expected = exact_product(a, b.T).astype(dtype)
    assert (tensor_cores.run(tw.matmul, a, b.T) == expected).all()


def test_large_whole_numbers_that_meet_small_ones_stay_exact(tensor_cores):
    """Both operands are dense with long entries, so only each sum can tell that it is exact."""
    rng = np.random.default_rng(0)
    a, b = 2 * rng.integers(64, 85, (2, 128, 256)) + 1
    a[:, 0], b[:, 1] = 2 * rng.integers(2000, 9000, (2, 128)) + 1
    assert (a @ b.T).max() < 2**24
    result = tensor_cores.run(tw.matmul, a.astype("float32"), b.T.astype("float32"))
    assert (result == a @ b.T).all()


def test_a_matrix_keeps_its_norm_over_many_rotations(tensor_cores):
    rng, turns = np.random.default_rng(0), 300
    rotations = np.linalg.qr(rng.standard_normal((6, 320, 320)))[0].astype("float32")
    start = normal(rng, (256, 320))
    truth, x, on_card = start.astype(float), tensor_cores.put(start), tensor_cores.put(rotations)
    for turn in range(turns):
        truth, x = truth @ rotations[turn % 6].astype(float), tw.matmul(x, on_card[turn % 6])
    assert abs(lean(tensor_cores.get(x), truth)) < turns * LIMIT
