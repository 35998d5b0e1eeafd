"""float64 and complex128 on the tensor cores."""

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array, random_operands
from support.layouts import lay_out
from support.pairwise import pairwise

pytestmark = pytest.mark.gpu

TYPES = ["float64", "complex128"]


@pairwise(
    dtype=TYPES,
    sizes=[(128, 64, 128), (129, 17, 66), (127, 150, 131), (2, 1, 2)],
    a_layout=["contiguous", "transposed", "sliced"],
    b_layout=["contiguous", "transposed"],
    out_layout=["contiguous", "transposed", "padded"],
)
def test_edges(tensor_cores, dtype, sizes, a_layout, b_layout, out_layout):
    a, b = random_operands(*sizes, dtype)
    a, b = lay_out(a, a_layout), lay_out(b, b_layout)
    assert "float64 tensor" in tw.explain(tw.matmul, tensor_cores.put(a), tensor_cores.put(b))
    tensor_cores.check_matmul(a, b, tensor_cores.guarded((sizes[0], sizes[2]), dtype, out_layout))


@pytest.mark.parametrize(
    ("types", "result"),
    [
        (("int64", "float32"), "float64"),
        (("float64", "complex64"), "complex128"),
        (("float64", "float64"), "float16"),
        (("complex128", "int8"), "complex64"),
    ],
)
def test_other_operands_and_results(tensor_cores, types, result):
    tensor_cores.check_matmul(*random_operands(70, 40, 136, *types), dtype=result)


@pytest.mark.parametrize("dtype", TYPES)
def test_gemm_of_a_batch_with_special_values(tensor_cores, dtype):
    a, b, c = (
        random_array(shape, dtype) for shape in [(2, 1, 40, 24), (3, 24, 70), (2, 3, 40, 70)]
    )
    a[1, 0, 3, 5], b[2, 23, 9], a[0, 0, 7] = np.inf, np.nan, 3e-310
    tensor_cores.check_gemm(a, b, c, alpha=0.5, beta=-2)
