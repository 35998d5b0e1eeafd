"""Runs a job on XLA's own buffers and stream, when a compiled program reaches it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from tilewise.core import _native, dlpack
from tilewise.core.plan import Plan
from tilewise.core.view import Layout, View, make_view
from tilewise.frameworks.device.adapter import DeviceAdapter
from tilewise.frameworks.jax.adapter import FRAMEWORK, dtype_of
from tilewise.ops.call import Call
from tilewise.ops.contractions import Contract
from tilewise.ops.grouped import GroupedMultiply
from tilewise.ops.operation import Expression
from tilewise.ops.products import Multiply
from tilewise.ops.reductions import Reduce


class Task(NamedTuple):
    operation: Multiply | GroupedMultiply | Reduce | Contract
    device: str | None  # The caller's `device=`.


def dense_layout(array: Any, device: int) -> Layout:
    """XLA hands a callback row-major buffers, and first copies one that is laid out otherwise."""
    return Layout.dense(array.shape, dtype_of(array), device)


class _Execution(DeviceAdapter):
    """The resources of one run."""

    def __init__(self, context: Any, home: int, reserve: Sequence[View]) -> None:
        self._context, self._home, self._reserve = context, home, list(reserve)

    def stream(self, device: int) -> int:
        return int(self._context.stream) if device == self._home else 0

    def workspace(self, size: int, device: int) -> tuple[Any, int]:
        if self._reserve and device == self._home and size <= self._reserve[0].layout.shape[0]:
            return None, self._reserve.pop().pointer
        # The plan may differ from the one that sized XLA's buffer, by its card or its alignment.
        block = _native.Block(size, device, self.stream(device))
        return block, block.address


def call_back(task: Task, device: int, result: Any, *operands: Any) -> Any:
    """Emit the callback. Planning now raises errors to the caller, and sizes the workspace.

    That is one more result, so XLA, which holds most of the card's memory, provides and reuses it.
    """
    layouts = [dense_layout(array, device) for array in (*operands, result)]
    sources = [View(0, layout, None) for layout in layouts[:-1]]
    _, plan = Call(task.operation, FRAMEWORK, sources, None, task.device).planned()
    if isinstance(plan, Expression):
        return plan.value(operands)
    results = [result]
    if size := plan.workspace if isinstance(plan, Plan) else 0:
        results.append(jax.ShapeDtypeStruct((size,), np.uint8))
        layouts.append(dense_layout(results[-1], device))
    count = len(operands)

    def callback(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        views = []
        for buffer, (shape, strides, encoding, _, _) in zip(
            (*inputs, *outputs), layouts, strict=True
        ):
            pointer, home = dlpack.locate(buffer.__dlpack__())
            views.append(make_view(buffer, pointer, shape, strides, encoding, home))
        sources, target = views[:count], views[count]
        call = Call(task.operation, FRAMEWORK, sources, target, task.device)
        call.run(_Execution(context, home, views[count + 1 :]))

    return buffer_callback(callback, results)(*operands)[0]
