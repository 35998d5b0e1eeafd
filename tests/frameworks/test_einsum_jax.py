"""`einsum` and `tensordot` under jit, vmap and derivatives."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.jax_arrays import JAX_CPU, JAX_DEVICES, jax
from support.targets import on

jnp = jax.numpy

CASES = {
    "crossed": (lambda xp: partial(xp.einsum, "aibj,cjdi->acbd"), [(2, 3, 4, 5), (3, 5, 2, 3)]),
    "broadcast": (lambda xp: partial(xp.einsum, "...ij,...jk"), [(1, 2, 3), (2, 4, 3, 2)]),
    "chain": (lambda xp: partial(xp.einsum, "iij,jkl,k->i"), [(2, 2, 3), (3, 4, 2), (4,)]),
    "tensordot": (lambda xp: partial(xp.tensordot, axes=([2, 0], [0, 1])), [(2, 3, 4), (4, 2)]),
}


@on(*JAX_DEVICES)
@pytest.mark.parametrize(
    "case", [c if c == "chain" else pytest.param(c, marks=pytest.mark.slow) for c in CASES]
)
def test_every_transform(target, case):
    function_of, shapes = CASES[case]
    types = "complex128", "float64", "float64"
    arrays = [target.put(random_array(*each)) for each in zip(shapes, types, strict=False)]

    def all_of(function, x, *others):
        gradients = jax.grad(lambda all: jnp.sin(abs(function(*all))).sum())((x, *others))
        mapped = jax.vmap(lambda x: function(x, *others), 1)(jnp.stack([x, 2 * x], 1))
        return mapped, gradients

    ours, theirs = (jax.jit(partial(all_of, function_of(xp)))(*arrays) for xp in (tw, jnp))
    for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, atol=1e-9)


@on(JAX_CPU)
def test_eager_calls_and_refusals(target):
    x = target.put(np.arange(6, dtype=np.int8).reshape(2, 3))
    assert tw.einsum("ij,ij", x, x) == 55
    assert "einsum ij,kj->ik: int8" in tw.explain(tw.einsum, "ij,kj", x, x)
    with pytest.raises(ValueError, match="index 'j' has size 2"):
        tw.einsum("ij,jk", x, x)
    with pytest.raises(ValueError, match="read-only"):
        tw.einsum("ij->ij", x, out=x)


@on(JAX_CPU)
def test_wide_sums_need_x64(target):
    with jax.enable_x64(False), pytest.raises(TypeError, match="sums between these operands"):
        tw.einsum("i,i,i", jnp.arange(3), jnp.ones(3), jnp.ones(3), dtype="float32")
