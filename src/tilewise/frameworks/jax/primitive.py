"""The one primitive behind every function.

But for a contraction, its operands and its result have one rank. A reduction keeps its axes and
counts them from the end, so a new leading axis changes nothing, which is all that `vmap` needs.
"""

import atexit
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from tilewise.core.caching import memoized
from tilewise.core.dtypes import DType
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.view import HOST
from tilewise.frameworks.jax.adapter import FRAMEWORK, SHARDED, check_result, number_of
from tilewise.frameworks.jax.execution import Task, call_back, dense_layout
from tilewise.ops.contractions import Contract, step_operation
from tilewise.ops.grouped import GroupedMultiply
from tilewise.ops.subscripts import Subscripts

PRIMITIVE = Primitive("tilewise")


def bind(task: Task, *arrays: Any) -> Any:
    # Under shard_map, a result differs between devices along each axis where an operand does.
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    for at, own in enumerate(varying):
        if missing := frozenset().union(*varying) - own:
            cast = jax.lax.pcast(arrays[at], tuple(missing), to="varying")
            arrays = (*arrays[:at], cast, *arrays[at + 1 :])
    return PRIMITIVE.bind(*arrays, task=task)


def contract(task: Task, subscripts: Subscripts, arrays: Sequence[Any], dtype: DType) -> Any:
    """A callback's result is row-major, so any other order of its axes is left to XLA."""
    check_result(dtype)
    order = subscripts.order_in_memory
    written = subscripts._replace(output=order)
    operation = step_operation(written, dtype.name, task.operation.choice.precision)
    result = bind(task._replace(operation=operation), *arrays)
    return jnp.transpose(result, [order.index(index) for index in subscripts.output])


@partial(jax.jit, static_argnames="task")
def _evaluate(*arrays: Any, task: Task) -> Any:
    return PRIMITIVE.bind(*arrays, task=task)


def _implement(*arrays: Any, task: Task) -> Any:
    with jax.disable_jit(False):
        return _evaluate(*arrays, task=task)


def _describe(*operands: Any, task: Task) -> Any:
    if any(any(operand.sharding.spec) for operand in operands):
        raise ValueError(SHARDED)
    layouts = [dense_layout(operand, HOST) for operand in operands]
    shape, dtype = task.operation.check(layouts, None, FRAMEWORK)
    whole = operands[0].sharding.update(spec=jax.P(*[None] * len(shape)))
    return operands[0].update(
        shape=shape, dtype=numpy_dtype(dtype), weak_type=False, sharding=whole
    )


@memoized
def _finish_at_exit(platform: str) -> None:
    """A callback that starts while Python shuts down aborts the process."""

    @atexit.register
    def finish() -> None:
        for device in jax.local_devices(backend=platform):
            # A device runs its programs in order, also those whose results were dropped.
            with jax.transfer_guard("allow"):
                (jax.device_put(0, device) + 1).block_until_ready()


def _lower(platform: str, context: Any, *operands: Any, task: Task) -> Any:
    # XLA cannot split a callback, and would silently gather whole arrays on every device.
    if getattr(context.module_context.axis_context, "num_devices", 1) > 1:
        raise ValueError(SHARDED)
    _finish_at_exit(platform)
    device = HOST if platform == "cpu" else number_of(jax.local_devices(backend=platform)[0])
    emit = partial(call_back, task, device, *context.avals_out)
    return mlir.lower_fun(emit, multiple_results=False)(context, *operands)


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, task: Task) -> tuple[Any, int]:
    if isinstance(task.operation, GroupedMultiply):
        raise TypeError("grouped_matmul does not work under vmap; use jax.lax.map")
    if isinstance(operation := task.operation, Contract):
        subscripts = Subscripts.of(str(operation.spelling)).mapped([at is not None for at in axes])
        pairs = zip(arrays, axes, strict=True)
        moved = [array if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in pairs]
        assert operation.dtype
        return contract(task, subscripts, moved, operation.dtype), 0
    leading = [
        jnp.expand_dims(array, 0) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    if all(axis is None for axis in axes[:2]):
        # A bias cannot enlarge the result.
        leading[0] = jnp.broadcast_to(leading[0], (len(leading[2]), *arrays[0].shape))
    return bind(task, *leading), 0


PRIMITIVE.def_impl(_implement)
PRIMITIVE.def_abstract_eval(_describe)
batching.primitive_batchers[PRIMITIVE] = _batch
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(PRIMITIVE, partial(_lower, _platform), platform=_platform)
