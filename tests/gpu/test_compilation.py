"""Every kernel compiles, which needs NVRTC and no GPU."""

import re

import pytest

from tilewise.gpu.catalogue import KERNELS
from tilewise.gpu.runtime.cuda import compiler

pytest.importorskip("cuda.bindings")

TIERS_OF = {"sm_75": ["portable"], "sm_80": ["portable", "mma"], "sm_120": ["portable", "mma"]}
ONE_OF_EACH_FAMILY = {
    (architecture, kernel.family): kernel
    for kernel in KERNELS
    for architecture, tiers in TIERS_OF.items()
    if kernel.tier in tiers
}


def test_the_catalogue_stays_small_and_unambiguous():
    assert len({kernel.name for kernel in KERNELS}) == len(KERNELS) <= 340


def is_a_variation(kernel):
    """Of another kernel: with float16 for bfloat16, a transposed `a`, or a rarer format."""
    return bool(re.search(r"_float16|_t[nt](_|$)|weights_float", kernel.name))


@pytest.mark.parametrize(
    "kernel",
    [pytest.param(each, marks=[pytest.mark.slow] * is_a_variation(each)) for each in KERNELS],
    ids=lambda kernel: kernel.name,
)
def test_hopper_compiles_without_spills(kernel):
    cubin, report = compiler.compile_kernel(kernel, "sm_90a")
    assert kernel.name.encode() in cubin
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
    assert "Performance Loss" not in report
    assert "warning" not in report
    # Hopper allows more static shared memory than the other cards do.
    assert all(int(size) <= 48 << 10 for size in re.findall(r"(\d+) bytes smem", report)), report


@pytest.mark.parametrize(("architecture", "family"), ONE_OF_EACH_FAMILY)
def test_other_cards_compile(architecture, family):
    kernel = ONE_OF_EACH_FAMILY[architecture, family]
    cubin, _ = compiler.compile_kernel(kernel, architecture)
    assert kernel.name.encode() in cubin
