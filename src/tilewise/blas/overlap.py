"""Whether matrices share elements. Those that only interleave do not."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewise.arrays.view import Layout
from tilewise.caching import plan_cache

_ORIGIN = 1 << 56
_MOST_STEPS: Any = 1 << 16  # NumPy takes any limit, though its stubs name two.


def _phantom(layout: Layout, offset: int) -> np.ndarray[Any, Any]:
    """An array for NumPy's solver, which looks at addresses alone. There is no memory behind it."""
    steps = [(size, stride) for size, stride in layout.steps if stride]
    interface = {
        "version": 3,
        "data": (_ORIGIN + offset, True),
        "typestr": f"V{layout.dtype.itemsize}",
        "shape": tuple(size for size, _ in steps),
        "strides": tuple(stride for _, stride in steps),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@plan_cache
def may_share(first: Layout, second: Layout, distance: int) -> bool:
    """With `second` that many bytes after `first`. A false alarm is rare, and only costs a copy."""
    return np.may_share_memory(_phantom(first, 0), _phantom(second, distance), _MOST_STEPS)


def batch_overlaps(results: Layout) -> bool:
    """Evenly spaced matrices overlap only if the first overlaps one of the others."""
    (count, *matrix), stride = results.shape, results.strides[0]
    if count < 2:
        return False
    low, high = results.span
    if count * matrix[0] * matrix[1] * results.dtype.itemsize > high - low:
        return True
    first, others = (results._replace(shape=(size, *matrix)) for size in (1, count - 1))
    return np.shares_memory(_phantom(first, 0), _phantom(others, stride))


def table_overlaps(addresses: np.ndarray[Any, Any], matrix: Layout) -> bool:
    """For matrices with dense columns, which lie at these addresses."""
    _, rows, columns = matrix.shape
    starts = np.sort(addresses)
    if (np.diff(starts) >= matrix.span[1]).all():
        return False
    starts = np.add.outer(starts, np.arange(columns) * matrix.strides[2])
    return bool((np.diff(np.sort(starts, axis=None)) < rows * matrix.dtype.itemsize).any())
