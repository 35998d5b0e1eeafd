"""Plans for Hopper's kernels whose own threads read the operands, wherever those lie."""

from dataclasses import dataclass

from tilewise.core.dtypes import FLOAT32, DType
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import tensor
from tilewise.gpu.products.cost import Cost, PrepassCost
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.operands import TmaOperand
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import Subproblem, operand_struct

PIECES = "bfloat16 tensor cores, six products of three pieces that the kernel cuts"


@dataclass(frozen=True)
class ThreadFed:
    card: Card
    tile: RingTile
    dtype: DType

    def describe(self, subproblem: Subproblem) -> str:
        return PIECES if self.dtype is FLOAT32 else f"{self.dtype} tensor cores, read in place"

    def cost(self, subproblem: Subproblem) -> Cost:
        step = LINE_BYTES // self.dtype.itemsize
        aligned = (subproblem.a.line_alignment == 16) & (subproblem.b.line_alignment == 16)
        cost = tensor.main_cost(subproblem, self.tile, step, PrepassCost())
        return cost._replace(vector_loads=aligned)

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        dtype, a, b = self.dtype, subproblem.a, subproblem.b
        main = tensor.main_launch(
            subproblem,
            self.card,
            self.tile,
            TmaOperand.without_map(a),
            TmaOperand.without_map(b),
            LINE_BYTES // dtype.itemsize,
            (dtype, subproblem.problem.accumulator),
            workspace,
            a_source=operand_struct(a, dtype, a.has_dense_rows),
            b_source=operand_struct(b, dtype, b.has_dense_rows),
            terms=subproblem.problem.k,
        )
        return [main]
