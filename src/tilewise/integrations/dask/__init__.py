"""Dask arrays: a call is checked at once, and returns a graph whose tasks run our kernels.

The tasks carry their Operation, so `defaults` counts as it was when the graph was built.
"""

from typing import Any, NoReturn

from tilewise.integrations.dask.products import multiply
from tilewise.integrations.dask.reductions import reduce
from tilewise.ops.problem import Precision, Term
from tilewise.ops.products import matmul_operation
from tilewise.ops.reductions import reduce_operation


def matmul(
    a: Any,
    b: Any,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Any:
    _refuse_out(out)
    return multiply(matmul_operation(dtype, precision, kernel), a, b, device)


def sum(x: Any, *options: Any) -> Any:
    return _reduce(Term.VALUE, False, (x,), *options)


def vecdot(x: Any, y: Any, *options: Any) -> Any:
    return _reduce(Term.PRODUCT, False, (x, y), *options)


def norm(x: Any, axis: Any, squared: bool, *options: Any) -> Any:
    return _reduce(Term.SQUARE, not squared, (x,), axis, *options)


def gemm(*arguments: Any) -> NoReturn:
    raise TypeError(
        "gemm works in place, so it takes no Dask arrays; write alpha * matmul(a, b) + beta * c"
    )


def axpy(*arguments: Any) -> NoReturn:
    raise TypeError("axpy works in place, so it takes no Dask arrays; write y + alpha * x")


def _reduce(
    term: Term,
    root: bool,
    arrays: tuple[Any, ...],
    axis: Any,
    keepdims: bool,
    out: Any,
    dtype: Any,
    precision: Precision | None,
    device: Any,
    kernel: str | None,
) -> Any:
    _refuse_out(out)
    operation = reduce_operation(term, root, axis, keepdims, dtype, precision, kernel)
    return reduce(operation, arrays, device)


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError("out= does not go with Dask arrays; use the result, or dask.array.store")
