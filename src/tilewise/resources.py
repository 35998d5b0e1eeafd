"""`pinned_empty` and `release`."""

import ctypes
import math
import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilewise import hardware
from tilewise.arrays.numpy_types import numpy_dtype, parse_dtype
from tilewise.caching import forget_plans


def pinned_empty(shape: int | Iterable[int], dtype: Any = "float64") -> np.ndarray[Any, Any]:
    """Return an uninitialised NumPy array in page-locked memory, which a GPU copies directly.

    The memory is freed with the last view of it. It cannot be swapped out, so keep it modest.
    """
    sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    element = parse_dtype(dtype)
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    size = max(math.prod(sizes) * element.itemsize, 1)
    if size > sys.maxsize:
        raise MemoryError(f"the host has no room for {element} of shape {sizes}")
    hardware.backend(0)
    from tilewise.gpu import driver, queues

    current = driver.Current(driver.current_device())
    with current:
        address = queues.allocate_pinned(size)
    buffer = (ctypes.c_uint8 * size).from_address(address)

    def free() -> None:
        with current:
            queues.free_pinned(address)

    weakref.finalize(buffer, free).atexit = False
    return np.ndarray(sizes, numpy_dtype(element), np.ctypeslib.as_array(buffer))


def release() -> None:
    """Free what tilewise keeps between calls: plans, GPU kernels, workspace and pinned buffers.

    It waits for the GPUs that were used. Arrays stay valid, and later calls load what they need.
    """
    forget_plans()
    if "tilewise.gpu.driver" in sys.modules:
        from tilewise.gpu import launch, memory, pipeline

        launch.forget_kernels()
        pipeline.release()
        memory.trim()
