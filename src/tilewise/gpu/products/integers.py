"""Plans for integers and bools as planes of bytes."""

from dataclasses import dataclass, replace

from tilewise.dtypes import BOOL, INT8, INT32, INT64, UINT8, UINT32, UINT64
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.feeds import Feed, Prepass, in_place
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.piece import Array, Piece

_RANGE_SIZE = 16


def _in_place(operand: Array) -> Feed | None:
    return in_place(operand) if operand.dtype in (INT8, UINT8) else None


def _packed(piece: Piece) -> list[Array]:
    return [operand for operand in (piece.a, piece.b) if not _in_place(operand)]


@dataclass(frozen=True)
class Bytes:
    card: Card
    tile: kernels.ProductKernel
    wide: bool  # Whether the sums have 64 bits.
    result_bytes: int  # Of the final result: a panel of k stores wider sums, but needs no more.

    def _most_planes(self, operand: Array) -> int:
        return min(operand.dtype.itemsize, self.result_bytes)

    def _most_pairs(self, piece: Piece) -> int:
        a, b = self._most_planes(piece.a), self._most_planes(piece.b)
        return sum(i + j < self.result_bytes for i in range(a) for j in range(b))

    def describe(self, piece: Piece) -> str:
        pairs = self._most_pairs(piece)
        count = f"1 to {pairs} products of byte planes, as the values need"
        return f"int8 tensor cores, {count if pairs > 1 else 'one product'}"

    def cost(self, piece: Piece) -> Cost:
        # The values are unknown here: take a count between the best and the worst.
        pairs = self._most_pairs(piece) ** 0.5
        prepass = tensor.prepass_time(_packed(piece), 3 if pairs > 1 else 1, written=1)
        return tensor.main_cost(piece, self.tile, LINE_BYTES, prepass)._replace(passes=pairs)

    def _feed(self, operand: Array, prepass: Prepass, workspace: Workspace) -> Feed:
        most = self._most_planes(operand)
        feed = _in_place(operand) or prepass.feed(operand, workspace, itemsize=1, planes=most)
        feed.side.bytes = structs.BytePlanes(
            range=workspace.reserve(_RANGE_SIZE) if most > 1 else 0,
            most=most,
            spacing=operand.matrix_count,
            signed_type=operand.dtype.signed,
        )
        return feed

    def launches(self, piece: Piece, workspace: Workspace) -> list[Launch]:
        packed = _packed(piece)
        prepass = Prepass.over(packed, piece.problem.k, self.card)
        a, b = (self._feed(operand, prepass, workspace) for operand in (piece.a, piece.b))
        main = tensor.main_launch(
            piece,
            self.card,
            self.tile,
            a,
            b,
            LINE_BYTES,
            (INT64, UINT64) if self.wide else (BOOL, INT32, UINT32),
            a_planes=a.side.bytes,
            b_planes=b.side.bytes,
            result_bytes=self.result_bytes,
        )
        if not packed:
            return [main]
        # A value is held in 32 bits if that is all that matters of it, and its sign is safe there.
        narrow = self.result_bytes <= 4 or all(operand.dtype.itemsize < 4 for operand in packed)
        split = kernels.SPLIT_BYTES[UINT32 if narrow else UINT64]
        lowest = prepass.launch(split, a, b)
        if self._most_pairs(piece) == 1:
            return [lowest, main]
        upper = prepass.launch(split, a, b, second=True)
        # It often finds nothing to do, so it starts no more blocks than can be resident.
        upper = replace(
            upper, blocks=min(upper.blocks, self.card.multiprocessors * split.resident_blocks)
        )
        return [Launch(kernels.CLEAR_RANGES, 1, lowest.arguments), lowest, upper, main]
