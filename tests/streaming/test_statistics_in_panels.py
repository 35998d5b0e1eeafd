"""Means and variances of arrays that are many times the memory that they may use."""

import numpy as np

import tilewise as tw
from support.data import random_array
from support.pairwise import pairwise
from support.statistics import assert_statistic


@pairwise(
    name=["mean", "var"],
    dtype=["float16", "float32", "float64", "complex64", "int64"],
    axis=[None, 0, 1],
    precision=["full", "exact"],
    skip_nan=[False, True],
)
def test_panels_merge(limited, name, dtype, axis, precision, skip_nan):
    target = limited("16K" if dtype == "complex64" else "10K")
    x = (random_array((3, 6001), "float32") + 100).astype(dtype)
    x = x.T if axis == 0 else x
    if dtype != "int64":
        x[:, 0] = np.nan
    options = {"precision": precision, "skip_nan": skip_nan}
    assert "parts" in target.call(tw.explain, getattr(tw, name), x, axis, **options)
    assert_statistic(target.run(getattr(tw, name), x, axis, **options), name, x, axis, **options)
