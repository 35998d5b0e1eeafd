"""Plans for the types that tensor cores take as they are: 16-bit floats, and float64."""

from dataclasses import dataclass, replace

from tilewise.dtypes import BFLOAT16, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, DType
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.feeds import Feed, Prepass, in_place
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.piece import Array, Piece
from tilewise.ops.problem import Product

_DOUBLE_WEIGHT = 1.6


def plain_type(problem: Product) -> DType | None:
    """The type that holds both operands and that tensor cores multiply, if there is one."""
    if problem.accumulator in (FLOAT64, COMPLEX128):
        return problem.accumulator
    wide = {dtype for dtype in (problem.a.dtype, problem.b.dtype) if dtype.itemsize > 1}
    if problem.accumulator is FLOAT32:
        for half in (FLOAT16, BFLOAT16):
            if wide <= {half}:
                return half
    return None


@dataclass(frozen=True)
class Plain:
    card: Card
    tile: kernels.ProductKernel
    dtype: DType

    def _in_place(self, piece: Piece) -> tuple[Feed | None, Feed | None]:
        """A complex `b` is always rewritten, and only 16-bit operands can be read across k."""
        a, b = (self._one_in_place(operand) for operand in (piece.a, piece.b))
        return a, None if self.dtype is COMPLEX128 else b

    def _one_in_place(self, operand: Array) -> Feed | None:
        if operand.dtype is not self.dtype:
            return None
        if (feed := in_place(operand)) or self.dtype.itemsize > 2:
            return feed
        feed = in_place(operand.transposed())
        return feed and replace(feed, transposed=True)

    def _copied(self, piece: Piece) -> list[Array]:
        pairs = zip((piece.a, piece.b), self._in_place(piece), strict=True)
        return [operand for operand, feed in pairs if not feed]

    def describe(self, piece: Piece) -> str:
        copies = len(self._copied(piece))
        reads = f"{copies} operand(s) first copied into aligned rows" if copies else "read in place"
        return f"{FLOAT64 if self.dtype is COMPLEX128 else self.dtype} tensor cores, {reads}"

    def cost(self, piece: Piece) -> Cost:
        itemsize = self.dtype.itemsize
        prepass = tensor.prepass_time(self._copied(piece), 1, written=itemsize)
        cost = tensor.main_cost(piece, self.tile, LINE_BYTES // itemsize, prepass)
        return cost._replace(weight=1 if itemsize == 2 else _DOUBLE_WEIGHT)

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        dtype, copied = self.dtype, self._copied(piece)
        prepass = Prepass.over(copied, piece.problem.k, self.card)
        items = {
            "itemsize": dtype.real_itemsize,
            "items_per_value": dtype.itemsize // dtype.real_itemsize,
        }
        a, b = self._in_place(piece)
        a = a or prepass.feed(piece.a, workspace, doubled=False, **items)
        b = b or prepass.feed(piece.b, workspace, doubled=dtype is COMPLEX128, **items)
        if (
            not a.transposed
        ):  # The other rows of a stage hold stale values, whose sums are not stored.
            a.map.box[1] = min(a.map.box[1], piece.problem.m)
        direct = dtype, piece.problem.accumulator
        step = LINE_BYTES // dtype.itemsize
        main = tensor.main_launch(piece, self.card, self.tile, a, b, step, direct)
        return [prepass.launch(kernels.COPY[dtype], a, b), main] if copied else [main]
