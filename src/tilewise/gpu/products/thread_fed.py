"""Plans for Hopper's kernels whose own threads read the operands, wherever those lie."""

from dataclasses import dataclass

from tilewise.core.dtypes import FLOAT32, DType
from tilewise.core.sizes import round_up
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, tensor
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.operands import Prepass, TmaOperand
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import Subproblem, operand_struct

PIECES = "bfloat16 tensor cores, six products of three pieces that the kernel cuts"


def has_aligned_lines(subproblem: Subproblem) -> bool:
    return (subproblem.a.line_alignment == 16) & (subproblem.b.line_alignment == 16)


@dataclass(frozen=True)
class ThreadFed:
    card: Card
    tile: RingTile
    dtype: DType
    copies: bool = False  # Unaligned operands that many tiles read are first given aligned rows.

    def describe(self, subproblem: Subproblem) -> str:
        method = PIECES if self.dtype is FLOAT32 else f"{self.dtype} tensor cores, read in place"
        return method + ", from copies with aligned rows" * self.copies

    def cost(self, subproblem: Subproblem) -> Cost:
        itemsize = self.dtype.itemsize
        copied = (subproblem.a, subproblem.b) if self.copies else ()
        prepass = tensor.prepass_cost(copied, 1, written=itemsize)
        cost = tensor.main_cost(subproblem, self.tile, LINE_BYTES // itemsize, prepass)
        return cost._replace(vector_loads=self.copies or has_aligned_lines(subproblem))

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        dtype, operands, terms = self.dtype, [subproblem.a, subproblem.b], subproblem.problem.k
        launches = []
        if self.copies:
            prepass = Prepass.over(operands, terms, self.card)
            planes = [prepass.planes(each, workspace, itemsize=dtype.itemsize) for each in operands]
            is_plain = all(each.holds(dtype) for each in operands)
            kernel = kernels.COPY[dtype] if is_plain else kernels.COPY_ANY_FLOAT32
            launches.append(prepass.launch(kernel, *planes))
            operands = list(map(TmaOperand.copy_of, planes, operands))
            terms = round_up(terms, 16 // dtype.itemsize)  # With the zeros that follow.
        a, b = operands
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
            terms=terms,
        )
        return [*launches, main]
