"""`sum`, `vecdot` and `norm`."""

from typing import Any

from tilewise.arrays import common_framework
from tilewise.arrays.numpy_types import parse_dtype
from tilewise.integrations import integration_for
from tilewise.ops.defaults import resolve
from tilewise.ops.job import Call, find_job, run
from tilewise.ops.options import parse_axes
from tilewise.ops.problem import Precision, Term
from tilewise.ops.reduce import Reduce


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
        precision: "full" or "fast", which are the same; or "exact" or "reproducible", which give
            the true result rounded once, and so the same bits in any order and on any device.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back.
        kernel: One of the names in `kernels`. By default the fastest is chosen.
    """
    if integration := integration_for(x, out):
        return integration.sum(x, axis, keepdims, out, dtype, precision, device, kernel)
    result = run(*prepare_sum(x, axis, keepdims, out, dtype, precision, device, kernel))
    return result if out is None else out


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
    result = run(*prepare_vecdot(x, y, axis, keepdims, out, dtype, precision, device, kernel))
    return result if out is None else out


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
    result = run(*prepare_norm(x, axis, squared, keepdims, out, dtype, precision, device, kernel))
    return result if out is None else out


def prepare_sum(
    x: Any,
    axis: Any,
    keepdims: bool,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Call:
    operation = reduce_operation(Term.VALUE, False, axis, keepdims, dtype, precision, kernel)
    return _prepare(operation, (x,), out, device)


def prepare_vecdot(
    x: Any,
    y: Any,
    axis: Any,
    keepdims: bool,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Call:
    operation = reduce_operation(Term.PRODUCT, False, axis, keepdims, dtype, precision, kernel)
    return _prepare(operation, (x, y), out, device)


def prepare_norm(
    x: Any,
    axis: Any,
    squared: bool,
    keepdims: bool,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Call:
    operation = reduce_operation(Term.SQUARE, not squared, axis, keepdims, dtype, precision, kernel)
    return _prepare(operation, (x,), out, device)


def reduce_operation(
    term: Term,
    root: bool,
    axis: Any,
    keepdims: bool,
    dtype: Any,
    precision: Precision | None,
    kernel: str | None,
) -> Reduce:
    dtype = None if dtype is None else parse_dtype(dtype)
    return Reduce(term, root, parse_axes(axis), bool(keepdims), dtype, resolve(precision, kernel))


def _prepare(operation: Reduce, arrays: tuple[Any, ...], out: Any, device: Any) -> Call:
    if out is None:
        framework, target = common_framework(*map(type, arrays)), None
    else:
        framework = common_framework(*map(type, arrays), type(out))
        target = framework.output(out, "out")
    operands = tuple(map(framework.operand, arrays))
    return find_job(operation, framework, operands, target, device), framework, operands, target, ()
