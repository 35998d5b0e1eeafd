"""`axpy`."""

from typing import Any

from tilewise.api.handover import integration_for, run
from tilewise.api.shortcut import shortcut
from tilewise.ops.preparation import prepare_axpy
from tilewise.ops.updates import Axpy


@shortcut(Axpy, operands="x", out="y", scalars="alpha")
def axpy(alpha: complex, x: Any, y: Any, *, device: Any = None) -> Any:
    """Set `y += alpha * x` in place, with a fused multiply-add, and return `y`.

    Args:
        alpha: A number, which must be whole if `y` is of integers, and real unless `y` is complex.
            If it is zero, `x` is not read.
        x: An array that broadcasts to the shape of `y`. It may overlap `y`.
        y: An array of the same framework (NumPy, PyTorch, CuPy, ...). Integers wrap in its type.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
    """
    if integration := integration_for(x, y):
        return integration.axpy(alpha, x, y, device)
    run(prepare_axpy, alpha, x, y, device)
    return y
