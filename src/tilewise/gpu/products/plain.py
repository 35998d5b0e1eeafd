"""Plans for the types that tensor cores take as they are: 16-bit floats, and float64."""

from dataclasses import dataclass

from tilewise.core.dtypes import BFLOAT16, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, DType
from tilewise.core.problem import Product
from tilewise.core.sizes import minimum
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import bare, kernels, ring, tensor, tensor_kernels
from tilewise.gpu.products.cost import Cost
from tilewise.gpu.products.kernels import LINE_BYTES
from tilewise.gpu.products.operands import Prepass, TmaOperand, in_place
from tilewise.gpu.products.ring import RingTile
from tilewise.gpu.products.subproblem import Array, Subproblem
from tilewise.gpu.products.tensor_kernels import WIDEST_NARROW, RingKernel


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
    tile: tensor.AnyTile
    dtype: DType

    def _in_place(self, subproblem: Subproblem) -> tuple[TmaOperand | None, TmaOperand | None]:
        """A complex `b` is always rewritten, and only Hopper reads float64 across k."""
        a, b = (self._one_in_place(operand) for operand in (subproblem.a, subproblem.b))
        if a and a.transposed and subproblem.problem.groups:
            a = None  # A group's rows could start anywhere in a line.
        return a, None if self.dtype is COMPLEX128 else b

    def _one_in_place(self, operand: Array) -> TmaOperand | None:
        if operand.dtype is not self.dtype:
            return None
        tile = self.tile  # On Hopper, each layout needs a kernel of its own.
        turns = (
            len(tile.ring.kernels) > 1 if isinstance(tile, RingTile) else self.dtype.itemsize == 2
        )
        if (source := in_place(operand)) or not turns:
            return source
        source = in_place(operand.transposed())
        return source and source._replace(transposed=True)

    def reads_across_k(self, subproblem: Subproblem) -> bool:
        return any(source and source.transposed for source in self._in_place(subproblem))

    def _copied(self, subproblem: Subproblem) -> list[Array]:
        pairs = zip((subproblem.a, subproblem.b), self._in_place(subproblem), strict=True)
        return [operand for operand, source in pairs if not source]

    def describe(self, subproblem: Subproblem) -> str:
        copies = len(self._copied(subproblem))
        reads = f"{copies} operand(s) first copied into aligned rows" if copies else "read in place"
        return f"{FLOAT64 if self.dtype is COMPLEX128 else self.dtype} tensor cores, {reads}"

    def cost(self, subproblem: Subproblem) -> Cost:
        itemsize = self.dtype.itemsize
        prepass = tensor.prepass_cost(self._copied(subproblem), 1, written=itemsize)
        a, b = (source.rows_in_a_line if source else 0 for source in self._in_place(subproblem))
        return tensor.main_cost(subproblem, self.tile, LINE_BYTES // itemsize, prepass, (a, b))

    def _tile_for(self, subproblem: Subproblem) -> tensor.AnyTile:
        """Ours was chosen for a whole product. A part that resumes its sums is not direct."""
        tile, kernel = self.tile, tensor_kernels.PLAIN[self.dtype].ring
        if not (kernel and isinstance(tile, RingTile)):
            return tile
        if _widest(subproblem, tile.ring, self.dtype) == tile.ring.widest:
            return tile
        height, width = min(tile.height, kernel.heights[0]), minimum(tile.width, WIDEST_NARROW)
        return RingTile(kernel, height, width, tile.shared)

    def launches(self, subproblem: Subproblem, workspace: Workspace) -> list[Launch]:
        dtype, copied = self.dtype, self._copied(subproblem)
        prepass = Prepass.over(copied, subproblem.problem.k, self.card)
        items = {
            "itemsize": dtype.real_itemsize,
            "items_per_value": dtype.itemsize // dtype.real_itemsize,
        }
        a, b = self._in_place(subproblem)
        a = a or prepass.planes(subproblem.a, workspace, doubled=False, **items)
        b = b or prepass.planes(subproblem.b, workspace, doubled=dtype is COMPLEX128, **items)
        direct = dtype, subproblem.problem.accumulator
        step = LINE_BYTES // dtype.itemsize
        tile = self._tile_for(subproblem)
        main = tensor.main_launch(subproblem, self.card, tile, a, b, step, direct, workspace)
        return [prepass.launch(kernels.COPY[dtype], a, b), main] if copied else [main]


def _widest(subproblem: Subproblem, kernel: RingKernel, dtype: DType) -> int:
    fits = not kernel.kernels[0].layer or bare.is_layer(subproblem, dtype)
    direct_results = (dtype, subproblem.problem.accumulator) if fits else ()
    return tensor.widest_for(subproblem, kernel, direct_results)


def on_ring(subproblem: Subproblem, card: Card, kernel: RingKernel, dtype: DType) -> list[Plain]:
    widest = _widest(subproblem, kernel, dtype)
    tiles = ring.tiles(kernel, subproblem.problem, card, widest) if widest else ()
    return [Plain(card, tile, dtype) for tile in tiles]
