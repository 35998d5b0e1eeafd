import pytest

import tilewise as tw
from support.gpu_methods import forced
from support.targets import TORCH_CUDA
from tilewise import gpu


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
