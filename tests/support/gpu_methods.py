"""Steers the GPU planner, so that small tests reach the kernels that large products use."""

from contextlib import contextmanager
from unittest import mock

from tilewise import caching
from tilewise.gpu.products import choice

_FASTEST = choice.fastest


@contextmanager
def replanned(*patch):
    """Takes the arguments of mock.patch.object."""
    caching.forget_plans()
    try:
        with mock.patch.object(*patch):
            yield
    finally:
        caching.forget_plans()


def kind_of(option):
    """Such as "tensor", "large", "small", "thin 4" or "tiny"."""
    return "tensor" if option.on_tensor_cores else option.method.cost(option.piece).timing


def forced(kind):
    """Take this kind of method wherever it applies, on the largest tile and with k in one piece."""

    def choose(options):
        wanted = [o for o in options if kind_of(o) == kind and o.slab == o.piece.problem.k]
        return wanted[0] if wanted else _FASTEST(options)

    return replanned(choice, "fastest", choose)


def every_option():
    """Each turn of a loop over this plans its one product in another way, until all are done."""
    turn, count = 0, 1

    def choose(options):
        nonlocal count
        count = len(options)
        return options[turn]

    while turn < count:
        with replanned(choice, "fastest", choose):
            yield turn
        turn += 1
