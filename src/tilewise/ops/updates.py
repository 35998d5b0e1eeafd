"""`axpy`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewise.arrays import common_framework
from tilewise.arrays.framework import Framework, Resources
from tilewise.arrays.view import Layout
from tilewise.dtypes import DType
from tilewise.integrations import integration_for
from tilewise.ops import promotion
from tilewise.ops.job import Call, find_job, run
from tilewise.ops.options import parse_scalar
from tilewise.ops.problem import Axis, Backend, Operand, Plan, Scalar, Update, simplify
from tilewise.ops.shapes import broadcast, broadcast_strides


def axpy(alpha: complex, x: Any, y: Any, *, device: Any = None) -> Any:
    """Set `y += alpha * x` in place, with a fused multiply-add, and return `y`.

    Args:
        alpha: A number of the kind that `y` holds. If it is zero, `x` is not read.
        x: An array that broadcasts to the shape of `y`. It may overlap `y`.
        y: An array of the same framework (NumPy, PyTorch, CuPy, ...). Integers wrap in its type.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
    """
    if integration := integration_for(x, y):
        return integration.axpy(alpha, x, y, device)
    run(*prepare_axpy(alpha, x, y, device))
    return y


def prepare_axpy(alpha: complex, x: Any, y: Any, device: Any) -> Call:
    framework = common_framework(type(x), type(y))
    operands = (framework.operand(x),)
    target = framework.output(y, "y")
    scalar = parse_scalar("alpha", alpha, target.layout.dtype)
    job = find_job(_Axpy(reads_operand=scalar != 0), framework, operands, target, device)
    return job, framework, operands, target, (scalar,)


class _Axpy(NamedTuple):
    reads_operand: bool
    reads_result: bool = True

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
            return _Nothing()
        x, y = operands[0], result
        strides = zip(broadcast_strides(x, len(y.shape)), y.strides, strict=True)
        problem = Update(
            axes=simplify(map(Axis, y.shape, strides), order_by=1) or (Axis(1, (0, 0)),),
            x=Operand(x.encoding, x.alignment),
            y=Operand(y.encoding, y.alignment),
            accumulator=promotion.product_accumulator(x.dtype, y.dtype, y.dtype),
        )
        return backend.plan_update(problem)


class _Nothing:
    def describe(self) -> list[str]:
        return ["nothing runs: alpha is zero"]

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        pass
