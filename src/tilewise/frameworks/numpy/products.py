"""The calls of NumPy's products, each read as a product of two stacks of matrices.

A reader gives None for a call that is not one, or whose arguments NumPy would refuse.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewise.core.caching import memoized
from tilewise.core.overlap import overlaps_itself
from tilewise.frameworks.numpy.adapter import FRAMEWORK
from tilewise.frameworks.numpy.subscripts import Array, contraction

_OUR_TYPES = {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}


class Arranged(NamedTuple):
    """`out = a @ b`, all of one type."""

    a: Array
    b: Array
    out: Array
    finish: Callable[[], Any]
    """Once `out` is written, it gives what the call returns."""


class ProductCall(NamedTuple):
    dtype: np.dtype[Any]
    batch: int
    m: int
    n: int
    k: int
    arrange: Callable[[], Arranged]
    """It may copy the operands, so it waits until the product is taken."""


@memoized
def _common_type(*types: type) -> np.dtype[Any] | None:
    return np.result_type(*map(np.dtype, types)) if _OUR_TYPES.issuperset(types) else None


def _converted(array: Array, dtype: np.dtype[Any], conjugate: bool = False) -> Array:
    array = np.asarray(array, dtype)
    return array.conj() if conjugate and dtype.kind == "c" else array


def _has_distinct_elements(out: Array) -> bool:
    return out.flags.forc or not overlaps_itself(FRAMEWORK.operand(np.asarray(out)).layout)


def _takes_result(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype
    return fits and out.flags.behaved and _has_distinct_elements(out)


def _loop(a: Array, b: Array, out: Array, *, conjugates: bool = False) -> ProductCall | None:
    def arrange() -> Arranged:
        return Arranged(_converted(a, a.dtype, conjugates), b, out, lambda: None)

    (batch, m, n), k = out.shape, a.shape[2]
    return ProductCall(out.dtype, batch, m, n, k, arrange) if _has_distinct_elements(out) else None


def _in_class_of(result: Array, a: Array, b: Array) -> Array:
    """As in NumPy, the class with the higher priority makes the result."""
    model = max(a, b, key=lambda each: each.__array_priority__) if type(a) is not type(b) else a
    return result if type(model) is np.ndarray else np.ndarray.__array_wrap__(model, result)


def _sum_over(
    a: Array, b: Array, b_axis: int, out: Any, conjugates: bool = False
) -> ProductCall | None:
    """The last axis of `a` meets `b_axis`, which counts from the end."""
    dtype = _common_type(a.dtype.type, b.dtype.type)
    if dtype is None or not (a.ndim and b.ndim) or a.shape[-1] != b.shape[b_axis]:
        return None
    rows, columns, k = a.shape[:-1], list(b.shape), a.shape[-1]
    del columns[b_axis]
    shape, m, n = (*rows, *columns), math.prod(rows), math.prod(columns)
    if out is not None and not (_takes_result(out, shape, dtype) and out.flags.c_contiguous):
        return None

    def arrange() -> Arranged:
        left, right = _converted(a, dtype, conjugates).reshape(m, k), _converted(b, dtype)
        result = np.empty(shape, dtype) if out is None else np.asarray(out)

        def finish() -> Any:
            if not shape:
                return result[()]
            return _in_class_of(result, a, b) if out is None else out

        if b_axis == -1:
            return Arranged(left, right.reshape(n, k).T, result.reshape(m, n), finish)
        if b.ndim > 2:
            right = np.moveaxis(right, -2, 0).reshape(k, n)
        return Arranged(left, right, result.reshape(m, n), finish)

    return ProductCall(dtype, 1, m, n, k, arrange)


def _dot(a: Array, b: Array, out: Any = None) -> ProductCall | None:
    return _sum_over(a, b, -2 if b.ndim > 1 else -1, out)


def _inner(a: Array, b: Array, /) -> ProductCall | None:
    return _sum_over(a, b, -1, None)


def _vdot(a: Array, b: Array, /) -> ProductCall | None:
    if isinstance(a, np.matrix) or isinstance(b, np.matrix):  # NumPy does not flatten these.
        return None
    return _sum_over(np.asarray(a).reshape(-1), np.asarray(b).reshape(-1), -1, None, True)


def _einsum(
    subscripts: str,
    a: Array,
    b: Array,
    /,
    *,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> ProductCall | None:
    form = contraction(subscripts, a.shape, b.shape)
    if form is None or order not in ("K", "C", "F", "A"):
        return None
    types = [each.dtype.type for each in (a, b, out) if isinstance(each, np.ndarray)]
    common = _common_type(*types)
    if common is not None and dtype is not None:
        common = _common_type(np.dtype(dtype).type) if np.dtype(dtype).isnative else None
    if common is None or (out is not None and not _takes_result(out, form.shape, common)):
        return None
    is_usual = dtype is None and casting == "safe"
    if not (is_usual or all(np.can_cast(each.dtype, common, casting) for each in (a, b))):
        return None

    def arrange() -> Arranged:
        result = form.empty_result(a, b, common, order) if out is None else np.asarray(out)
        left, right = form.matrices(_converted(a, common), _converted(b, common))
        ordered = result.transpose(form.result_order)
        target = ordered.reshape(*form.batch, form.m, form.n)  # A copy, if the axes do not merge.

        def finish() -> Any:
            if not np.may_share_memory(target, result):
                ordered[...] = target.reshape(ordered.shape)
            if out is not None:
                return out
            return result if form.shape else result[()]

        return Arranged(left, right, target, finish)

    return ProductCall(common, math.prod(form.batch), form.m, form.n, form.k, arrange)


_READERS: dict[str, Callable[..., ProductCall | None]] = {
    "matmul": _loop,
    "matvec": _loop,
    "vecmat": partial(_loop, conjugates=True),
    "vecdot": partial(_loop, conjugates=True),
    "dot": _dot,
    "inner": _inner,
    "vdot": _vdot,
    "einsum": _einsum,
}


def read_call(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> ProductCall | None:
    first = 1 if name == "einsum" else 0
    a, b = args[first : first + 2]
    try:
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
            if not all(isinstance(each, np.ndarray | list | tuple) for each in (a, b)):
                return None
            args = *args[:first], np.asanyarray(a), np.asanyarray(b), *args[first + 2 :]
        product = _READERS[name](*args, **kwargs or {})
    except (TypeError, ValueError):  # NumPy will say what is wrong, in its own words.
        return None
    is_empty = product is None or not (product.batch and product.m and product.n and product.k)
    return None if is_empty else product
