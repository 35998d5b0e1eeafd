"""The planner behind every call. native/python/blas.cpp and native/c/ run its jobs."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

from tilewise.blas.geometry import Geometry, check_geometry, scalar_type_of
from tilewise.blas.operands import Extent, check_array, check_scalar_array
from tilewise.blas.status import BlasError
from tilewise.core import _native
from tilewise.core.caching import recent
from tilewise.core.dtypes import DType
from tilewise.core.plan import Encoded, NativePlan, PlanKind, encode_job
from tilewise.core.problem import Axis, Epilogue, Matrix, Product, Role, merge
from tilewise.core.view import HOST, MAX_ALIGNMENT, Layout
from tilewise.ops import backends, promotion
from tilewise.ops.products import fold_batch
from tilewise.ops.shapes import matrix_of

_POINTER_SIZE = 8

Argument = Layout | int | None
"""An array; the alignment of an address; or None, for a scalar on the host."""


class Factor(IntEnum):
    """What a plan knows of alpha or beta."""

    ZERO = 0
    ONE = 1
    OTHER = 2


@recent
def routine_for(device: int, *options: Any) -> tuple[_native.Routine, DType]:
    """`options` are those of `check_geometry`. The type is that of the scalars."""
    return _native.Routine(partial(_plan, device, options)), scalar_type_of(*options)


def _plan(
    device: int,
    options: tuple[Any, ...],
    threads: int,
    numbers: list[int],
    arrays: list[Argument],
    refusals: int,
) -> Encoded:
    def encode(problem: Product) -> Encoded:
        return plan_for(problem, device, threads).after(refusals).encode()

    try:
        return plan_call(device, options, numbers, arrays, encode)
    except BlasError as error:  # The Python path then raises errors in cuBLAS's order.
        raise ValueError(error) from None


def plan_for(problem: Product, device: int, threads: int) -> NativePlan:
    plan = backends.backend(device, threads).plan_product(folded(problem))
    assert isinstance(plan, NativePlan)
    return plan


def folded(problem: Product) -> Product:
    return problem if problem.c.tabled else fold_batch(problem)


def plan_call(
    device: int,
    options: tuple[Any, ...],
    numbers: list[int],
    arrays: list[Argument],
    encode: Callable[[Product], Encoded | None],
) -> Encoded:
    """Return the job. `encode` gives the plan for its Product, or None for a job without one."""
    (alpha, beta, *sizes), (*matrices, alpha_array, beta_array) = numbers, arrays
    multiplies, reads_c = alpha != Factor.ZERO.value, beta != Factor.ZERO.value
    geometry = check_geometry(*options, *sizes)
    extents = geometry.extents if multiplies else geometry.result_extents
    for name, scalar in ("alpha", alpha_array), ("beta", beta_array):
        if isinstance(scalar, Layout):
            check_scalar_array(name, scalar, geometry.scalar_type, device)
    alignments = list(map(partial(_alignment, device), matrices, extents))
    c_type, is_empty = geometry.layouts[2].dtype, extents[2].high == 0
    if multiplies and geometry.k == 0:  # The call must first put zero for alpha.
        return encode_job(None, c_type, device)

    works = not is_empty and bool(multiplies | (beta != Factor.ONE.value))
    plan: Encoded | None = (PlanKind.NOTHING,)
    if works:
        scalars = (None if each is None else geometry.scalar_type for each in arrays[3:])
        epilogue = Epilogue(
            # Bare sums are stored faster, and differ only in the sign of a zero.
            scaled=geometry.precision == "reproducible"
            or bool(reads_c | (alpha != Factor.ONE.value)),
            reads_c=bool(reads_c),
            device_scalars=tuple(scalars),
        )
        plan = encode(_product(geometry, alignments, bool(multiplies)).with_epilogue(epilogue))
    if plan and geometry.tabled and device == HOST and not is_empty:
        plan = _with_checked_tables(plan, geometry, bool(multiplies))
    footprints = map(partial(_footprint, geometry), geometry.layouts, extents)
    writes = works and not geometry.tabled
    return encode_job(plan, c_type, device, writes_output=writes, footprints=list(footprints))


def _alignment(device: int, array: Argument, extent: Extent) -> int:
    if isinstance(array, Layout):
        check_array(array, extent, device)
        return array.alignment
    assert array is not None
    if array < extent.dtype.itemsize and extent.high:
        raise ValueError(f"{extent.name} is not aligned")
    return array


def _footprint(geometry: Geometry, layout: Layout, extent: Extent) -> Layout:
    if geometry.tabled or not extent.high:
        return Layout.dense((extent.high // extent.dtype.itemsize,), extent.dtype, HOST)
    return layout


def _with_checked_tables(plan: Encoded, geometry: Geometry, multiplies: bool) -> Encoded:
    """Add a check of the tables' addresses to a plan. Only a CPU handle can read them."""
    roles = (Role.A, Role.B, Role.C) if multiplies else (Role.C,)
    tables = [(role, geometry.layouts[role].dtype.itemsize) for role in roles]
    c = geometry.layouts[2]
    count, rows, columns = c.shape
    results = count, rows * c.dtype.itemsize, columns, c.strides[2]
    return PlanKind.CHECKED_TABLES, tables, results, plan


def _product(geometry: Geometry, alignments: list[int], multiplies: bool) -> Product:
    matrices, strides = [], []
    for which, (layout, alignment) in enumerate(zip(geometry.layouts, alignments, strict=True)):
        if which < 2 and not multiplies:
            matrix, stride = Matrix(layout.encoding, 0, 0, MAX_ALIGNMENT), 0
        elif geometry.tabled:
            matrix = matrix_of(layout)._replace(alignment=layout.dtype.itemsize, tabled=True)
            stride = _POINTER_SIZE
        else:
            matrix, stride = matrix_of(layout)._replace(alignment=alignment), layout.strides[0]
        matrices.append(matrix)
        strides.append(stride)
    a, b, c = matrices
    count, m, n = geometry.layouts[2].shape
    return Product(
        m=m,
        n=n,
        k=geometry.k if multiplies else 0,
        batch=merge([Axis(count, tuple(strides))]),
        a=a,
        b=b,
        c=c,
        accumulator=promotion.product_accumulator(a.dtype, b.dtype, c.dtype),
        precision=geometry.precision,
    )
