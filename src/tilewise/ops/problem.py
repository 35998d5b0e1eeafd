"""The contract between the operations and the two back ends.

A Problem is checked and normalised, so a back end refuses nothing. Strides count bytes and may be
negative or zero. Operands may be unaligned and have any Encoding. The result is never empty, is
aligned, has a plain Encoding, and overlaps neither itself nor an operand.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tilewise.arrays.framework import Resources
from tilewise.arrays.view import Encoding
from tilewise.dtypes import DType

Precision = Literal["full", "fast", "reproducible", "exact"]

Scalar = int | complex
"""An int in [0, 2⁶⁴) for an integer or bool accumulator. Otherwise a complex, whose parts the back
end rounds to the accumulator's precision."""


class Axis(NamedTuple):
    """One loop over several arrays, with a stride for each. Lists put the outermost first."""

    size: int
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Matrix:
    """The stride of an axis of size one is zero."""

    encoding: Encoding
    row_stride: int
    column_stride: int
    alignment: int  # Of the first element.

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype

    def transposed(self) -> "Matrix":
        return Matrix(self.encoding, self.column_stride, self.row_stride, self.alignment)


@dataclass(frozen=True)
class Product:
    """c = a @ b for each index of the batch, with a of m×k and b of k×n; k may be zero.

    Plans take the pointers (a, b, c), and the scalars (alpha, beta) if `scaled`.
    """

    m: int
    n: int
    k: int
    batch: tuple[Axis, ...]  # Strides of a, b and c.
    a: Matrix
    b: Matrix
    c: Matrix
    accumulator: DType  # bool (or of ands), uint32, uint64, float32, float64 or a complex type.
    precision: Precision  # "full" for every integer product, since all methods are exact.
    scaled: bool = False  # Store fma(alpha, sum, addend), where the addend is +0 ...
    reads_c: bool = False  # ... or, with this, round(beta·c).

    @property
    def batch_size(self) -> int:
        return count(self.batch)


@dataclass(frozen=True)
class Reduction:
    """For each index of `kept`, add up the operand over `reduced`.

    Plans take the pointers (operand, result), and no scalars.
    """

    kept: tuple[Axis, ...]  # Strides of the operand and the result.
    reduced: tuple[Axis, ...]  # Strides of the operand. One axis of size zero for an empty sum.
    operand: Encoding
    alignment: int  # Of the operand's first element.
    result: DType
    accumulator: DType  # uint64 (a bool result is whether it is nonzero), float64 or complex128.


class Plan(Protocol):
    def describe(self) -> list[str]:
        """Lines for `explain`: what runs, and why."""

    def run(self, pointers: Sequence[int], scalars: Sequence[Scalar], resources: Resources) -> None:
        """Do the work, or put it on the stream. Safe to call from several threads at once."""


class Backend(Protocol):
    def plan_product(self, problem: Product) -> Plan: ...

    def plan_reduction(self, problem: Reduction) -> Plan: ...


def count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def simplify(axes: Iterable[Axis], order_by: int) -> tuple[Axis, ...]:
    """Sort loops by the stride of one array, drop those of size one, and merge those that nest."""
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: -abs(axis.strides[order_by])):
        if axis.size == 1:
            continue
        if merged and merged[-1].strides == tuple(axis.size * stride for stride in axis.strides):
            merged[-1] = Axis(merged[-1].size * axis.size, axis.strides)
        else:
            merged.append(axis)
    return tuple(merged)
