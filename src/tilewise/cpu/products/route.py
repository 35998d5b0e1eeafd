"""How a product's arrays reach a kernel, and about how many cycles that takes.

The estimates only rank the ways of doing one product, so none needs to be close.
"""

from typing import NamedTuple

from tilewise.cpu.products.kernels import Kernel
from tilewise.dtypes import DType, Kind
from tilewise.ops.problem import Matrix, Product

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
_EXPANSION = 2.5  # Times as much to pack a complex B.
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
        return 2 if _is_complex(self.problem) else 1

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
    if along[1] == size and along[0] >= 8:
        return _CONVERT + _RUN / along[0]
    if across[1] == size and across[0] >= 8:
        return _TRANSPOSE * max(1, size / 4) + _RUN / across[0] + (_GATHER if along[0] < 8 else 0)
    return _GATHER + _RUN / max(along[0], across[0])


def _is_complex(problem: Product) -> bool:
    return problem.accumulator.kind is Kind.COMPLEX


def _a_serves_in_place(kernel: Kernel, problem: Product) -> bool:
    a, k = problem.a, problem.k
    element = problem.accumulator if _is_complex(problem) else kernel.element
    if kernel.group > 1 or not holds(a, element):
        return False
    if kernel.dot or _is_complex(problem):
        return a.column_stride == element.itemsize or k == 1
    return abs(a.column_stride) <= _SHORT_STRIDE or abs(a.column_stride) * k <= _FIRST_LEVEL_CACHE


def _b_serves_in_place(kernel: Kernel, problem: Product) -> bool:
    b, n, k, size = problem.b, problem.n, problem.k, kernel.element.itemsize
    if kernel.group > 1 or _is_complex(problem) or not holds(b, kernel.element):
        return False
    if kernel.dot:
        return b.row_stride == size or k == 1
    seldom_read = problem.m <= 2 * kernel.rows
    small = abs(b.row_stride) * k <= _FIRST_LEVEL_CACHE
    like_a_panel = b.row_stride == n * size <= 128
    return (b.column_stride == size or n == 1) and (seldom_read or small or like_a_panel)


def _c_has_dense_rows(problem: Product) -> bool:
    return problem.c.column_stride == problem.c.dtype.itemsize or problem.n == 1


def _c_serves_as_sums(kernel: Kernel, problem: Product) -> bool:
    if problem.scaled:
        return False
    if _is_complex(problem):
        return _c_has_dense_rows(problem) and holds(problem.c, problem.accumulator)
    return (_c_has_dense_rows(problem) or kernel.dot) and holds(problem.c, kernel.lane)


def _has_few_complex_rows(kernel: Kernel, problem: Product) -> bool:
    """Whether it suits native/gemm/complex_rows.cpp, which packs nothing."""
    return (
        _is_complex(problem)
        and not kernel.dot
        and problem.precision != "reproducible"
        and not problem.earlier
        and problem.m <= _MOST_COMPLEX_ROWS
        and problem.b.column_stride == problem.accumulator.itemsize
        and all(holds(operand, problem.accumulator) for operand in (problem.a, problem.b))
    )


def _can_stack(kernel: Kernel, problem: Product) -> bool:
    m, n, k = problem.m, problem.n, problem.k
    return (
        bool(problem.batch)
        and not problem.c.tabled
        and problem.batch[-1].size >= 4
        and kernel.group == 1
        and not kernel.dot
        and 0 < k <= kernel.block_steps
        and max(m * k, k * n, m * n) <= _MOST_STACKED_ELEMENTS
        # Only a mirror makes a complex product symmetric to the bit.
        and not (_is_complex(problem) and may_be_symmetric(problem))
    )


def find_route(kernel: Kernel, problem: Product, swapped: bool) -> Route | None:
    m, n, k, a, b, c = problem.m, problem.n, problem.k, problem.a, problem.b, problem.c
    if kernel.dot and n > _MOST_DOT_COLUMNS:
        return None
    packs_a = not _a_serves_in_place(kernel, problem)
    packs_b = not _b_serves_in_place(kernel, problem)
    direct = _c_serves_as_sums(kernel, problem)
    dense = _c_has_dense_rows(problem)

    if stacked := _can_stack(kernel, problem):
        # NaNs get their canonical form while they are finished.
        direct &= problem.precision != "reproducible"
        pack_a = _CONVERT if a.column_stride == a.dtype.itemsize else _GATHER
        pack_b = _CONVERT if b.column_stride == b.dtype.itemsize else _GATHER
        finish = 2 * _CONVERT if dense else _GATHER + _PRODUCT / (m * n)
    else:
        if _has_few_complex_rows(kernel, problem):
            packs_a = packs_b = direct = False
        b_axes = (k, b.row_stride), (n, b.column_stride)
        pack_a = _packing_cycles(a.dtype.itemsize, (k, a.column_stride), (m, a.row_stride))
        pack_b = _packing_cycles(b.dtype.itemsize, *(b_axes if kernel.dot else reversed(b_axes)))
        finish = 2 * _CONVERT + _RUN / max(n, min(m, 8)) + (0 if dense else _GATHER)
    if _is_complex(problem):
        pack_b *= _EXPANSION
    return Route(
        *(kernel, problem, swapped, packs_a, packs_b, direct, stacked),
        a_cycles=_READ * a.dtype.itemsize + (pack_a if packs_a else 0),
        b_cycles=_READ * b.dtype.itemsize + (pack_b if packs_b else 0),
        c_cycles=_READ * c.dtype.itemsize + (0 if direct else finish),
    )


def may_be_symmetric(problem: Product) -> bool:
    """Whether the result is symmetric if `a` and `b` turn out to start at one address."""
    return (
        problem.m == problem.n > 1
        and problem.a == problem.b.transposed()
        and all(axis.strides[0] == axis.strides[1] for axis in problem.batch)
        and not (problem.reads_c or problem.earlier)
        # The reference loop adds the two halves of an imaginary part in the other order there.
        and not (problem.precision == "reproducible" and _is_complex(problem))
    )
