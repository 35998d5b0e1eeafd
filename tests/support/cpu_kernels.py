"""Runs CPU products on one chosen micro-kernel, whatever the planner would pick."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import pytest

from tilewise import cpu
from tilewise.cpu.products.kernels import catalogue
from tilewise.cpu.products.methods import Range

ALL = [
    kernel
    for isa in cpu.available_isas()
    for forms in catalogue(isa).values()
    for kernel in forms
    if kernel.isa == isa
]


def each_kernel(kernels):
    ids = [f"{k.isa}-{k.name}-{'dot' if k.dot else 'outer'}".replace(" ", "_") for k in kernels]
    return pytest.mark.parametrize("kernel", kernels, ids=ids)


@contextmanager
def capped(isa):
    cpu.cap_isa(isa)
    try:
        yield
    finally:
        cpu.cap_isa(None)


@contextmanager
def forced(kernel):
    """The caller sees to it that the kernel suits the values. A tiny cache makes many blocks."""
    with capped(kernel.isa):
        machine = replace(cpu.description(), l2_size=64 << 10)
        with (
            mock.patch("tilewise.cpu.description", return_value=machine),
            mock.patch("tilewise.cpu.products.packed.usable_kernels", return_value=[kernel]),
            mock.patch(
                "tilewise.cpu.products.packed.orientations", lambda problem: [(problem, False)]
            ),
            mock.patch("tilewise.cpu.products.find_weights", return_value=None),
            mock.patch("tilewise.cpu.products.needs_compensation", return_value=False),
            mock.patch.object(Range, "of", return_value=Range(0, 0)),
        ):
            yield
