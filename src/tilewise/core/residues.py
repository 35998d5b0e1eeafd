"""Products modulo q, by the Chinese remainder theorem.

Operands are first reduced modulo q and centred on zero. For each of a few small coprime moduli p,
one ordinary product of their residues gives the true sum x modulo p. If M, the product of the
moduli, exceeds 2|x|, and the residues of `a` are multiplied by (M/p)⁻¹, then these sums t give

    x = Σ t·M/p − s·M,   where s is the integer nearest to Σ t/p.

Only x modulo q is wanted, so M/p and M are replaced with their own residues. An estimate of the
quotient by q needs few bits, and the remainder then fits the low 64.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from tilewise.core.dtypes import BOOL, DType

LARGEST_MODULUS = 2**63


class Basis(NamedTuple):
    modulus: int
    moduli: tuple[int, ...]
    """Empty if the centred operands can be multiplied as they are."""

    @property
    def planes(self) -> int:
        return max(len(self.moduli), 1)

    @property
    def total_weight(self) -> int:
        return math.prod(self.moduli) % self.modulus

    def weight(self, p: int) -> int:
        return math.prod(self.moduli) // p % self.modulus

    def inverse(self, p: int) -> int:
        return pow(math.prod(self.moduli) // p, -1, p)

    def __str__(self) -> str:
        if not self.moduli:
            return "one product of centred residues"
        return f"{len(self.moduli)} products modulo {self.moduli[0]} and less, joined by the CRT"


def _centred_range(dtype: DType, modulus: int) -> tuple[int, int]:
    values = 2 if dtype is BOOL else 256**dtype.itemsize
    least, greatest = (-values // 2, values // 2 - 1) if dtype.signed else (0, values - 1)
    lowest, highest = -(modulus // 2), (modulus - 1) // 2
    return (least, greatest) if lowest <= least and greatest <= highest else (lowest, highest)


def basis_for(
    modulus: int, a: DType, b: DType, depth: int, entry_values: int, largest_sum: int
) -> Basis:
    """The moduli for sums of `depth` terms.

    A plane's type holds `entry_values` values, centred on zero.
    """
    return _basis(modulus, a, b, 1 << int((depth - 1).bit_length()), entry_values, largest_sum)


@lru_cache(maxsize=256)
def _basis(
    modulus: int, a: DType, b: DType, depth: int, entry_values: int, largest_sum: int
) -> Basis:
    ranges = _centred_range(a, modulus), _centred_range(b, modulus)
    bound = depth * math.prod(max(-least, greatest) for least, greatest in ranges)
    fit = all(-entry_values <= 2 * least and 2 * most < entry_values for least, most in ranges)
    if fit and bound <= largest_sum:
        return Basis(modulus, ())
    moduli: list[int] = []
    candidate = min(entry_values, 2 * math.isqrt(largest_sum // depth))
    # The margin is for the error in Σ t/p.
    while 4 * math.prod(moduli) < 9 * bound:
        if math.gcd(candidate, math.prod(moduli)) == 1:
            moduli.append(candidate)
        candidate -= 1
    return Basis(modulus, tuple(moduli))


def as_int64(bits: int) -> int:
    """The same 64 bits as a signed number, as the executor reads only those."""
    return bits - (bits >> 63 << 64)
