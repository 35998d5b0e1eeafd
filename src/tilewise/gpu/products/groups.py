"""Grouped products: the kernels that are compiled for them, and the launch that lists the bands.

A band is the part of a group that one row, or one column, of tiles takes. Only the card knows the
groups, so a plan has room for as many bands as they could make (kernels/product/bands.cuh).
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tilewise.core.dtypes import BFLOAT16, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, INT64
from tilewise.core.problem import Cut, Product, Role
from tilewise.core.sizes import ceil_div, minimum
from tilewise.gpu.arguments import Workspace, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, ring, structs, tensor_kernels
from tilewise.gpu.products.fragments import Fragments, fragment_methods
from tilewise.gpu.products.plain import Plain, plain_type
from tilewise.gpu.products.portable import Tiled
from tilewise.gpu.products.subproblem import (
    BAND_BYTES,
    BANDS,
    Subproblem,
    Tile,
    band_count,
    band_length,
)
from tilewise.gpu.products.tensor_kernels import RANGE_OF_WIDTHS, WIDTH_STEP

_HALVES, _DOUBLES = (FLOAT16, BFLOAT16), (FLOAT64, COMPLEX128)
_SHORTEST_BAND = 8  # Of a product with more than one row.

FIND_BANDS = Kernel(
    "find_bands", "product/bands.cuh", "find_bands", structs.BandArguments, kernels.THREADS
)


def _originals() -> Iterator[Kernel]:
    for dtype in _HALVES:
        engines = tensor_kernels.PLAIN[dtype]
        assert engines.ring
        yield from (engines.ring.kernel(256, False, turned) for turned in (False, True))
        yield from (engines.mma.kernel, tensor_kernels.FRAGMENTS[dtype][0].kernel)
    yield from (tensor_kernels.PLAIN[dtype].mma.kernel for dtype in _DOUBLES)
    yield from (tile.kernel for tile in kernels.SMALL_TILED.values())
    yield kernels.LARGE_TILED[FLOAT32].kernel


TWINS = {each: replace(each, name=f"{each.name}_grouped", grouped=True) for each in _originals()}


def halves_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Plain]:
    """Only the kernels for wide tiles have twins."""
    problem = subproblem.problem
    dtype = plain_type(problem)
    if dtype not in _HALVES:
        return ()
    engines = tensor_kernels.PLAIN[dtype]
    if card.tier != "wgmma" or not engines.ring:
        return [Plain(card, engines.mma, dtype)]
    wide = replace(engines.ring, narrowest=RANGE_OF_WIDTHS + WIDTH_STEP)
    tiles = list(ring.tiles(wide, problem, card))
    # Two bands of a group drift apart, and then memory delivers its matrix twice.
    rows, highest = problem.m // problem.batch_size, wide.heights[0]
    if (rows > highest) & (rows <= highest * 9 // 4):
        tiles = [tile for tile in tiles if tile.rows > highest] or tiles
    return [Plain(card, tile, dtype) for tile in tiles]


def doubles_on_mma(subproblem: Subproblem, card: Card) -> Iterable[Plain]:
    dtype = plain_type(subproblem.problem)
    return [Plain(card, tensor_kernels.PLAIN[dtype].mma, dtype)] if dtype in _DOUBLES else ()


def fragments_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Fragments]:
    methods = fragment_methods(subproblem, subproblem.a.dtype, card)
    return [method for method in methods if method.tile.kernel in TWINS]


def tiled_in_bands(subproblem: Subproblem, card: Card) -> Iterable[Tiled]:
    tiles = kernels.SMALL_TILED[subproblem.sum_type], kernels.LARGE_TILED[subproblem.sum_type]
    return [Tiled(tile) for tile in tiles if tile.kernel in TWINS]


def with_twins(launches: list[Launch]) -> list[Launch]:
    """The last launch is the product itself. Any before it copy whole operands."""
    *before, main = launches
    if main.kernel.grouped:
        return launches
    twin = next(twin for original, twin in TWINS.items() if original.name == main.kernel.name)
    return [*before, main._replace(kernel=replace(twin, shared_memory=main.kernel.shared_memory))]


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
