"""`addend + a @ b` in one pass on a GPU: the product resumes from the addend, where it lies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilewise.arrays.framework import Framework, Resources
from tilewise.arrays.torch_adapter import FRAMEWORK
from tilewise.arrays.view import Layout
from tilewise.dtypes import DType
from tilewise.ops.defaults import resolve
from tilewise.ops.job import Call, find_job
from tilewise.ops.problem import Backend, Matrix, Plan, Scalar
from tilewise.ops.products import Multiply, matmul_operation
from tilewise.ops.shapes import broadcast_strides


def can_resume(addend: Any, a: Any, b: Any) -> bool:
    """A batch must fold into rows. And the reference loop adds last, where this would add first."""
    precision, kernel, _ = resolve(None, None)
    if precision == "reproducible" or kernel is not None:
        return False
    if not (a.is_cuda and a.is_floating_point()) or addend.is_neg() or b.ndim != 2:
        return False
    # An empty tensor counts as contiguous whatever its strides.
    return bool(a.ndim == 2 or (addend.ndim <= 1 and a.is_contiguous() and a.numel()))


def prepare_resumed(a: Any, b: Any, addend: Any, out: Any) -> Call:
    operands = tuple(map(FRAMEWORK.operand, (a, b, addend)))
    target = None if out is None else FRAMEWORK.output(out, "out")
    job = find_job(_Resumed(matmul_operation(None, None, None)), FRAMEWORK, operands, target, None)
    return job, FRAMEWORK, operands, target, ()


class _Resumed(NamedTuple):
    product: Multiply
    reads_result: bool = False

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        return self.product.check(operands[:2], out, framework)

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan:
        problem, addend = self.product.problem(operands[:2], result), operands[2]
        assert not problem.batch
        down, across = broadcast_strides(addend, 2)
        earlier = Matrix(addend.encoding, down, across, addend.alignment)
        return _AddendLast(backend.plan_product(replace(problem, earlier=earlier)))


@dataclass(frozen=True)
class _AddendLast:
    plan: Plan

    def describe(self) -> list[str]:
        return self.plan.describe()

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        a, b, addend, result = pointers
        self.plan.run((a, b, result, addend), scalars, resources)
