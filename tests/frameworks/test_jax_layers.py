"""Groups and FP8 in JAX, against its own functions."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support.data import random_array
from support.jax_arrays import JAX_CPU, JAX_DEVICES, jax
from support.targets import on

jnp = jax.numpy

ENDS = np.array([2, 2, 7], np.int32)


def ours(activation, a, b, bias):
    return tw.grouped_matmul(a, b, jnp.asarray(ENDS), bias=bias, activation=activation)


def usual(activation, a, b, bias):
    group = np.searchsorted(ENDS, np.arange(ENDS[-1]), side="right")
    sums = jnp.einsum("mk,mkn->mn", a[:7], b[group]) + jnp.broadcast_to(bias, (3, 4))[group]
    return jnp.pad(getattr(jax.nn, activation or "identity")(sums), ((0, 2), (0, 0)))


def operands(target, bias_shape, dtype="float64"):
    shapes = enumerate([(9, 5), (3, 5, 4), bias_shape])
    return [target.put(random_array(shape, dtype, seed)) for seed, shape in shapes]


def assert_close(actual, expected):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-10, strict=True), actual, expected)


@on(*JAX_DEVICES)
@pytest.mark.parametrize(
    ("activation", "bias_shape", "dtype"),
    [(None, (4,), "complex128"), ("relu", (3, 4), "float64"), ("silu", (), "float64")],
)
def test_groups_under_jit_and_grad(target, activation, bias_shape, dtype):
    def derivatives(function, *arrays):
        result, pull_back = jax.vjp(partial(function, activation), *arrays)
        return result, pull_back(result + 1)

    arrays = operands(target, bias_shape, dtype)
    assert_close(jax.jit(partial(derivatives, ours))(*arrays), derivatives(usual, *arrays))


@on(JAX_CPU)
def test_second_derivatives_of_groups(target):
    def second(function):
        first = jax.grad(lambda *x: (function("silu", *x) ** 2).sum(), (0, 1, 2))
        return jax.jit(jax.grad(lambda *x: sum((g**2).sum() for g in first(*x)), (0, 1, 2)))

    arrays = operands(target, (3, 1))
    assert_close(second(ours)(*arrays), second(usual)(*arrays))


@on(*JAX_DEVICES)
def test_float8(target):
    x = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
    wide, narrow = target.put(x), target.put(x.astype(jnp.float8_e4m3fn))
    assert_close(jax.jit(tw.matmul)(narrow, narrow.T), x @ x.T)
    actual = jax.grad(lambda a, b: tw.matmul(a, b).sum(), (0, 1))(wide, narrow.T)
    assert [each.dtype for each in actual] == [wide.dtype, narrow.dtype]
    sums = np.tile(x.sum(0), (3, 1))
    assert_close([each.astype("float32") for each in actual], [sums, sums.T])


@on(JAX_CPU)
def test_what_has_no_rule_is_refused(target):
    a, b, bias = operands(target, (4,))
    function = partial(ours, None, b=b, bias=bias)
    assert "float64 (9, 4)" in tw.explain(tw.grouped_matmul, a, b, jnp.asarray(ENDS))
    with pytest.raises(TypeError, match="grouped_matmul does not work under vmap"):
        jax.vmap(function)(a[None])
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(function, (a,), (a,))
    with pytest.raises(TypeError, match="a Quantized takes the arrays of NumPy"):
        tw.quantize(a, "int8")
    with pytest.raises(TypeError, match="a Quantized cannot meet"):
        tw.matmul(a, tw.quantize(np.ones((5, 2)), "int8"))
    with pytest.raises(TypeError, match="a Quantized cannot meet"):
        tw.grouped_matmul(a, tw.quantize(np.ones((3, 5, 2)), "int8"), jnp.asarray(ENDS))
