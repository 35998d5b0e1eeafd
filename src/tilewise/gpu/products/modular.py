"""Plans for products modulo q: an int8 product for each modulus of core/residues.py."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from tilewise.core.dtypes import INT8, INT32, UINT32
from tilewise.core.problem import Axis, Epilogue, Product
from tilewise.core.residues import LARGEST_MODULUS, Basis, as_int64, basis_for
from tilewise.core.sizes import ceil_div, maximum, minimum, round_up, where
from tilewise.core.view import Encoding
from tilewise.gpu import arguments
from tilewise.gpu.arguments import I32, I64, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import crt, residue_product, staged, structs
from tilewise.gpu.products.kernels import RUN, THREADS, ProductKernel
from tilewise.gpu.products.operands import TmaOperand
from tilewise.gpu.products.residue_product import CHUNK_BYTES
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Subproblem, output_struct, shape_struct, tile_count

WRAPPING = 2**64
"""The modulus of an ordinary product of integers, which keeps its own epilogue."""

_MOST_PAIRS = 10  # Of moduli, for the widest integers and the longest depth.
_MOST_CHUNKS = 256
_LARGEST_SUM = 2**30
_LONGEST_SUM_OF_BYTES = 2**15  # That fits int32 without centring.
_MOST_IDLE_ROUNDS = 4  # Of blocks, in a launch that may find nothing to do.


class SplitResiduesArguments(NamedTuple):
    moduli: crt.Moduli
    modulus: I64
    chosen: Address
    prepass: structs.PrepassArguments


class RebuildArguments(NamedTuple):
    sums: crt.PlanesOfSums
    reducers: Address
    modulus: I64
    chosen: Address
    small_modulus: Divisor
    moduli_count: I32
    in_chunks: bool
    total: crt.Weights
    weights: Annotated[Sequence[crt.Weights], _MOST_PAIRS]
    addend: structs.Output
    output: structs.Output
    shape: structs.Shape


HEADER = "staged/residues.cuh"
KERNELS = (
    SPLIT := Kernel(
        *("split_residues", HEADER, "split_residues", SplitResiduesArguments, crt.BAND_THREADS),
        resident_blocks=5,
    ),
    REBUILD := Kernel(
        *("rebuild_residues", HEADER, "rebuild_residues", RebuildArguments, THREADS),
        resident_blocks=3,
    ),
)


def basis_of(problem: Product, modulus: int) -> Basis:
    depth = minimum(problem.k, crt.LONGEST_DEPTH)
    return basis_for(modulus, problem.a.dtype, problem.b.dtype, depth, 256, _LARGEST_SUM)


def _split(
    panel: Subproblem, basis: Basis, card: Card, workspace: Workspace
) -> tuple[Launch, tuple[TmaOperand, TmaOperand]]:
    prepass = crt.prepass(panel.problem.k, card, _MOST_CHUNKS)
    a, b = (
        prepass.planes(each, workspace, itemsize=1, planes=basis.planes)
        for each in (panel.a, panel.b)
    )
    reducers = [crt.reducer(p) for p in basis.moduli or [256]]
    moduli = crt.Moduli(reducers, workspace.reserve(crt.COPIES_BYTES), basis.planes)
    launch = prepass.launch(SPLIT, a, b)
    modulus = as_int64(basis.modulus % WRAPPING)
    fields = SplitResiduesArguments(moduli, modulus, 0, launch.arguments)
    return launch._replace(arguments=fields), (a, b)


def _rebuild(panel: Subproblem, basis: Basis, sums: crt.PlanesOfSums, reducers: int = 0) -> Launch:
    adding, storing = structs.Output(), panel
    if basis.modulus <= LARGEST_MODULUS:
        storing = replace(panel, problem=panel.problem.with_epilogue(Epilogue()))
        if addend := panel.addend:
            matrix, adding = addend.matrix, output_struct(panel, direct=False)
            alignment = addend.alignment(matrix.row_stride, matrix.column_stride)
            encoding = arguments.Encoding.of(matrix.encoding, alignment)
            adding = adding._replace(addend=adding.addend._replace(encoding=encoding))
    has_bytes = not (basis.moduli or panel.addend) and panel.c.dtype.itemsize == 1
    in_chunks = has_bytes and panel.c.has_aligned_rows & (panel.problem.n % CHUNK_BYTES == 0)
    numbers = tuple(crt.weight(basis.moduli, p) for p in basis.moduli)
    total, weights = crt.weights(numbers, math.prod(basis.moduli), basis.modulus)
    fields = RebuildArguments(
        sums=sums,
        reducers=reducers,
        modulus=as_int64(basis.modulus % WRAPPING),
        chosen=0,
        small_modulus=Divisor.of(basis.modulus) if basis.modulus < 2**31 else Divisor(),
        moduli_count=len(basis.moduli),
        in_chunks=in_chunks,
        total=total,
        weights=weights,
        addend=adding,
        output=output_struct(storing, storing.stores_whole_runs & (storing.c.dtype.itemsize == 8)),
        shape=shape_struct(panel, ProductKernel(REBUILD, 1, where(in_chunks, CHUNK_BYTES, RUN))),
    )
    return Launch(REBUILD, ceil_div(fields.shape.tiles, THREADS), fields)


def with_byte_sums(
    panel: Subproblem, basis: Basis, card: Card, workspace: Workspace, chosen: int = 0
) -> list[Launch]:
    """For large matrices. With `chosen`, they do nothing unless that flag is set."""

    def only_if_chosen(launch: Launch) -> Launch:
        most = _MOST_IDLE_ROUNDS * card.multiprocessors * launch.kernel.resident_blocks
        fields = launch.arguments._replace(chosen=chosen)
        return launch._replace(blocks=minimum(launch.blocks, most), arguments=fields)

    split, planes = _split(panel, basis, card, workspace)
    product, sums = residue_product.multiply(
        panel, planes, split.arguments.moduli, card, workspace, structs.Redo(), chosen
    )
    rebuild = _rebuild(panel, basis, sums)
    if chosen:
        split, rebuild = only_if_chosen(split), only_if_chosen(rebuild)
    return [split, product, rebuild]


def _int32_sums(problem: Product, address: int) -> crt.PlanesOfSums:
    pitch = round_up(problem.n, RUN) * INT32.itemsize
    return crt.PlanesOfSums(address, pitch, problem.batch_size * problem.m * pitch)


def _with_int32_sums(
    panel: Subproblem, basis: Basis, card: Card, workspace: Workspace
) -> list[Launch]:
    """For any shape and card, as the usual planner chooses the product."""
    split, (a, b) = _split(panel, basis, card, workspace)
    x, y = (
        planes.copy_of(replace(operand, matrix=operand.matrix._replace(encoding=Encoding(INT8))))
        for planes, operand in ((a, panel.a), (b, panel.b))
    )
    layers = Axis(basis.planes, (a.side.plane_size, b.side.plane_size)) if basis.moduli else None
    products, sums = staged.product_of_planes(
        panel, (x, y), layers, (UINT32, INT32), card, workspace
    )
    rebuild = _rebuild(
        panel, basis, _int32_sums(panel.problem, sums), split.arguments.moduli.copies
    )
    return [split, *products, rebuild]


def _as_they_are(panel: Subproblem, basis: Basis, card: Card, workspace: Workspace) -> list[Launch]:
    """For sums that fit int32."""
    products, sums = staged.product_of_planes(
        panel, (panel.a, panel.b), None, (UINT32, INT32), card, workspace
    )
    return [*products, _rebuild(panel, basis, _int32_sums(panel.problem, sums))]


def _fills_the_card(problem: Product, basis: Basis, card: Card) -> bool:
    side = residue_product.SQUARE_SIDE
    squares = basis.planes * tile_count(problem, ProductKernel(REBUILD, side, side))
    return residue_product.is_forced() or 2 * squares >= card.multiprocessors


def plan_modular(problem: Product, card: Card) -> LaunchPlan:
    modulus, depth = problem.epilogue.modulus, maximum(minimum(problem.k, crt.LONGEST_DEPTH), 1)
    has_bytes = problem.a.dtype.itemsize == problem.b.dtype.itemsize == 1
    if problem.k <= (_LONGEST_SUM_OF_BYTES if has_bytes else 0):
        basis, method, sum_bytes = Basis(modulus, ()), _as_they_are, INT32.itemsize
    else:
        basis, method, sum_bytes = basis_of(problem, modulus), _with_int32_sums, INT32.itemsize
        has_chance = basis.moduli and residue_product.is_worth_a_look(problem, card)
        if has_chance and _fills_the_card(problem, basis, card):
            method, sum_bytes = with_byte_sums, 1
    return staged.in_panels(
        problem,
        card,
        depth,
        staged.simple_need(basis.planes, basis.planes * sum_bytes),
        lambda panel, workspace: method(panel, basis, card, workspace),
        f"int8: {'one product of the operands' if method is _as_they_are else basis}",
    )
