"""Derivatives, from linearity in each operand. JAX makes both modes, of any order, from these."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from tilewise.core import dtypes
from tilewise.core.dtypes import DType, Kind
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.problem import Term
from tilewise.frameworks.jax.adapter import dtype_of
from tilewise.frameworks.jax.execution import Task
from tilewise.frameworks.jax.primitive import PRIMITIVE, bind, contract
from tilewise.ops.contractions import Contract
from tilewise.ops.grouped import GroupedMultiply
from tilewise.ops.products import Multiply
from tilewise.ops.reductions import Reduce
from tilewise.ops.subscripts import Subscripts

_ACTIVATIONS = {
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}


def register() -> None:
    ad.primitive_jvps[PRIMITIVE] = _push_forward
    ad.primitive_transposes[PRIMITIVE] = _pull_back


def _changed(task: Task, **changes: Any) -> Task:
    assert not isinstance(task.operation, GroupedMultiply)
    return task._replace(operation=task.operation._replace(**changes))


def wide_type(*arrays: Any) -> DType:
    """One that holds the values of all, for steps whose result is rounded again later."""
    kinds = [dtype_of(array) for array in arrays if dtype_of(array).kind >= Kind.FLOAT]
    double = any(dtype.real_itemsize == 8 for dtype in kinds)
    if any(dtype.kind is Kind.COMPLEX for dtype in kinds):
        return dtypes.COMPLEX128 if double else dtypes.COMPLEX64
    return dtypes.FLOAT64 if double else dtypes.FLOAT32


def narrowest(own: DType, wide: DType) -> DType:
    """An operand's own type, if its cotangent can be computed in that."""
    return own if own.kind is wide.kind and own not in dtypes.FLOAT8 else wide


def cast(array: Any, dtype: Any) -> Any:
    is_complex = jnp.issubdtype(dtype, jnp.complexfloating)
    return (array if is_complex else jnp.real(array)).astype(dtype)


def _norm_tangent(task: Task, x: Any, tangent: Any, result: Any) -> Any:
    assert isinstance(task.operation, Reduce)
    wide = wide_type(x, result)
    x = x.astype(numpy_dtype(wide))
    if task.operation.root:
        # At zero a norm has no slope. Its smallest subgradient, 0, keeps NaNs out of a model.
        length = jnp.where(result == 0, 1, result).astype(x.real.dtype)
        slope = (
            jax.lax.complex(x.real / length, x.imag / length) if x.dtype.kind == "c" else x / length
        )
    else:
        slope = 2 * x
    product = bind(_changed(task, term=Term.PRODUCT, root=False, dtype=wide), slope, tangent)
    return cast(product, result.dtype)


def _statistic_tangent(task: Task, x: Any, tangent: Any, result: Any) -> Any:
    """From sums, which are linear. A NaN that is skipped has no slope."""
    operation = task.operation
    assert isinstance(operation, Reduce)
    wide = wide_type(x, result)
    plain = _changed(task, term=Term.VALUE, dtype=wide, correction=0.0, skip_nan=False)
    x, tangent = (each.astype(numpy_dtype(wide)) for each in (x, tangent))
    count: Any = math.prod(x.shape[axis] for axis in operation.reduced_axes(x.ndim))
    present = ~jnp.isnan(x) if operation.skip_nan else True
    if operation.skip_nan:
        count = bind(_changed(plain, dtype=dtypes.REAL_TYPES.get(wide, wide)), present)
    # Where there is no result, every slope is masked, or is NaN.
    divisor = jnp.asarray(count - operation.correction, x.real.dtype)
    divisor = jnp.where(count == 0, 1, jnp.where(divisor > 0, divisor, jnp.nan))
    tangent = jnp.where(present, tangent, 0)
    if operation.term is Term.MEAN:
        return cast(bind(plain, tangent) / divisor, result.dtype)
    mean = _changed(task, term=Term.MEAN, dtype=wide, correction=0.0)
    deviations = x - bind(mean, x)
    deviations -= bind(mean, deviations)  # What the rounding of a large mean has left.
    slope = jnp.where(present, deviations, 0) * (2 / divisor)
    return cast(bind(_changed(plain, term=Term.PRODUCT), slope, tangent), result.dtype)


def _product_tangent(
    task: Task, arrays: Sequence[Any], tangents: dict[int, Any], result: Any
) -> Any:
    """`tangents` has those that are not zero, by their operand's position."""
    assert isinstance(task.operation, Multiply)
    (a, b), activation = arrays[:2], task.operation.activation
    terms = [[tangents[0], b]] if 0 in tangents else []
    terms += [[a, tangents[1]]] if 1 in tangents else []
    if 2 in tangents:
        # As a product's bias, so that our own sum gives its cotangent. The product may be empty.
        terms = terms or [[a[..., :0], b[..., :0, :]]]
        terms[0].append(tangents[2])
    parts = (bind(_changed(task, activation=None, has_bias=len(x) == 3), *x) for x in terms)
    sums = partial(bind, _changed(task, activation=None, dtype=wide_type(result)), *arrays)
    return times_slope(activation, reduce(jnp.add, parts), result, sums)


