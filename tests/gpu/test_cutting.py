"""Products in a limited workspace, and running out of it."""

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.gpu_methods import limited_workspace
from support.targets import CUPY, NUMPY_CUDA, TORCH_CUDA, on

pytestmark = pytest.mark.gpu

SHAPES = {
    "rows and columns": ((900, 301), (301, 700)),
    "k": ((41, 9001), (9001, 51)),
    "batch": ((3, 1, 200, 301), (5, 301, 131)),
}
# Enough for a subproblem of 256 each way, and less than any whole product here.
LIMITS = {
    "bool": 300,
    "int16": 600,
    "int64": 1800,
    "bfloat16": 600,
    "float32": 1100,
    "complex64": 3000,
    "float64": 1800,
}


@pytest.mark.parametrize("cut", SHAPES)
@pytest.mark.parametrize("dtype", LIMITS)
def test_subproblems(tensor_cores, cut, dtype):
    a, b = (random_array(shape, dtype) for shape in SHAPES[cut])
    if dtype == "float32":
        a[..., 3, 280] = np.inf
    c = random_array((a[..., :1] @ b[..., :1, :]).shape, dtype, seed=1)
    with limited_workspace(LIMITS[dtype] * 1024):
        assert "subproblems" in tw.explain(tw.matmul, tensor_cores.put(a), tensor_cores.put(b))
        tensor_cores.check_matmul(a, b)
        tensor_cores.check_gemm(a, b, c, alpha=1, beta=1)


@on(TORCH_CUDA, CUPY, NUMPY_CUDA)
def test_no_memory_then_a_good_call(target):
    side = 2**19
    column = np.broadcast_to(np.ones(1, "float32"), (side, 1))
    with pytest.raises(MemoryError):
        target.run(tw.matmul, column, column.T)
    target.check_matmul(column[:50].T, column[:50])


@on(TORCH_CUDA)
def test_no_workspace_then_a_good_call(target):
    import torch

    a = torch.ones(4096, 4096, device="cuda")
    out = torch.zeros_like(a)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        if "workspace: 0 " not in tw.explain(tw.matmul, a, a):
            with pytest.raises(MemoryError):
                tw.matmul(a, a, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert not out.any()
    assert (tw.matmul(a, a, out=out) == 4096).all()
