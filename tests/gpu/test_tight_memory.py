"""A small case of each family of kernels, in allocations with no byte to spare.

Run under `compute-sanitizer`, this shows any access beyond an operand, a result or a workspace.
"""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.gpu_methods import every_option, forced
from support.layouts import lay_out
from support.oracle import assert_product
from support.quantized import FORMATS, exact_parts, quantize, values_of
from tilewise import blas, gpu

pytestmark = pytest.mark.gpu


def on_card(function, *arrays, **options):
    operands = list(map(tw.to_device, arrays))  # The sanitizer forgets them as soon as they go.
    return tw.to_host(function(*operands, **options))


@pytest.mark.parametrize("cap", ["wgmma", "mma"])
@pytest.mark.parametrize("dtype", ["int8", "int64", "bfloat16", "float32", "complex64", "float64"])
@pytest.mark.parametrize(
    ("sizes", "layout"), [((5, 259, 7), "contiguous"), ((16, 272, 48), "transposed")]
)
def test_products(cap, dtype, sizes, layout):
    a, b = random_operands(*sizes, dtype)
    if dtype == "float32":
        a[2, 3] = np.inf
    gpu.cap_tier(cap)
    try:
        for _ in every_option():
            assert_product(on_card(tw.matmul, a, lay_out(b, layout)), a, b, matrix_units=True)
    finally:
        gpu.cap_tier(None)


def exact_operand(shape, kind):
    """Its values, and itself on the card."""
    if isinstance(kind, str):
        values = np.random.default_rng(shape).integers(-2, 3, shape).astype(kind)
        return values.astype(float), tw.to_device(values)
    parts = exact_parts(shape, *kind)
    return values_of(parts), tw.Quantized(*map(tw.to_device, parts[:2]), *parts[2:])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("bfloat16", ("int4", (32, 1))),
        ("bfloat16", ("int8", (None, 1))),
        ("float8_e4m3fn", "float8_e5m2"),
        (("float8_e4m3fn", (1, 128)), ("float8_e4m3fn", (128, 128))),
        (("int8", (1, None)), ("int8", (None, 1))),
        ("bfloat16", "bfloat16"),
        ("float32", "float32"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("m", "k", "n"), [(5, 259, 7), (67, 272, 48)])
def test_codes_and_groups(a, b, m, k, n):
    (x, left), (y, right) = exact_operand((m, k), a), exact_operand((3, k, n), b)
    for _ in every_option():
        assert (tw.to_host(tw.matmul(left, right, dtype="float32")) == x @ y).all()
    ends = tw.to_device(np.array([2, -1, m + 1], "int32"))
    for _ in every_option():
        result = tw.to_host(tw.grouped_matmul(left, right, ends, dtype="float32"))
        assert (result == np.vstack([x[:2] @ y[0], x[2:] @ y[2]])).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("block", [(1, 32), (None, None), (3, 1)], ids=str)
def test_conversions(format, block):
    x = random_array((5, 67), "float16")
    on_device = tw.to_device(x)
    found = tw.quantize(on_device, format, block=block)
    assert_same_bits(tw.to_host(found.dequantize()), quantize(x, format, block).values())


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("count", [64, 3001])
def test_stacks(dtype, count):
    a, b = random_array((count, 3, 5), dtype), random_array((count, 5, 3), dtype)
    with forced("stacks"):
        assert_product(on_card(tw.matmul, a, b), a, b)


@pytest.mark.parametrize("kernel", ["naive", "shared", "shared:5", "shared:32", "register"])
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_rungs(kernel, dtype):
    a, b = random_operands(67, 35, 33, dtype)
    assert_product(on_card(tw.matmul, a, b, kernel=kernel), a, b)


@pytest.mark.parametrize("kind", ["tensor", "threads", "fragments", "large", "small", "tiny"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_tables_of_pointers(kind, dtype):
    m, k, n = 21, 259, 13
    pairs = [random_operands(m, k, n, dtype, seed=seed) for seed in (0, 2)]
    groups = [
        [tw.to_device(np.asfortranarray(x)) for x in side] for side in zip(*pairs, strict=True)
    ]
    groups.append([tw.to_device(np.zeros((m, n), dtype, order="F")) for _ in pairs])
    a, b, c = (
        tw.to_device([x.__cuda_array_interface__["data"][0] for x in group]) for group in groups
    )
    data = blas.DataType.R_16F if dtype == "float16" else blas.DataType.R_32F
    arguments = 1, a, data, m, b, data, k, 0, c, data, m, 2, blas.ComputeType.COMPUTE_32F
    with forced(kind), blas.create("cuda") as handle:
        blas.gemm_batched_ex(handle, "N", "N", m, n, k, *arguments)
    for result, pair in zip(groups[2], pairs, strict=True):
        assert_product(tw.to_host(result), *pair, matrix_units=True)


@pytest.mark.parametrize("kernel", ["blocks", "warps", "tuned"])
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), [((70001,), 0), ((301, 67), 0), ((301, 3), 1)])
def test_reductions(kernel, dtype, shape, axis):
    x = random_array(shape, "int8").astype(dtype)
    wide = x.astype(np.int64)
    for precision in ("full", "exact"):
        options = {"axis": axis, "dtype": "float64", "precision": precision, "kernel": kernel}
        assert (on_card(tw.sum, x, **options) == wide.sum(axis)).all()
        assert (on_card(tw.vecdot, x, x, **options) == (wide * wide).sum(axis)).all()
    assert_same_bits(on_card(lambda x, y: tw.axpy(-1, x, y), x, x), np.zeros_like(x))
