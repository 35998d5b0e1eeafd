"""Plans for integers and bools as planes of bytes."""

from dataclasses import dataclass

from tilewise.core.dtypes import BOOL, INT8, INT32, INT64, UINT8, UINT32, UINT64
from tilewise.core.sizes import minimum
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, structs, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.operands import Prepass, TmaOperand, in_place
from tilewise.gpu.products.subproblem import Array, Subproblem

_RANGE_SIZE = 16


def _in_place(operand: Array) -> TmaOperand | None:
    return in_place(operand) if operand.dtype in (INT8, UINT8) else None


def _packed(subproblem: Subproblem) -> list[Array]:
    return [operand for operand in (subproblem.a, subproblem.b) if not _in_place(operand)]


@dataclass(frozen=True)
class Bytes:
    card: Card
    tile: tensor.AnyTile
    wide: bool  # Whether the sums have 64 bits.
    result_bytes: int  # Of the final result: a part of k stores wider sums, but needs no more.

    def _most_planes(self, operand: Array) -> int:
        return min(operand.dtype.itemsize, self.result_bytes)

    def most_pairs(self, subproblem: Subproblem) -> int:
        a, b = self._most_planes(subproblem.a), self._most_planes(subproblem.b)
        return sum(i + j < self.result_bytes for i in range(a) for j in range(b))

    def describe(self, subproblem: Subproblem) -> str:
        pairs = self.most_pairs(subproblem)
        count = f"1 to {pairs} products of byte planes, as the values need"
        return f"int8 tensor cores, {count if pairs > 1 else 'one product'}"

    def cost(self, subproblem: Subproblem) -> Cost:
        # The values are unknown here: take a count between the best and the worst.
        pairs = self.most_pairs(subproblem) ** 0.5
        prepass = tensor.prepass_cost(_packed(subproblem), 3 if pairs > 1 else 1, written=1)
        return tensor.main_cost(subproblem, self.tile, LINE_BYTES, prepass)._replace(passes=pairs)

    def _planes(self, operand: Array, prepass: Prepass, workspace: Workspace) -> TmaOperand:
        most = self._most_planes(operand)
        source = _in_place(operand) or prepass.planes(operand, workspace, itemsize=1, planes=most)
        planes = structs.BytePlanes(
            range=workspace.reserve(_RANGE_SIZE) if most > 1 else 0,
            most=most,
            spacing=operand.matrix_count,
            signed_type=operand.dtype.signed,
        )
        return source.with_side(bytes=planes)

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        packed = _packed(subproblem)
        prepass = Prepass.over(packed, subproblem.problem.k, self.card)
        a, b = (
            self._planes(operand, prepass, workspace) for operand in (subproblem.a, subproblem.b)
        )
        main = tensor.main_launch(
            subproblem,
            self.card,
            self.tile,
            a,
            b,
            LINE_BYTES,
            (INT64, UINT64) if self.wide else (BOOL, INT32, UINT32),
            workspace,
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
        if self.most_pairs(subproblem) == 1:
            return [lowest, main]
        upper = prepass.launch(split, a, b, second=True)
        # It often finds nothing to do, so it starts no more blocks than can be resident.
        resident = self.card.multiprocessors * split.resident_blocks
        upper = upper._replace(blocks=minimum(upper.blocks, resident))
        return [Launch(kernels.CLEAR_RANGES, 1, lowest.arguments), lowest, upper, main]
