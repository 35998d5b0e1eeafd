"""How a product's arrays reach a kernel, and about how many cycles that takes.

The estimates only rank the ways of doing one product, so none needs to be close.
"""

from dataclasses import replace
from typing import NamedTuple

from tilewise.cpu.products.kernels import Kernel
from tilewise.dtypes import BOOL, DType, Kind
from tilewise.ops.problem import Axis, Matrix, Product

_FIRST_LEVEL_CACHE = 32 << 10
_SHORT_STRIDE = 256  # Bytes; steps this close together are read as fast as packed ones.
_MOST_DOT_COLUMNS = 32
_MOST_COMPLEX_ROWS = 6
_MOST_STACKED_ELEMENTS = 256

# Cycles for each byte that is read, and then for each element.
_READ = 0.08
_CONVERT = 0.1
_TRANSPOSE = 0.45
_GATHER = 1.3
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

    @property
    def parts(self) -> int:
        """Lanes for each element."""
        return 2 if self.problem.accumulator.kind is Kind.COMPLEX else 1

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        """For one thread to do this much of one product."""
        kernel, parts = self.kernel, self.parts
        moving = depth * (rows * self.a_cycles + columns * self.b_cycles)
        moving += rows * columns * self.c_cycles + (0 if self.stacked else _PRODUCT)
        steps, columns = divide_up(depth * parts, kernel.group), columns * parts
        if kernel.dot:
            loads = 1.25 + 0.5 / min(rows, columns)
            each = divide_up(steps, kernel.lanes) * kernel.cycles * loads + 4
            return moving + rows * columns * each
        tiles = divide_up(rows, kernel.rows) * divide_up(columns, kernel.columns)
        if kernel.padded > 1:
            vectors = tiles * kernel.rows * kernel.columns / kernel.lanes
            return moving + vectors * (round_up(steps, kernel.padded) * kernel.cycles + 4) + 400
        # A small tile waits for its own sums.
        step = max(rows * divide_up(columns, kernel.lanes) * kernel.cycles, 2.5 * tiles)
        return moving + steps * step + tiles * _TILE

    @property
    def total_cycles(self) -> float:
        problem = self.problem
        return problem.batch_size * self.cycles(problem.m, problem.n, problem.k)


