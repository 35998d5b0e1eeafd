import pytest

import tilewise as tw
from support.gpu_methods import forced
from support.targets import TORCH_CUDA


@pytest.fixture
def tensor_cores():
    """A target on which every product that the tensor cores can take goes to them."""
    with TORCH_CUDA.selected() as target, forced("tensor"):
        if tw.devices()[1].tier != "wgmma":
            pytest.skip("no wgmma")
        yield target
