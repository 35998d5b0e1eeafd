"""The ways to compute a product that keep its promises, and the fastest of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tilewise.core.caching import forget_plans
from tilewise.core.dtypes import FLOAT32, UINT64, DType, Kind
from tilewise.core.problem import Cut, Product
from tilewise.core.sizes import index_of_least, minimum, subroutine, where
from tilewise.gpu.card import Card
from tilewise.gpu.products import groups, kernels, ring, split, split_k, tensor_kernels
from tilewise.gpu.products.coded import CodedThin, Scaled, coded_thin, scaled
from tilewise.gpu.products.coding import has_codes, is_coded
from tilewise.gpu.products.cutting import LONGEST_TENSOR_K
from tilewise.gpu.products.fragments import Fragments, fragment_methods
from tilewise.gpu.products.integers import Bytes
from tilewise.gpu.products.plain import Plain, on_ring, plain_type
from tilewise.gpu.products.portable import (
    Thin,
    Tiled,
    float64_slows_tiny,
    thin_methods,
    tiny_methods,
)
from tilewise.gpu.products.stacks import stack_methods
from tilewise.gpu.products.subproblem import Method, Subproblem, Tile
from tilewise.gpu.products.tensor import AnyTile, finishes_in_registers
from tilewise.gpu.products.tensor_kernels import Engines
from tilewise.gpu.products.thread_fed import ThreadFed, has_aligned_lines

_MOST_THIN_VECTORS = 1024
_SHORTEST_THIN_K = 32  # For more vectors than one pass takes, as its stores are slow.
_MOST_TURNED_ROWS, _MOST_TURNED_PIECE_ROWS = 4096, 512
_FEWEST_ROWS_FOR_COPIES, _SHORTEST_COPIED_K = 512, 32
_MOST_TALL_ROUNDS = 4  # With more, the last round matters too little.
_LONGEST_THIN_K = 2**30  # That kernel counts terms in 32 bits.
_LONGEST_PLAIN_LOOP = 1023  # From here on, float32 promises a smaller error than such a loop has.

Family = Callable[[Subproblem, Card], Iterable[Method]]
"""Gives the methods of one kind that may take a product."""

Way = tuple[Family, Subproblem]


class Option(NamedTuple):
    time: float
    method: Method
    subproblem: Subproblem  # The whole product, or its transpose.
    part_k: int  # The length of k; in split-K that of each part; or split_k.STREAMED.

    @property
    def is_streamed(self) -> bool:
        return self.part_k == split_k.STREAMED and self.subproblem.problem.k > 0

    @property
    def on_tensor_cores(self) -> bool:
        return isinstance(self.method, Bytes | Plain | split.Split | ThreadFed | Fragments | Scaled)

    @property
    def tile(self) -> Tile:
        """Every method that takes groups has one."""
        assert isinstance(self.method, Plain | ThreadFed | Fragments | Tiled | Scaled | CodedThin)
        return self.method.tile


def is_careful(problem: Product) -> bool:
    """A matrix times a vector has an error that does not grow with k. 16 bits would not show it."""
    wide = problem.accumulator.kind >= Kind.FLOAT and problem.c.dtype.itemsize > 2
    promises_bits = problem.precision in ("reproducible", "invariant")
    return wide and not (promises_bits or problem.groups) and 1 in (problem.m, problem.n)


def _obstacle(problem: Product, card: Card) -> str | None:
    """To every method on tensor cores."""
    if problem.k == 0:
        return "there is nothing to multiply"
    if problem.precision == "reproducible":
        return "'reproducible' follows the reference loop"
    if is_careful(problem):
        return "a matrix times a vector is added up with compensation"
    if card.tier == "portable":
        return "the portable tier has no tensor-core kernels"
    if problem.groups and problem.groups.cut is not Cut.K and problem.k > LONGEST_TENSOR_K:
        return "groups are not cut into subproblems, and these rows are too long to count"
    return None


def why_no_tensor_cores(problem: Product, card: Card) -> str | None:
    """Of the methods that have a pre-pass, and so take any operands."""
    if obstacle := _obstacle(problem, card):
        return obstacle
    splits = problem.accumulator.kind >= Kind.FLOAT and plain_type(problem) is None
    if splits and problem.precision == "full" and problem.k < split.SHORTEST_K:
        return f"below k = {split.SHORTEST_K} the error bound has no room for splitting"
    return None


def tiny(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    if float64_slows_tiny(subproblem, card):
        return ()
    return tiny_methods(subproblem, is_careful(subproblem.problem))


def thin(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    problem = subproblem.problem
    most = where(problem.k < _SHORTEST_THIN_K, kernels.RUN, _MOST_THIN_VECTORS)
    most = 1 if is_careful(problem) else most
    fits = problem.precision != "reproducible" and problem.m <= most
    return thin_methods(subproblem, card) if fits else ()


def _tiles(engines: Engines, problem: Product, card: Card) -> Iterable[AnyTile]:
    on_hopper = card.tier == "wgmma"
    return ring.tiles(engines.ring, problem, card) if on_hopper and engines.ring else [engines.mma]


def type_read_in_place(subproblem: Subproblem, card: Card) -> DType | None:
    """That of both operands, if the kernels with no pre-pass can take them to the tensor cores."""
    problem, a, b = subproblem.problem, subproblem.a, subproblem.b
    dtype = a.dtype
    if _obstacle(problem, card) or b.dtype is not dtype or dtype not in tensor_kernels.BY_THREADS:
        return None
    if problem.accumulator is not FLOAT32:
        return None
    readable = a.holds(dtype) & b.holds(dtype) & a.has_dense_lines & b.has_dense_lines
    return dtype if readable else None


def thread_fed(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    dtype = type_read_in_place(subproblem, card)
    if dtype is None or card.tier != "wgmma":
        return ()
    problem = subproblem.problem
    may_copy = dtype is FLOAT32 and not (problem.a.tabled or problem.b.tabled)
    is_reused = minimum(problem.m, problem.n) >= _FEWEST_ROWS_FOR_COPIES
    copying = (
        may_copy
        and is_reused & (problem.k >= _SHORTEST_COPIED_K)
        and not has_aligned_lines(subproblem)
    )
    return [
        ThreadFed(card, tile, dtype, copies)
        for copies in ((False, True) if copying else (False,))
        for kernel in tensor_kernels.BY_THREADS[dtype]
        for tile in ring.tiles(kernel, problem, card)
    ]


def turned_in_pieces(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    """The rows of `a` are the cheaper ones to cut, so a product of few rows may run best turned."""
    pays = subproblem.a.dtype is FLOAT32 and subproblem.problem.n <= _MOST_TURNED_PIECE_ROWS
    return thread_fed(subproblem, card) if pays and finishes_in_registers(subproblem) else ()


def fragments(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    dtype = type_read_in_place(subproblem, card)
    if dtype is None:
        return ()
    return fragment_methods(subproblem, dtype, card)


def turned_on_tensor_cores(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    """Widths come in finer steps than heights, so a product of few rows may run best turned.

    Not if the warps must finish it through memory: their lanes would touch lines far apart.
    """
    problem = subproblem.problem
    dtype = plain_type(problem)
    if dtype is None or card.tier != "wgmma" or _obstacle(problem, card):
        return ()
    kernel = tensor_kernels.PLAIN[dtype].ring
    if kernel is None or problem.n > _MOST_TURNED_ROWS or not finishes_in_registers(subproblem):
        return ()
    return on_ring(subproblem, card, kernel, dtype)


def tall(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    """Tiles of 192 rows often fill the card in one round, where those of 128 need stream-K."""
    problem, dtype = subproblem.problem, plain_type(subproblem.problem)
    if dtype not in tensor_kernels.TALL or card.tier != "wgmma" or _obstacle(problem, card):
        return ()
    kernel = tensor_kernels.TALL[dtype]
    pays = (problem.m > 128) & (ring.rounds(kernel, problem, card) < _MOST_TALL_ROUNDS)
    if not pays or Plain(card, tensor_kernels.PLAIN[dtype].mma, dtype).reads_across_k(subproblem):
        return ()  # It would have to copy what the other kernels read in place.
    return on_ring(subproblem, card, kernel, dtype)


def on_tensor_cores(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    problem, sums = subproblem.problem, subproblem.sum_type
    if why_no_tensor_cores(problem, card):
        return ()
    if problem.accumulator.kind <= Kind.INTEGER:
        tiles = _tiles(tensor_kernels.BYTES[sums], problem, card)
        return [Bytes(card, tile, sums is UINT64, problem.c.dtype.itemsize) for tile in tiles]
    if dtype := plain_type(problem):
        engines = tensor_kernels.PLAIN[dtype]
        if card.tier == "wgmma" and engines.ring:
            return on_ring(subproblem, card, engines.ring, dtype)
        return [Plain(card, engines.mma, dtype)]
    with_low = problem.precision == "full"
    tiles = _tiles(tensor_kernels.SPLIT[problem.accumulator, with_low], problem, card)
    return [split.Split(card, tile, with_low) for tile in tiles]


def tiled(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    problem, sums = subproblem.problem, subproblem.sum_type
    yield Tiled(kernels.SMALL_TILED[sums])
    if _starts_from_given_sums(problem):
        return
    if why_no_tensor_cores(problem, card) or problem.k <= _LONGEST_PLAIN_LOOP:
        yield Tiled(kernels.LARGE_TILED[sums])


def _starts_from_given_sums(problem: Product) -> bool:
    """Only the small tiles can."""
    return problem.precision == "reproducible" and problem.resumed is not None


def pieces_alone(subproblem: Subproblem, card: Card) -> Iterable[Method]:
    """Two float32 operands of any layout, with sums that never depend on their neighbours."""
    problem = subproblem.problem
    if card.tier != "wgmma" or {problem.a.dtype, problem.b.dtype, problem.accumulator} != {FLOAT32}:
        return ()
    copies = type_read_in_place(subproblem, card) is None
    return [
        ThreadFed(card, tile, FLOAT32, copies)
        for kernel in tensor_kernels.PIECES_ALONE
        for tile in ring.tiles(kernel, problem, card)
    ]


def coded_ways(whole: Subproblem, card: Card) -> list[Way]:
    """None if no kernel reads these codes as they are."""
    problem, turns = whole.problem, [whole, whole.transposed()]
    if problem.precision == "invariant" and is_coded(problem.a):
        turns.pop()  # Or the scales would apply in another order.
    found: list[Way] = [(family, turn) for turn in turns for family in (scaled, coded_thin)]
    return [(family, turn) for family, turn in found if any(family(turn, card))]


def _invariant_ways(whole: Subproblem, card: Card) -> list[Way]:
    """All give each sum the same instructions in the same order. The types alone decide which."""
    dtype = plain_type(whole.problem)
    if dtype is None:
        return [(pieces_alone, whole)] if any(pieces_alone(whole, card)) else []
    if dtype.itemsize > 2:
        return [(groups.doubles_on_mma, whole)]
    return [
        (on_tensor_cores, whole),
        (thread_fed, whole),
        (turned_on_tensor_cores, whole.transposed()),
        (tall, whole),
        (tall, whole.transposed()),
    ]


def with_invariance_settled(whole: Subproblem, card: Card) -> Subproblem:
    """Where no method on tensor cores is invariant, the reference loop is."""
    problem = whole.problem
    if problem.precision != "invariant" or has_codes(problem):
        return whole
    cuts_k = problem.groups and problem.groups.cut is Cut.K
    if not (cuts_k or _obstacle(problem, card)) and _invariant_ways(whole, card):
        return whole
    return replace(whole, problem=problem._replace(precision="reproducible"))


def _grouped_ways(whole: Subproblem, card: Card) -> list[Way]:
    problem = whole.problem
    assert problem.groups
    families: list[Family] = [groups.tiled_in_bands]
    if problem.groups.cut is Cut.K:
        families += [groups.fragments_in_bands] * bool(type_read_in_place(whole, card))
    elif _obstacle(problem, card) is None:
        families += groups.halves_in_bands, groups.doubles_on_mma, pieces_alone
        families = families[problem.precision == "invariant" :]
    return [(family, whole) for family in families]


def ways(whole: Subproblem, card: Card) -> list[Way]:
    problem = whole.problem
    if has_codes(problem):
        return coded_ways(whole, card)
    if problem.groups:
        return _grouped_ways(whole, card)
    if problem.precision == "invariant":
        return _invariant_ways(whole, card)
    if _starts_from_given_sums(problem):
        return [(tiled, whole)]
    # The reference loop's complex step is not symmetric in a and b.
    ordered = problem.precision == "reproducible" and problem.accumulator.kind is Kind.COMPLEX
    turns = [whole] if ordered else [whole, whole.transposed()]
    found: list[Way] = [(family, turn) for turn in turns for family in (tiny, thin)]
    if is_careful(problem):
        return found
    # These kernels store along rows, so a column-major result is computed as its transpose.
    by_rows = whole.c.rows_are_denser | (problem.n == 1)
    turn, other = (whole, turns[-1]) if by_rows else (turns[-1], whole)
    found += (
        (family, turn) for family in (on_tensor_cores, thread_fed, fragments, stack_methods, tiled)
    )
    if plain_type(problem) in tensor_kernels.TALL:
        found += (tall, turn), (tall, other)
    return [*found, (turned_on_tensor_cores, other), (turned_in_pieces, other)]


def _limits(subproblem: Subproblem, method: Method, card: Card) -> split_k.Limits:
    limits = split_k.Limits.of(subproblem, card)
    return limits._replace(longest=_LONGEST_THIN_K) if isinstance(method, Thin) else limits


@subroutine
def _fastest_of(family: Family, problem: Product, card: Card) -> tuple[float, int, int]:
    """The time, the method's position in its family, and the length of each part of k."""
    subproblem = Subproblem.whole(problem)
    found = [
        split_k.quickest(method.cost(subproblem).on(card), _limits(subproblem, method, card))
        for method in family(subproblem, card)
    ]
    time, position, part_k = math.inf, 0, 0
    for at, (own_time, own_part_k) in enumerate(found):
        position = where(own_time < time, at, position)
        part_k, time = where(own_time < time, own_part_k, part_k), minimum(time, own_time)
    return time, position, part_k


