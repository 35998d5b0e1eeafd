"""Runs a plan on another device than the GPU that holds its arrays, by copying them whole."""

import math
from collections.abc import Sequence

from tilewise.arrays.framework import Framework
from tilewise.arrays.view import HOST, Layout, View, alignment_of
from tilewise.ops.problem import Plan, Scalar


def _distinct_shape(layout: Layout) -> tuple[int, ...]:
    return tuple(
        size if stride else min(size, 1)
        for size, stride in zip(layout.shape, layout.strides, strict=True)
    )


def _travels_with_gaps(layout: Layout) -> bool:
    """Whether to copy the bytes from lowest to highest as they lie, without gathering them."""
    low, high = layout.span
    if not layout.aligned:
        return True  # A framework's copy faults on unaligned device memory.
    return high - low <= 2 * math.prod(_distinct_shape(layout)) * layout.dtype.itemsize


def layout_on(device: int, layout: Layout) -> Layout:
    """The layout that an operand has once it is on the device."""
    if layout.device in (device, HOST):
        return layout
    if _travels_with_gaps(layout):
        return layout._replace(device=device, alignment=alignment_of([layout.span[0]]))
    gathered = Layout.dense(_distinct_shape(layout), layout.dtype, device)
    strides = [new if old else 0 for new, old in zip(gathered.strides, layout.strides, strict=True)]
    return gathered._replace(shape=layout.shape, strides=tuple(strides))


def _gather(operand: View, framework: Framework) -> View:
    layout = operand.layout
    shape = _distinct_shape(layout)
    gathered, _ = framework.empty(shape, layout.dtype, layout.device)
    framework.copy(gathered, framework.corner(operand.array, shape))
    return framework.operand(gathered)


def run(
    plan: Plan,
    device: int,
    framework: Framework,
    operands: Sequence[View],
    result: View,
    reads_result: bool,
    scalars: Sequence[Scalar],
) -> None:
    """`result` is dense, unless it is on the device already. Returns when it is complete."""
    from tilewise.gpu.transfer import Visit

    with Visit(device, framework) as visit:
        pointers = []
        for operand in operands:
            if operand.layout.device not in (device, HOST) and not _travels_with_gaps(
                operand.layout
            ):
                operand = _gather(operand, framework)
            pointers.append(visit.bring(operand))
        target = visit.bring(result, contents=reads_result)
        plan.run([*pointers, target], scalars, visit)
        visit.send_back(target, result)
