"""Plans for products whose operands are tensors. The pre-pass does the permutation.

The float32 split has a pre-pass anyway, and a twin of it reads the tensors. For the other methods,
which would read a matrix in place, the pre-pass is a gather into one plane.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from tilewise.core import contraction
from tilewise.core.contraction import Contraction, closest, lies_along_batch, modes_of
from tilewise.core.dtypes import COMPLEX64, FLOAT32
from tilewise.core.plan import Plan
from tilewise.core.problem import Axis, Matrix, Product, Role, count, merge
from tilewise.core.sizes import ceil_div, round_up, where
from tilewise.core.view import MAX_ALIGNMENT, alignment_of
from tilewise.gpu.arguments import I32, I64, U32, Address, Workspace, pointer, relocated
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products import choice, kernels, split, split_k, structs
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Array, Subproblem

_MOST_MODES, _MOST_GATHER_AXES = 8, 64
_WORDS_PER_BLOCK = 4 * kernels.THREADS
_MOST_WORDS = _MOST_RESULTS = 2**30  # Of one launch, whose kernel counts in 32 bits.
_LONGEST_SPLIT_ROW = 2**20  # A thread counts its part of one in 16 bits.
_SECTOR_BYTES, _LINE_BYTES = 32, 128
_MOST_TINY_TERMS = 512  # The threads of smaller products read along the batch anyway.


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


class GatherAxis(NamedTuple):
    size: Divisor = Divisor()
    source_stride: I64 = 0
    target_stride: I64 = 0


class GatherArguments(NamedTuple):
    source: Address
    target: Address
    words: U32
    word_size: I32
    axis_count: I32
    axes: Annotated[Sequence[GatherAxis], _MOST_GATHER_AXES]


def _twin(
    kernel: Kernel, header: str, function: str, arguments: type[tuple[object, ...]]
) -> Kernel:
    function += kernel.function[kernel.function.index("<") :]
    name = f"{kernel.name}_of_tensors"
    return replace(kernel, name=name, header=header, function=function, arguments=arguments)


GATHER = Kernel(
    "gather", "planes/gather.cuh", "gather", GatherArguments, kernels.THREADS, resident_blocks=6
)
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
KERNELS = GATHER, *_SPLIT_ROWS.values(), *_REDO.values()


def plan_contraction(
    problem: Contraction, product: Product, card: Card, plan: Callable[[Product], Plan]
) -> Plan:
    """`product` is the contraction's, and `plan` takes one of plain matrices."""
    is_tiny = product.m * product.n * product.k <= _MOST_TINY_TERMS
    operands = list(enumerate((product.a, product.b)))
    across = [not is_tiny and lies_along_batch(product, *each) for each in operands]
    gathered = [array for array, matrix in operands if matrix.modes or across[array]]
    if not gathered or product.k == 0:
        return plan(product)
    dense, planes = product, []
    for array in gathered:
        dense, plane = _with_plane(dense, array)
        planes.append(plane)
    if not any(across) and (fused := _plan_split(problem, dense, card)):
        return fused

    note = f"the pre-pass gathers the axes of {' and '.join('ab'[at] for at in gathered)} in planes"

    def after_gathers(inner: LaunchPlan) -> LaunchPlan:
        workspace, moves = Workspace(round_up(inner.workspace, 256)), {}
        launches: list[Launch] = []
        for array, (axes, size) in zip(gathered, planes, strict=True):
            role = (Role.A, Role.B)[array]
            moves[role] = workspace.reserve(size)
            launches += _gathers(pointer(role), moves[role], axes, operands[array][1])
        launches += (
            each._replace(arguments=relocated(each.arguments, moves)) for each in inner.launches
        )
        whole = LaunchPlan(card, launches, workspace.size, lambda: [note, *inner.notes()])
        whole.leaner = inner.leaner and after_gathers(inner.leaner)
        return whole

    plain = plan(dense)
    assert isinstance(plain, LaunchPlan)
    return after_gathers(plain)


def _operand(product: Product, array: int) -> Array:
    whole = Subproblem.whole(product)
    return (whole.a, whole.b)[array]


