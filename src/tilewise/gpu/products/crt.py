"""The constants of kernels/staged/crt.cuh, which turns integers into residues and back.

A complex number takes two planes for each modulus p, which must have a square root r of −1. They
hold re + r·im and re − r·im. As r behaves like i, their two products hold the same of the result.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import Annotated, NamedTuple

from tilewise.core.sizes import ceil_div, maximum
from tilewise.gpu.arguments import F32, I32, I64, U32, Address
from tilewise.gpu.card import Card
from tilewise.gpu.products.kernels import PREPASS_TILE
from tilewise.gpu.products.operands import Prepass

MOST_PLANES = 30
BAND_ROWS, BAND_THREADS = 16, 128
LONGEST_DEPTH = 2**16
"""Keeps a sum of products of residues within 2³⁰."""

_REDUCER_BYTES = 32
COPIES_BYTES = MOST_PLANES * _REDUCER_BYTES
_TILES_IN_A_STEP, _FEWEST_STEPS = 2, 2
_BITS_OF_2_TO_THE_23 = 0x4B000000
_LIMB = 1 << 16


class Reducer(NamedTuple):
    weights: Annotated[Sequence[U32], 4]
    offset: U32
    sum_offset: U32
    reciprocal: F32
    minus_p: I32


class Moduli(NamedTuple):
    reducers: Annotated[Sequence[Reducer], MOST_PLANES]
    copies: Address
    planes: I64


class PlanesOfSums(NamedTuple):
    data: Address
    pitch: I64
    plane_size: I64


class Weights(NamedTuple):
    limbs: Annotated[Sequence[U32], 8] = ()


def prepass(k: int, card: Card, most_chunks: int) -> Prepass:
    """Its chunks depend on k alone, so a row is treated alike in any panel."""
    steps = ceil_div(k, _TILES_IN_A_STEP * PREPASS_TILE * most_chunks)
    return Prepass(card, k, maximum(steps, _FEWEST_STEPS) * _TILES_IN_A_STEP, BAND_ROWS)


def root_of_minus_one(p: int) -> int:
    return next(r for r in range(p) if (r * r + 1) % p == 0)


@cache
def reducer(p: int, root: int = 0) -> Reducer:
    """For re + root·im."""
    weights = bytes((factor << 8 * i) % p for factor in (1, root) for i in range(8))
    return Reducer(
        weights=[int.from_bytes(weights[i : i + 4], "little") for i in range(0, 16, 4)],
        offset=_BITS_OF_2_TO_THE_23 + (-(2**23) - 2**63 * (1 + root)) % p,
        sum_offset=_BITS_OF_2_TO_THE_23 + (-(2**23) - 2**31) % p,
        reciprocal=1 / p,
        minus_p=-p,
    )


def weight(moduli: Sequence[int], p: int, residue: int = 1) -> int:
    """The number that has this residue modulo p, and 0 modulo the others."""
    others = math.prod(moduli) // p
    return others * (residue * pow(others, -1, p) % p)


def _share(part: int, whole: int) -> int:
    return min((2 * _LIMB * part + whole) // (2 * whole), _LIMB - 1)


def _limbs(number: int, total: int, modulus: int) -> list[int]:
    turns = _share(number, total)
    if not modulus:
        return [turns, *((number >> 16 * i) % _LIMB for i in range(7))]
    rest = number % modulus
    return [turns, *((rest >> 16 * i) % _LIMB for i in range(4)), _share(rest, modulus)]


@cache
def weights(
    numbers: tuple[int, ...], total: int, modulus: int = 0
) -> tuple[Weights, list[Weights]]:
    """Those of `total`, the product of the moduli; and of the planes, in pairs.

    With a `modulus` they are reduced by it, and end with their share of it.
    """
    limbs = [_limbs(number, total, modulus) for number in numbers]
    pairs = zip_longest(limbs[::2], limbs[1::2], fillvalue=_limbs(0, total, modulus))
    joined = [Weights([x + _LIMB * y for x, y in zip(*pair, strict=True)]) for pair in pairs]
    return Weights(_limbs(total, total, modulus)), joined
