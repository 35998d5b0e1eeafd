"""A Product, as native/executor/cpu_products.cpp reads it."""

from tilewise.core.activation import code_of, tail_of
from tilewise.core.plan import Encoded
from tilewise.core.problem import Matrix, Product


def encode_matrix(matrix: Matrix) -> Encoded:
    return matrix.encoding, matrix.row_stride, matrix.column_stride


def _encode_optional(matrix: Matrix | None) -> Encoded:
    return (False,) if matrix is None else (True, encode_matrix(matrix))


def encode_coding(matrix: Matrix) -> Encoded:
    """In terms of lines, as native/gemm/codes.h has it."""
    assert matrix.coding
    lines = matrix if matrix.coding.packs_rows else matrix.transposed()
    assert lines.coding
    fields = lines.coding[1:-1]
    return matrix.coding.format.code, matrix.coding.packs_rows, lines.row_stride, *fields


def _encode_modes(matrix: Matrix) -> Encoded:
    return (True, *map(list, matrix.modes)) if matrix.modes else (False,)


def encode_product(problem: Product) -> Encoded:
    epilogue = problem.epilogue
    coefficients, logistic = tail_of(epilogue.activation, problem.c.dtype)
    batch = [(size, (*strides, 0)[:4]) for size, strides in problem.batch]
    return (
        *(problem.m, problem.n, problem.k, batch),
        *map(encode_matrix, (problem.a, problem.b, problem.c)),
        problem.accumulator,
        problem.precision == "reproducible",
        (epilogue.scaled, epilogue.reads_c),
        (code_of(epilogue.activation), list(coefficients), logistic),
        *map(_encode_optional, (epilogue.bias, problem.resumed)),
        problem.c.tabled,
        *((True, encode_coding(x)) if x.coding else False for x in (problem.a, problem.b)),
        *map(_encode_modes, (problem.a, problem.b)),
    )
