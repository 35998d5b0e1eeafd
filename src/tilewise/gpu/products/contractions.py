"""Plans for products whose operands are tensors. The pre-pass does the permutation.

The float32 split has a pre-pass anyway, and a twin of it reads the tensors. For the other methods,
which would read a matrix in place, the pre-pass is a gather into one plane (gathers.py), which may
also turn a complex product into a real one (real_form.py).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

from tilewise.core import contraction
from tilewise.core.contraction import Contraction, lies_along_batch, modes_of, with_rows_in_batch
from tilewise.core.dtypes import COMPLEX64, FLOAT32
from tilewise.core.plan import Plan
from tilewise.core.problem import Axis, Product, count, merge
from tilewise.core.sizes import index_of_least
from tilewise.core.view import alignment_of
from tilewise.gpu.arguments import I32, I64, MAX_AXES, Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.products import by_residues, choice, gathers, kernels, split, split_k, structs
from tilewise.gpu.products.real_form import real_form
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Subproblem

_MOST_MODES = 8
_MOST_RESULTS = 2**30  # Of one launch, whose kernel counts in 32 bits.
_LONGEST_SPLIT_ROW = 2**20  # A thread counts its part of one in 16 bits.
_MOST_TINY_TERMS = 512  # The threads of smaller products read along the batch anyway.
_DOUBT_OF_A_BATCH = 1.1  # Its tiles share less, so it must win by more than the model errs.


class Mode(NamedTuple):
    size: Divisor = Divisor()
    stride: I64 = 0


class Modes(NamedTuple):
    count: I32 = 0  # type: ignore[assignment]
    at: Annotated[Sequence[Mode], _MOST_MODES] = ()


class OperandModes(NamedTuple):
    rows: Modes = Modes()
    terms: Modes = Modes()


class TensorPrepassArguments(NamedTuple):
    prepass: structs.PrepassArguments
    modes: Annotated[Sequence[OperandModes], 2]


class TiledTensorArguments(NamedTuple):
    product: structs.TiledArguments
    modes: Annotated[Sequence[OperandModes], 2]


def _twin(
    kernel: Kernel, header: str, function: str, arguments: type[tuple[object, ...]]
) -> Kernel:
    function += kernel.function[kernel.function.index("<") :]
    name = f"{kernel.name}_of_tensors"
    return replace(kernel, name=name, header=header, function=function, arguments=arguments)


_SPLIT_ROWS = {
    dtype: _twin(kernel, "planes/split_tensors.cuh", "split_tensor_rows", TensorPrepassArguments)
    for dtype, kernel in kernels.SPLIT_ROWS.items()
}
_REDO = {
    dtype: replace(
        _twin(
            kernels.LARGE_TILED[dtype].kernel,
            "product/tiled_tensors.cuh",
            "tiled_tensor_product",
            TiledTensorArguments,
        ),
        tier="mma",  # Only the split needs it.
    )
    for dtype in (FLOAT32, COMPLEX64)
}
KERNELS = gathers.GATHER, *_SPLIT_ROWS.values(), *_REDO.values()


class _Way(NamedTuple):
    """A product of plain matrices, and the planes that are gathered for it."""

    product: Product
    planes: dict[int, gathers.Plane]
    note: str

    @classmethod
    def gathering(cls, product: Product) -> Self:
        dense, planes = product, {}
        for array, matrix in enumerate((product.a, product.b)):
            if matrix.modes or _lies_across(product, array):
                dense, planes[array] = gathers.with_plane(dense, array)
        names = " and ".join("ab"[array] for array in planes)
        return cls(dense, planes, f"the pre-pass gathers the axes of {names} in planes")


def _is_tiny(product: Product) -> bool:
    return product.m * product.n * product.k <= _MOST_TINY_TERMS


def _lies_across(product: Product, array: int) -> bool:
    return not _is_tiny(product) and lies_along_batch(product, array, (product.a, product.b)[array])


def _time(product: Product, card: Card) -> float:
    option = choice.choose(Subproblem.whole(product), card)
    return (by_residues(option, card) or option).time


def _rivals(product: Product, usual: _Way, card: Card) -> Iterator[tuple[float, _Way]]:
    """With their times."""
    if not _is_tiny(product) and (found := real_form(product, usual.planes)):
        real, planes = found
        option = choice.choose(Subproblem.whole(real), card)
        if option.on_tensor_cores:
            note = "the pre-pass gathers one operand as real 2×2 matrices, for a float32 product"
            yield option.time + gathers.time_of(planes, card), _Way(real, planes, note)
    of_a, of_b = (with_rows_in_batch(product, array) for array in (0, 1))
    for batched in of_a, of_b, of_a and with_rows_in_batch(of_a, 1):
        if batched and len(batched.batch) < MAX_AXES:
            way = _Way.gathering(batched)
            time = _time(way.product, card) + gathers.time_of(way.planes, card)
            yield _DOUBT_OF_A_BATCH * time, way


def plan_contraction(
    problem: Contraction, product: Product, card: Card, plan: Callable[[Product], Plan]
) -> Plan:
    """`product` is the contraction's, and `plan` takes one of plain matrices."""
    if product.k == 0:
        return plan(product)
    way, fused = _Way.gathering(product), None
    if not problem.promises_bits:
        if way.planes and not (_lies_across(product, 0) or _lies_across(product, 1)):
            fused = _plan_split(problem, way.product, card)
        if rivals := list(_rivals(product, way, card)):
            own = _time(way.product, card) + (0 if fused else gathers.time_of(way.planes, card))
            if best := index_of_least([own, *(time for time, _ in rivals)]):
                way, fused = rivals[best - 1][1], None
    if fused:
        return fused
    inner = plan(way.product)
    return gathers.after_gathers(inner, way.planes, way.note) if way.planes else inner


