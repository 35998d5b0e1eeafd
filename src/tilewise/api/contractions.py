"""`einsum` and `tensordot`."""

from collections.abc import Sequence
from typing import Any

from tilewise.api.handover import integration_for, run, untraced
from tilewise.api.shortcut import einsum_shortcut, shortcut
from tilewise.core._native import TensordotShortcut
from tilewise.core.problem import Precision
from tilewise.ops.contractions import einsum_operation, tensordot_operation
from tilewise.ops.paths import Step, follow
from tilewise.ops.preparation import prepare, prepare_steps, prepare_tensordot
from tilewise.ops.subscripts import parse_paired_axes


@einsum_shortcut
def einsum(
    subscripts: str,
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
) -> Any:
    """Return the contraction of the operands, as `numpy.einsum` does.

    The result is a new, dense array, whose axes may lie in memory in any order. Intermediate floats
    stay in float32 or float64. The other arguments are as for `matmul`.

    Args:
        subscripts: As in `numpy.einsum`, such as "ij,jk->ik", "...ii->..." or "ij,j".
        operands: Any number of arrays. opt_einsum chooses the order for more than two.
    """
    if integration := integration_for(*operands, out):
        return integration.einsum(subscripts, operands, out, dtype, precision, device)
    result = untraced(_evaluate, subscripts, operands, out, dtype, precision, device)
    return result if out is None else out


def _evaluate(
    subscripts: str, operands: Sequence[Any], out: Any, dtype: Any, precision: Any, device: Any
) -> Any:
    if operation := einsum_operation(subscripts, dtype, precision, len(operands)):
        return prepare(operation, tuple(operands), out, device).run()
    _, steps = prepare_steps(subscripts, operands, out, dtype, precision, device)

    def take(step: Step, arrays: Sequence[Any]) -> Any:
        text, target = str(step.subscripts), out if step is steps[-1] else None
        name = step.dtype.name
        return einsum(text, *arrays, out=target, dtype=name, precision=precision, device=device)

    return follow(steps, operands, take)


@shortcut(
    tensordot_operation, operands="a b", options="axes dtype precision", wrap=TensordotShortcut
)
def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
) -> Any:
    """Return the sum of products over pairs of axes, as `numpy.tensordot` does.

    An integer `axes` pairs that many last axes of `a` with the first ones of `b`. Two sequences
    name the axes of `a` and of `b`. The result has the remaining axes of `a`, and then those of
    `b`. The other arguments are as for `matmul`.
    """
    pairs = parse_paired_axes(axes)
    if integration := integration_for(a, b, out):
        return integration.tensordot(a, b, pairs, out, dtype, precision, device)
    result = run(prepare_tensordot, a, b, pairs, out, dtype, precision, device)
    return result if out is None else out
