"""Chooses how a GPU computes a product."""

from tilewise.dtypes import COMPLEX64, FLOAT32, Kind
from tilewise.gpu.arguments import Workspace, check_axis_count, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import split
from tilewise.gpu.products.halves import Halves, common_half
from tilewise.gpu.products.integers import Bytes
from tilewise.gpu.products.panels import launches_in_panels
from tilewise.gpu.products.piece import Method, Piece
from tilewise.gpu.products.tiled import Tiled
from tilewise.ops.problem import Product


def _with_dense_rows(piece: Piece) -> Piece:
    """Kernels store along rows, so a column-major result is computed as its transpose."""
    problem, c = piece.problem, piece.problem.c
    # The reference loop's complex step is not symmetric in a and b.
    fixed = problem.precision == "reproducible" and problem.accumulator.kind is Kind.COMPLEX
    if not fixed and 0 < abs(c.row_stride) < abs(c.column_stride):
        return piece.transposed()
    return piece


def _tensor_method(problem: Product, card: Card) -> Method | str:
    """The way to the tensor cores, or why there is none."""
    if card.tier != "wgmma":
        return f"the {card.tier} tier has no tensor-core kernels"
    if problem.k == 0:
        return "there is nothing to multiply"
    if problem.precision == "reproducible":
        return "'reproducible' follows the reference loop"
    if problem.accumulator.kind <= Kind.INTEGER:
        return Bytes(card, problem.c.dtype.itemsize)
    if half := common_half(problem):
        return Halves(card, half)
    if problem.accumulator not in (FLOAT32, COMPLEX64):
        return f"there is no tensor-core kernel for {problem.accumulator}"
    if problem.precision == "fast":
        return split.Split(card, with_low=False)
    if problem.k < split.SHORTEST_K:
        return f"below k = {split.SHORTEST_K} the error bound has no room for splitting"
    return split.Split(card, with_low=True)


def plan_product(problem: Product, card: Card) -> LaunchPlan:
    check_axis_count(problem.batch)
    piece = _with_dense_rows(Piece(problem, (pointer(0), pointer(1), pointer(2))))
    tiled = min(Tiled(card, large=False), Tiled(card, large=True), key=lambda t: t.estimate(piece))
    tensor = _tensor_method(problem, card)
    if isinstance(tensor, str) or tiled.estimate(piece) < tensor.estimate(piece):
        reason = tensor if isinstance(tensor, str) else "tensor cores do not pay at this shape"
        launches = tiled.launches(piece, Workspace())
        return LaunchPlan(card, tuple(launches), 0, (f"{tiled.describe(piece)}: {reason}",))

    launches, workspace, panels = launches_in_panels(piece, tensor)
    notes = [tensor.describe(piece)]
    if panels > 1:
        notes.append(f"in {panels} panels, to limit the workspace")
    return LaunchPlan(card, tuple(launches), workspace, tuple(notes))
