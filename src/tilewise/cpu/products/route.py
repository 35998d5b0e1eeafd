"""How a product's arrays reach a kernel, and about how many cycles that takes.

The estimates only rank the ways of doing one product, so none needs to be close.
"""

import math
from typing import Any, NamedTuple

from tilewise.core.dtypes import DType, Kind
from tilewise.core.problem import Matrix, Product
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, subroutine, where
from tilewise.cpu.products.kernels import Kernel

_FIRST_LEVEL_CACHE = 32 << 10
_SHORT_STRIDE = 256  # Bytes; steps this close together are read as fast as packed ones.
_MOST_DOT_COLUMNS = 32
_MOST_STACKED_ELEMENTS = 256

# Cycles for each byte that is read, and then for each element.
_READ = 0.08
_CONVERT = 0.1
_TRANSPOSE = 0.45
_GATHER = 1.3
_EXPANSION = 2.5  # Times as much to pack a complex B for a real kernel.
# Cycles for starting a run of elements, a tile, and a product.
_RUN = 20
_TILE = 15
_PRODUCT = 150


class Route(NamedTuple):
    kernel: Kernel
    problem: Product  # As the kernel sees it.
    swapped: bool  # That is cᵀ = bᵀ @ aᵀ.
    packs_a: bool
    packs_b: bool
    direct: bool  # The kernel adds up in the result.
    stacked: bool  # Tiny products are converted many at a time.
    a_cycles: float  # For each element.
    b_cycles: float
    c_cycles: float
    total_cycles: float = math.inf  # If the kernel cannot take the product.

    @property
    def parts(self) -> int:
        """Lanes for each element."""
        return 2 if _expands(self.kernel, self.problem) else 1

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        """For one thread to do this much of one product."""
        kernel, parts = self.kernel, self.parts
        moving = depth * (rows * self.a_cycles + columns * self.b_cycles)
        moving += rows * columns * self.c_cycles + (0 if self.stacked else _PRODUCT)
        steps, columns = ceil_div(depth * parts, kernel.group), columns * parts
        if kernel.dot:
            loads = 1.25 + 0.5 / minimum(rows, columns)
            each = ceil_div(steps, kernel.lanes) * kernel.cycles * loads + 4
            return moving + rows * columns * each
        tiles = ceil_div(rows, kernel.rows) * ceil_div(columns, kernel.columns)
        if kernel.padded > 1:
            vectors = tiles * kernel.rows * kernel.columns / kernel.lanes
            return moving + vectors * (round_up(steps, kernel.padded) * kernel.cycles + 4) + 400
        # A small tile waits for its own sums.
        step = maximum(rows * ceil_div(columns, kernel.lanes) * kernel.cycles, 2.5 * tiles)
        return moving + steps * step + tiles * _TILE


def orientations(problem: Product) -> list[tuple[Product, bool]]:
    """The product, and its transpose if that has the same bits."""
    if problem.precision == "reproducible" and _is_complex(problem):
        return [(problem, False)]
    return [(problem, False), (problem.transposed(), True)]


def holds(matrix: Matrix, dtype: DType) -> bool:
    """Whether the stored bits are those of this type."""
    stored = matrix.dtype
    integers = stored.kind is dtype.kind is Kind.INTEGER
    return matrix.encoding.plain and (
        stored is dtype or (integers and stored.itemsize == dtype.itemsize)
    )


def _packing_cycles(size: int, along: tuple[int, int], across: tuple[int, int]) -> float:
    """For each element, to lay it out `along` one axis. An axis is a length and a stride."""
    (length, stride), (width, width_stride) = along, across
    converted = _CONVERT + _RUN / maximum(length, 1)
    transposed = _TRANSPOSE * maximum(1, size / 4) + _RUN / maximum(width, 1)
    transposed += where(length < 8, _GATHER, 0)
    gathered = _GATHER + _RUN / maximum(length, width)
    otherwise = where((width_stride == size) & (width >= 8), transposed, gathered)
    return where((stride == size) & (length >= 8), converted, otherwise)


def _is_complex(problem: Product) -> bool:
    return problem.accumulator.kind is Kind.COMPLEX


def _expands(kernel: Kernel, problem: Product) -> bool:
    """Whether a complex product runs as a real one, of twice the depth and width."""
    return _is_complex(problem) and kernel.lane.kind is not Kind.COMPLEX


def _a_serves_in_place(kernel: Kernel, problem: Product) -> bool:
    a, k = problem.a, problem.k
    element = problem.accumulator if _is_complex(problem) else kernel.element
    if kernel.group > 1 or a.modes or not holds(a, element):
        return False
    if kernel.dot or _expands(kernel, problem):
        return (a.column_stride == element.itemsize) | (k == 1)
    stride = abs(a.column_stride)
    return (stride <= _SHORT_STRIDE) | (stride * k <= _FIRST_LEVEL_CACHE)


