import pytest


@pytest.fixture
def large():
    """Small Dask chunks take the paths of large ones."""
    from support.dask_arrays import as_if_large

    with as_if_large():
        yield
