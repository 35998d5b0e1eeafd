"""Steers the GPU planner, so that small tests reach the kernels that large products use."""

from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from unittest import mock

from tilewise.core import caching
from tilewise.gpu.products import choice
from tilewise.gpu.products.integers import Bytes
from tilewise.gpu.products.plain import Plain
from tilewise.gpu.products.split import Split
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.products.thread_fed import ThreadFed


@contextmanager
def replanned(*patch):
    """Takes the arguments of mock.patch.object."""
    caching.forget_plans()
    try:
        with mock.patch.object(*patch):
            yield
    finally:
        caching.forget_plans()


def row_of(option):
    return option.method.cost(option.subproblem).row.name


def kind_of(option):
    """Such as "tensor", "threads", "fragments", "large", "small", "thin", "tiny" or "stacks"."""
    if isinstance(option.method, ThreadFed):
        return "threads"
    if isinstance(option.method, Bytes | Plain | Split):
        return "tensor"
    return row_of(option).removeprefix("tiled_").split("_")[0]


def limited_workspace(size):
    return replanned(Subproblem, "workspace_limit", size)


def forced(kind):
    """Take this kind of method wherever it applies, on its first tile and with k whole."""

    def choose(options):
        wanted = [o for o in options if kind_of(o) == kind and o.part_k == o.subproblem.problem.k]
        return wanted[0] if wanted else min(options, key=lambda option: option.time)

    return choice.steered(choose)


def only(name):
    """Take the kernel whose row of timings has this name, which must apply, with k whole."""
    return choice.steered(lambda options: next(o for o in options if row_of(o) == name))


def on_tile(turned=False, **sizes):
    """Take Hopper's kernel that TMA feeds, on a tile that the planner need not offer."""

    def choose(options):
        first = next(o for o in options if kind_of(o) == "tensor")
        method = replace(first.method, tile=replace(first.method.tile, **sizes))
        subproblem = first.subproblem.transposed() if turned else first.subproblem
        return first._replace(method=method, subproblem=subproblem)

    return choice.steered(choose)


def every_option(wanted=lambda option: True):
    """Each turn of a loop over this plans its one product in another way, until all are done.

    Of each method's ways to cut k, it takes the first two and the last.
    """
    turn, count = 0, 1

    def choose(options):
        nonlocal count
        options = filter(wanted, options)
        by_method = [list(group) for _, group in groupby(options, lambda each: id(each.method))]
        options = [each for group in by_method for each in (*group[:3], *group[3:][-1:])]
        count = len(options)
        return options[turn]

    while turn < count:
        with choice.steered(choose):
            yield turn
        turn += 1
