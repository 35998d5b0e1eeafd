"""`mean` and `var` of Dask arrays, whose blocks give records that merge."""

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.pairwise import pairwise
from support.statistics import assert_statistic
from support.targets import CUPY, NUMPY

da = pytest.importorskip("dask.array")

from tilewise.frameworks.dask import reductions  # noqa: E402


@pairwise(
    target=[NUMPY, CUPY],
    name=["mean", "var"],
    dtype=["float32", "float64", "complex64"],
    axis=[None, 0],
    precision=["full", "exact"],
    skip_nan=[False, True],
)
def test_blocks_merge(target, monkeypatch, name, dtype, axis, precision, skip_nan):
    monkeypatch.setattr(reductions, "BYTES_READ_PER_RECORD_BYTE", 0)
    monkeypatch.setattr(reductions, "MERGED_AT_ONCE", 3)
    x = random_array((50, 6), dtype) + np.array(1e5, dtype)
    x[:12, 0] = np.nan
    options = {"precision": precision, "skip_nan": skip_nan}
    lazy = getattr(tw, name)(da.from_array(target.put(x), (7, 4), asarray=False), axis, **options)
    assert any("partial" in layer for layer in lazy.dask.layers)
    assert_statistic(target.get(lazy.compute(scheduler="sync")), name, x, axis, **options)


def test_contractions_are_refused_by_name():
    x = da.ones((2, 2))
    with pytest.raises(TypeError, match="einsum takes no Dask arrays"):
        tw.einsum("ij,jk", x, x)
    with pytest.raises(TypeError, match="tensordot takes no Dask arrays"):
        tw.tensordot(x, x)
