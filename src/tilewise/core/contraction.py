"""A contraction of two arrays, and the Product or the Reduction that it becomes.

The kept axes that only `a` moves along are the rows, those of `b` alone are the columns, and the
others are the batch. The rows, the columns and k may each be several axes, called modes, which the
back end permutes as it packs an operand. The result has none: its rows are one stride apart.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilewise.core.dtypes import DType, Kind
from tilewise.core.problem import (
    Axis,
    Elements,
    Matrix,
    Method,
    Modes,
    Precision,
    Product,
    Reduction,
    Term,
    count,
    merge,
    simplify,
    walk_forwards,
)
from tilewise.core.sizes import minimum, where
from tilewise.core.view import alignment_of

# The outer modes of the rows or the columns join the batch if the innermost is this long.
_LONG_MODE = 512
_LONG_MODE_OF_THIN, _THIN = 32, 16  # If the other side is so short, memory sets the pace.
_LONG_RUN = 32  # A reduction is slow if fewer elements lie side by side.
_FEWEST_USES = 8  # Of a vector, that pay for permuting it.


class Contraction(NamedTuple):
    """For each index of `kept`, add up a·b over `summed`."""

    kept: tuple[Axis, ...]  # Strides of a, b and c.
    summed: tuple[Axis, ...]  # Strides of a and b. A precision that promises bits keeps this order.
    a: Elements
    b: Elements
    c: Elements
    accumulator: DType  # As for a Product.
    precision: Precision
    method: Method  # As for a Reduction.

    @property
    def promises_bits(self) -> bool:
        return self.precision not in ("full", "fast")


def closest(axes: Sequence[Axis], array: int) -> float:
    """The least distance between neighbours along any of the axes. Repeats count as far."""
    least = math.inf
    for size, strides in axes:
        moves = (size > 1) & (strides[array] != 0)
        least = minimum(least, where(moves, abs(strides[array]), math.inf))
    return least


def _modes(axes: Sequence[Axis], array: int) -> tuple[Axis, ...]:
    return merge(Axis(size, (strides[array],)) for size, strides in axes) or (Axis(1, (0,)),)


def ordered_terms(problem: Contraction) -> tuple[Axis, ...]:
    """In the order in memory of the operand that gains more from it."""
    if count(problem.summed) == 0:
        return (Axis(0, (0, 0)),)
    if problem.precision in ("reproducible", "invariant"):
        return merge(problem.summed)

    def burden(terms: Sequence[Axis], array: int) -> int:
        modes = _modes(terms, array)
        if len(modes) == 1:
            return 0
        size = math.prod(where(axis.strides[array], axis.size, 1) for axis in problem.kept)
        is_scattered = closest(terms, array) < closest([*problem.kept, terms[-1]], array)
        return size * (1 + is_scattered)

    orders = [simplify(problem.summed, array) for array in (0, 1)]
    if len(orders[0]) <= 1:
        return orders[0]
    return min(orders, key=lambda terms: burden(terms, 0) + burden(terms, 1))


def _longest_chain(axes: Sequence[Axis]) -> tuple[list[Axis], list[Axis]]:
    """The most elements whose axes nest in the result; and the other axes."""
    chains: list[list[Axis]] = []
    for axis in sorted(axes, key=lambda axis: -abs(axis.strides[2])):
        if not chains or chains[-1][-1].strides[2] != axis.size * axis.strides[2]:
            chains.append([])
        chains[-1].append(axis)
    longest = max(chains, key=count, default=[])
    return list(merge(longest)), [axis for own in chains if own is not longest for axis in own]


def _sides(problem: Contraction) -> tuple[list[Axis], list[Axis], list[Axis]]:
    """The rows, the columns and the batch."""
    rows: list[Axis] = []
    columns: list[Axis] = []
    batch: list[Axis] = []
    for axis in merge(problem.kept):
        (rows if axis.strides[1] == 0 else batch if axis.strides[0] else columns).append(axis)
    (rows, more), (columns, yet_more) = _longest_chain(rows), _longest_chain(columns)
    return rows, columns, [*batch, *more, *yet_more]


def as_product(problem: Contraction, terms: Sequence[Axis]) -> Product:
    rows, columns, batch = _sides(problem)
    sizes = count(rows), count(columns)
    for array, side in enumerate((rows, columns)):
        if len(side) < 2 or len(_modes(terms, array)) > 1:
            continue
        enough = where(sizes[1 - array] <= _THIN, _LONG_MODE_OF_THIN, _LONG_MODE)
        is_inner = closest([side[-1], *terms], array) <= closest(side, array)
        if problem.precision == "exact" or (side[-1].size >= enough) & is_inner:
            batch += side[:-1]
            del side[:-1]

    def matrix(array: int, down: Sequence[Axis], across: Sequence[Axis]) -> Matrix:
        own = problem.a, problem.b, problem.c
        modes = Modes(_modes(down, array), _modes(across, array))
        strides = (side[-1].strides[0] for side in modes)
        plain = Matrix(own[array].encoding, next(strides), next(strides), own[array].alignment)
        return plain._replace(modes=modes) if len(modes.rows + modes.columns) > 2 else plain

    return Product(
        m=count(rows),
        n=count(columns),
        k=count(terms),
        batch=simplify(batch, order_by=2),
        a=matrix(0, rows, terms),
        b=matrix(1, terms, columns),
        c=matrix(2, rows, columns),
        accumulator=problem.accumulator,
        precision=problem.precision,
    )


def with_rows_in_batch(product: Product, array: int) -> Product | None:
    """With the outer modes of an operand's rows as a batch, if that leaves it a plain matrix."""
    matrix = (product.a, product.b.transposed())[array]
    if not matrix.modes or len(matrix.modes.columns) > 1:
        return None
    *outer, inner = matrix.modes.rows
    batch, step = list(product.batch), (product.c.row_stride, product.c.column_stride)[array]
    for at, (size, (stride,)) in enumerate(outer):
        in_result = step * count(matrix.modes.rows[at + 1 :])
        batch.append(Axis(size, (0, stride, in_result) if array else (stride, 0, in_result)))
    product = product._replace(batch=simplify(batch, order_by=2))
    if array:
        return product._replace(n=inner.size, b=product.b._replace(modes=None))
    return product._replace(m=inner.size, a=product.a._replace(modes=None))