def times_slope(activation: Any, tangent: Any, result: Any, find_sums: Callable[[], Any]) -> Any:
    if activation is None:
        return tangent
    if activation == "relu":
        return jnp.where(result > 0, tangent, 0)
    sums = find_sums()  # They were never stored.
    _, tangent = jax.jvp(_ACTIVATIONS[activation], (sums,), (tangent.astype(sums.dtype),))
    return tangent.astype(result.dtype)


def _push_forward(arrays: Sequence[Any], tangents: Sequence[Any], *, task: Task) -> tuple[Any, Any]:
    result = bind(task, *arrays)
    moving = [at for at, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    moving = [at for at in moving if dtype_of(arrays[at]).kind >= Kind.FLOAT]
    if not moving:
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    if isinstance(task.operation, Multiply):
        return result, _product_tangent(task, arrays, {at: tangents[at] for at in moving}, result)
    if isinstance(task.operation, Reduce) and task.operation.term.is_statistic:
        return result, _statistic_tangent(task, arrays[0], tangents[0], result)
    if isinstance(task.operation, Reduce) and task.operation.term is Term.SQUARE:
        return result, _norm_tangent(task, arrays[0], tangents[0], result)
    parts = [bind(task, *arrays[:at], tangents[at], *arrays[at + 1 :]) for at in moving]
    return result, reduce(jnp.add, parts)


def _pull_back(cotangent: Any, *arrays: Any, task: Task) -> list[Any]:
    cotangents: list[Any] = [None] * len(arrays)
    for at, array in enumerate(arrays):
        if type(cotangent) is not ad.Zero and ad.is_undefined_primal(array):
            cotangents[at] = cast(_cotangent_of(at, cotangent, arrays, task), array.aval.dtype)
    return cotangents


def _cotangent_of(at: int, cotangent: Any, arrays: Sequence[Any], task: Task) -> Any:
    operand = arrays[at].aval
    if isinstance(task.operation, Contract):
        return _contraction_cotangent(
            task, at, operand, [cotangent, *arrays[:at], *arrays[at + 1 :]]
        )
    if len(arrays) == 1:
        return jnp.broadcast_to(cotangent, operand.shape)
    if isinstance(task.operation, Reduce):
        other = arrays[1 - at]
        factors = (cotangent, jnp.conj(other)) if at == 0 else (other, cotangent)
        return _vecdot_cotangent(task, operand, *factors)
    if at == 2:
        return bias_cotangent(task, operand, cotangent)
    factors = (cotangent.mT, arrays[1].mT) if at == 0 else (arrays[0], cotangent)
    return _matmul_cotangent(_changed(task, has_bias=False), operand, *factors)


def _contraction_cotangent(task: Task, at: int, operand: Any, factors: Sequence[Any]) -> Any:
    assert isinstance(task.operation, Contract)
    whole = Subscripts.of(str(task.operation.spelling))
    own = whole.of_gradient(at, operand.shape)
    found = contract(task, own, factors, narrowest(dtype_of(operand), wide_type(operand, *factors)))
    lacking = [axis for axis, index in enumerate(whole.inputs[at]) if index not in own.output]
    return jnp.broadcast_to(jnp.expand_dims(found, lacking), operand.shape)


def _broadcast_axes(operand: Any, factor: Any, end: int) -> tuple[int, ...]:
    axes = range(-operand.ndim, end)
    return tuple(axis for axis in axes if operand.shape[axis] == 1 != factor.shape[axis])


def _vecdot_cotangent(task: Task, operand: Any, x: Any, y: Any) -> Any:
    """conj(x)·y, added up along the axes that the operand was broadcast along."""
    wide = wide_type(operand, x, y)
    if axes := _broadcast_axes(operand, x, 0):
        return bind(_changed(task, axes=axes, dtype=wide), x, y)
    return jnp.conj(x).astype(numpy_dtype(wide)) * y.astype(numpy_dtype(wide))


def bias_cotangent(task: Task, bias: Any, cotangent: Any) -> Any:
    if not (axes := _broadcast_axes(bias, cotangent, 0)):
        return cotangent
    own, wide = dtype_of(bias), wide_type(bias, cotangent)
    choice = task.operation.choice._replace(insists=False)
    total = Reduce(Term.VALUE, False, axes, True, narrowest(own, wide), choice)
    return bind(task._replace(operation=total), cotangent)


def _matmul_cotangent(task: Task, operand: Any, x: Any, y: Any) -> Any:
    """xᵀ @ y, with the axes that the operand was broadcast along joined to the inner one."""
    axes = _broadcast_axes(operand, x, -2)
    inner = -2 - len(axes)

    def joined(factor: Any) -> Any:
        return jax.lax.collapse(jnp.moveaxis(factor, axes, range(inner, -2)), inner, -1)

    own, wide = dtype_of(operand), wide_type(operand, x, y)
    task = _changed(task, dtype=narrowest(own, wide))
    return bind(task, joined(x).mT, joined(y)).reshape(operand.shape)
