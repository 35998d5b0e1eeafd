"""Runs one call."""

import ctypes
from dataclasses import replace
from typing import Any

from tilewise import hardware
from tilewise.arrays import framework_of
from tilewise.arrays.device_array import DeviceArray
from tilewise.arrays.view import HOST, MAX_ALIGNMENT, Layout, View, alignment_of
from tilewise.blas import overlap
from tilewise.blas.geometry import Geometry, geometry_of
from tilewise.blas.handle import Handle, Site, site_of
from tilewise.blas.operands import host_values, read_scalar, resolve
from tilewise.blas.status import FAILURES, BlasError, Status, as_blas_error
from tilewise.caching import plan_cache
from tilewise.dtypes import INT64, DType
from tilewise.ops import promotion
from tilewise.ops.problem import Axis, Matrix, Plan, Product, merge
from tilewise.ops.products import fold_batch, matrix_of

_POINTER_SIZE = 8


def execute(
    handle: Handle, alpha: Any, a: Any, b: Any, beta: Any, c: Any, settings: tuple[Any, ...]
) -> None:
    """`settings` are the arguments of `geometry_of`."""
    site = site_of(handle)
    if site.stream(site.device):
        for argument in (alpha, a, b, beta, c):
            if type(argument) is DeviceArray:
                argument._share()
    try:
        _run(site, geometry_of(*settings), alpha, a, b, beta, c)
    except FAILURES as error:
        raise as_blas_error(error) from error


def _run(site: Site, geometry: Geometry, alpha: Any, a: Any, b: Any, beta: Any, c: Any) -> None:
    device, scalar_type = site.device, geometry.scalar_type
    loans: list[View] = []
    alpha, alpha_view = read_scalar("alpha", alpha, scalar_type, device, loans)
    beta, beta_view = read_scalar("beta", beta, scalar_type, device, loans)
    if not geometry.k:
        alpha, alpha_view = read_scalar("alpha", 0, scalar_type, device, loans)
    multiplies = alpha != 0  # As an address is.

    extents = geometry.extents if multiplies else geometry.result_extents
    a_at, _a_view = resolve(a, extents[0], device, loans)
    b_at, _b_view = resolve(b, extents[1], device, loans)
    c_at, c_view = resolve(c, extents[2], device, loans)
    low, high = c_at + extents[2].low, c_at + extents[2].high
    if low == high:
        return
    if geometry.tabled and device == HOST:
        _check_tables(geometry, (a_at, b_at, c_at), multiplies)
    if not multiplies and beta == 1:
        return

    if loans:  # They are ready on the default stream, and their lenders may go on to any.
        from tilewise.gpu import queues

        queues.follow(device, site.stream(device), 0)
    copies: list[Any] = []
    if multiplies and not geometry.tabled:
        if a_at + extents[0].low < high and low < a_at + extents[0].high:
            a_at = _keep_apart(site, geometry.layouts[0], a_at, geometry, c_at, copies)
        if b_at + extents[1].low < high and low < b_at + extents[1].high:
            b_at = _keep_apart(site, geometry.layouts[1], b_at, geometry, c_at, copies)
    if alpha_view and low <= alpha < high:
        alpha = _keep_apart(site, alpha_view.layout, alpha, geometry, c_at, copies)
    if beta_view and low <= beta < high:
        beta = _keep_apart(site, beta_view.layout, beta, geometry, c_at, copies)

    plan = _plan(
        geometry,
        device,
        a_at % MAX_ALIGNMENT,
        b_at % MAX_ALIGNMENT,
        c_at % MAX_ALIGNMENT,
        multiplies,
        alpha != 1,
        beta != 0,
        alpha_view and scalar_type,
        beta_view and scalar_type,
    )
    if c_view and not geometry.tabled:
        framework_of(type(c)).mark_written(c)
    plan.run((a_at, b_at, c_at), (alpha, beta), site)
    if loans:
        queues.finish(device, site.stream(device))


def _check_tables(geometry: Geometry, tables: tuple[int, int, int], multiplies: bool) -> None:
    """Only a CPU handle can look into them."""
    for which in (0, 1, 2) if multiplies else (2,):
        name, layout = geometry.extents[which].name, geometry.layouts[which]
        addresses = host_values(tables[which], INT64, geometry.count)
        if (bad := (addresses <= 0) | (addresses % layout.dtype.itemsize != 0)).any():
            at = bad.argmax()
            raise ValueError(f"{name}[{at}] = {addresses[at]:#x} is no address of {layout.dtype}")
    if overlap.table_overlaps(addresses, layout):
        raise BlasError(Status.DIMENSION_OVERLAP, f"the results that {name} points to overlap")


def _keep_apart(
    site: Site, layout: Layout, address: int, geometry: Geometry, result: int, copies: list[Any]
) -> int:
    """The address of an operand; or, if the result would overwrite it, that of a copy."""
    if not overlap.may_share(layout, geometry.layouts[2], result - address):
        return address
    low, high = layout.span
    owner, copy = site.workspace(high - low, site.device)
    copies.append(owner)
    if site.device == HOST:
        ctypes.memmove(copy, address + low, high - low)
    else:
        from tilewise.gpu import driver

        with driver.Current(site.device):
            driver.copy_async(copy, address + low, high - low, site.stream(site.device))
    return copy - low


@plan_cache
def _plan(
    geometry: Geometry,
    device: int,
    a_offset: int,
    b_offset: int,
    c_offset: int,
    multiplies: bool,
    scales: bool,
    reads_c: bool,
    *device_scalars: DType | None,
) -> Plan:
    """The offsets are from a multiple of MAX_ALIGNMENT."""
    matrices, strides = [], []
    for which, offset in enumerate((a_offset, b_offset, c_offset)):
        layout = geometry.layouts[which]
        if which < 2 and not multiplies:
            matrix, stride = Matrix(layout.encoding, 0, 0, MAX_ALIGNMENT), 0
        elif geometry.tabled:
            matrix = replace(matrix_of(layout), alignment=layout.dtype.itemsize, tabled=True)
            stride = _POINTER_SIZE
        else:
            matrix = replace(matrix_of(layout), alignment=alignment_of([offset]))
            stride = layout.strides[0]
        matrices.append(matrix)
        strides.append(stride)
    a, b, c = matrices
    _, m, n = geometry.layouts[2].shape
    problem = Product(
        m=m,
        n=n,
        k=geometry.k if multiplies else 0,
        batch=merge([Axis(geometry.count, tuple(strides))]),
        a=a,
        b=b,
        c=c,
        accumulator=promotion.product_accumulator(a.dtype, b.dtype, c.dtype),
        precision=geometry.precision,
        # Bare sums are stored faster, and differ only in the sign of a zero.
        scaled=scales or reads_c or geometry.precision == "reproducible",
        reads_c=reads_c,
        device_scalars=device_scalars,
    )
    return hardware.backend(device).plan_product(problem if c.tabled else fold_batch(problem))