def as_reduction(problem: Contraction) -> Reduction:
    a, b, c = problem.a, problem.b, problem.c
    return sums_of_products(a, b, c.dtype, problem.kept, problem.summed, problem.method)


def sums_of_products(
    a: Elements | Matrix,
    b: Elements | Matrix,
    result: DType,
    kept: Sequence[Axis],
    summed: Sequence[Axis],
    method: Method,
) -> Reduction:
    offsets = [0, 0, 0]
    kept, is_empty = walk_forwards(kept, offsets), count(summed) == 0
    reduced = (Axis(0, (0, 0)),) if is_empty else walk_forwards(summed, offsets)
    # A reduction conjugates its first operand.
    x = a.encoding._replace(conjugated=a.dtype.kind is Kind.COMPLEX and not a.encoding.conjugated)
    return Reduction(
        term=Term.PRODUCT,
        method=method,
        root=False,
        kept=kept,
        reduced=reduced,
        offsets=tuple(offsets),
        x=Elements(x, alignment_of([a.alignment, offsets[0]])),
        y=Elements(b.encoding, alignment_of([b.alignment, offsets[1]])),
        result=result,
    )


def lowered(problem: Contraction) -> Product | Reduction:
    """Without both rows and columns nothing is reused, and a reduction needs no packing. Which it
    is follows the strides, so a precision that promises bits always gets a product."""
    product = as_product(problem, ordered_terms(problem))
    if problem.promises_bits or (product.m > 1) & (product.n > 1):
        return product
    array, matrix = (0, product.a) if product.m > 1 else (1, product.b)
    if (product.m * product.n == 1) | (product.k == 1) or lies_along_batch(product, array, matrix):
        return as_reduction(problem)
    if not product.has_modes or (not matrix.modes and product.m * product.n >= _FEWEST_USES):
        return product
    axes = *merge(problem.kept), *simplify(problem.summed, array)
    inner = min(axes, key=lambda axis: closest([axis], array))
    return as_reduction(problem) if inner.size >= _LONG_RUN else product


def modes_of(matrix: Matrix, rows: int, columns: int) -> Modes:
    """Also of a plain matrix."""
    strides = (matrix.row_stride,), (matrix.column_stride,)
    return matrix.modes or Modes((Axis(rows, strides[0]),), (Axis(columns, strides[1]),))


def lies_along_batch(product: Product, array: int, matrix: Matrix) -> bool:
    """Whether an operand's closest elements are in different matrices."""
    modes = modes_of(matrix, *((product.m, product.k), (product.k, product.n))[array])
    return closest(product.batch, array) < closest([*modes.rows, *modes.columns], 0)
