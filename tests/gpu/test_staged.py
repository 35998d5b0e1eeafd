"""Products modulo n and exact ones, where the workspace holds only a panel."""

import numpy as np
import pytest

import tilewise as tw
from support.data import assert_same_bits, random_array
from support.targets import TORCH_CUDA, on

each_shape = pytest.mark.parametrize(
    "shapes",
    [((300, 9), (9, 5)), ((5, 9), (9, 300)), ((3, 1, 6, 40), (2, 40, 7))],
    ids=str,
)


@pytest.fixture(autouse=True)
def small_workspace(monkeypatch):
    monkeypatch.setattr("tilewise.gpu.products.staged._MOST_WORKSPACE", 1)
    tw.release()
    yield
    tw.release()


@each_shape
@on(TORCH_CUDA)
def test_a_modulus(target, shapes):
    a, b = (random_array(shape, "int64") for shape in shapes)
    bias, modulus = random_array((a @ b).shape, "int32"), 2**31 - 1
    x, y, z = map(target.put, (a, b, bias))
    assert "panels" in tw.explain(tw.matmul, x, y, modulus=modulus)
    result = target.get(tw.matmul(x, y, bias=z, modulus=modulus))
    assert result.tolist() == ((a.astype(object) @ b.astype(object) + bias) % modulus).tolist()


@each_shape
@on(TORCH_CUDA)
def test_exact(target, shapes):
    a, b = (random_array(shape, "float32") for shape in shapes)
    a[..., :2], b[..., :2, :] = (1e20, -1e20), 1
    x, y = map(target.put, (a, b))
    assert "panels" in tw.explain(tw.matmul, x, y, precision="exact")
    expected = tw.vecdot(a[..., None, :], b.mT[..., None, :, :], precision="exact")
    assert_same_bits(target.get(tw.matmul(x, y, precision="exact")), np.asarray(expected))
