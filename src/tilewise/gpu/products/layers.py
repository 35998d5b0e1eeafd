"""Two more kernels on Hopper for the commonest products, the 16-bit layers of models.

Tall tiles have 192 rows. They often fill the card in one round where tiles of 128 need stream-K.
Deferred tiles hide their epilogue in the next tile's main loop (kernels/wgmma/deferred.cuh).
"""

from collections.abc import Iterable
from dataclasses import replace

from tilewise.core.dtypes import DType
from tilewise.core.problem import Product
from tilewise.core.sizes import minimum
from tilewise.gpu.card import Card
from tilewise.gpu.products import ring, tensor
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.plain import Plain
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import AddendForm, Method, Subproblem
from tilewise.gpu.products.tensor_kernels import DEFERRED, PLAIN, TALL

_MOST_TALL_ROUNDS = 4  # With more, the last round matters too little.
_LONGEST_BARE_K = 2048  # Beyond it, bare stores are not worth hiding.

# Microseconds on an H100: to start a kernel that is not bare, and for each sum of a multiprocessor.
_GENERAL_START, _BIAS, _SMOOTH_ACTIVATION = 2.5, 2.5e-5, 8e-5


def _transposed(subproblem: Subproblem, dtype: DType, card: Card) -> tuple[bool, bool]:
    """How the main kernel gets each operand."""
    a, b = Plain(card, PLAIN[dtype].mma, dtype).in_place(subproblem)
    return bool(a and a.transposed), bool(b and b.transposed)


def tall(subproblem: Subproblem, dtype: DType, card: Card) -> Iterable[Plain]:
    problem, kernel = subproblem.problem, TALL[dtype]
    applies = (problem.m > 128) & (ring.rounds(kernel, problem, card) < _MOST_TALL_ROUNDS)
    if not applies or any(_transposed(subproblem, dtype, card)):
        return ()
    return [
        Plain(card, replace(tile, staging_bytes_per_row=LINE_BYTES), dtype)
        for tile in ring.tiles(kernel, problem, card)
    ]


def _can_defer(subproblem: Subproblem, dtype: DType) -> bool:
    problem, c, addend = subproblem.problem, subproblem.c, subproblem.addend
    epilogue = problem.epilogue
    if problem.resumed or epilogue.scaled or epilogue.reads_c or c.matrix.tabled:
        return False
    if c.dtype is not dtype or (addend and addend.dtype is not dtype):
        return False
    has_early_bias = subproblem.addend_form == AddendForm.SHARED_ROW.value
    return tensor.has_whole_chunks(c) & (addend is None or has_early_bias)


def deferred(subproblem: Subproblem, dtype: DType, card: Card) -> Iterable[Plain]:
    problem = subproblem.problem
    has_next_tiles = ring.rounds(DEFERRED[dtype, False], problem, card) > 1
    pays = not problem.epilogue.only_rounds or has_next_tiles & (problem.k <= _LONGEST_BARE_K)
    if not (pays and _can_defer(subproblem, dtype)):
        return ()
    a_transposed, b_transposed = _transposed(subproblem, dtype, card)
    if a_transposed:
        return ()
    return [
        Plain(card, replace(tile, staging_bytes_per_row=LINE_BYTES // 2), dtype)
        for tile in ring.tiles(DEFERRED[dtype, b_transposed], problem, card)
    ]


def deferring_tile(method: Method) -> RingTile | None:
    tile = method.tile if isinstance(method, Plain) else None
    return tile if isinstance(tile, RingTile) and tile.ring in DEFERRED.values() else None


def epilogue_time(method: Method, problem: Product, card: Card) -> float:
    """What a bias and an activation add to the time of a bare product, which is all that a table
    of timings knows."""
    epilogue = problem.epilogue
    each = _BIAS + _SMOOTH_ACTIVATION * (epilogue.activation not in (None, "relu"))
    sums = problem.batch_size * problem.m * problem.n / card.multiprocessors
    if tile := deferring_tile(method):
        return each * minimum(sums, tile.height * tile.width)
    return _GENERAL_START + each * sums
