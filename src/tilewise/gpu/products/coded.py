"""Plans for products that read codes as they are. Any other first expands them (conversions.py)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tilewise.core import formats
from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tilewise.core.problem import Cut
from tilewise.core.sizes import ceil_div, where
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import bare, code_kernels, coding, kernels, ring, structs, tensor
from tilewise.gpu.products.code_kernels import (
    CHUNK_CODES,
    FLOAT8_COLUMNS,
    MOST_FEW_ROWS,
    STEP_TERMS,
    WIDEST_FOR_SHORT_BLOCKS,
)
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import BOX_LINES, ProductKernel
from tilewise.gpu.products.operands import Prepass, TmaOperand, in_place
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import (
    AddendForm,
    Array,
    Subproblem,
    operand_struct,
    output_struct,
    shape_struct,
    tile_count,
)
from tilewise.gpu.products.tensor_kernels import RingKernel

MOST_THIN_ROWS = 32
_LONGEST_BYTE_K = 2**17 - 1  # Whose products of int8 cannot overflow 32 bits.
_ROW_SCALE_BYTES, _COLUMN_SCALE_BYTES = 2048, 1024  # In a stage (wgmma/stage_scales.cuh).
_FLOAT8 = formats.E4M3, formats.E5M2


def _stored(operand: Array) -> Array:
    return coding.as_bytes(operand) if coding.is_coded(operand.matrix) else operand


def _direct_results(subproblem: Subproblem, narrow: DType) -> tuple[DType, ...]:
    has_weights = not coding.is_coded(subproblem.b.matrix)
    return () if has_weights and not bare.is_layer(subproblem, narrow) else (narrow, FLOAT32)


@dataclass(frozen=True)
class Scaled:
    """On Hopper's tensor cores. `a` has codes, and `b` has too or else is `narrow`."""

    card: Card
    tile: RingTile
    narrow: DType
    name: str

    def _copied(self, subproblem: Subproblem) -> list[Array]:
        return [each for each in map(_stored, (subproblem.a, subproblem.b)) if not in_place(each)]

    def describe(self, subproblem: Subproblem) -> str:
        copies = len(self._copied(subproblem))
        reads = f"{copies} operand(s) first copied into aligned rows" if copies else "read in place"
        return f"{self.name}, {reads}"

    def cost(self, subproblem: Subproblem) -> Cost:
        copied = self._copied(subproblem)
        prepass = tensor.prepass_cost(copied, len(copied), written=1)
        return tensor.main_cost(subproblem, self.tile, STEP_TERMS, prepass)

    def _source(self, operand: Array, workspace: Workspace, launches: list[Launch]) -> TmaOperand:
        if source := in_place(operand):
            return source
        prepass, size = Prepass.over([operand], operand.columns, self.card), operand.dtype.itemsize
        source = prepass.planes(operand, workspace, itemsize=size)
        kernel = code_kernels.COPY_BYTES if size == 1 else kernels.COPY[operand.dtype]
        launches.append(prepass.launch(kernel, source, source._replace(side=structs.Side())))
        return source

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        launches: list[Launch] = []
        operands = subproblem.a, subproblem.b
        a, b = (self._source(_stored(operand), workspace, launches) for operand in operands)
        if line := self.tile.code_bytes:
            a = a._replace(map=a.map._replace(box=(line, *a.map.box[1:])))
        a_coding, b_coding = (
            coding.coding_struct(each) if coding.is_coded(each.matrix) else structs.Coding()
            for each in operands
        )
        direct = _direct_results(subproblem, self.narrow)
        main = tensor.main_launch(
            *(subproblem, self.card, self.tile, a, b, STEP_TERMS, direct, workspace),
            terms=subproblem.problem.k,
            a_coding=a_coding,
            b_coding=b_coding,
        )
        return [*launches, main]


def _tiles(
    kernel: RingKernel,
    subproblem: Subproblem,
    card: Card,
    narrow: DType,
    scale_bytes: int,
    widest: int,
) -> list[RingTile]:
    widest = min(widest, tensor.widest_for(subproblem, kernel, _direct_results(subproblem, narrow)))
    tiles = ring.tiles(kernel, subproblem.problem, card, widest) if widest else ()
    return [replace(tile, scale_bytes=scale_bytes) for tile in tiles]


def _suits_few_rows(subproblem: Subproblem, narrow: DType) -> bool:
    problem = subproblem.problem
    if problem.groups or problem.resumed or problem.epilogue.activation:
        return False
    by_row = subproblem.addend_form <= AddendForm.PER_ROW.value
    fits = by_row & subproblem.c.has_dense_lines & (problem.n <= MOST_FEW_ROWS)
    return bare.is_layer(subproblem, narrow) and fits


def _weights(subproblem: Subproblem, card: Card) -> Iterable[Scaled]:
    a, narrow = subproblem.a, subproblem.b.dtype
    if not (coding.runs_along_k(a) and coding.keeps_its_scale(a, CHUNK_CODES)):
        return ()
    own = coding.coding_of(a.matrix)
    name = f"{narrow} tensor cores, on {own.format} codes that are decoded in registers"
    problem, key = subproblem.problem, (own.format, narrow)
    has_few = key in code_kernels.FEW_ROWS and _suits_few_rows(subproblem, narrow)
    kernel = (code_kernels.FEW_ROWS if has_few else code_kernels.WEIGHTS)[key]
    widest = kernel.widest if coding.keeps_its_scale(a, STEP_TERMS) else WIDEST_FOR_SHORT_BLOCKS
    code_bytes = STEP_TERMS * own.format.bits // 8
    tiles = _tiles(
        kernel, subproblem, card, narrow, _ROW_SCALE_BYTES << own.has_zero_points, widest
    )
    # Low tiles gain only by filling the card. The model puts them too close to the high ones.
    if has_few and problem.m > BOX_LINES * card.multiprocessors:
        tiles = [tile for tile in tiles if tile.height > BOX_LINES]
    return [Scaled(card, replace(tile, code_bytes=code_bytes), narrow, name) for tile in tiles]


