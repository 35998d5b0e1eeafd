"""The rule for `vmap`: the mapped axis becomes one more axis of a single call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilewise.frameworks.torch.adapter import FRAMEWORK
from tilewise.frameworks.torch.operators import stand_in
from tilewise.frameworks.torch.request import unpack
from tilewise.ops.operation import Operation


def vectorise(
    compute: Callable[..., Any], _: Any, mapped: Sequence[Any], *inputs: Any
) -> tuple[Any, int]:
    """`mapped` has each input's mapped axis, or None. Returns the result and its own."""
    request, x, y, bias, activation = unpack(inputs)
    if subscripts := request.subscripts:
        pairs = [
            (each, axis) for each, axis in zip((x, y), mapped, strict=False) if each is not None
        ]
        function = f"einsum:{subscripts.mapped([axis is not None for _, axis in pairs])}"
        moved = [each if axis is None else each.movedim(axis, 0) for each, axis in pairs]
        return compute(request._replace(function=function), *moved), 0
    operation = request.operation(activation, bias is not None)
    operands = with_leading_axis(operation, (x, y, bias), mapped)
    if request.function == "matmul":
        return multiply_mapped(partial(compute, request, activation=activation), *operands), 0

    rank = max(each.ndim for each in operands)
    axes = request.reduced_axes(rank - 1)
    last = tuple(range(-len(axes), 0))
    moved = [each.movedim(request.reduced_axes(each.ndim - 1), last) for each in operands]
    result = compute(request._replace(axes=last), *(_padded(each, rank) for each in moved))
    return result.movedim(last, axes) if request.keepdims else result, 0


def with_leading_axis(
    operation: Operation, tensors: Sequence[Any], mapped: Sequence[Any]
) -> list[Any]:
    operands = [
        tensor[None] if axis is None else tensor.movedim(axis, 0)
        for tensor, axis in zip(tensors, mapped, strict=False)
        if tensor is not None
    ]
    # Check the operands without the mapped axis, which could hide that one has too few axes.
    operation.check([stand_in(each, each.ndim - 1) for each in operands], None, FRAMEWORK)
    if len(operands) == 3 and mapped[0] is None and mapped[1] is None:
        # A bias cannot enlarge the result.
        operands[0] = operands[0].expand(operands[2].shape[0], *tensors[0].shape)
    return operands


def multiply_mapped(multiply: Callable[..., Any], a: Any, b: Any, bias: Any = None) -> Any:
    """Multiply operands whose first axis is the mapped one.

    Vectors are made matrices first, or their mapped axis would be taken for rows.
    """
    rank = max(a.ndim, b.ndim, 3)
    lacking = [axis for axis, each in ((-2, a), (-1, b)) if each.ndim == 2]
    operands = [_padded(a, rank), _padded(b.unsqueeze(-1) if b.ndim == 2 else b, rank)]
    if bias is not None:
        bias = _padded(bias, rank - len(lacking))
        for axis in reversed(lacking):
            bias = bias.unsqueeze(axis)
        operands.append(bias)
    return multiply(*operands).squeeze(lacking)


def _padded(tensor: Any, rank: int) -> Any:
    return tensor[(slice(None), *[None] * (rank - tensor.ndim))]