def _interleaved(terms: Sequence[Axis], itemsize: int) -> Sequence[Axis]:
    """If each operand is dense along another mode of k, both come innermost.

    A thread then reads a sector of one operand, and its neighbours share sectors of the other.
    """
    dense = [axis for axis in terms[:-1] if itemsize in map(abs, axis.strides)]
    if not dense:
        return terms
    (size, strides), grain = terms[-1], gathers.SECTOR_BYTES // itemsize
    piece = grain if size % grain == 0 else size
    outer = Axis(size // piece, tuple(piece * stride for stride in strides))
    others = [axis for axis in terms[:-1] if axis is not dense[-1]]
    return merge([*others, outer, dense[-1], Axis(piece, strides)])


def _plan_split(problem: Contraction, dense: Product, card: Card) -> LaunchPlan | None:
    """If the split is the best method for dense operands, and its twins can read these."""
    dtype = problem.accumulator
    if dtype not in _SPLIT_ROWS:
        return None
    for array, own in enumerate((problem.a, problem.b)):
        strides = (axis.strides[array] for axis in (*problem.kept, *problem.summed))
        is_aligned = alignment_of([own.alignment, *strides]) >= dtype.itemsize
        if own.dtype is not dtype or own.encoding.swapped or not is_aligned:
            return None
    _, method, chosen, part_k = choice.choose(Subproblem.whole(dense), card)
    if not isinstance(method, split.Split) or count(problem.kept) > _MOST_RESULTS:
        return None

    terms = _interleaved(contraction.ordered_terms(problem), dtype.itemsize)
    whole = Subproblem.whole(contraction.as_product(problem, terms))
    if chosen.addresses != whole.addresses:
        whole = whole.transposed()
    sides = [modes_of(each.matrix, each.rows, each.columns) for each in (whole.a, whole.b)]
    is_alike = (whole.problem.m, whole.problem.n) == (chosen.problem.m, chosen.problem.n)
    if not is_alike or any(len(modes) > _MOST_MODES for side in sides for modes in side):
        return None
    # To read a long row twice still costs less than to gather it first.
    workspace, method = Workspace(), replace(method, longest_row=_LONGEST_SPLIT_ROW)
    first, main, redo, *merging = split_k.launches(whole, method, part_k, workspace)
    reads_once = isinstance(redo.arguments, structs.TiledArguments)
    if not reads_once or workspace.size > whole.workspace_limit:
        return None

    def table(modes: Sequence[Axis]) -> Modes:
        return Modes(len(modes), [Mode(Divisor.of(n), *strides) for n, strides in reversed(modes)])

    both = [OperandModes(table(rows), table(terms)) for rows, terms in sides]
    first = first._replace(
        kernel=_SPLIT_ROWS[dtype], arguments=TensorPrepassArguments(first.arguments, both)
    )
    redo = redo._replace(kernel=_REDO[dtype], arguments=TiledTensorArguments(redo.arguments, both))
    note = "the pre-pass permutes the axes as it splits the values"
    launches = [first, main, redo, *merging]
    return LaunchPlan(card, launches, workspace.size, lambda: [method.describe(whole), note])
