"""`mean` and `var` under jit, vmap and derivatives."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.jax_arrays import JAX_CPU, JAX_DEVICES, jax
from support.targets import on

jnp = jax.numpy

CASES = {
    "mean": (partial(tw.mean, axis=(0, 2)), partial(jnp.mean, axis=(0, 2)), "complex128"),
    "var": (partial(tw.var, axis=1, correction=1), partial(jnp.var, axis=1, ddof=1), "complex128"),
    "nanmean": (partial(tw.mean, axis=2, skip_nan=True), partial(jnp.nanmean, axis=2), "float64"),
    "nanvar": (partial(tw.var, skip_nan=True), jnp.nanvar, "float64"),
}


@on(*JAX_DEVICES)
@pytest.mark.parametrize(
    "case",
    [c if c == "nanvar" else pytest.param(c, marks=pytest.mark.slow) for c in CASES],
)
def test_every_transform(target, case):
    *functions, dtype = CASES[case]
    x = random_array((2, 3, 4), dtype)
    if case.startswith("nan"):
        x[0, 1, 0] = np.nan

    def all_of(function, x):
        gradient = jax.grad(lambda x: jnp.sin(abs(function(x))).sum())
        mapped = jax.vmap(function, 2)(jnp.stack([x, 2 * x], 2))
        return mapped, jax.jvp(gradient, (x,), (jnp.nan_to_num(x) ** 2,))

    ours, theirs = (jax.jit(partial(all_of, function))(target.put(x)) for function in functions)
    for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@on(JAX_CPU)
def test_a_gradient_survives_an_offset(target):
    x = random_array(1000, "float32") + np.float32(1e6)
    wide = x.astype(np.float64)
    np.testing.assert_allclose(500 * jax.grad(tw.var)(target.put(x)), wide - wide.mean(), atol=1e-5)
