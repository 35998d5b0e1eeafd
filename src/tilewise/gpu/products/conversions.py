"""Plans between floats and codes: for `quantize` and `dequantize`, and to expand an operand."""

import math
from dataclasses import replace

from tilewise.core import formats, view
from tilewise.core.conversion import Conversion, Step
from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tilewise.core.problem import Axis, Coding, Matrix, Role
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up
from tilewise.core.view import MAX_ALIGNMENT
from tilewise.gpu.arguments import Workspace, check_axis_count, check_sizes, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import coding, structs
from tilewise.gpu.products.code_kernels import CHUNK_CODES, CONVERSIONS
from tilewise.gpu.products.kernels import THREADS
from tilewise.gpu.products.subproblem import Array, Subproblem, operand_struct

_FEWEST_VALUES_PER_THREAD, _MOST_VALUES_PER_THREAD = 32, 256
_NOTES = {
    Step.FIND_SCALES: "the largest magnitude of each block gives its scale",
    Step.ENCODE: f"a thread rounds {CHUNK_CODES} values to codes",
    Step.DECODE: f"a thread decodes {CHUNK_CODES} values",
}


def _arguments(values: Array, codes: Array, scales: int | None) -> structs.ConversionArguments:
    check_sizes(values.rows, values.columns)
    axes = zip(values.batch, codes.batch, coding.scale_strides(codes), strict=True)
    distinct = [structs.ConversionAxis(*own, step, scale) for own, (_, step), scale in axes]
    return structs.ConversionArguments(
        values=operand_struct(values, FLOAT32, k_is_inner=True),
        codes=coding.codes_struct(codes),
        rows=values.rows,
        columns=values.columns,
        largest=coding.coding_of(codes.matrix).format.largest,
        axis_count=len(distinct),
        axes=distinct[::-1],
        coding=coding.coding_struct(codes, scales),
    )


def _count(array: Array) -> int:
    return math.prod(size for size, _ in array.batch)


def _by_chunks(step: Step, values: Array, codes: Array, scales: int | None = None) -> Launch:
    items = _count(values) * values.rows * ceil_div(values.columns, CHUNK_CODES)
    arguments = _arguments(values, codes, scales)._replace(items=items)
    return Launch(CONVERSIONS[step], ceil_div(items, THREADS), arguments)


def _find_scales(values: Array, codes: Array, scales: int, workspace: Workspace) -> list[Launch]:
    """A large block is taken in parts, whose maxima are the values of a further launch."""
    own = coding.coding_of(codes.matrix)
    sides = (values.rows, own.block_rows), (values.columns, own.block_columns)
    blocks = _count(values) * math.prod(maximum(ceil_div(*side), 1) for side in sides)
    size = maximum(minimum(*sides[0]) * round_up(minimum(*sides[1]), 8), 1)
    log_team = (minimum(ceil_div(size, _FEWEST_VALUES_PER_THREAD), THREADS) - 1).bit_length()
    parts = ceil_div(size, THREADS * _MOST_VALUES_PER_THREAD)
    target = workspace.reserve(blocks * parts * FLOAT32.itemsize) if parts > 1 else scales
    arguments = _arguments(values, codes, target)._replace(
        items=blocks * parts, parts=parts, log_team=log_team
    )
    grid = ceil_div(blocks * parts << log_team, THREADS)
    if parts == 1:
        return [Launch(CONVERSIONS[Step.FIND_SCALES], grid, arguments)]
    by_rows = Coding(own.format, 1, parts, 0, 0, 0, 0)
    matrix = Matrix(view.Encoding(FLOAT32), parts * FLOAT32.itemsize, FLOAT32.itemsize, 4)
    maxima = Array(target, matrix, blocks, parts, ())
    rows = Array(0, codes.matrix._replace(coding=by_rows), blocks, parts, ())
    first = Launch(CONVERSIONS[Step.FIND_SCALES], grid, arguments._replace(largest=0))
    return [first, *_find_scales(maxima, rows, scales, workspace)]


def plan_conversion(problem: Conversion, card: Card) -> LaunchPlan:
    check_axis_count(problem.batch)
    step, workspace = problem.step, Workspace()
    roles = (Role.C, Role.A) if step is Step.DECODE else (Role.A, Role.C)
    values, codes = (
        Array(
            pointer(roles[which]),
            matrix,
            problem.rows,
            problem.columns,
            tuple((size, strides[which]) for size, strides in problem.batch),
        )
        for which, matrix in enumerate((problem.values, problem.codes))
    )
    if step is Step.FIND_SCALES:
        launches = _find_scales(values, codes, pointer(Role.C), workspace)
    else:
        launches = [_by_chunks(step, values, codes, pointer(Role.A_SCALES))]
    return LaunchPlan(card, launches, workspace.size, lambda: [_NOTES[step]])


def _expanded_type(own: Matrix, other: Matrix, whole: Subproblem) -> DType:
    """16 bits hold any FP8. Other values may be rounded to the type of the operand beside them."""
    problem = whole.problem
    may_round = problem.accumulator is FLOAT32 and problem.precision != "reproducible"
    if other.dtype in (FLOAT16, BFLOAT16) and (may_round or not own.coding):
        return other.dtype
    return FLOAT32 if own.coding else BFLOAT16


def _expand(codes: Array, dtype: DType, workspace: Workspace) -> tuple[list[Launch], Array]:
    """Into aligned rows that run as the codes do."""
    own = coding.coding_of(codes.matrix)
    if codes.rows_are_denser if own.format.bits == 8 else own.packs_rows:
        return _expand_rows(codes, dtype, workspace)
    launches, values = _expand_rows(codes.transposed(), dtype, workspace)
    return launches, values.transposed()


def _expand_rows(codes: Array, dtype: DType, workspace: Workspace) -> tuple[list[Launch], Array]:
    pitch = round_up(codes.columns * dtype.itemsize, formats.CHUNK_BYTES)
    batch: list[tuple[int, int]] = []
    size = codes.rows * pitch
    for count, stride in reversed(codes.batch):
        batch.insert(0, (count, size if stride else 0))
        size *= count if stride else 1
    matrix = Matrix(view.Encoding(dtype), pitch * (codes.rows > 1), dtype.itemsize, MAX_ALIGNMENT)
    values = Array(workspace.reserve(size), matrix, codes.rows, codes.columns, tuple(batch))
    if size == 0:
        return [], values
    target, source = (replace(each, batch=tuple(each.distinct_batch)) for each in (values, codes))
    return [_by_chunks(Step.DECODE, target, source)], values


def expanded(whole: Subproblem, workspace: Workspace) -> tuple[list[Launch], Subproblem]:
    """Launches that write the values of any codes to the workspace, and the product of those."""
    problem, operands = whole.problem, [whole.a, whole.b]
    launches = []
    for which, (own, other) in enumerate([(whole.a, whole.b), (whole.b, whole.a)]):
        if coding.is_coded(own.matrix):
            dtype = _expanded_type(own.matrix, other.matrix, whole)
            decoding, operands[which] = _expand(own, dtype, workspace)
            launches += decoding
    a, b = operands
    batch = tuple(
        Axis(size, (of_a, of_b, *strides[2:]))
        for (size, strides), (_, of_a), (_, of_b) in zip(
            problem.batch, a.batch, b.batch, strict=True
        )
    )
    plain = problem._replace(a=a.matrix, b=b.matrix.transposed(), batch=batch)
    return launches, Subproblem(plain, (a.address, b.address, *whole.addresses[2:]))