def _with_plane(product: Product, array: int) -> tuple[Product, tuple[list[Axis], int]]:
    """With an operand as a dense matrix, whose lines run the way in which the tensor lies.

    Also the axes of the gather, with both strides, and the plane's size.
    """
    operand = _operand(product, array)
    rows, terms = modes_of(operand.matrix, operand.rows, operand.columns)
    along_k = closest(terms, 0) <= closest(rows, 0)
    itemsize, axes = operand.dtype.itemsize, []

    def lay(modes: Sequence[Axis], step: int) -> int:
        for size, (stride, *_) in reversed(modes):
            axes.append(Axis(size, (stride, step)))
            step *= size
        return step

    line = lay(terms if along_k else rows, itemsize)
    pitch = where(line < 2 * _SECTOR_BYTES, line, round_up(line, MAX_ALIGNMENT))
    size, batch = lay(rows if along_k else terms, pitch), []
    for length, strides in reversed(product.batch):
        own = size if strides[array] else 0
        batch.append(Axis(length, (*strides[:array], own, *strides[array + 1 :])))
        size = lay([Axis(length, strides[array:])], size) if strides[array] else size
    steps = (pitch, itemsize) if along_k else (itemsize, pitch)
    row_stride, k_stride = where(operand.rows > 1, steps[0], 0), where(product.k > 1, steps[1], 0)
    plane = Matrix(operand.matrix.encoding, row_stride, k_stride, MAX_ALIGNMENT)
    product = product._replace(b=plane.transposed()) if array else product._replace(a=plane)
    return product._replace(batch=tuple(reversed(batch))), (axes[::-1], size)


def _peel(axes: list[Axis], least: int) -> list[Axis]:
    """Take the last axes, up to a little over `least` elements if their sizes divide so."""
    taken: list[Axis] = []
    while axes and count(taken) < least:
        size, strides = axes.pop()
        wanted = int(ceil_div(least, count(taken)))
        piece = next((each for each in range(wanted, 3 * wanted) if size % each == 0), size)
        if piece < size:
            axes.append(Axis(size // piece, tuple(piece * stride for stride in strides)))
        taken.insert(0, Axis(piece, strides))
    return taken


def _gathers(source: int, target: int, axes: list[Axis], matrix: Matrix) -> Iterator[Launch]:
    """`axes` are in the target's order."""
    *outer, run = merge([*axes, Axis(matrix.dtype.itemsize, (1, 1))]) or [Axis(1, (1, 1))]
    if run.strides != (1, 1):
        outer, run = [*outer, run], Axis(1, (1, 1))
    strides = (stride for axis in outer for stride in axis.strides)
    word = int(alignment_of([matrix.alignment, run.size, *strides]))
    rest = list(merge([*outer, Axis(run.size // word, (word, word))]))
    written = _peel(rest, _SECTOR_BYTES // word)
    rest.sort(key=lambda axis: -closest([axis], 0))
    read = _peel(rest, _LINE_BYTES // word)
    rest.sort(key=lambda axis: -axis.strides[1])
    return _in_launches(source, target, merge([*rest, *read, *written]), word)


def _in_launches(source: int, target: int, axes: Sequence[Axis], word: int) -> Iterator[Launch]:
    if count(axes) > _MOST_WORDS:
        (size, strides), *inner = axes
        for start, length in ((0, size // 2), (size // 2, size - size // 2)):
            starts = source + start * strides[0], target + start * strides[1]
            yield from _in_launches(*starts, merge([Axis(length, strides), *inner]), word)
        return
    table = [GatherAxis(Divisor.of(size), *strides) for size, strides in reversed(axes)]
    arguments = GatherArguments(source, target, count(axes), word, len(table), table)
    yield Launch(GATHER, ceil_div(count(axes), _WORDS_PER_BLOCK), arguments)


def _interleaved(terms: Sequence[Axis], itemsize: int) -> Sequence[Axis]:
    """If each operand is dense along another mode of k, both come innermost.

    A thread then reads a sector of one operand, and its neighbours share sectors of the other.
    """
    dense = [axis for axis in terms[:-1] if itemsize in map(abs, axis.strides)]
    if not dense:
        return terms
    (size, strides), grain = terms[-1], _SECTOR_BYTES // itemsize
    piece = grain if size % grain == 0 else size
    outer = Axis(size // piece, tuple(piece * stride for stride in strides))
    others = [axis for axis in terms[:-1] if axis is not dense[-1]]
    return merge([*others, outer, dense[-1], Axis(piece, strides)])


def _plan_split(problem: Contraction, dense: Product, card: Card) -> LaunchPlan | None:
    """If the split is the best method for dense operands, and its twins can read these."""
    dtype = problem.accumulator
    if dtype not in _SPLIT_ROWS or problem.promises_bits:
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
