"""Steers the GPU planner, so that small tests reach the kernels that large products use."""

import math
from contextlib import contextmanager
from unittest import mock

from tilewise import caching
from tilewise.gpu.products.tiled import Tiled

_ESTIMATES = {
    "tensor": lambda self, piece: math.inf,
    "large": lambda self, piece: -1 - self.large,
    "small": lambda self, piece: -2 + self.large,
}


@contextmanager
def replanned(*patch):
    """Takes the arguments of mock.patch.object."""
    caching.forget_plans()
    with mock.patch.object(*patch):
        yield
    caching.forget_plans()


def forced(method):
    """Take "tensor" cores where they apply, or the portable kernel's "large" or "small" tiles."""
    return replanned(Tiled, "estimate", _ESTIMATES[method])