def divide_up(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return divide_up(size, unit) * unit


def orientations(problem: Product) -> list[tuple[Product, bool]]:
    """The product, and its transpose if that has the same bits."""
    if problem.precision == "reproducible" and problem.accumulator.kind is Kind.COMPLEX:
        return [(problem, False)]
    batch = tuple(Axis(size, (b, a, c)) for size, (a, b, c) in problem.batch)
    a, b, c = problem.b.transposed(), problem.a.transposed(), problem.c.transposed()
    transpose = replace(problem, m=problem.n, n=problem.m, batch=batch, a=a, b=b, c=c)
    return [(problem, False), (transpose, True)]


def _holds(matrix: Matrix, dtype: DType) -> bool:
    """Whether the stored bits are those of this type."""
    stored = matrix.dtype
    integers = stored.kind is dtype.kind is Kind.INTEGER
    return matrix.encoding.plain and (
        stored is dtype or (integers and stored.itemsize == dtype.itemsize)
    )


def _packing_cycles(size: int, along: tuple[int, int], across: tuple[int, int]) -> float:
    """For each element, to lay it out `along` one axis. An axis is a length and a stride."""
    if along[1] == size and along[0] >= 8:
        return _CONVERT + _RUN / along[0]
    if across[1] == size and across[0] >= 8:
        return _TRANSPOSE * max(1, size / 4) + _RUN / across[0] + (_GATHER if along[0] < 8 else 0)
    return _GATHER + _RUN / max(along[0], across[0])


def find_route(kernel: Kernel, problem: Product, swapped: bool) -> Route | None:
    m, n, k, a, b, c = problem.m, problem.n, problem.k, problem.a, problem.b, problem.c
    is_complex = problem.accumulator.kind is Kind.COMPLEX
    if kernel.dot and n > _MOST_DOT_COLUMNS:
        return None
    element = problem.accumulator if is_complex else kernel.element
    size = element.itemsize
    whole_words = kernel.group == 1

    a_fits = a.column_stride == size or k == 1
    if not (kernel.dot or is_complex):
        a_fits |= abs(a.column_stride) <= max(_SHORT_STRIDE, _FIRST_LEVEL_CACHE // max(k, 1))
    packs_a = not (whole_words and a_fits and _holds(a, element))

    if kernel.dot:
        b_fits = b.row_stride == size or k == 1
    else:
        cheap = m <= 2 * kernel.rows or abs(b.row_stride) * k <= _FIRST_LEVEL_CACHE
        b_fits = (b.column_stride == size or n == 1) and (cheap or b.row_stride == n * size <= 128)
    packs_b = is_complex or not (whole_words and b_fits and _holds(b, element))

    c_is_dense = c.column_stride == c.dtype.itemsize or n == 1
    direct = (
        (c_is_dense or (kernel.dot and not is_complex))
        and _holds(c, problem.accumulator if is_complex else kernel.lane)
        and not problem.scaled
        and c.dtype is not BOOL
    )

    stacked = (
        bool(problem.batch)
        and problem.batch[-1].size >= 4
        and whole_words
        and not kernel.dot
        and 0 < k <= kernel.block_steps
        and max(m * k, k * n, m * n) <= _MOST_STACKED_ELEMENTS
        and not (is_complex and may_be_symmetric(problem))
    )
    if (
        is_complex
        and not (stacked or kernel.dot or problem.precision == "reproducible")
        and m <= _MOST_COMPLEX_ROWS
        and b.column_stride == size
        and _holds(a, element)
        and _holds(b, element)
    ):
        packs_a = packs_b = direct = False  # See native/gemm/complex_rows.cpp.

    if stacked:
        # NaNs get their canonical form while they are finished.
        direct &= problem.precision != "reproducible"
        a_cycles = packs_a * (_CONVERT if a.column_stride == a.dtype.itemsize else _GATHER)
        b_cycles = packs_b * (_CONVERT if b.column_stride == b.dtype.itemsize else _GATHER)
        c_cycles = 0.0 if direct else 2 * _CONVERT if c_is_dense else _GATHER + _PRODUCT / (m * n)
    else:
        a_axes = (k, a.column_stride), (m, a.row_stride)
        b_axes = (k, b.row_stride), (n, b.column_stride)
        a_cycles = packs_a * _packing_cycles(a.dtype.itemsize, *a_axes)
        b_cycles = packs_b * _packing_cycles(b.dtype.itemsize, *b_axes[:: 1 if kernel.dot else -1])
        c_cycles = 0.0 if direct else 2 * _CONVERT + _RUN / max(n, min(m, 8))
        c_cycles += 0 if c_is_dense else _GATHER
    return Route(
        *(kernel, problem, swapped, packs_a, packs_b, direct, stacked),
        a_cycles=a_cycles + _READ * a.dtype.itemsize,
        b_cycles=b_cycles * (2.5 if is_complex else 1) + _READ * b.dtype.itemsize,
        c_cycles=c_cycles + _READ * c.dtype.itemsize,
    )


def may_be_symmetric(problem: Product) -> bool:
    """Whether the result is symmetric if `a` and `b` turn out to start at one address."""
    return (
        problem.m == problem.n > 1
        and problem.a == problem.b.transposed()
        and all(axis.strides[0] == axis.strides[1] for axis in problem.batch)
        and not problem.reads_c
        # The reference loop adds the two halves of an imaginary part in the other order there.
        and not (problem.precision == "reproducible" and problem.accumulator.kind is Kind.COMPLEX)
    )
