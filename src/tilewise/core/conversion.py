"""The Problem of `quantize` and `dequantize`. The rules of problem.py hold for it."""

from enum import IntEnum
from typing import NamedTuple

from tilewise.core.problem import Axis, Coding, Matrix, count


class Step(IntEnum):
    """Every device gives the same bits. A value is first converted to float32."""

    # From the values at Role.A, the scales at Role.C. A scale is its block's largest magnitude over
    # the format's. It is NaN if the block holds an infinity or a NaN, and one unit in the last
    # place less if its product with the largest code would overflow.
    FIND_SCALES = 0
    # From the values at Role.A and their scales at Role.A_SCALES, the codes at Role.C. A code is
    # value / scale in float32, clamped to the format's largest and rounded to nearest even. It is
    # +0 where the scale is zero or NaN, and in the padding of a row's last chunk.
    ENCODE = 1
    # From the codes at Role.A and their scales, the values at Role.C: in float32, and then rounded
    # to the result's type.
    DECODE = 2


class Conversion(NamedTuple):
    """For a batch of matrices. Fresh codes have dense rows of whole, aligned chunks."""

    step: Step
    rows: int
    columns: int
    batch: tuple[Axis, ...]  # Strides of the values and of the codes.
    values: Matrix  # Real floats of 16 bits or more.
    codes: Matrix  # In FIND_SCALES, only its Coding matters.

    @property
    def batch_size(self) -> int:
        return count(self.batch)

    @property
    def coding(self) -> Coding:
        assert self.codes.coding
        return self.codes.coding
