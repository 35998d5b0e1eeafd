"""Runs a call that the executor has declined: with other arrays, a fault, or an overlap."""

import ctypes
from typing import Any

from tilewise.api.handover import untraced
from tilewise.blas.geometry import geometry_of
from tilewise.blas.handle import Handle, Queue, queue_of
from tilewise.blas.operands import read_scalar, resolve
from tilewise.blas.planning import routine_for
from tilewise.blas.status import FAILURES, as_blas_error
from tilewise.core import _native
from tilewise.core.overlap import may_overlap
from tilewise.core.plan import host_memory
from tilewise.core.view import HOST, View
from tilewise.frameworks.device.array import DeviceArray
from tilewise.gpu import runtime
from tilewise.ops.registry import framework_of


def execute(
    handle: Handle, arguments: tuple[Any, ...], options: tuple[Any, ...], sizes: tuple[Any, ...]
) -> None:
    """`arguments` are a, b, c, alpha and beta. The others are those of `check_geometry`."""
    untraced(_execute, handle, arguments, options, sizes)


def _execute(
    handle: Handle, arguments: tuple[Any, ...], options: tuple[Any, ...], sizes: tuple[Any, ...]
) -> None:
    queue = queue_of(handle)
    if queue.stream:
        for argument in arguments:
            if type(argument) is DeviceArray:
                argument._share()
    try:
        _run(queue, options, sizes, *arguments)
    except FAILURES as error:
        raise as_blas_error(error) from error


def _run(
    queue: Queue,
    options: tuple[Any, ...],
    sizes: tuple[Any, ...],
    *arguments: Any,
) -> None:
    a, b, c, alpha, beta = arguments
    geometry = geometry_of(*options, *sizes)
    device, scalar_type = queue.device, geometry.scalar_type
    loans: list[View] = []
    alpha, alpha_view = read_scalar("alpha", alpha, scalar_type, device, loans)
    beta, beta_view = read_scalar("beta", beta, scalar_type, device, loans)
    if not geometry.k:
        alpha, alpha_view = read_scalar("alpha", 0, scalar_type, device, loans)
    multiplies = alpha != 0  # One on the GPU stands here as its address, so it counts as nonzero.

    extents = geometry.extents if multiplies else geometry.result_extents
    a_at, _a_view = resolve(a, extents[0], device, loans)
    b_at, _b_view = resolve(b, extents[1], device, loans)
    c_at, c_view = resolve(c, extents[2], device, loans)
    if not extents[2].high:
        return
    # Shared arrays are ready on the default stream, and may be used on any stream after the call.
    if loans:
        runtime.driver().follow(device, queue.stream, 0)

    copies: list[Any] = []
    if not geometry.tabled:
        a_layout, b_layout, c_layout = geometry.layouts
        result = View(c_at, c_layout, None)
        if multiplies:
            a_at = _keep_apart(queue, View(a_at, a_layout, None), result, copies)
            b_at = _keep_apart(queue, View(b_at, b_layout, None), result, copies)
        if alpha_view:
            alpha = _keep_apart(queue, alpha_view, result, copies)
        if beta_view:
            beta = _keep_apart(queue, beta_view, result, copies)
        if c_view and (multiplies or beta != 1):
            framework_of(type(c)).mark_written(c)

    addresses = a_at, b_at, c_at, alpha_view and alpha, beta_view and beta
    routine, _ = routine_for(device, *options)
    _native.run_blas(routine, queue.stream, list(map(int, sizes)), addresses, alpha, beta)
    if loans:
        runtime.driver().finish(device, queue.stream)


def _keep_apart(queue: Queue, operand: View, result: View, copies: list[Any]) -> int:
    """The address of an operand; or, if the result would overwrite it, that of a copy."""
    if not may_overlap(operand, result):
        return operand.pointer
    low, high = operand.layout.span
    if queue.device == HOST:
        owner, copy = host_memory(high - low)
        ctypes.memmove(copy, operand.pointer + low, high - low)
    else:
        owner = _native.Block(high - low, queue.device, queue.stream)
        copy, driver = owner.address, runtime.driver()
        with driver.current(queue.device):
            driver.copy_async(copy, operand.pointer + low, high - low, queue.stream)
    copies.append(owner)
    return copy - low
