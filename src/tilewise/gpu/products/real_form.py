"""A complex64 product as a float32 one, for the tensor-core kernels that have no pre-pass.

A gather writes each number of one operand as a real 2×2 matrix. The other operand and the result
are read as they lie, with their parts in turn. The four real products are the usual ones.
"""

from collections.abc import Collection

from tilewise.core.dtypes import COMPLEX64, FLOAT32
from tilewise.core.problem import Matrix, Product
from tilewise.core.view import Encoding
from tilewise.gpu.products.gathers import Plane, operand_of, with_operand, with_plane

_PART = FLOAT32.itemsize


def real_form(
    product: Product, gathered: Collection[int]
) -> tuple[Product, dict[int, Plane]] | None:
    """And the planes that it reads. Those of the operands in `gathered` are needed in any case."""
    c = product.c
    if product.precision not in ("full", "fast") or 1 in (product.m, product.n):
        return None
    if any(each.encoding != Encoding(COMPLEX64) for each in (product.a, product.b, c)):
        return None
    if COMPLEX64.itemsize not in (c.row_stride, c.column_stride):
        return None
    # The result's parts alternate along the rows or the columns, which one operand brings.
    doubled = 1 if c.column_stride == COMPLEX64.itemsize else 0
    if not _is_aligned(product, doubled):
        return None
    other, planes = 1 - doubled, {}
    if other in gathered or not operand_of(product, other).has_dense_rows:
        product, planes[other] = with_plane(product, other, along_k=True)
    product, plane = with_plane(product, doubled, doubled=True)
    planes[doubled] = plane

    def real(matrix: Matrix, row_stride: int, column_stride: int) -> Matrix:
        return Matrix(Encoding(FLOAT32), row_stride, column_stride, matrix.alignment)

    strides = (plane.second_line, _PART) if plane.along_k else (_PART, plane.second_line)
    product = with_operand(product, doubled, real(operand_of(product, doubled).matrix, *strides))
    plain = operand_of(product, other).matrix
    product = with_operand(product, other, real(plain, plain.row_stride, _PART))
    if doubled:
        product = product._replace(n=2 * product.n, c=real(c, c.row_stride, _PART))
    else:
        product = product._replace(m=2 * product.m, c=real(c, _PART, c.column_stride))
    return product._replace(k=2 * product.k, accumulator=FLOAT32), planes


def _is_aligned(product: Product, array: int) -> bool:
    operand = operand_of(product, array)
    matrix = operand.matrix
    modes = (*matrix.modes.rows, *matrix.modes.columns) if matrix.modes else ()
    strides = matrix.row_stride, matrix.column_stride, *(mode.strides[0] for mode in modes)
    return operand.alignment(*strides) >= COMPLEX64.itemsize
