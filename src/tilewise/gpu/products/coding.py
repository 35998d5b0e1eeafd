"""An operand of codes, as the kernels see it. Plain FP8 is codes without scales."""

from tilewise.core import formats
from tilewise.core.dtypes import FLOAT8, UINT8
from tilewise.core.formats import CHUNK_BYTES, Format
from tilewise.core.problem import Coding, Matrix, Product, Role
from tilewise.core.sizes import ceil_div, maximum
from tilewise.core.view import Encoding
from tilewise.gpu.arguments import pointer
from tilewise.gpu.products import structs
from tilewise.gpu.products.code_kernels import CHUNK_CODES
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Array

_SCALES_OF = {pointer(Role.A): pointer(Role.A_SCALES), pointer(Role.B): pointer(Role.B_SCALES)}


def is_coded(matrix: Matrix) -> bool:
    return matrix.coding is not None or matrix.dtype in FLOAT8


def has_codes(problem: Product) -> bool:
    return is_coded(problem.a) or is_coded(problem.b)


def coding_of(matrix: Matrix) -> Coding:
    return matrix.coding or Coding(formats.named(matrix.dtype.name), 1, 1, 0, 0, 0, 0)


def format_of(operand: Array) -> Format | None:
    return coding_of(operand.matrix).format if is_coded(operand.matrix) else None


def keeps_its_scale(operand: Array, terms: int) -> bool:
    """Whether so many terms of a row, from any multiple of that on, lie in one block."""
    coding = coding_of(operand.matrix)
    return (coding.scale_column_stride == 0) | (coding.block_columns % terms == 0)


def runs_along_k(operand: Array) -> bool:
    """False for 4-bit codes that are packed across the rows."""
    coding = coding_of(operand.matrix)
    return coding.format.bits == 8 or coding.packs_rows


def as_bytes(operand: Array) -> Array:
    """Its codes must run along k."""
    matrix = operand.matrix._replace(encoding=Encoding(UINT8), coding=None)
    columns = operand.columns
    if coding_of(operand.matrix).format.bits == 4:
        matrix = matrix._replace(column_stride=1)
        columns = ceil_div(columns, CHUNK_CODES) * CHUNK_BYTES
    return Array(operand.address, matrix, operand.rows, columns, operand.batch)


def has_whole_chunks(operand: Array) -> bool:
    if not runs_along_k(operand):
        return False
    return as_bytes(operand).has_aligned_rows & keeps_its_scale(operand, CHUNK_CODES)


def scale_strides(operand: Array) -> list[int]:
    """For each axis of the batch."""
    coding = coding_of(operand.matrix)
    unit = maximum(coding.matrix_stride, 1)
    return [stride // unit * coding.scale_matrix_stride for _, stride in operand.batch]


def coding_struct(operand: Array, scales: int | None = None) -> structs.Coding:
    """By default, the scales are those that the call has for the operand."""
    coding = coding_of(operand.matrix)
    if scales is None:
        scales = _SCALES_OF[operand.address] if operand.matrix.coding else 0
    return structs.Coding(
        scales=scales,
        row_stride=coding.scale_row_stride,
        k_stride=coding.scale_column_stride,
        block_rows=Divisor.of(coding.block_rows),
        block_terms=Divisor.of(coding.block_columns),
        sign=-1 if operand.matrix.encoding.negated else 1,
        format=coding.format.code,
        has_zero_points=coding.has_zero_points,
        packs_k=coding.packs_rows,
        whole_chunks=has_whole_chunks(operand),
        batch_strides=scale_strides(operand)[::-1],
    )


def codes_struct(operand: Array) -> structs.Operand:
    return structs.Operand(operand.address, operand.matrix.row_stride, operand.matrix.column_stride)