def options(ways: list[Way], card: Card) -> list[Option]:
    """All of them, each with its predicted time."""
    found: list[Option] = []
    for family, subproblem in ways:
        for method in dict.fromkeys(family(subproblem, card)):
            times = split_k.times(
                method.cost(subproblem).on(card), _limits(subproblem, method, card)
            )
            distinct = {part_k: time for time, part_k in times if time < math.inf}
            found += (Option(time, method, subproblem, k) for k, time in distinct.items())
    return found


def _method_at(methods: list[Method], position: int) -> Method:
    """As `methods[position]`, but plain tiles that differ only in width share a tape."""
    plain = [each.tile for each in methods if isinstance(each, Plain)]
    tiles = [tile for tile in plain if isinstance(tile, ring.RingTile)]
    if len(tiles) < len(methods):
        return methods[position]
    kinds = [(tile.height, tile.shared) for tile in tiles]
    first = width = 0
    for at, tile in enumerate(tiles):
        first = where(position == at, kinds.index(kinds[at]), first)
        width = where(position == at, tile.width, width)
    method = methods[first]
    assert isinstance(method, Plain)
    return replace(method, tile=replace(tiles[first], width=width))


def fastest(ways: list[Way], card: Card) -> Option:
    if _steering:
        return _steering[-1](options(ways, card))
    found = [_fastest_of(family, subproblem.problem, card) for family, subproblem in ways]
    best = index_of_least([time for time, _, _ in found])
    (family, subproblem), (time, position, part_k) = ways[best], found[best]
    return Option(time, _method_at(list(family(subproblem, card)), position), subproblem, part_k)


def choose(whole: Subproblem, card: Card) -> Option:
    return fastest(ways(whole, card), card)


_steering: list[Callable[[list[Option]], Option]] = []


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
