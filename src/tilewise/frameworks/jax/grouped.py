"""`grouped_matmul`, with a rule for reverse mode that calls it again, and so has any order."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from tilewise.core.dtypes import DType, Kind
from tilewise.core.view import HOST
from tilewise.frameworks.jax.adapter import FRAMEWORK, check_result, dtype_of
from tilewise.frameworks.jax.execution import Task, dense_layout
from tilewise.frameworks.jax.gradients import (
    bias_cotangent,
    cast,
    narrowest,
    times_slope,
    wide_type,
)
from tilewise.frameworks.jax.primitive import bind
from tilewise.ops.grouped import GroupedMultiply


def _changed(task: Task, cuts_k: bool = False, **changes: Any) -> Task:
    assert isinstance(task.operation, GroupedMultiply)
    product = task.operation.product._replace(**changes)
    return task._replace(operation=GroupedMultiply(product, cuts_k))


def _bind(task: Task, *arrays: Any) -> Any:
    """The arrays are a, b, the ends and any bias."""
    layouts = [dense_layout(array, HOST) for array in arrays]
    check_result(task.operation.check(layouts, None, FRAMEWORK)[1])
    return bind(task, *arrays)


multiply = jax.custom_vjp(_bind, nondiff_argnums=(0,))


def _forward(task: Task, *arrays: Any) -> tuple[Any, Any]:
    result = multiply(task, *arrays)
    return result, (arrays, result)


def _backward(task: Task, saved: Any, cotangent: Any) -> tuple[Any, ...]:
    assert isinstance(task.operation, GroupedMultiply)
    (arrays, result), activation = saved, task.operation.product.activation
    (a, b, ends, *bias), wide = arrays, wide_type(*arrays, result)
    sums = partial(multiply, _changed(task, activation=None, dtype=wide), *arrays)
    cotangent = times_slope(activation, cotangent, result, sums)

    def product(x: Any, y: Any, dtype: DType, cuts_k: bool = False) -> Any:
        dtype = narrowest(dtype, wide)
        plain = _changed(task, cuts_k, activation=None, has_bias=False, dtype=dtype)
        return multiply(plain, x, y, ends)

    if task.operation.cuts_k:
        found = [product(b, cotangent.mT, dtype_of(a)).T, product(a.T, cotangent, dtype_of(b))]
    else:
        found = [product(cotangent, b.mT, dtype_of(a)), product(a.T, cotangent, dtype_of(b), True)]
    found.append(None)
    if bias:
        by_group = product(jnp.ones((1, len(a)), cotangent.dtype), cotangent, wide, True)[:, 0]
        found.append(bias_cotangent(task, jnp.atleast_2d(*bias), by_group).reshape(bias[0].shape))
    return tuple(
        cast(each, array.dtype) if dtype_of(array).kind >= Kind.FLOAT else None
        for each, array in zip(found, arrays, strict=True)
    )


multiply.defvjp(_forward, _backward)
