"""How a Quantized's two arrays are to be read, and the Matrix that they make.

Its codes are stored as (*batch, lines, bytes), and its float32 scales as (*batch, blocks of lines,
blocks along a line). Each scale is followed by its zero point, if there are any. In both arrays
the matrices of the batch are evenly spaced.
"""

from typing import NamedTuple

from tilewise.core.dtypes import FLOAT32
from tilewise.core.formats import CHUNK_BYTES, Format
from tilewise.core.problem import Coding, Matrix
from tilewise.core.sizes import ceil_div, maximum, where
from tilewise.core.view import Encoding, Layout
from tilewise.ops.shapes import matrix_of, swap_last_axes

Block = tuple[int | None, int | None]


class Scheme(NamedTuple):
    format: Format
    block: Block  # In lines, and along a line. None is a whole axis.
    transposed: bool = False  # A line is a column of the caller's matrix.
    padding: int = 0  # The codes at the end of a line that stand for nothing.
    has_zero_points: bool = False

    @property
    def callers_block(self) -> Block:
        return self.block[::-1] if self.transposed else self.block

    def oriented(self, layout: Layout) -> Layout:
        """From the stored order of the last two axes to the caller's, or back."""
        return swap_last_axes(layout) if self.transposed else layout

    def length(self, stored_bytes: int) -> int:
        return stored_bytes * 8 // self.format.bits - self.padding

    def codes_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of new codes, for values of this shape in the stored order."""
        return *shape[:-1], ceil_div(shape[-1], self.format.per_chunk) * CHUNK_BYTES

    def scales_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of their scales, without zero points.

        A whole axis is one block, even if empty.
        """
        pairs = zip(shape[-2:], self.block, strict=True)
        return *shape[:-2], *(ceil_div(size, block) if block else 1 for size, block in pairs)

    def values(self, codes: Layout) -> Layout:
        """The shape and type that the caller sees, with the strides of the codes."""
        shape = *codes.shape[:-1], self.length(codes.shape[-1])
        return self.oriented(codes._replace(shape=shape, encoding=Encoding(self.format.dtype)))

    def matrix(self, codes: Layout, scales: Layout) -> Matrix:
        """The Matrix of these codes and scales, in the caller's order of axes."""
        if codes.dtype.itemsize != 1 or scales.dtype is not FLOAT32:  # As in an exported module.
            raise TypeError(
                f"a Quantized's codes and scales have been converted, to {codes.dtype} and "
                f"{scales.dtype}; convert a model before quantising it"
            )
        stored = self._replace(transposed=False).values(codes)
        line_stride, along_stride = matrix_of(scales)[1:3]
        if self.has_zero_points:
            along_stride = where(scales.shape[-1] > 2, 2 * FLOAT32.itemsize, 0)
        pairs = zip(stored.shape[-2:], self.block, strict=True)
        block_rows, block_columns = (block or maximum(size, 1) for size, block in pairs)
        coding = Coding(
            self.format,
            block_rows,
            block_columns,
            line_stride,
            along_stride,
            _matrix_stride(codes),
            _matrix_stride(scales),
            self.has_zero_points,
        )
        matrix = matrix_of(stored)._replace(coding=coding)
        return matrix.transposed() if self.transposed else matrix


def _matrix_stride(layout: Layout) -> int:
    innermost = 0
    for size, stride in zip(layout.shape[:-2], layout.strides, strict=False):
        innermost = where(size > 1, stride, innermost)
    return innermost
