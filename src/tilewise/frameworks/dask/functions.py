"""Dask arrays: a call is checked at once, and returns a graph whose tasks run our kernels.

The tasks carry their Operation, so `defaults` counts as it was when the graph was built.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from tilewise.frameworks.by_operation import functions_of
from tilewise.frameworks.dask.products import multiply
from tilewise.frameworks.dask.reductions import reduce
from tilewise.ops.products import Multiply
from tilewise.ops.reductions import Reduce


def _call(operation: Multiply | Reduce, arrays: Sequence[Any], out: Any, device: Any) -> Any:
    if out is not None:
        raise TypeError("out= does not go with Dask arrays; use the result, or dask.array.store")
    if isinstance(operation, Reduce):
        return reduce(operation, arrays, device)
    return multiply(operation, arrays, device)


matmul, sum, vecdot, norm, mean, var, quantize = functions_of(_call)


def grouped_matmul(*arguments: Any) -> NoReturn:
    raise TypeError("grouped_matmul takes no Dask arrays; compute() them first")


def einsum(*arguments: Any) -> NoReturn:
    raise TypeError("einsum takes no Dask arrays; compute() them first, or use matmul and sum")


def tensordot(*arguments: Any) -> NoReturn:
    raise TypeError("tensordot takes no Dask arrays; compute() them first, or use matmul")


def gemm(*arguments: Any) -> NoReturn:
    raise TypeError(
        "gemm works in place, so it takes no Dask arrays; write alpha * matmul(a, b) + beta * c"
    )


def axpy(*arguments: Any) -> NoReturn:
    raise TypeError("axpy works in place, so it takes no Dask arrays; write y + alpha * x")
