import pytest

import tilewise as tw
from support.gpu_methods import forced, only
from support.targets import TORCH_CUDA
from tilewise import gpu
from tilewise.core.dtypes import FLOAT32
from tilewise.gpu.card import TIERS
from tilewise.gpu.products.tensor_kernels import BY_THREADS, FRAGMENTS


@pytest.fixture(params=["wgmma", "mma"])
def tier(request):
    """A target with each tier of tensor cores."""
    with TORCH_CUDA.selected() as target:
        gpu.cap_tier(request.param)
        try:
            if tw.devices()[1].tier != request.param:
                pytest.skip(f"no {request.param}")
            yield target
        finally:
            gpu.cap_tier(None)


@pytest.fixture
def tensor_cores(tier):
    """There, every product that the tensor cores can take goes to them."""
    with forced("tensor"):
        yield tier


@pytest.fixture
def hopper():
    with TORCH_CUDA.selected() as target:
        if tw.devices()[1].tier != "wgmma":
            pytest.skip("no wgmma")
        yield target


def _with_only(kernel):
    rings = {ring.kernels[0]: ring for each in BY_THREADS.values() for ring in each}
    row = rings[kernel].row(rings[kernel].heights[0]).name if kernel in rings else kernel.name
    with TORCH_CUDA.selected() as target, only(row):
        if TIERS.index(tw.devices()[1].tier) < TIERS.index(kernel.tier):
            pytest.skip(f"no {kernel.tier}")
        yield target


def _in_place(dtype):
    fed = [ring.kernels[0] for ring in BY_THREADS[dtype]]
    return [*fed, *(tile.kernel for tile in FRAGMENTS[dtype])]


@pytest.fixture(params=_in_place(FLOAT32), ids=lambda kernel: kernel.name)
def pieces(request):
    """A target whose products go to one kernel for float32 in pieces. They need over 64 rows."""
    yield from _with_only(request.param)


@pytest.fixture(
    params=[(dtype.name, kernel) for dtype in BY_THREADS for kernel in _in_place(dtype)],
    ids=lambda pair: pair[1].name,
)
def in_place(request):
    """Likewise for each kernel whose threads read the operands; with the type that it takes."""
    dtype, kernel = request.param
    for target in _with_only(kernel):
        yield target, dtype
