"""Plans for float64 and complex128 by residues. docs/numerics.md has the analysis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

from tilewise.core.dtypes import COMPLEX128, FLOAT64, INT32, DType
from tilewise.core.sizes import ceil_div, maximum, round_up, where
from tilewise.gpu.arguments import F32, I64, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import choice, crt, cutting, kernels, residue_product, staged, structs
from tilewise.gpu.products.cost import Division
from tilewise.gpu.products.cutting import Sizes
from tilewise.gpu.products.kernels import CXX_NAMES, RUN, THREADS, ProductKernel
from tilewise.gpu.products.modes import BothModes
from tilewise.gpu.products.operands import Prepass, TmaOperand
from tilewise.gpu.products.plain import Plain
from tilewise.gpu.products.residue_product import SQUARE_SIDE, Floors
from tilewise.gpu.products.subproblem import Array, Subproblem, output_struct, shape_struct
from tilewise.gpu.products.tensor_kernels import PLAIN

# The largest that are coprime; for complex numbers, among those with a square root of −1. Either
# product is just over 2¹¹⁰, which gives a smaller error than a loop of FMAs has.
_MODULI = {
    FLOAT64: (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199),
    COMPLEX128: (241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101),
}
_MOST_CHUNKS = 32
_MEASURE_BYTES = 16
_RECORD_BYTES = _MEASURE_BYTES * _MOST_CHUNKS + 12  # For a row, at most.
_FLAG_BYTES = 1 << 16  # For all else, with the gaps that align each buffer.
_LAUNCHES = 7  # Beside the product of the residues.
_NARROWEST_FREE_PANEL, _LINES_OF_A_PANEL, _SHORTEST_DEPTH = 4096, 5000, 4096
# Where every square is in doubt, it may be this much slower; or this share of its usual gain.
_WORST_SLOWDOWN, _SHARE_OF_THE_GAIN = 2, 1 / 3


class RowRecords(NamedTuple):
    measures: Address
    exponents: Address
    floors: Address
    tallies: Address
    per_matrix: I64
    number: I64


class SplitDoublesArguments(NamedTuple):
    moduli: crt.Moduli
    rows: Annotated[Sequence[RowRecords], 2]
    any_doubt: Address
    inverse_limit: F32
    prepass: structs.PrepassArguments
    modes: BothModes = ()


class ScreenArguments(NamedTuple):
    a: RowRecords
    b: RowRecords
    cleared: structs.Redo
    doubts: structs.Redo
    shape: structs.Shape


class RebuildDoublesArguments(NamedTuple):
    sums: crt.PlanesOfSums
    a_exponents: Address
    b_exponents: Address
    doubts: structs.Redo
    total: crt.Weights
    weights: Annotated[Sequence[crt.Weights], crt.MOST_PLANES]
    output: structs.Output
    shape: structs.Shape


class CopyArguments(NamedTuple):
    any_doubt: Address
    prepass: structs.PrepassArguments


def _plane_count(dtype: DType) -> int:
    return len(_MODULI[dtype]) * dtype.itemsize // FLOAT64.itemsize


def _for_each_type(
    function: str, arguments: type[tuple[Any, ...]], threads: int, blocks: tuple[int, int]
) -> dict[DType, Kernel]:
    return {
        dtype: Kernel(
            *(f"{function}_{dtype}", _HEADER, f"{function}<{CXX_NAMES[dtype]}>", arguments),
            *(threads, "mma", resident),
        )
        for dtype, resident in zip(_MODULI, blocks, strict=True)
    }


_HEADER = "staged/doubles.cuh"
_MEASURE = _for_each_type("measure_rows", SplitDoublesArguments, crt.BAND_THREADS, (7, 4))
_SPLIT = _for_each_type("split_doubles", SplitDoublesArguments, crt.BAND_THREADS, (5, 3))
_REBUILD = _for_each_type("rebuild_doubles", RebuildDoublesArguments, THREADS, (4, 2))
_COPY = {
    dtype: replace(kernel, shared_memory=kernels.COPY[dtype].shared_memory)
    for dtype, kernel in _for_each_type("copy_if_in_doubt", CopyArguments, THREADS, (3, 2)).items()
}
_SCREEN = Kernel("screen_squares", _HEADER, "screen_squares", ScreenArguments, SQUARE_SIDE, "mma")
KERNELS = *_MEASURE.values(), *_SPLIT.values(), *_REBUILD.values(), *_COPY.values(), _SCREEN


class _Constants(NamedTuple):
    reducers: list[crt.Reducer]
    total: crt.Weights
    weights: list[crt.Weights]
    inverse_limit: float


@cache
def _constants(dtype: DType) -> _Constants:
    moduli = _MODULI[dtype]
    if dtype is FLOAT64:
        reducers = [crt.reducer(p) for p in moduli]
        numbers = [crt.weight(moduli, p) for p in moduli]
    else:
        planes = [(p, sign * crt.root_of_minus_one(p)) for p in moduli for sign in (1, -1)]
        reducers = [crt.reducer(p, root) for p, root in planes]
        numbers = [crt.weight(moduli, p, pow(2, -1, p)) for p, _ in planes]
        numbers += [crt.weight(moduli, p, pow(2 * root, -1, p)) for p, root in planes]
    # Norms bound each sum, which must stay clear of half of M by the error in counting its turns.
    limit = math.prod(moduli) * (0.5 - (len(reducers) + 1) * 2.0**-10)
    return _Constants(reducers, *crt.weights(tuple(numbers), math.prod(moduli)), 1 / limit)


def _reserve(
    operand: Array, planes: int, prepass: Prepass, workspace: Workspace
) -> tuple[TmaOperand, RowRecords]:
    per_matrix = round_up(operand.rows, crt.BAND_ROWS)
    count = operand.matrix_count * per_matrix
    measures = workspace.reserve(count * prepass.chunks * _MEASURE_BYTES)
    exponents, floors, tallies = (workspace.reserve(count * INT32.itemsize) for _ in range(3))
    records = RowRecords(measures, exponents, floors, tallies, per_matrix, count)
    return prepass.planes(operand, workspace, itemsize=1, planes=planes + 1), records


def _on_float64_cores(dtype: DType, card: Card) -> Plain:
    return Plain(card, PLAIN[dtype].mma, dtype)


def _redo(
    panel: Subproblem, card: Card, doubts: structs.Redo, any_doubt: int, workspace: Workspace
) -> list[Launch]:
    dtype = panel.problem.accumulator
    *copies, main = _on_float64_cores(dtype, card).launches(panel, workspace)
    return [
        *(
            Launch(_COPY[dtype], each.blocks, CopyArguments(any_doubt, each.arguments))
            for each in copies
        ),
        main._replace(arguments=main.arguments._replace(redo=doubts)),
    ]


def _launches(panel: Subproblem, card: Card, workspace: Workspace, keeps_a: bool) -> list[Launch]:
    """With `keeps_a`, the panel before has left the planes of the same rows."""
    problem = panel.problem
    dtype, constants = problem.accumulator, _constants(problem.accumulator)
    planes, prepass = _plane_count(dtype), crt.prepass(problem.k, card, _MOST_CHUNKS)
    a, of_a = _reserve(panel.a, planes, prepass, workspace)
    grid = ceil_div(problem.m, SQUARE_SIDE), ceil_div(problem.n, SQUARE_SIDE)
    squares = problem.batch_size * math.prod(grid)
    cleared, doubts = (structs.Redo(workspace.reserve(squares), *grid) for _ in range(2))
    any_doubt = workspace.reserve(1)
    for_redoing = Workspace(workspace.size)  # What follows is no longer needed by then.
    moduli = crt.Moduli(constants.reducers, workspace.reserve(crt.COPIES_BYTES), planes)
    b, of_b = _reserve(panel.b, planes, prepass, workspace)

    walk = prepass.launch(_SPLIT[dtype], a.with_side(tasks=0) if keeps_a else a, b)
    walking = SplitDoublesArguments(
        moduli, (of_a, of_b), any_doubt, constants.inverse_limit, walk.arguments
    )
    strides = [
        (in_a * of_a.per_matrix, in_b * of_b.per_matrix, axis.strides[2])
        for in_a, in_b, axis in zip(a.batch_steps, b.batch_steps, problem.batch, strict=True)
    ]
    in_squares, in_runs = (
        shape_struct(panel, ProductKernel(_SCREEN, *tile), strides, follows_tables=False)
        for tile in ((SQUARE_SIDE, SQUARE_SIDE), (1, RUN))
    )
    check = residue_product.check(
        *(panel, (a, b), planes, card, cleared),
        a_floors=Floors(of_a.floors, of_a.per_matrix),
        b_floors=Floors(of_b.floors, of_b.per_matrix),
        doubts=doubts,
        any_doubt=any_doubt,
    )
    product, sums = residue_product.multiply(panel, (a, b), moduli, card, workspace, doubts)
    rebuilding = RebuildDoublesArguments(
        *(sums, of_a.exponents, of_b.exponents, doubts, constants.total, constants.weights),
        output=output_struct(panel, panel.stores_whole_runs),
        shape=in_runs,
    )
    redo = _redo(panel, card, doubts, any_doubt, for_redoing)
    workspace.size = maximum(workspace.size, for_redoing.size)
    return [
        Launch(_MEASURE[dtype], walk.blocks, walking),
        Launch(_SPLIT[dtype], walk.blocks, walking),
        Launch(_SCREEN, squares, ScreenArguments(of_a, of_b, cleared, doubts, in_squares)),
        check,
        product,
        Launch(_REBUILD[dtype], ceil_div(in_runs.tiles, THREADS), rebuilding),
        *redo,
    ]


def _sum_count(panel: Subproblem) -> int:
    return panel.problem.batch_size * panel.problem.m * residue_product.row_bytes(panel.problem.n)


def _need(whole: Subproblem) -> staged.Need:
    size, planes = whole.sum_type.itemsize, _plane_count(whole.sum_type)

    def need(panel: Subproblem) -> int:
        a, b, sums = staged.entries(panel.a), staged.entries(panel.b), _sum_count(panel)
        rows = sum(each.matrix_count * (each.rows + crt.BAND_ROWS) for each in (panel.a, panel.b))
        copies = size * (a + b * size // FLOAT64.itemsize)
        carried = size * (panel.problem.k < whole.problem.k)
        rest = rows * _RECORD_BYTES + sums * carried + sums // 1024 + _FLAG_BYTES
        return (planes + 1) * a + maximum((planes + 1) * b + planes * sums, copies) + rest

    return need


def _longest_depth(dtype: DType, card: Card) -> int:
    """It leaves room for a panel that is worth its passes."""
    fitting = staged.largest_workspace(card) // (_LINES_OF_A_PANEL * _plane_count(dtype))
    return min(1 << max(fitting, _SHORTEST_DEPTH).bit_length() - 1, crt.LONGEST_DEPTH)


def _sizes(whole: Subproblem, card: Card) -> Sizes:
    """Narrower panels cost next to nothing, as they share the planes of `a`."""
    need = _need(whole)
    sizes = staged.even_sizes(whole.problem, _longest_depth(whole.sum_type, card))
    sizes = *batch, m, n, k = staged.in_few_matrices(whole, sizes, need, card)
    usual = staged.usual_workspace(card)
    while n > _NARROWEST_FREE_PANEL and need(staged.first_panel(whole, sizes)) > usual:
        n = round_up(ceil_div(n, 2), cutting.GRAIN)
        sizes = *batch, m, n, k
    return staged.fitted(whole, sizes, need, staged.largest_workspace(card))


def _plan(whole: Subproblem, card: Card, sizes: Sizes) -> LaunchPlan:
    is_whole_k = sizes[-1] == whole.problem.k
    panels = [
        (_launches(panel, card, workspace, starts[-2] > 0 and is_whole_k), workspace)
        for starts, panel, workspace in cutting.carrying_parts(whole, sizes)
    ]
    count = _plane_count(whole.sum_type)
    method = f"int8 tensor cores, {count} products of residues; float64 ones for squares in doubt"
    return staged.plan_of(panels, card, method)


def _times(whole: Subproblem, sizes: Sizes, card: Card) -> tuple[float, float]:
    """If no square is in doubt, and if all are."""
    panel, planes = staged.first_panel(whole, sizes), _plane_count(whole.sum_type)
    a, b = (2 * each.size + (planes + 1) * staged.entries(each) for each in (panel.a, panel.b))
    a //= where(sizes[-1] == whole.problem.k, ceil_div(whole.problem.n, sizes[-2]), 1)
    before = residue_product.time_of_passes(_LAUNCHES, a + b, card)
    products = residue_product.time(panel, planes, card)
    after = residue_product.time_of_passes(0, planes * _sum_count(panel) + panel.c.size, card)
    redo = _on_float64_cores(whole.sum_type, card).cost(panel).on(card)
    redoing = redo.time(Division(sizes[-1]), panel.traffic, 0, card.multiprocessors)
    count = staged.panel_count(whole, sizes)
    return count * (before + products + after), count * (before + products / planes + redoing)


def way_ahead_of(option: choice.Option, card: Card) -> staged.Way | None:
    whole = option.subproblem
    whole = whole if whole.c.rows_are_denser else whole.transposed()
    sizes = _sizes(whole, card)
    time, worst = _times(whole, sizes, card)
    allowed = maximum(_WORST_SLOWDOWN, _SHARE_OF_THE_GAIN * option.time / time)
    is_ahead = (time < option.time) & (worst < allowed * option.time)
    if residue_product.is_forced() or is_ahead:
        return staged.Way(time, whole, sizes, _need(whole), partial(_plan, whole, card))
    return None
