"""The Operations behind `quantize` and `dequantize`."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewise.core.conversion import Conversion, Step
from tilewise.core.dtypes import FLOAT32, UINT8, DType, Kind
from tilewise.core.plan import Backend, Plan
from tilewise.core.problem import Role
from tilewise.core.view import Layout
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice
from tilewise.ops.scheme import Scheme
from tilewise.ops.shapes import batch_axes, matrix_of


def check_values(dtype: DType, name: str) -> None:
    if dtype.kind is not Kind.FLOAT or dtype.itemsize == 1:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, not {dtype}")


class Convert(NamedTuple):
    """Its operands are the values or the codes, and then any scales. Codes are fresh as uint8."""

    step: Step
    scheme: Scheme
    dtype: DType = FLOAT32  # Of decoded values.
    reads_result: bool = False
    streams: bool = False
    family: None = None
    choice: Choice = Choice()

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role.A,) if self.step is Step.FIND_SCALES else (Role.A, Role.A_SCALES)

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        scheme = self.scheme
        if self.step is Step.DECODE:
            return scheme.values(operands[0]).shape, self.dtype
        shape = scheme.oriented(operands[0]).shape
        if self.step is Step.FIND_SCALES:
            return scheme.scales_shape(shape), FLOAT32
        return scheme.codes_shape(shape), UINT8

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        scheme, stored = self.scheme, self.scheme._replace(transposed=False)
        if self.step is Step.DECODE:
            values, (codes, scales) = scheme.oriented(result), operands
        elif self.step is Step.ENCODE:
            values, codes, scales = scheme.oriented(operands[0]), result, operands[1]
        else:
            values, scales = scheme.oriented(operands[0]), result
            codes = Layout.dense(scheme.codes_shape(values.shape), UINT8, result.device)
        rows, columns = values.shape[-2:]
        batch = batch_axes([values, codes], values.shape, order_by=1)
        matrices = matrix_of(values), stored.matrix(codes, scales)
        return backend.plan_conversion(Conversion(self.step, rows, columns, batch, *matrices))
