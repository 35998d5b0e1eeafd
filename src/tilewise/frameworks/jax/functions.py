"""Calls on JAX arrays. Each becomes one primitive in a jitted function, traced or not."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import jax
import jax.numpy as jnp

from tilewise.core.view import HOST, device_name
from tilewise.frameworks.by_operation import functions_of, refuse_quantized
from tilewise.frameworks.jax import contractions, gradients, grouped
from tilewise.frameworks.jax.adapter import (
    FRAMEWORK,
    JaxOutline,
    check_operand,
    check_result,
    device_of,
    number_of,
)
from tilewise.frameworks.jax.execution import Task, dense_layout
from tilewise.frameworks.jax.primitive import bind
from tilewise.frameworks.numpy.adapter import FRAMEWORK as NUMPY
from tilewise.ops import backends
from tilewise.ops.call import Call
from tilewise.ops.contractions import Contract, step_operation, tensordot_operation
from tilewise.ops.grouped import GroupedMultiply, grouped_operation
from tilewise.ops.products import Multiply
from tilewise.ops.reductions import Reduce
from tilewise.ops.registry import common_framework, framework_of
from tilewise.ops.subscripts import check_subscripts

gradients.register()


def gemm(a: Any, b: Any, c: Any, *options: Any) -> NoReturn:
    _refuse_output((a, b), c, "c")


def axpy(alpha: Any, x: Any, y: Any, device: Any) -> NoReturn:
    _refuse_output((x,), y, "y")


def _refuse_output(operands: Sequence[Any], output: Any, role: str) -> NoReturn:
    common_framework(*map(type, operands), type(output))
    FRAMEWORK.output(output, role)


def grouped_matmul(a: Any, b: Any, ends: Any, *options: Any) -> Any:
    out, dtype, precision, device, bias, activation = options
    refuse_quantized(a, b)
    operation = grouped_operation(dtype, precision, activation, bias is not None)
    return _call(operation, (a, b, ends) if bias is None else (a, b, ends, bias), out, device)


def einsum(subscripts: Any, operands: Sequence[Any], out: Any, *options: Any) -> Any:
    dtype, precision, device = options
    text = check_subscripts(subscripts, len(operands))
    return _call(step_operation(text, dtype, precision), operands, out, device)


def tensordot(a: Any, b: Any, axes: Any, out: Any, *options: Any) -> Any:
    dtype, precision, device = options
    return _call(tensordot_operation(axes, dtype, precision), (a, b), out, device)


def _call(
    operation: Multiply | GroupedMultiply | Reduce | Contract,
    arrays: Sequence[Any],
    out: Any,
    device: Any,
) -> Any:
    if out is not None:
        _refuse_output(arrays, out, "out")
    if any(framework_of(type(array)) is NUMPY for array in arrays):
        # `jit` converts its arguments and `grad` does not, so this may come as a surprise.
        raise TypeError(
            "arrays of two frameworks were given, JAX and NumPy; "
            "pass NumPy's through jax.numpy.asarray"
        )
    common_framework(*map(type, arrays))
    if len(homes := _homes(arrays)) > 1:
        arrays = jax.device_put(arrays, _meeting_place(homes, device))
    return _jitted(Task(operation, None if device is None else str(device)))(*arrays)


matmul, sum, vecdot, norm, mean, var, quantize = functions_of(_call)


def rehearse(prepare: Callable[..., Call], **arguments: Any) -> Call:
    """For `explain`. An array that is being traced is taken to be on JAX's default device."""
    arrays = {name: x for name, x in arguments.items() if isinstance(x, jax.Array)}
    homes = _homes(arrays.values()) or [device_of(_anywhere())]
    home = number_of(_meeting_place(homes, arguments["device"]) if homes[1:] else homes[0])
    outlines = {name: JaxOutline(dense_layout(array, home)) for name, array in arrays.items()}
    call = prepare(**arguments | outlines)
    check_result(call.planned()[0].result.dtype)
    return call


def _anywhere() -> Any:
    with jax.ensure_compile_time_eval(), jax.transfer_guard("allow"):
        return jax.device_put(0)


def _homes(arrays: Iterable[Any]) -> list[Any]:
    """Check the arrays, and list the devices of those that JAX has committed to one."""
    homes = []
    for array in arrays:
        check_operand(array)
        if not isinstance(array, jax.core.Tracer):
            home = device_of(array)
            if array.committed and home not in homes:
                homes.append(home)
    return homes


def _meeting_place(homes: Sequence[Any], device: Any) -> Any:
    """XLA wants a call's arrays on one device, which is then the result's."""
    numbers = tuple(map(number_of, homes))
    if device is None:
        names = map(str, homes) if set(numbers) == {HOST} else map(device_name, numbers)
        raise ValueError(
            f"the arrays are on two devices, {' and '.join(names)}; move one, or pass device="
        )
    wanted = backends.parse_device(device, numbers)
    return homes[numbers.index(wanted) if wanted in numbers else 0]


@lru_cache(maxsize=1024)
def _jitted(task: Task) -> Callable[..., Any]:
    def tilewise(*arrays: Any) -> Any:
        if isinstance(task.operation, GroupedMultiply):
            return grouped.multiply(task, *arrays)
        if isinstance(task.operation, Contract):
            return contractions.evaluate(task, arrays)
        layouts = [dense_layout(array, HOST) for array in arrays]
        shape, dtype = task.operation.check(layouts, None, FRAMEWORK)
        check_result(dtype)
        operation = task.operation._replace(dtype=dtype)
        if isinstance(operation, Reduce):
            operation, aligned = _align_terms(operation, arrays)
        else:
            aligned = _align_matrices(*arrays)
        return bind(task._replace(operation=operation), *aligned).reshape(shape)

    jitted: Callable[..., Any] = jax.jit(tilewise)
    return jitted


def _with_rank(array: Any, rank: int) -> Any:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def _align_matrices(a: Any, b: Any, *bias: Any) -> list[Any]:
    rank = max(a.ndim, b.ndim, 2)
    # A bias gains the axes that the result of a vector lacks.
    lacking = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    biases = (jnp.expand_dims(_with_rank(x, rank - len(lacking)), lacking) for x in bias)
    return [*(_with_rank(x, rank) for x in (a, b[:, None] if b.ndim == 1 else b)), *biases]


def _align_terms(operation: Reduce, arrays: Sequence[Any]) -> tuple[Reduce, list[Any]]:
    """Give the operands one rank, with their reduced axes in the same places."""
    rank = max(array.ndim for array in arrays)
    axes = tuple(axis - rank for axis in operation.reduced_axes(rank))
    last = range(-len(axes), 0)
    aligned = []
    for array in arrays:
        if array.ndim < rank:
            array = jnp.moveaxis(array, operation.reduced_axes(array.ndim), last)
            array = jnp.moveaxis(_with_rank(array, rank), last, axes)
        aligned.append(array)
    return operation._replace(axes=axes, keepdims=True), aligned
