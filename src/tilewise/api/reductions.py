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
    """Return the sum of `x` over the given axes.

    Integers are added in 64 bits. Floats are added in float64 or better, and rounded once.

    Args:
        x: An array (NumPy, PyTorch, CuPy, JAX, ...) of any number type and strides.
        axis: An axis or a tuple of axes, as in NumPy. None means all.
        keepdims: Leave those axes in the result, with size one.
        out: An array to hold the result. It may overlap `x`.
        dtype: The result's type. By default integers give 64 bits, and floats keep their type.
        precision: "full" (the default) and "fast" are the same. "exact", "reproducible" and
            "invariant" give the true result, rounded once, and so the same bits on every device.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
        kernel: A name that `tilewise.kernels()` lists. By default the fastest is chosen.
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
    """Return the sum of `conj(x) * y` over the given axes, by default the last.

    As in `numpy.vecdot`, `axis` counts within each operand. The summed axes must have the same
    sizes in both, and the others broadcast. Two bool arrays give a bool. The other arguments are as
    for `sum`.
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
    """Return the Euclidean norm over the given axes, with no intermediate overflow or underflow.

    The result has the real type of `x`, or float64 for integers. `squared=True` leaves out the
    square root, and then integers give an integer. The other arguments are as for `sum`.
    """
    if integration := integration_for(x, out):
        return integration.norm(x, axis, squared, keepdims, out, dtype, precision, device, kernel)
    result = run(prepare_norm, x, axis, squared, keepdims, out, dtype, precision, device, kernel)
    return result if out is None else out