def _share_scales_that_follow_k(b: Array) -> bool:
    """Whether the columns of one instruction do, if there are any."""
    own = coding.coding_of(b.matrix)
    is_one_block = (own.scale_row_stride == 0) & (own.block_rows > 1)
    return (own.scale_column_stride == 0) | is_one_block | (own.block_rows % FLOAT8_COLUMNS == 0)


def _codes_in_both(subproblem: Subproblem, card: Card) -> Iterable[Scaled]:
    problem, operands = subproblem.problem, (subproblem.a, subproblem.b)
    a, b = (coding.coding_of(each.matrix) for each in operands)
    narrow = FLOAT16 if problem.c.dtype is FLOAT16 else BFLOAT16
    if problem.groups and problem.groups.cut is not Cut.ROWS:
        return ()
    if a.format in _FLOAT8 and b.format in _FLOAT8:
        fits = _share_scales_that_follow_k(subproblem.b) and all(
            coding.keeps_its_scale(each, STEP_TERMS) for each in operands
        )
        rings, name = code_kernels.FLOAT8[narrow], "FP8 tensor cores, with float32 sums of blocks"
    else:
        is_symmetric = not (a.has_zero_points or b.has_zero_points)
        fits = (
            a.format is b.format is formats.INT8 and is_symmetric and problem.k <= _LONGEST_BYTE_K
        )
        fits = fits and (a.scale_column_stride == 0) & (b.scale_column_stride == 0)
        rings, name = [code_kernels.SCALED_BYTES[narrow]], "int8 tensor cores, scaled at the end"
    if not fits:
        return ()
    scale_bytes = _ROW_SCALE_BYTES + _COLUMN_SCALE_BYTES
    return [
        Scaled(card, tile, narrow, name)
        for each in rings
        for tile in _tiles(each, subproblem, card, narrow, scale_bytes, each.widest)
    ]


def _may_read_codes(subproblem: Subproblem) -> bool:
    problem = subproblem.problem
    return problem.accumulator is FLOAT32 and problem.precision != "reproducible" and problem.k > 0


def scaled(subproblem: Subproblem, card: Card) -> Iterable[Scaled]:
    if card.tier != "wgmma" or not coding.is_coded(subproblem.a.matrix):
        return ()
    if not _may_read_codes(subproblem):
        return ()
    if coding.is_coded(subproblem.b.matrix):
        return _codes_in_both(subproblem, card)
    return _weights(subproblem, card) if subproblem.b.dtype in code_kernels.HALVES else ()


def _has_runs(a: Array) -> bool:
    is_float = a.dtype in (FLOAT16, BFLOAT16, FLOAT32) and a.matrix.encoding.plain
    return is_float and a.row_alignment >= kernels.RUN * a.dtype.itemsize


@dataclass(frozen=True)
class CodedThin:
    """The rows of `a` are the vectors, and `b` has codes."""

    tile: ProductKernel

    def describe(self, subproblem: Subproblem) -> str:
        passes = f"{self.tile.rows} vector(s) to a pass"
        return f"float32 multiply-adds, {passes} over {coding.format_of(subproblem.b)} codes"

    def cost(self, subproblem: Subproblem) -> Cost:
        tile = self.tile
        return Cost(
            tile.row,
            tile_count(subproblem.problem, tile),
            tile.kernel.resident_blocks,
            tile.depth,
            vector_loads=coding.has_whole_chunks(subproblem.b),
            scattered=where(_has_runs(subproblem.a), False, True),
        )

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        a, b = subproblem.a, subproblem.b
        a_is_coded = coding.is_coded(a.matrix)
        arguments = structs.CodedThinArguments(
            a=coding.codes_struct(a) if a_is_coded else operand_struct(a, FLOAT32, k_is_inner=True),
            b=coding.codes_struct(b),
            output=output_struct(subproblem, direct=False),
            a_is_coded=a_is_coded,
            a_has_runs=_has_runs(a),
            shape=shape_struct(subproblem, self.tile),
            a_coding=coding.coding_struct(a) if a_is_coded else structs.Coding(),
            b_coding=coding.coding_struct(b),
        )
        return [Launch(self.tile.kernel, arguments.shape.tiles, arguments)]


def coded_thin(subproblem: Subproblem, card: Card) -> Iterable[CodedThin]:
    problem = subproblem.problem
    if not (coding.is_coded(problem.b) and _may_read_codes(subproblem)):
        return ()
    if problem.precision == "invariant" or (problem.groups and problem.groups.cut is not Cut.ROWS):
        return ()
    rows = ceil_div(problem.m, problem.batch_size) if problem.groups else problem.m
    if rows > MOST_THIN_ROWS:
        return ()
    return [CodedThin(code_kernels.THIN[1 if problem.m == 1 else 8])]
