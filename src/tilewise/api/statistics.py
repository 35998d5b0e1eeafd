"""`mean` and `var`."""

from typing import Any

from tilewise.api.handover import integration_for, run
from tilewise.api.shortcut import shortcut
from tilewise.core.problem import Precision
from tilewise.ops.preparation import prepare_mean, prepare_var
from tilewise.ops.reductions import mean_operation, var_operation

_OPTIONS = "skip_nan axis keepdims dtype precision"


@shortcut(mean_operation, operands="x", options=_OPTIONS)
def mean(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    skip_nan: bool = False,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
) -> Any:
    """Return the mean over the given axes, with no intermediate overflow.

    The result has the float type of `x`, or float64 for integers. `skip_nan=True` leaves NaNs out
    of both the sum and the count. The mean of no terms is NaN. The other arguments are as for
    `sum`.
    """
    options = axis, skip_nan, keepdims, out, dtype, precision, device
    if integration := integration_for(x, out):
        return integration.mean(x, *options)
    result = run(prepare_mean, x, *options)
    return result if out is None else out


@shortcut(var_operation, operands="x", options=f"correction {_OPTIONS}")
def var(
    x: Any,
    axis: int | tuple[int, ...] | None = None,
    *,
    correction: float = 0,
    skip_nan: bool = False,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
) -> Any:
    """Return the variance over the given axes, in one pass that is accurate even for a large mean.

    It is the sum of `abs(x - mean) ** 2`, divided by the count less `correction` (NumPy's `ddof`),
    or NaN if that divisor is not positive. The result is real. The other arguments are as for
    `mean`.
    """
    options = axis, correction, skip_nan, keepdims, out, dtype, precision, device
    if integration := integration_for(x, out):
        return integration.var(x, *options)
    result = run(prepare_var, x, *options)
    return result if out is None else out
