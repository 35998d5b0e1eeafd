"""A small case of each family of kernels, in allocations with no byte to spare.

Run under `compute-sanitizer`, this shows any access beyond an operand, a result or a workspace.
"""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array, random_operands
from support.gpu_methods import every_option
from support.layouts import lay_out
from support.targets import NUMPY_CUDA, on
from tilewise import gpu

pytestmark = pytest.mark.gpu


@on(NUMPY_CUDA)
@pytest.mark.parametrize("cap", ["wgmma", "mma"])
@pytest.mark.parametrize("dtype", ["int8", "int64", "bfloat16", "float32", "complex64", "float64"])
@pytest.mark.parametrize(
    ("sizes", "layout"), [((5, 259, 7), "contiguous"), ((16, 272, 48), "transposed")]
)
def test_products(target, cap, dtype, sizes, layout):
    a, b = random_operands(*sizes, dtype)
    if dtype == "float32":
        a[2, 3] = np.inf
    gpu.cap_tier(cap)
    try:
        for _ in every_option():
            target.check_matmul(a, lay_out(b, layout))
    finally:
        gpu.cap_tier(None)


@on(NUMPY_CUDA)
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), [((70001,), 0), ((301, 67), 0), ((301, 3), 1)])
def test_reductions(target, dtype, shape, axis):
    x = random_array(shape, "int8").astype(dtype)
    wide = x.astype(np.int64)
    for precision in ("full", "exact"):
        options = {"axis": axis, "dtype": "float64", "precision": precision}
        assert (target.run(tw.sum, x, **options) == wide.sum(axis)).all()
        assert (target.run(tw.vecdot, x, x, **options) == (wide * wide).sum(axis)).all()
    assert_same_bits(target.run(tw.axpy, -1, x, x.copy()), np.zeros_like(x))
