"""c = alpha·a@b + beta·c."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import (
    COMPLEXES,
    INEXACT,
    INTEGERS,
    TYPES,
    assert_same_bits,
    random_array,
    random_operands,
)
from support.layouts import WRITABLE_LAYOUTS, poisoned
from support.pairwise import pairwise
from support.targets import FRAMEWORKS, KERNELS, TARGETS, on


def scalar(choice, dtype):
    if choice != "any":
        return choice
    if dtype in INEXACT:
        return 0.3 - 1.7j if dtype in COMPLEXES else -0.3
    return True if dtype == "bool" else -(2**40) - 3


@pairwise(
    target=TARGETS,
    dtype=TYPES,
    alpha=[0, 1, "any"],
    beta=[0, 1, "any"],
    layout=WRITABLE_LAYOUTS,
    shapes=[
        ((37, 41), (41, 35)),
        ((136, 256), (256, 264)),
        ((9, 1100), (1100, 20)),
        ((3, 5, 7), (7, 4)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((40,), (40, 33)),
        ((33, 40), (40,)),
        ((40,), (40,)),
        ((5, 0), (0, 4)),
        ((0, 5), (5, 4)),
    ],
)
def test_gemm(target, dtype, alpha, beta, layout, shapes):
    a, b = random_array(shapes[0], dtype), random_array(shapes[1], dtype, seed=1)
    c = random_array(np.shape(np.zeros(a.shape) @ np.zeros(b.shape)), dtype, seed=2)
    target.check_gemm(a, b, c, layout, alpha=scalar(alpha, dtype), beta=scalar(beta, dtype))


@on(*KERNELS)
@pytest.mark.parametrize(
    ("a_type", "b_type", "c_type"),
    [
        *((dtype,) * 3 for dtype in TYPES),
        ("bool", "bool", "int16"),
        ("int8", "uint8", "int32"),
        ("uint64", "int8", "int64"),
        ("int64", "int64", "uint8"),
        ("int8", "int8", "float32"),
        ("int32", "float16", "bfloat16"),
        ("float16", "float16", "float32"),
        ("bfloat16", "bfloat16", "float32"),
        ("float32", "float32", "float16"),
        ("float32", "float32", "float64"),
        ("float32", "float32", "complex64"),
        ("float64", "complex64", "complex64"),
    ],
)
def test_c_names_the_result_type(target, a_type, b_type, c_type):
    a, b = random_operands(40, 600, 72, a_type, b_type)
    factor = scalar("any", c_type)
    target.check_gemm(a, b, random_array((40, 72), c_type), alpha=factor, beta=factor)


@pairwise(target=TARGETS, dtype=INEXACT, layout=["contiguous", "swapped"], zero=[0, -0.0])
def test_beta_zero_never_reads_c(target, dtype, layout, zero):
    a, b = random_array((3, 40, 264), dtype), random_array((3, 264, 72), dtype)
    c = np.full((3, 40, 72), np.nan, dtype)
    assert not np.isnan(target.check_gemm(a, b, c, layout, alpha=2, beta=zero)).any()


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_alpha_zero_never_reads_the_operands(target, dtype):
    a, c = poisoned((40, 40), dtype), random_array((40, 40), dtype)
    assert_same_bits(target.check_gemm(a, a, c, alpha=0, beta=1), c)
    assert_same_bits(target.check_gemm(a, a, a, alpha=0, beta=0), np.zeros_like(c))


@on(*FRAMEWORKS)
def test_a_repeated_call_takes_its_own_scalars(target):
    a, b = random_operands(8, 8, 8, "float32")
    for alpha, beta in [(1, 0), (2, 0), (2, 3), (0, 3), (1, 1), (1, 0)]:
        target.check_gemm(a, b, a, alpha=alpha, beta=beta)


@on(*KERNELS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_scalars_are_exact_and_wrap(target, dtype):
    a, b = random_operands(4, 4, 4, dtype)
    for factor in (-1, 2**53 + 1, 2**64 - 1, -(2**63), 2**70 + 5, 2**32, 3.0, np.uint64(2**63 + 1)):
        target.check_gemm(a, b, a, alpha=factor, beta=factor)


@pytest.mark.parametrize("dtype", ["int32", "float32", "complex128"])
@pytest.mark.parametrize(
    "three",
    [3, 3.0, np.int8(3), np.float16(3), ml_dtypes.bfloat16(3), np.array(3), Fraction(3)],
    ids=lambda value: type(value).__name__,
)
def test_spellings_of_a_scalar(dtype, three):
    a, c = np.full((1, 1), 2, dtype), np.full((1, 1), 5, dtype)
    assert tw.gemm(a, a, c, alpha=three, beta=three) == 27


def test_beta_has_no_default():
    with pytest.raises(TypeError, match="beta"):
        tw.gemm(np.eye(2), np.eye(2), np.eye(2))
