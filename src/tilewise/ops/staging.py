"""Runs a plan on another device than the one that holds its arrays, by copying them whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilewise.core.plan import Plan, Scalar
from tilewise.core.problem import Role
from tilewise.core.view import HOST, Layout, View, alignment_of
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Operation, Procedure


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


def within_reach(operation: Operation, device: int) -> set[int]:
    """The devices whose arrays need no copy as a whole when the work runs on `device`."""
    return {device, HOST} if operation.streams else {device}


def layout_on(device: int, layout: Layout, operation: Operation) -> Layout:
    """The layout that an operand has once it is on the device."""
    if layout.device in within_reach(operation, device):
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


@dataclass(frozen=True)
class Staged(Procedure):
    plan: Plan
    operation: Operation
    device: int

    def describe(self) -> list[str]:
        return self.plan.describe()

    def run(
        self,
        framework: Framework,
        operands: Sequence[View],
        result: View,
        scalars: Sequence[Scalar],
    ) -> None:
        """`result` is dense, unless it is on the device already. Returns when it is complete."""
        from tilewise.streaming.transfer import Visit

        near = within_reach(self.operation, self.device)
        with Visit(self.device, framework, near) as visit:
            addresses = {}
            for role, operand in zip(self.operation.roles, operands, strict=True):
                travels = operand.layout.device not in near
                if travels and not _travels_with_gaps(operand.layout):
                    operand = _gather(operand, framework)
                addresses[role] = visit.bring(operand)
            addresses[Role.C] = visit.bring(result, contents=self.operation.reads_result)
            self.plan.run(addresses, scalars, visit)
            visit.send_back(addresses[Role.C], result)
