"""The ways to compute a product that keep its promises, each with a predicted time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tilewise.caching import forget_plans
from tilewise.dtypes import UINT64, Kind
from tilewise.gpu.card import Card
from tilewise.gpu.products import kernels, split
from tilewise.gpu.products.integers import Bytes
from tilewise.gpu.products.panels import slab_room
from tilewise.gpu.products.piece import Method, Piece
from tilewise.gpu.products.plain import Plain, plain_type
from tilewise.gpu.products.portable import Thin, Tiled, thin_methods, tiny_methods
from tilewise.gpu.products.slabs import slab_times
from tilewise.ops.problem import Product

_MOST_THIN_VECTORS = 1024
_LONGEST_THIN_K = 2**30  # That kernel counts terms in 32 bits.
_LONGEST_PLAIN_LOOP = 1023  # From here on, float32 promises a smaller error than such a loop has.


class Option(NamedTuple):
    time: float
    method: Method
    piece: Piece
    slab: int  # The length of k, or of each slab of it.

    @property
    def on_tensor_cores(self) -> bool:
        return isinstance(self.method, Bytes | Plain | split.Split)


def is_careful(problem: Product) -> bool:
    """A matrix times a vector has an error that does not grow with k. 16 bits would not show it."""
    wide = problem.accumulator.kind >= Kind.FLOAT and problem.c.dtype.itemsize > 2
    return wide and 1 in (problem.m, problem.n) and problem.precision != "reproducible"


def why_no_tensor_cores(problem: Product, card: Card) -> str | None:
    if problem.k == 0:
        return "there is nothing to multiply"
    if problem.precision == "reproducible":
        return "'reproducible' follows the reference loop"
    if is_careful(problem):
        return "a matrix times a vector is added up with compensation"
    if card.tier == "portable":
        return "the portable tier has no tensor-core kernels"
    splits = problem.accumulator.kind >= Kind.FLOAT and plain_type(problem) is None
    if splits and problem.precision == "full" and problem.k < split.SHORTEST_K:
        return f"below k = {split.SHORTEST_K} the error bound has no room for splitting"
    return None


def _tensor_methods(piece: Piece, card: Card) -> list[Method]:
    problem = piece.problem
    if why_no_tensor_cores(problem, card):
        return []
    if problem.accumulator.kind <= Kind.INTEGER:
        tiles = kernels.BYTES[piece.sum_type][card.tier]
        return [
            Bytes(card, tile, piece.sum_type is UINT64, problem.c.dtype.itemsize) for tile in tiles
        ]
    if dtype := plain_type(problem):
        return [Plain(card, tile, dtype) for tile in kernels.PLAIN[dtype][card.tier]]
    with_low = problem.precision == "full"
    tiles = kernels.SPLIT[problem.accumulator, with_low][card.tier]
    return [split.Split(card, tile, with_low) for tile in tiles]


def _methods(piece: Piece, card: Card) -> Iterator[tuple[Method, Piece]]:
    problem = piece.problem
    reproducible, careful = problem.precision == "reproducible", is_careful(problem)
    if reproducible and problem.earlier:
        yield Tiled(kernels.SMALL_TILED[piece.sum_type]), piece  # It alone starts from given sums.
        return
    # The reference loop's complex step is not symmetric in a and b.
    symmetric = not (reproducible and problem.accumulator.kind is Kind.COMPLEX)
    turns = [piece, piece.transposed()] if symmetric else [piece]
    for turn in turns:
        yield from ((method, turn) for method in tiny_methods(turn, careful))
        if not reproducible and turn.problem.m <= (1 if careful else _MOST_THIN_VECTORS):
            yield from ((method, turn) for method in thin_methods(turn))
    if careful:
        return

    # These kernels store along rows, so a column-major result is computed as its transpose.
    turn = piece if piece.c.rows_are_denser or problem.n == 1 else turns[-1]
    tensor_methods = _tensor_methods(piece, card)
    yield from ((method, turn) for method in tensor_methods)
    yield Tiled(kernels.SMALL_TILED[piece.sum_type]), turn
    if not tensor_methods or problem.k <= _LONGEST_PLAIN_LOOP:
        yield Tiled(kernels.LARGE_TILED[piece.sum_type]), turn


def options(whole: Piece, card: Card) -> list[Option]:
    room = slab_room(whole)
    found = [
        Option(time, method, piece, slab)
        for method, piece in _methods(whole, card)
        for time, slab in slab_times(piece, method.cost(piece), card, room)
    ]
    return [o for o in found if o.slab <= _LONGEST_THIN_K or not isinstance(o.method, Thin)]


_steering: list[Callable[[list[Option]], Option]] = []


def fastest(found: list[Option]) -> Option:
    return _steering[-1](found) if _steering else min(found, key=lambda option: option.time)


@contextmanager
def steered(choose: Callable[[list[Option]], Option]) -> Iterator[None]:
    """Choose in another way, in the whole process, so that checks can reach every kernel."""
    _steering.append(choose)
    forget_plans()
    try:
        yield
    finally:
        _steering.pop()
        forget_plans()
