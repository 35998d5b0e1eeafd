"""The public functions, for a framework that needs only each call's Operation."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tilewise.core.problem import Term
from tilewise.ops.products import Multiply, matmul_operation
from tilewise.ops.quantized import HOLDERS, Coded
from tilewise.ops.reductions import Reduce, mean_operation, reduce_operation, var_operation

Taker = Callable[[Multiply | Reduce, Sequence[Any], Any, Any], Any]
"""Takes an Operation, its operands, `out` and `device`."""


def refuse_quantized(a: Any, b: Any) -> None:
    if isinstance(a, Coded) or isinstance(b, Coded):
        raise TypeError("a Quantized cannot meet the arrays of JAX or Dask; dequantize() it")


def functions_of(take: Taker) -> tuple[Callable[..., Any], ...]:
    """Each takes all its arguments by position."""

    def matmul(a: Any, b: Any, *options: Any) -> Any:
        out, dtype, precision, device, kernel, bias, activation, modulus = options
        refuse_quantized(a, b)
        operation = matmul_operation(
            dtype, precision, kernel, activation, bias is not None, modulus=modulus
        )
        return take(operation, (a, b) if bias is None else (a, b, bias), out, device)

    def reduce(term: Term, root: bool, arrays: Sequence[Any], *options: Any) -> Any:
        axis, keepdims, out, dtype, precision, device, kernel = options
        operation = reduce_operation(term, root, axis, keepdims, dtype, precision, kernel)
        return take(operation, arrays, out, device)

    def sum(x: Any, *options: Any) -> Any:
        return reduce(Term.VALUE, False, (x,), *options)

    def vecdot(x: Any, y: Any, *options: Any) -> Any:
        return reduce(Term.PRODUCT, False, (x, y), *options)

    def norm(x: Any, axis: Any, squared: bool, *options: Any) -> Any:
        return reduce(Term.SQUARE, not squared, (x,), axis, *options)

    def mean(x: Any, axis: Any, skip_nan: bool, keepdims: bool, out: Any, *options: Any) -> Any:
        dtype, precision, device = options
        return take(mean_operation(skip_nan, axis, keepdims, dtype, precision), (x,), out, device)

    def var(x: Any, axis: Any, correction: float, skip_nan: bool, *options: Any) -> Any:
        keepdims, out, dtype, precision, device = options
        operation = var_operation(correction, skip_nan, axis, keepdims, dtype, precision)
        return take(operation, (x,), out, device)

    def quantize(x: Any, *options: Any) -> NoReturn:
        raise TypeError(f"{HOLDERS}, not those of JAX or Dask")

    return matmul, sum, vecdot, norm, mean, var, quantize
