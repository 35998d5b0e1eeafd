"""The pre-pass that gathers an operand's axes into one plane, which any method can read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Annotated, NamedTuple, cast

from tilewise.core.contraction import closest, modes_of
from tilewise.core.problem import Axis, Matrix, Product, Role, count, merge
from tilewise.core.sizes import ceil_div, index_of_least, round_up, where
from tilewise.core.view import MAX_ALIGNMENT, alignment_of
from tilewise.gpu.arguments import I32, I64, U32, Address, Workspace, pointer, relocated
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.products.kernels import THREADS
from tilewise.gpu.products.structs import Divisor
from tilewise.gpu.products.subproblem import Array, Subproblem

SECTOR_BYTES, _LINE_BYTES = 32, 128
_WORDS_PER_THREAD = 4
_MOST_WORDS, _MOST_AXES = 2**30, 30  # Of one job, as the kernel counts in 32 bits.


class GatherAxis(NamedTuple):
    size: Divisor = Divisor()
    source_stride: I64 = 0
    target_stride: I64 = 0


class GatherJob(NamedTuple):
    source: Address = 0
    target: Address = 0
    second_line: I64 = 0
    sign: I32 = 0
    word_size: I32 = 0
    threads: U32 = 0
    blocks: U32 = 0
    outermost: GatherAxis = GatherAxis()
    step: U32 = 0
    axis_count: I32 = 0
    axes: Annotated[Sequence[GatherAxis], _MOST_AXES] = ()


class GatherArguments(NamedTuple):
    jobs: Annotated[Sequence[GatherJob], 2]


GATHER = Kernel(
    "gather", "planes/gather.cuh", "gather", GatherArguments, THREADS, resident_blocks=6
)


class Plane(NamedTuple):
    """Of one operand."""

    source: Matrix
    axes: Sequence[Axis]  # With the strides of the source and the plane, in the plane's order.
    size: int
    along_k: bool
    second_line: int  # For a plane with two lines for each of the operand's: from one to the other.


def operand_of(product: Product, array: int) -> Array:
    whole = Subproblem.whole(product)
    return (whole.a, whole.b)[array]


def with_operand(product: Product, array: int, matrix: Matrix) -> Product:
    """`matrix` is seen as rows × k."""
    return product._replace(b=matrix.transposed()) if array else product._replace(a=matrix)


def with_plane(
    product: Product, array: int, along_k: bool = False, doubled: bool = False
) -> tuple[Product, Plane]:
    """With an operand as a dense matrix. Its lines run `along_k`, or else as the tensor lies."""
    operand = operand_of(product, array)
    rows, terms = modes_of(operand.matrix, operand.rows, operand.columns)
    along_k = along_k or bool(closest(terms, 0) <= closest(rows, 0))
    itemsize, axes = operand.dtype.itemsize, []

    def lay(modes: Sequence[Axis], step: int) -> int:
        for size, (stride, *_) in reversed(modes):
            axes.append(Axis(size, (stride, step)))
            step *= size
        return step

    line = lay(terms if along_k else rows, itemsize)
    line = where(line < 2 * SECTOR_BYTES, line, round_up(line, MAX_ALIGNMENT))
    pitch = line * (1 + doubled)
    size, batch = lay(rows if along_k else terms, pitch), []
    for length, strides in reversed(product.batch):
        own = size if strides[array] else 0
        batch.append(Axis(length, (*strides[:array], own, *strides[array + 1 :])))
        size = lay([Axis(length, strides[array:])], size) if strides[array] else size
    steps = (pitch, itemsize) if along_k else (itemsize, pitch)
    row_stride, k_stride = where(operand.rows > 1, steps[0], 0), where(product.k > 1, steps[1], 0)
    matrix = Matrix(operand.matrix.encoding, row_stride, k_stride, MAX_ALIGNMENT)
    product = with_operand(product, array, matrix)._replace(batch=tuple(reversed(batch)))
    return product, Plane(operand.matrix, axes[::-1], size, along_k, line if doubled else 0)


def time_of(planes: Mapping[int, Plane], card: Card) -> float:
    shared, written = card.timings.shared, sum(plane.size for plane in planes.values())
    return shared.prepass_launch + 2 * written * shared.byte if planes else 0


def after_gathers(inner: LaunchPlan, planes: Mapping[int, Plane], note: str) -> LaunchPlan:
    """`inner` was planned as if the planes, by their operand's position, were the operands."""
    workspace, moves = Workspace(round_up(inner.workspace, 256)), {}
    jobs: list[GatherJob] = []
    for array, plane in planes.items():
        role = (Role.A, Role.B)[array]
        moves[role] = workspace.reserve(plane.size)
        jobs += _jobs(pointer(role), moves[role], plane)
    launches = [
        Launch(GATHER, sum(job.blocks for job in pair), GatherArguments(pair))
        for pair in zip_longest(jobs[::2], jobs[1::2], fillvalue=GatherJob())
    ]
    launches += (
        each._replace(arguments=relocated(each.arguments, moves)) for each in inner.launches
    )
    whole = LaunchPlan(inner.card, launches, workspace.size, lambda: [note, *inner.notes()])
    if leaner := inner.leaner:
        whole.leaner = lambda: after_gathers(cast(LaunchPlan, leaner()), planes, note)
    return whole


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


def _jobs(source: int, target: int, plane: Plane) -> Iterator[GatherJob]:
    itemsize = plane.source.dtype.itemsize
    *outer, run = merge([*plane.axes, Axis(itemsize, (1, 1))]) or [Axis(1, (1, 1))]
    if run.strides != (1, 1):
        outer, run = [*outer, run], Axis(1, (1, 1))
    strides = [plane.source.alignment, *(stride for axis in outer for stride in axis.strides)]
    word = itemsize if plane.second_line else int(alignment_of([run.size, *strides]))
    rest = list(merge([*outer, Axis(run.size // word, (word, word))]))
    written = _peel(rest, SECTOR_BYTES // word)
    rest.sort(key=lambda axis: -closest([axis], 0))
    read = _peel(rest, _LINE_BYTES // word)
    rest.sort(key=lambda axis: -axis.strides[1])
    if rest:  # The outermost should give each thread all its words.
        waste = [round_up(axis.size, _WORDS_PER_THREAD) / axis.size for axis in rest]
        rest.insert(0, rest.pop(index_of_least(waste)))
    job = GatherJob(source, target, plane.second_line, -1 if plane.along_k else 1, word)
    return _in_parts(job, merge([*rest, *read, *written]))


def _in_parts(job: GatherJob, axes: Sequence[Axis]) -> Iterator[GatherJob]:
    (size, strides), *inner = axes or [Axis(1, (0, 0))]
    if count(axes) > _MOST_WORDS:
        for start, length in ((0, size // 2), (size // 2, size - size // 2)):
            source, target = job.source + start * strides[0], job.target + start * strides[1]
            part = job._replace(source=source, target=target)
            yield from _in_parts(part, merge([Axis(length, strides), *inner]))
        return
    step = ceil_div(size, _WORDS_PER_THREAD)
    yield job._replace(
        threads=step * count(inner),
        blocks=ceil_div(step * count(inner), THREADS),
        outermost=GatherAxis(Divisor.of(size), *strides),
        step=step,
        axis_count=len(inner),
        axes=[GatherAxis(Divisor.of(own.size), *own.strides) for own in reversed(inner)],
    )
