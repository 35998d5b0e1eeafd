"""Plans for operands that float16 or bfloat16 holds exactly."""

from dataclasses import dataclass, replace

from tilewise.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, tensor
from tilewise.gpu.products.feeds import Feed, Prepass, in_place
from tilewise.gpu.products.piece import Array, Piece
from tilewise.ops.problem import Product


def common_half(problem: Product) -> DType | None:
    """The 16-bit float that holds both operands, if there is one."""
    wide = {dtype for dtype in (problem.a.dtype, problem.b.dtype) if dtype.itemsize > 1}
    if problem.accumulator is FLOAT32:
        for half in (FLOAT16, BFLOAT16):
            if wide <= {half}:
                return half
    return None


@dataclass(frozen=True)
class Halves:
    card: Card
    dtype: DType

    def _in_place(self, operand: Array) -> Feed | None:
        if operand.dtype is not self.dtype:
            return None
        if feed := in_place(operand):
            return feed
        feed = in_place(operand.transposed())
        return feed and replace(feed, transposed=True)

    def _copied(self, piece: Piece) -> list[Array]:
        return [operand for operand in (piece.a, piece.b) if not self._in_place(operand)]

    def describe(self, piece: Piece) -> str:
        copies = len(self._copied(piece))
        reads = f"{copies} operand(s) first copied into aligned rows" if copies else "read in place"
        return f"{self.dtype} tensor cores, {reads}"

    def estimate(self, piece: Piece) -> float:
        tile = kernels.HALF[self.dtype, False, False]
        main = tensor.main_time(piece, self.card, tile, tensor.MICROSECONDS_PER_STEP / 64)
        return main + tensor.prepass_time(self._copied(piece), launches=1, bytes_per_value=6)

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        copied = self._copied(piece)
        prepass = Prepass.over(copied, piece.problem.k, self.card)
        a, b = (
            self._in_place(operand) or prepass.feed(operand, workspace, itemsize=2)
            for operand in (piece.a, piece.b)
        )
        tile = kernels.HALF[self.dtype, a.transposed, b.transposed]
        main = tensor.main_launch(piece, self.card, tile, a, b, (self.dtype, FLOAT32))
        return [prepass.launch(kernels.COPY_HALVES[self.dtype], a, b), main] if copied else [main]
