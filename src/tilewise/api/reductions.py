"""`sum`, `vecdot` and `norm`."""

from typing import Any

from tilewise.api.handover import integration_for, run
from tilewise.api.shortcut import shortcut
from tilewise.core.problem import Precision
from tilewise.ops.preparation import prepare_norm, prepare_sum, prepare_vecdot
from tilewise.ops.reductions import norm_operation, sum_operation, vecdot_operation

_OPTIONS = "axis keepdims dtype precision kernel"


@shortcut(sum_operation, operands="x", options=_OPTIONS)
def sum(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Add up `x` over some axes, or all: integers in 64 bits, floats in float64, rounded once.

    Args:
        x: An array (NumPy, PyTorch, CuPy, JAX, ...) of any number type and strides.
        axis: The axes to add up, as in NumPy.
        keepdims: Leave those axes in the result, with size one.
        out: An array to hold the result. It may overlap `x`.
        dtype: The result's type. By default integers give 64 bits, and floats keep their type.
        precision: "full" or "fast", which are the same; or "exact", "reproducible" or "invariant",
            which give the true result rounded once, and so the same bits in any order, anywhere.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
        kernel: One of the names in `kernels`. By default the fastest is chosen.
    """
    if integration := integration_for(x, out):
        return integration.sum(x, axis, keepdims, out, dtype, precision, device, kernel)
    result = run(prepare_sum, x, axis, keepdims, out, dtype, precision, device, kernel)
    return result if out is None else out


@shortcut(vecdot_operation, operands="x y", options=_OPTIONS)
def vecdot(
    x: Any,
    y: Any,
    axis: int | tuple[int, ...] | None = -1,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Add up `conj(x) * y` over some axes, or all.

    As in `numpy.vecdot`, `axis` counts within each operand, those axes must have the same sizes in
    both, and the others broadcast. Two bool arrays give a bool. All else is as for `sum`.
    """
    if integration := integration_for(x, y, out):
        return integration.vecdot(x, y, axis, keepdims, out, dtype, precision, device, kernel)
    result = run(prepare_vecdot, x, y, axis, keepdims, out, dtype, precision, device, kernel)
    return result if out is None else out


@shortcut(norm_operation, operands="x", options=f"squared {_OPTIONS}")
def norm(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    squared: bool = False,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Return the Euclidean norm over some axes, or all, with no overflow or underflow on the way.

    The result has the real type of `x`, or float64 for integers. `squared=True` leaves out the
    square root, and gives integers an integer. All else is as for `sum`.
    """
    if integration := integration_for(x, out):
        return integration.norm(x, axis, squared, keepdims, out, dtype, precision, device, kernel)
    result = run(prepare_norm, x, axis, squared, keepdims, out, dtype, precision, device, kernel)
    return result if out is None else out
