"""gemm on the tensor cores, where aligned rows are scaled in registers."""

import numpy as np
import pytest

from support.data import random_array

pytestmark = pytest.mark.gpu

TYPES = [
    ("float16", "float16"),
    ("bfloat16", "bfloat16"),
    ("bfloat16", "float32"),
    ("float32", "float32"),
    ("complex64", "complex64"),
    ("float64", "float64"),
    ("complex128", "complex128"),
    ("int16", "int32"),
]


@pytest.mark.parametrize(("operands", "result"), TYPES)
def test_tiles_that_pass_the_edges(tensor_cores, operands, result):
    a, b = random_array((2, 141, 264), operands), random_array((264, 280), operands, seed=1)
    c = random_array((2, 141, 280), result, seed=2)
    alpha, beta = (2 - 1j, 0.5 + 3j) if "complex" in result else (-2, 3)
    tensor_cores.check_gemm(a, b, c, alpha=alpha, beta=beta)
    if operands in ("float32", "complex64"):
        tensor_cores.check_gemm(a, b, c, alpha=alpha, beta=beta, precision="fast")
    if result != "int32":
        c[...] = np.nan
    tensor_cores.check_gemm(a, b, c, alpha=alpha, beta=0)
