"""A small case of each family of kernels. test_runs.py runs them on simulated cards."""

import numpy as np
import pytest

import tilewise as tw
from support import quantized
from support.contractions import assert_einsum
from support.data import assert_same_bits, random_array, random_operands
from support.gpu_methods import every_option, forced, kind_of
from support.oracle import assert_product
from support.statistics import assert_statistic
from support.sums import assert_reduction
from support.targets import TORCH_CUDA
from tilewise import gpu
from tilewise.gpu.catalogue import KERNELS
from tilewise.gpu.runtime import binaries

pytestmark = pytest.mark.gpu


def product(target, dtype, sizes, kind):
    a, b = random_operands(*sizes, dtype)
    for _ in every_option(lambda option: kind_of(option) == kind):
        target.check_matmul(a, b, target.guarded((sizes[0], sizes[2]), dtype))


def stacks(target):
    a, b = random_array((701, 3, 5), "float32"), random_array((701, 5, 3), "float32")
    with forced("stacks"):
        target.check_matmul(a, b)


def rung(target, kernel):
    a, b = random_operands(67, 35, 33, "float32")
    assert_product(target.run(tw.matmul, a, b, kernel=kernel), a, b)


def sums(target, kernels, dtype, precision="full"):
    x = random_array((301, 67), dtype)
    tight = tw.to_device(x)
    for kernel in kernels:
        for axis in None, 0, 1:
            result = tw.to_host(tw.sum(tight, axis=axis, precision=precision, kernel=kernel))
            assert_reduction(result, "sum", [x], axis, exact=precision == "exact")


def statistics(target):
    x = random_array((301, 68), "float32") + np.float32(1000)
    for axis in 0, 1:
        assert_statistic(target.run(tw.var, x, axis), "var", x, axis)


def contraction(target):
    a, b = random_array((3, 16, 9, 5), "float32"), random_array((7, 5, 2, 16), "float32")
    result = target.run(lambda a, b: tw.einsum("aibj,cjdi->acbd", a, b), a, b)
    assert_einsum(result, "aibj,cjdi->acbd", [a, b])


def update(target, step):
    x, y = (np.rint(random_array(3001, "float32", seed) * 99)[::step] for seed in (0, 1))
    assert_same_bits(target.run(lambda x, y: tw.axpy(2, x, y), x, y) + 0, 2 * x + y + 0)


def codes(target):
    x = random_array((37, 300), "float32")
    coded, expected = tw.quantize(target.put(x), "int4"), quantized.quantize(x, "int4")
    quantized.assert_same_parts(quantized.get_parts(target, coded), expected)
    quantized.assert_same_numbers(target.get(coded.dequantize()), expected.values())


def weights(target):
    b = quantized.random_parts((37, 300), "int4", (1, 32))
    a = random_array((1, 300), "float32")
    result = target.get(tw.matmul(target.put(a), quantized.put(target, b).T))
    assert_product(result, a, b.values().T)


def groups(target):
    a, b = random_array((90, 20), "float32"), random_array((3, 20, 37), "float32")
    result = target.run(tw.grouped_matmul, a, b, np.int32([70, 70, 90]))
    assert_product(result[:70], a[:70], b[0])
    assert_product(result[70:], a[70:], b[2])


def modular(target):
    a, b = random_operands(9, 70, 6, "int64")
    expected = a.astype(object) @ b.astype(object) % (2**61 - 1)
    assert target.run(tw.matmul, a, b, modulus=2**61 - 1).tolist() == expected.tolist()


def exact(target):
    a, b = random_array((5, 70), "float32"), np.ones((70, 6), np.float32)
    a[:, :2] = 1e30, -1e30
    result = target.run(tw.matmul, a, b, precision="exact")
    assert_reduction(result, "vecdot", [a[:, None], b.T[None]], -1, exact=True)


RUNGS = "blocks", "warps"

PORTABLE = {
    "tiled_product": (product, "float32", (70, 300, 37), "large"),
    "merge_split_k": (product, "float32", (70, 300, 37), "large"),
    "thin_product": (product, "int32", (1, 1100, 36), "thin"),
    "tiny_product": (product, "float64", (5, 264, 7), "tiny"),
    "stack_product": (stacks,),
    "naive_product": (rung, "naive"),
    "shared_product": (rung, "shared"),
    "register_product": (rung, "register"),
    "coded_thin_product": (weights,),
    "find_scales": (codes,),
    "encode_values": (codes,),
    "decode_values": (codes,),
    "find_bands": (groups,),
    "split_residues": (modular,),
    "rebuild_residues": (modular,),
    "measure_lines": (exact,),
    "settle_sums": (exact,),
    "copy_reals": (exact,),
    "gather": (contraction,),
    "reduce": (sums, ["tuned"], "float32"),
    "reduce_statistic": (statistics,),
    "plain_sum": (sums, RUNGS, "float32"),
    "compensated_sum": (sums, RUNGS, "float64"),
    "exact_sum": (sums, RUNGS, "float64", "exact"),
    "update_dense": (update, 1),
    "update_scattered": (update, 3),
}


def families_loaded():
    return {kernel.family for kernel in KERNELS if kernel.name in binaries.loaded_names(0)}


@pytest.mark.parametrize("family", sorted({k.family for k in KERNELS if k.tier == "portable"}))
def test_portable(family):
    case, *arguments = PORTABLE[family]
    tw.release()
    with TORCH_CUDA.selected() as target, gpu.capped("portable"):
        case(target, *arguments)
    assert family in families_loaded()


@pytest.mark.parametrize(
    ("tier", "dtype", "kind", "family"),
    [
        ("mma", "float16", "tensor", "mma_product HalfMethod"),
        ("mma", "bfloat16", "fragments", "fragment_product"),
        ("wgmma", "bfloat16", "tensor", "wgmma_product HalfMethod"),
        ("wgmma", "float32", "tensor", "wgmma_product SplitMethod"),
        ("wgmma", "float32", "threads", "wgmma_product PieceMethod"),
    ],
)
def test_tensor_cores(tier, dtype, kind, family):
    tw.release()
    with TORCH_CUDA.selected() as target, gpu.capped(tier), forced(kind):
        if tw.devices()[1].tier != tier:
            pytest.skip(f"no {tier}")
        target.check_matmul(*random_operands(150, 328, 136, dtype))
    assert family in families_loaded()
