import pytest

from tilewise import blas


@pytest.fixture
def handle(target):
    with blas.create("cuda" if target.on_gpu else "cpu") as created:
        yield created
