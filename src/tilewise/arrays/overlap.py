"""Whether arrays share memory."""

import math
from functools import lru_cache

import numpy as np

from tilewise.arrays.view import Layout, View

_MOST_ELEMENTS_TO_ENUMERATE = 1 << 24


@lru_cache(maxsize=1024)
def _span(layout: Layout) -> tuple[int, int]:
    return layout.span


def may_overlap(first: View, second: View) -> bool:
    """Compare address ranges. A false alarm, as for interleaved arrays, only costs a copy."""
    first_low, first_high = _span(first.layout)
    second_low, second_high = _span(second.layout)
    distance = second.pointer - first.pointer
    return distance + second_low < first_high and first_low < distance + second_high


def overlaps_itself(layout: Layout) -> bool:
    """Exact, but for huge arrays whose axes interleave, which count as overlapping."""
    if 0 in layout.shape:
        return False
    axes = sorted((abs(stride), size) for size, stride in layout.steps)
    extent = layout.dtype.itemsize
    for stride, size in axes:
        if stride < extent:
            break
        extent += (size - 1) * stride
    else:
        return False
    if math.prod(layout.shape) > _MOST_ELEMENTS_TO_ENUMERATE:
        return True
    offsets = np.zeros(1, np.int64)
    for stride, size in axes:
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return bool(np.diff(np.sort(offsets)).min() < layout.dtype.itemsize)
