"""The Operation behind `axpy`."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewise.core.dtypes import DType
from tilewise.core.plan import Backend, Nothing, Plan
from tilewise.core.problem import Axis, Elements, Role, Update, simplify
from tilewise.core.view import Layout
from tilewise.ops import promotion
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.shapes import broadcast, broadcast_strides


class Axpy(NamedTuple):
    reads_operand: bool
    reads_result: bool = True
    streams: bool = True
    roles: tuple[Role, ...] = (Role.A,)
    family: None = None
    choice: Choice = Choice()

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        (x,) = operands
        assert out is not None
        if broadcast(x.shape, out.shape) != out.shape:
            raise ValueError(f"x of shape {x.shape} does not broadcast to y of shape {out.shape}")
        promotion.named_result([x.dtype], None, out.dtype)
        return out.shape, out.dtype

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        if not self.reads_operand:
            return Nothing("alpha is zero")
        x, y = operands[0], result
        strides = zip(broadcast_strides(x, len(y.shape)), y.strides, strict=True)
        problem = Update(
            axes=simplify(map(Axis, y.shape, strides), order_by=1) or (Axis(1, (0, 0)),),
            x=Elements(x.encoding, x.alignment),
            y=Elements(y.encoding, y.alignment),
            accumulator=promotion.product_accumulator(x.dtype, y.dtype, y.dtype),
        )
        return backend.plan_update(problem)
