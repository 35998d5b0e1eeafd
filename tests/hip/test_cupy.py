"""CuPy's own build for ROCm, on the stand-in library. Its arithmetic cannot run there."""

import ctypes
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import simulator
import tilewise as tw
from simulator import compiler, hip
from support.data import random_operands
from support.foreign import Shared
from support.oracle import assert_product

pytestmark = pytest.mark.gpu

LINKED = (
    *("amdhip64.so.7", "hipblas.so.3", "hipfft.so.0", "hiprand.so.1", "hipsparse.so.4"),
    *("rccl.so.1", "rocblas.so.5", "rocfft.so.0", "rocsolver.so.0", "roctx64.so.4"),
    "roctracer64.so.4",
)
# CuPy's own kernels announce themselves as it loads.
REGISTRY = "".join(
    f'extern "C" void* __hip{name}() {{ return nullptr; }}'
    for name in ("RegisterFatBinary", "RegisterFunction", "RegisterVar", "UnregisterFatBinary")
)


@pytest.fixture(scope="module")
def cupy():
    """The stand-in passes for each library that CuPy links to. Their calls are bound on use."""
    if not (simulator.card and simulator.card.gfx and find_spec("cupy")):
        pytest.skip("no simulated AMD card, or no CuPy")
    for name in LINKED:
        options = *compiler._COMMON, f"-Wl,-soname,lib{name},--no-as-needed", hip.library()._name
        ctypes.CDLL(compiler._library(f"lib{name}", REGISTRY, options))
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        yield import_module("cupy")
    finally:
        sys.setdlopenflags(flags)


def test_a_product_is_cupys_on_its_device_and_stream(cupy):
    a, b = random_operands(9, 20, 7, "float32")
    with cupy.cuda.Device(1):
        stream = cupy.cuda.Stream(non_blocking=True)
        left, right = cupy.asarray(a), cupy.asarray(b.T.copy()).T
        cupy.cuda.Device().synchronize()
        with stream:
            result = tw.matmul(left, right)
        assert (type(result), result.device.id) == (cupy.ndarray, 1)
        assert np.isnan(result.get()).all()  # The default stream does not wait for it.
        assert_product(result.get(stream), a, b)


def test_dlpack_works_both_ways(cupy):
    x = np.arange(9)
    assert tw.to_host(tw.sum(Shared(cupy.asarray(x)))) == 36
    with cupy.cuda.Stream(non_blocking=True):
        assert cupy.from_dlpack(tw.sum(tw.to_device(x))).get() == 36


def test_a_dask_block_stays_on_the_card(cupy):
    pytest.importorskip("dask")
    from tilewise.frameworks.dask.tasks import _aligned

    block = cupy.asarray(np.arange(9))
    assert _aligned(block) is block
