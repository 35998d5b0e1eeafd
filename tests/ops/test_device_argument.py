"""`device=` runs the work elsewhere, and brings the result back."""

import numpy as np
import pytest

import tilewise as tw
from support.data import TYPES, assert_same_bits, random_array, random_operands
from support.frameworks import CuPy, PyTorch
from support.layouts import LAYOUTS, WRITABLE_LAYOUTS, lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from support.targets import FRAMEWORKS, NUMPY, TORCH_CPU, TORCH_CUDA, Target, on

TRAVELLERS = (
    Target("torch-cpu-to-cuda", PyTorch("cpu"), on_gpu=True, device="cuda:0"),
    Target("torch-cuda-to-cpu", PyTorch("cuda"), on_gpu=True, device="cpu"),
    Target("cupy-to-cpu", CuPy(), on_gpu=True, device="cpu"),
)


@pairwise(
    target=TRAVELLERS,
    dtype=["bool", "uint16", "bfloat16", "float32", "complex128"],
    layout=LAYOUTS,
    out_layout=WRITABLE_LAYOUTS[:5],
)
def test_the_result_comes_back(target, dtype, layout, out_layout):
    a, b = (lay_out(x, target.layout(layout)) for x in random_operands(19, 33, 21, dtype))
    target.check_matmul(a, b)
    target.check_gemm(a, b, random_array((19, 21), dtype), out_layout, beta=1)


@on(*TRAVELLERS)
@pytest.mark.parametrize("sizes", [(0, 3, 4), (3, 0, 4), (1, 1, 1)], ids=str)
def test_empty_and_single_elements_travel(target, sizes):
    a, b = random_operands(*sizes, "float32")
    target.check_matmul(a, b)
    target.check_gemm(a, b, random_array(sizes[::2], "float32"), alpha=0, beta=2)


@on(*FRAMEWORKS)
def test_naming_the_device_of_the_arrays_changes_nothing(target):
    a, b = random_operands(9, 20, 7, "float32")
    expected = target.check_matmul(a, b)
    for name in ("cuda", "cuda:0") if target.on_gpu else ("cpu",):
        assert_same_bits(target.run(tw.matmul, a, b, device=name), expected)


@on(TORCH_CPU, TORCH_CUDA)
def test_a_torch_device_is_a_name_too(target):
    a, b = random_operands(2, 3, 4, "int8")
    target.check_matmul(a, b, device=target.put(a).device)


@on(TORCH_CUDA)
@pytest.mark.real_gpu
def test_two_devices_are_refused(target):
    here, there = target.put(np.eye(2)), TORCH_CPU.put(np.eye(2))
    for a, b, out in [(here, there, None), (there, here, None), (here, here, there)]:
        with pytest.raises(ValueError, match=r"two devices.*device="):
            tw.matmul(a, b, out=out)


@on(TORCH_CUDA)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.real_gpu
def test_two_devices_meet_where_asked(target, device):
    a, b = random_operands(9, 20, 7, "float32")
    there, elsewhere = (TORCH_CPU, target) if device == "cpu" else (target, TORCH_CPU)
    assert_product(there.get(tw.matmul(target.put(a), TORCH_CPU.put(b), device=device)), a, b)
    for owner in (there, elsewhere):
        out = owner.guarded((9, 7), "float32", "padded")
        tw.matmul(TORCH_CPU.put(a), target.put(b), out=out.array, device=device)
        assert_product(out.read(), a, b)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TYPES)
def test_reproducible_bits_are_the_same_on_both_devices(dtype):
    a, b = random_operands(200, 520, 264, dtype)
    on_cpu, on_gpu = (tw.matmul(a, b, precision="reproducible", device=d) for d in ("cpu", "cuda"))
    assert_same_bits(on_gpu, on_cpu)


@pytest.mark.parametrize("rows", [0, 2])
def test_a_missing_gpu_is_an_error(rows):
    out = NUMPY.guarded((rows, 2), "float64")
    with pytest.raises(tw.DeviceError):
        tw.matmul(np.ones((rows, 2)), np.eye(2), out=out.array, device="cuda:99")
    out.assert_unwritten()
