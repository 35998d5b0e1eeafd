"""The type of a product, and the accuracy that the type promises."""

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support.data import (
    INEXACT,
    INTEGERS,
    SIGNED,
    TYPES,
    assert_same_bits,
    finfo,
    kind,
    random_operands,
)
from support.pairwise import pairwise
from support.targets import CUPY, FRAMEWORKS, KERNELS, TARGETS, TORCH_CPU, on


def documented_type(a, b, framework):
    """None where the caller must choose."""
    pair = {a, b}
    if a == b and a not in INTEGERS:
        return a
    if pair & set(INEXACT):
        known_to_numpy = [name.replace("bfloat16", "float16") for name in pair]
        return np.result_type(*known_to_numpy, np.float32).name
    if pair & set(SIGNED):
        return None if "uint64" in pair else "int64"
    return "int64" if framework == "torch" and pair <= {"uint8", "bool"} else "uint64"


@on(*KERNELS, TORCH_CPU, CUPY)
@pytest.mark.parametrize("a_type", TYPES)
def test_every_pair_of_types(target, a_type):
    for b_type in TYPES:
        a, b = random_operands(5, 19, 7, a_type, b_type)
        expected = documented_type(a_type, b_type, target.framework.name)
        if expected is None:
            with pytest.raises(TypeError, match=f"{a_type} and {b_type}.*dtype="):
                target.run(tw.matmul, a, b)
            assert target.check_matmul(a, b, dtype="int64").dtype == "int64"
        else:
            assert target.check_matmul(a, b).dtype == expected, b_type


@on(*KERNELS)
@pytest.mark.parametrize("operands", TYPES)
def test_every_result_type(target, operands):
    a, b = random_operands(6, 21, 9, operands)
    for result in TYPES:
        if kind(result) >= kind(operands):
            named = target.check_matmul(a, b, dtype=result)
            assert named.dtype == result
            assert_same_bits(target.check_matmul(a, b, target.guarded((6, 9), result)), named)
        else:
            with pytest.raises(TypeError, match=f"{operands} to {result}"):
                target.run(tw.matmul, a, b, dtype=result)


@pairwise(target=KERNELS, a_type=TYPES, b_type=TYPES, choice=range(8))
def test_mixed_operands_with_a_named_result(target, a_type, b_type, choice):
    allowed = [name for name in TYPES if kind(name) >= max(kind(a_type), kind(b_type))]
    result = allowed[(2 * choice + TYPES.index(a_type)) % len(allowed)]
    a, b = random_operands(18, 259, 33, a_type, b_type)
    target.check_matmul(a, b, target.guarded((18, 33), result))


@on(*FRAMEWORKS)
@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("f4", "float32"),
        (np.float64, "float64"),
        (np.dtype("int16"), "int16"),
        (np.longlong, "int64"),
        (ml_dtypes.bfloat16, "bfloat16"),
        (int, "int64"),
        (float, "float64"),
        (complex, "complex128"),
    ],
)
def test_spellings_of_dtype(target, spelling, name):
    assert target.check_matmul(*random_operands(2, 3, 2, "int8"), dtype=spelling).dtype == name


@on(*TARGETS)
@pytest.mark.parametrize(
    ("a", "b", "operands", "result", "expected"),
    [
        ([1 + 2**-30, -1], [2**30, 2**30], "float64", "float16", 1),
        ([2049, -2048], [1, 1], "float32", "float16", 1),
        ([1e30, 1e30], [1e-30, 1e-30], "float32", "float16", 2),
        ([2**40 + 1, -(2**40)], [1, 1], "int64", "float32", 1),
        ([2**24 + 1, -(2**24)], [1, 1], "int32", "bfloat16", 1),
        ([2**63, 2**63], [1, 1], "uint64", "float32", 2**64),
        ([2**62, 2**62], [4, 4], "int64", "float64", 2**65),
        ([300, 300], [300, 300], "float16", "float32", 180000),
        ([1e30, 0], [2.0**100, 0], "float32", "float64", float(np.float32(1e30)) * 2.0**100),
        ([True] * 300, [True] * 300, "bool", "uint8", 300 - 256),
        ([True] * 256, [True] * 256, "bool", "bool", True),
    ],
)
def test_operands_keep_their_precision_and_the_result_has_its_own(
    target, a, b, operands, result, expected
):
    product = target.run(tw.matmul, np.array(a, operands), np.array(b, operands), dtype=result)
    assert_same_bits(product, np.array(expected, result))


@on(*KERNELS)
@pytest.mark.parametrize("result", ["float16", "bfloat16", "float32"])
def test_a_narrower_float_is_rounded_once(target, result):
    eps = float(finfo(result).eps)
    a = np.array([[1 + eps / 2], [1 + eps / 2 + 2**-40], [1 + 3 * eps / 2 - 2**-40], [-1e39]])
    product = target.run(tw.matmul, a, np.ones(1), dtype=result)
    assert product.astype(float).tolist() == [1, 1 + eps, 1 + eps, -np.inf]


@on(*KERNELS)
@pytest.mark.parametrize("result", ["bool", "int32", "int64", "float32", "complex128"])
def test_any_nonzero_byte_is_true(target, result):
    a = np.array([[2, 0, 255], [0, 128, 0]], np.uint8)
    product = target.run(tw.matmul, a.view(bool), a.T.view(bool), dtype=result)
    assert_same_bits(product, np.array([[2, 0], [0, 1]]).astype(result))


@on(*KERNELS)
def test_any_nonzero_byte_of_c_is_true(target):
    a, c = np.zeros((1, 1), bool), np.array([[2, 0, 128]], np.uint8).view(bool)
    result = target.run(tw.gemm, a, np.ones((1, 3), bool), c, beta=1)
    assert_same_bits(result, np.array([[True, False, True]]))
