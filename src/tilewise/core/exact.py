"""Correctly rounded products of floats.

Where float32 holds the operands, each term is exact in float64. So a float64 product errs by at
most (k + 8)·2⁻⁵³·‖row‖·‖column‖, which decides nearly every rounding. Only a sum that is in doubt
becomes an exact dot product. Ties and zeros would always be, so two more tests come first:

- A row's *span* is its norm in units of its lowest bit. If two spans multiply to at most 2⁵³,
  nothing was rounded.
- A sum is zero if its row and its column have no nonzero entry in the same place.

Any other product is an exact reduction.
"""

from tilewise.core.contraction import sums_of_products
from tilewise.core.dtypes import FLOAT32
from tilewise.core.problem import Axis, Method, Product, Reduction
from tilewise.core.sizes import minimum

METHOD = "float64 sums, and exact dot products where their rounding is in doubt"

_LONGEST_K = 2**18  # The doubts grow as k^1.5, and here reach most sums.
_FEWEST_ROWS = 4
_FEWEST_TERMS = 2**10


def wants_dot_products(problem: Product) -> bool:
    if problem.precision != "exact":
        return False
    m, n, k = problem.m, problem.n, problem.k
    pays = (minimum(m, n) >= _FEWEST_ROWS) & (m * n * k >= _FEWEST_TERMS) & (k <= _LONGEST_K)
    return not (problem.accumulator is FLOAT32 and pays)


def dot_products(problem: Product) -> Reduction:
    a, b, c = problem.a, problem.b, problem.c
    kept = (
        *problem.batch,
        Axis(problem.m, (a.row_stride, 0, c.row_stride)),
        Axis(problem.n, (0, b.column_stride, c.column_stride)),
    )
    terms = [Axis(problem.k, (a.column_stride, b.row_stride))]
    return sums_of_products(a, b, c.dtype, kept, terms, Method.EXACT)
