"""Plans for products modulo q: an int8 product for each modulus of core/residues.py."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from tilewise.core.dtypes import INT8, INT32, UINT32
from tilewise.core.problem import Axis, Epilogue, Product
from tilewise.core.residues import Basis, as_int64, basis_for
from tilewise.core.sizes import ceil_div, maximum, minimum
from tilewise.core.view import Encoding
from tilewise.gpu import arguments
from tilewise.gpu.arguments import I32, I64, Address, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import staged, structs
from tilewise.gpu.products.kernels import PREPASS_TILE, RUN, THREADS, ProductKernel
from tilewise.gpu.products.operands import Prepass
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Subproblem, output_struct, shape_struct

_MOST_MODULI = 19  # For a modulus of 2⁶³ and the longest depth.
_LONGEST_DEPTH = 2**16
_LARGEST_SUM = 2**30


class Splitter(NamedTuple):
    p: Divisor
    limb_residues: Annotated[Sequence[Annotated[Sequence[I32], 4]], 2]
    offset: I32


class SplitResiduesArguments(NamedTuple):
    modulus: I64
    moduli_count: I32
    moduli: Annotated[Sequence[Splitter], _MOST_MODULI]
    prepass: structs.PrepassArguments


class Rebuilder(NamedTuple):
    weight: I64
    p: I32
    reciprocal: I32
    turn: I32
    share: I32


class RebuildArguments(NamedTuple):
    sums: Address
    modulus: I64
    moduli_count: I32
    total: Rebuilder
    moduli: Annotated[Sequence[Rebuilder], _MOST_MODULI]
    addend: structs.Output
    output: structs.Output
    shape: structs.Shape


_HEADER = "staged/residues.cuh"
KERNELS = (
    SPLIT := Kernel(
        *("split_residues", _HEADER, "split_residues", SplitResiduesArguments, THREADS),
        resident_blocks=2,
        shared_memory=PREPASS_TILE * (PREPASS_TILE + 1) * 8,
    ),
    REBUILD := Kernel(
        *("rebuild_residues", _HEADER, "rebuild_residues", RebuildArguments, THREADS),
        resident_blocks=4,
    ),
)


def _splitter(basis: Basis, p: int) -> Splitter:
    limbs = [[(factor << 16 * limb) % p for limb in range(4)] for factor in (basis.inverse(p), 1)]
    return Splitter(Divisor.of(p), limbs, (p << 15) + p // 2)


def _rebuilder(basis: Basis, weight: int, p: int) -> Rebuilder:
    return Rebuilder(weight, p, 2**32 // p, round(2**20 / p), round(2**16 * weight / basis.modulus))


def _rebuild(panel: Subproblem, basis: Basis, sums: int) -> Launch:
    adding = output_struct(panel, direct=False)
    if addend := panel.addend:
        matrix = addend.matrix
        alignment = addend.alignment(matrix.row_stride, matrix.column_stride)
        encoding = arguments.Encoding.of(matrix.encoding, alignment)
        adding = adding._replace(addend=adding.addend._replace(encoding=encoding))
    storing = replace(panel, problem=panel.problem.with_epilogue(Epilogue()))
    fields = RebuildArguments(
        sums=sums,
        modulus=as_int64(basis.modulus),
        moduli_count=len(basis.moduli),
        total=_rebuilder(basis, basis.total_weight, 256),
        moduli=[_rebuilder(basis, basis.weight(p), p) for p in basis.moduli],
        addend=adding,
        output=output_struct(storing, (storing.c.dtype.itemsize == 8) & storing.c.has_aligned_rows),
        shape=shape_struct(panel, ProductKernel(REBUILD, 1, RUN)),
    )
    return Launch(REBUILD, ceil_div(fields.shape.tiles, THREADS), fields)


def _launches(panel: Subproblem, basis: Basis, card: Card, workspace: Workspace) -> list[Launch]:
    operands = [panel.a, panel.b]
    prepass = Prepass.over(operands, maximum(panel.problem.k, 1), card)
    a, b = (prepass.planes(each, workspace, itemsize=1, planes=basis.planes) for each in operands)
    split = prepass.launch(SPLIT, a, b)
    splitters = [_splitter(basis, p) for p in basis.moduli]
    fields = SplitResiduesArguments(
        as_int64(basis.modulus), len(splitters), splitters, split.arguments
    )
    x, y = (
        planes.copy_of(replace(operand, matrix=operand.matrix._replace(encoding=Encoding(INT8))))
        for planes, operand in zip((a, b), operands, strict=True)
    )
    layers = Axis(basis.planes, (a.side.plane_size, b.side.plane_size)) if splitters else None
    products, sums = staged.product_of_planes(
        panel, (x, y), layers, (UINT32, INT32), card, workspace
    )
    splitting = [split._replace(arguments=fields)] if panel.problem.k else []
    return [*splitting, *products, _rebuild(panel, basis, sums)]


def plan_modular(problem: Product, card: Card) -> LaunchPlan:
    depth = maximum(minimum(problem.k, _LONGEST_DEPTH), 1)
    types = problem.a.dtype, problem.b.dtype
    basis = basis_for(problem.epilogue.modulus, *types, depth, 256, _LARGEST_SUM)
    return staged.in_panels(
        problem,
        card,
        depth,
        (basis.planes, basis.planes * INT32.itemsize),
        lambda panel, workspace: _launches(panel, basis, card, workspace),
        f"int8: {basis}",
    )
