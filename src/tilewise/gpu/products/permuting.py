"""Plans in which a method's own pre-pass reads the tensors, and so permutes them.

Each has the launches of a product of matrices, with twins of the kernels that read the operands.
Those cannot start in the middle of a mode, so the rows, the columns and k must stay whole.
Integers are gathered first, which is faster, as their pre-pass reads each value twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilewise.core import contraction
from tilewise.core.contraction import Contraction, closest, modes_of
from tilewise.core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from tilewise.core.plan import NativePlan
from tilewise.core.problem import Axis, Product, count, merge
from tilewise.core.view import alignment_of
from tilewise.gpu.arguments import Workspace
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import (
    by_residues,
    choice,
    cutting,
    doubles,
    gathers,
    kernels,
    split,
    split_k,
    staged,
    structs,
)
from tilewise.gpu.products.modes import MOST_MODES, BothModes, OperandModes
from tilewise.gpu.products.plain import Plain
from tilewise.gpu.products.subproblem import Array, Subproblem

_MOST_RESULTS = 2**30  # Of one launch, whose kernel counts in 32 bits.
_LONGEST_SPLIT_ROW = 2**20  # A thread counts its part of one in 16 bits.
_NOTE = "the pre-pass permutes the axes as it reads the values"


class TensorPrepassArguments(NamedTuple):
    prepass: structs.PrepassArguments
    modes: BothModes


class TiledTensorArguments(NamedTuple):
    product: structs.TiledArguments
    modes: BothModes


class TensorCopyArguments(NamedTuple):
    copy: doubles.CopyArguments
    modes: BothModes


def _twin(
    kernel: Kernel, header: str, function: str, arguments: type[tuple[object, ...]]
) -> Kernel:
    function += "".join(kernel.function.partition("<")[1:])
    name = f"{kernel.name}_of_tensors"
    own = replace(kernel, name=name, header=header, function=function, arguments=arguments)
    return replace(own, grouped=False)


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
_COPY = {
    dtype: replace(
        _twin(kernels.COPY[dtype], "staged/tensors.cuh", "copy_reals", TensorCopyArguments),
        resident_blocks=2,
    )
    for dtype in (FLOAT64, COMPLEX128)
}
KERNELS = *_SPLIT_ROWS.values(), *_REDO.values(), *_COPY.values()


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


def plan(
    problem: Contraction, dense: Product, card: Card, gathered: Callable[[Product], NativePlan]
) -> LaunchPlan | None:
    """If the best method for `dense` has a pre-pass, and its twins can read these tensors.

    On a full card, residues take panels of `gathered` operands, whose terms keep their order.
    """
    option = choice.choose(Subproblem.whole(dense), card)
    has_planes = isinstance(option.method, Plain) or by_residues(option, card)
    if not (isinstance(option.method, split.Split) or (dense.accumulator in _COPY and has_planes)):
        return None
    if count(problem.kept) > _MOST_RESULTS or dense.k > cutting.LONGEST_TENSOR_K:
        return None
    for array, own in enumerate((problem.a, problem.b)):
        strides = (axis.strides[array] for axis in (*problem.kept, *problem.summed))
        if own.encoding.swapped or alignment_of([own.alignment, *strides]) < own.dtype.itemsize:
            return None

    terms = _interleaved(contraction.ordered_terms(problem), problem.a.dtype.itemsize)
    product = contraction.as_product(problem, terms)
    whole, chosen = Subproblem.whole(product), option.subproblem
    if chosen.addresses != whole.addresses:
        whole = whole.transposed()
    is_alike = (whole.problem.m, whole.problem.n) == (chosen.problem.m, chosen.problem.n)
    sides = [side for each in (whole.a, whole.b) for side in each.matrix.modes or ()]
    if not is_alike or any(len(side) > MOST_MODES for side in sides):
        return None
    if isinstance(option.method, split.Split):
        return _plan_split(option, whole, card)
    if _is_scattered(whole.a) or _is_scattered(whole.b):
        return None
    if way := by_residues(option._replace(subproblem=whole), card):
        return _plan_residues(way, lambda: gathered(product).after(1))
    return _plan_copies(option, whole, card)


def _plan_split(option: choice.Option, whole: Subproblem, card: Card) -> LaunchPlan | None:
    _, method, _, part_k = option
    dtype = whole.problem.accumulator
    assert isinstance(method, split.Split)
    if whole.a.dtype is not dtype or whole.b.dtype is not dtype:
        return None
    # To read a long row twice still costs less than to gather it first.
    workspace, method = Workspace(), replace(method, longest_row=_LONGEST_SPLIT_ROW)
    first, main, redo, *merging = split_k.launches(whole, method, part_k, workspace)
    reads_once = isinstance(redo.arguments, structs.TiledArguments)
    if not reads_once or workspace.size > whole.workspace_limit:
        return None
    both = OperandModes.of(whole.a), OperandModes.of(whole.b)
    first = first._replace(
        kernel=_SPLIT_ROWS[dtype], arguments=TensorPrepassArguments(first.arguments, both)
    )
    redo = redo._replace(kernel=_REDO[dtype], arguments=TiledTensorArguments(redo.arguments, both))
    launches = [first, main, redo, *merging]
    return LaunchPlan(card, launches, workspace.size, lambda: [method.describe(whole), _NOTE])


def _tensors(whole: Subproblem) -> list[Array]:
    return [each for each in (whole.a, whole.b) if each.matrix.modes]


def _is_scattered(operand: Array) -> bool:
    """Whether its closest elements are rows apart, so that a tile would use little of a sector."""
    rows, terms = modes_of(operand.matrix, operand.rows, operand.columns)
    return closest(rows, 0) < closest([rows[-1], *terms], 0)


def _plan_residues(way: staged.Way, leaner: Callable[[], NativePlan]) -> LaunchPlan | None:
    whole = way.whole
    if way.sizes[-3:] != cutting.sizes_of(whole.problem)[-3:]:
        return None
    # The kernels for floats read only plain values along several modes.
    if not all(each.holds(whole.sum_type) for each in _tensors(whole)):
        return None
    plan = _with_twins(way.plan_in(way.sizes), whole)
    plan.leaner = leaner
    return plan


def _plan_copies(option: choice.Option, whole: Subproblem, card: Card) -> LaunchPlan | None:
    _, method, gathered, part_k = option
    if not method.cost(gathered).prepass.launches:
        return None
    workspace = Workspace()
    launches = split_k.launches(whole, method, part_k, workspace)
    if workspace.size > whole.workspace_limit:
        return None
    plan = LaunchPlan(card, launches, workspace.size, lambda: [method.describe(whole)])
    return _with_twins(plan, whole)


def _with_twins(plan: LaunchPlan, whole: Subproblem) -> LaunchPlan:
    both = OperandModes.of(whole.a), OperandModes.of(whole.b)

    def twin_of(launch: Launch) -> Launch:
        fields = launch.arguments
        if isinstance(fields, doubles.SplitDoublesArguments):
            return launch._replace(arguments=fields._replace(modes=both))
        if launch.kernel.family == "copy_reals":
            fields = doubles.CopyArguments(0, fields)
        if not isinstance(fields, doubles.CopyArguments):
            return launch  # It reads no operand.
        arguments = TensorCopyArguments(fields, both)
        return launch._replace(kernel=_COPY[whole.sum_type], arguments=arguments)

    twins = list(map(twin_of, plan.launches))
    return LaunchPlan(plan.card, twins, plan.workspace, lambda: [*plan.notes(), _NOTE])
