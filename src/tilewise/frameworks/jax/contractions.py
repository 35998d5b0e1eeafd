"""`einsum` and `tensordot`, as one primitive for each step."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from tilewise.core.view import HOST
from tilewise.frameworks.jax.adapter import FRAMEWORK, check_result, check_sums
from tilewise.frameworks.jax.execution import Task, dense_layout
from tilewise.frameworks.jax.primitive import contract
from tilewise.ops.contractions import Contract
from tilewise.ops.paths import Step, follow, steps_of, without_diagonals


def _diagonal(array: Any, first: int, second: int) -> Any:
    return jnp.moveaxis(jnp.diagonal(array, 0, first, second), -1, first)


def evaluate(task: Task, arrays: Sequence[Any]) -> Any:
    operation, layouts = task.operation, [dense_layout(array, HOST) for array in arrays]
    assert isinstance(operation, Contract)
    _, result = operation.check(layouts, None, FRAMEWORK)
    shapes, types = zip(*((layout.shape, layout.dtype) for layout in layouts), strict=True)
    text = str(operation.subscripts(layouts))

    def take(step: Step, operands: Sequence[Any]) -> Any:
        return contract(task, *without_diagonals(step.subscripts, operands, _diagonal), step.dtype)

    check_result(result)
    steps = steps_of(text, shapes, types, result, operation.choice.precision)
    for step in steps:
        check_sums(step.dtype)
    return follow(steps, arrays, take)