def _b_serves_in_place(kernel: Kernel, problem: Product) -> bool:
    b, n, k, size = problem.b, problem.n, problem.k, kernel.element.itemsize
    if kernel.group > 1 or b.modes or _expands(kernel, problem) or not holds(b, kernel.element):
        return False
    if kernel.dot:
        return (b.row_stride == size) | (k == 1)
    seldom_read = problem.m <= 2 * kernel.rows
    small = abs(b.row_stride) * k <= _FIRST_LEVEL_CACHE
    like_a_micropanel = (b.row_stride == n * size) & (n * size <= 128)
    return ((b.column_stride == size) | (n == 1)) & (seldom_read | small | like_a_micropanel)


def _c_has_dense_rows(problem: Product) -> bool:
    return (problem.c.column_stride == problem.c.dtype.itemsize) | (problem.n == 1)


def _c_serves_as_sums(kernel: Kernel, problem: Product) -> bool:
    if problem.epilogue.scaled:
        return False
    # A bias and an activation are applied to dense rows of floats where they lie.
    in_place = problem.accumulator.kind >= Kind.FLOAT
    if not (problem.epilogue.only_rounds or (in_place and _c_has_dense_rows(problem))):
        return False
    if _is_complex(problem):
        return _c_has_dense_rows(problem) and holds(problem.c, problem.accumulator)
    return (_c_has_dense_rows(problem) or kernel.dot) and holds(problem.c, kernel.lane)


def _can_stack(kernel: Kernel, problem: Product) -> bool:
    m, n, k = problem.m, problem.n, problem.k
    return (
        bool(problem.batch)
        and not (problem.c.tabled or problem.a.coding or problem.b.coding or problem.has_modes)
        and problem.batch[-1].size >= 4
        and kernel.group == 1
        and not kernel.dot
        and 0 < k <= kernel.block_steps
        and maximum(m * k, k * n, m * n) <= _MOST_STACKED_ELEMENTS
        # Only a mirror makes a complex product symmetric to the bit.
        and not (_is_complex(problem) and may_be_symmetric(problem))
    )


def find_route(kernel: Kernel, problem: Product, swapped: bool) -> Route:
    return Route(kernel, problem, swapped, *_route_numbers(kernel, problem))


@subroutine
def _route_numbers(kernel: Kernel, problem: Product) -> tuple[Any, ...]:
    """The fields of a Route, from `packs_a` on."""
    m, n, k, a, b, c = problem.m, problem.n, problem.k, problem.a, problem.b, problem.c
    if kernel.dot and n > _MOST_DOT_COLUMNS:
        return False, False, False, False, 0, 0, 0, math.inf
    packs_a = not _a_serves_in_place(kernel, problem)
    packs_b = not _b_serves_in_place(kernel, problem)
    direct = _c_serves_as_sums(kernel, problem)
    dense = _c_has_dense_rows(problem)

    if stacked := _can_stack(kernel, problem):
        # Direct sums are not finished, which is also when NaNs get their canonical form.
        direct &= problem.precision != "reproducible" and problem.epilogue.only_rounds
        pack_a = where(a.column_stride == a.dtype.itemsize, _CONVERT, _GATHER)
        pack_b = where(b.column_stride == b.dtype.itemsize, _CONVERT, _GATHER)
        finish = where(dense, 2 * _CONVERT, _GATHER + _PRODUCT / (m * n))
    else:
        b_axes = (k, b.row_stride), (n, b.column_stride)
        pack_a = _packing_cycles(a.dtype.itemsize, (k, a.column_stride), (m, a.row_stride))
        pack_b = _packing_cycles(b.dtype.itemsize, *(b_axes if kernel.dot else reversed(b_axes)))
        finish = 2 * _CONVERT + _RUN / maximum(n, minimum(m, 8)) + where(dense, 0, _GATHER)
    if _expands(kernel, problem):
        pack_b *= _EXPANSION
    route = Route(
        *(kernel, problem, False, packs_a, packs_b, direct, stacked),
        a_cycles=_READ * a.dtype.itemsize + (pack_a if packs_a else 0),
        b_cycles=_READ * b.dtype.itemsize + (pack_b if packs_b else 0),
        c_cycles=_READ * c.dtype.itemsize + where(direct, 0, finish),
    )
    return *route[3:-1], problem.batch_size * route.cycles(m, n, k)


def may_be_symmetric(problem: Product) -> bool:
    """Whether the result is symmetric if `a` and `b` turn out to start at one address."""
    return (
        problem.m == problem.n > 1
        and not problem.a.coding  # The same codes may have other scales.
        and problem.a == problem.b.transposed()
        and all(axis.strides[0] == axis.strides[1] for axis in problem.batch)
        and not (problem.epilogue.reads_c or problem.epilogue.bias or problem.resumed)
        # The reference loop adds the two halves of an imaginary part in the other order there.
        and not (problem.precision == "reproducible" and _is_complex(problem))
    )
