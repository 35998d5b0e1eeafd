"""Grouped products: the methods whose kernels take them, and the launch that lists the bands.

A band is the part of a group that one row, or one column, of tiles takes. Only the card knows the
groups, so a plan has room for as many bands as they could make (kernels/product/bands.cuh).
"""

from collections.abc import Iterable

from tilewise.core.dtypes import BFLOAT16, COMPLEX128, FLOAT16, FLOAT64, INT64
from tilewise.core.problem import Cut, Product, Role
from tilewise.core.sizes import ceil_div, minimum
from tilewise.gpu.arguments import Workspace, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs, tensor_kernels
from tilewise.gpu.products.fragments import Fragments, fragment_methods
from tilewise.gpu.products.plain import Plain, on_ring, plain_type
from tilewise.gpu.products.portable import Tiled
from tilewise.gpu.products.subproblem import (
    BAND_BYTES,
    BANDS,
    Subproblem,
    Tile,
    band_count,
    band_length,
)

_HALVES, _DOUBLES = (FLOAT16, BFLOAT16), (FLOAT64, COMPLEX128)
_SHORTEST_BAND = 8  # Of a product with more than one row.

FIND_BANDS = Kernel(
    "find_bands", "product/bands.cuh", "find_bands", structs.BandArguments, kernels.THREADS
)


def halves_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Plain]:
    problem = subproblem.problem
    dtype = plain_type(problem)
    if dtype not in _HALVES:
        return ()
    engines = tensor_kernels.PLAIN[dtype]
    if card.tier != "wgmma" or not engines.ring:
        return [Plain(card, engines.mma, dtype)]
    methods = on_ring(subproblem, card, engines.ring, dtype)
    # Two bands of a group drift apart, and then memory delivers its matrix twice.
    rows, highest = problem.m // problem.batch_size, engines.ring.heights[0]
    if (rows > highest) & (rows <= highest * 9 // 4):
        return [each for each in methods if each.tile.rows > highest] or methods
    return methods


def doubles_on_mma(subproblem: Subproblem, card: Card) -> Iterable[Plain]:
    dtype = plain_type(subproblem.problem)
    return [Plain(card, tensor_kernels.PLAIN[dtype].mma, dtype)] if dtype in _DOUBLES else ()


def fragments_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Fragments]:
    methods = fragment_methods(subproblem, subproblem.a.dtype, card)
    return [method for method in methods if method.tile.kernel.grouped]


def tiled_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Tiled]:
    tiles = kernels.SMALL_TILED[subproblem.sum_type], kernels.LARGE_TILED[subproblem.sum_type]
    return [Tiled(tile) for tile in tiles if tile.kernel.grouped]


def reserve_bands(problem: Product, workspace: Workspace) -> None:
    """First of all, for tiles of any size."""
    assert workspace.size == 0
    workspace.reserve((1 + problem.batch_size + ceil_div(problem.m, _SHORTEST_BAND)) * BAND_BYTES)


def first_launch(subproblem: Subproblem, tile: Tile, card: Card) -> Launch:
    problem, groups = subproblem.problem, subproblem.problem.groups
    assert groups
    c = subproblem.c.transposed() if groups.cut is Cut.COLUMNS else subproblem.c
    cuts_k = groups.cut is Cut.K
    arguments = structs.BandArguments(
        ends=pointer(Role.ENDS),
        ends_stride=groups.stride,
        has_wide_ends=groups.dtype is INT64,
        groups=problem.batch_size,
        size=problem.k if cuts_k else c.rows,
        length=band_length(problem, tile),
        most=band_count(problem, tile),
        bands=BANDS,
        result=c.address,
        row_stride=c.matrix.row_stride,
        column_stride=c.matrix.column_stride,
        columns=c.columns,
        itemsize=c.dtype.itemsize,
    )
    clearing = 0 if cuts_k else minimum(c.rows, card.multiprocessors)
    return Launch(FIND_BANDS, 1 + clearing, arguments)
