"""Reductions of Dask arrays: records from each block, merged in a fixed tree."""

from collections.abc import Sequence
from typing import Any

from tilewise.core.dtypes import INT64
from tilewise.core.problem import Reduction
from tilewise.frameworks.dask.grid import Grid, Operands, rechunk
from tilewise.frameworks.dask.tasks import BlockCall, Chunks, Labels
from tilewise.ops.partials import Merge, Partial, outline, record_words, wants_whole_sums
from tilewise.ops.reductions import Reduce

BYTES_READ_PER_RECORD_BYTE = 4
"""With fewer, it is cheaper to move the terms together than their records."""

RECORD_BLOCK_BYTES = 16 << 20
MERGED_AT_ONCE = 8

_TITLES = "sum", "norm", "vecdot", "mean", "var"  # By Term.
_WORDS = "words"


def reduce(operation: Reduce, arrays: Sequence[Any], device: Any) -> Any:
    operands = Operands(arrays, device)
    operation, result = operands.checked(operation)
    whole = outline(operation, operands.layouts, result)
    labels = [_labels(operation, array.ndim) for array in operands.arrays]
    widest = max(labels, key=len)
    summed = tuple(label for label in widest if label.startswith("summed"))
    kept = tuple(label for label in widest if label not in summed)
    result_labels = widest if operation.keepdims else kept

    grid = Grid(operands, labels, summed)
    if wants_whole_sums(operation):
        operation = grid.join_all(operation)
    itemsize = max(dtype.itemsize for dtype in operands.types)
    grid.join(BYTES_READ_PER_RECORD_BYTE * whole.record_size // itemsize)

    title = _TITLES[operation.term]
    if grid.is_whole:
        step = BlockCall(operation, operands.types, operands.device)
        blocks = grid.blocks()
    else:
        grid.split(kept, RECORD_BLOCK_BYTES // whole.record_size)
        chunks = {**_one_for_each_block(grid, widest, summed), _WORDS: (record_words(whole),)}
        partial = Partial(whole, operation._replace(keepdims=True))
        records = BlockCall(partial, operands.types, operands.device).layer(
            f"{title}-partial", grid.blocks(), chunks, operands.empty(INT64)
        )
        axes = tuple(map(widest.index, summed))
        records = _gather(records, tuple(chunks), axes, whole, operands.empty(INT64))
        step = BlockCall(Merge(whole, axes, operation.keepdims, finishes=True), ())
        blocks = [(records, tuple(chunks))]
    chunks = {label: (1,) if label in summed else grid.chunks[label] for label in result_labels}
    finished = step.layer(title, blocks, chunks, operands.empty(result.dtype))
    return grid.restore(finished, result_labels)


def _labels(operation: Reduce, rank: int) -> Labels:
    """Summed axes pair up in the order given, and the others from the last."""
    axes = operation.reduced_axes(rank)
    kept = iter(range(rank - len(axes), 0, -1))
    return tuple(
        f"summed {axes.index(axis)}" if axis in axes else f"kept {next(kept)}"
        for axis in range(rank)
    )


def _one_for_each_block(grid: Grid, labels: Labels, summed: Labels) -> dict[str, Chunks]:
    chunks = grid.chunks
    return {at: (1,) * len(chunks[at]) if at in summed else chunks[at] for at in labels}


def _gather(
    records: Any, labels: Labels, axes: tuple[int, ...], whole: Reduction, meta: Any
) -> Any:
    """Merge records until those of each output lie in one block."""
    step = BlockCall(Merge(whole, axes, keepdims=True, finishes=False), ())
    while True:
        joined, merged, room = list(records.chunks), list(records.chunks), MERGED_AT_ONCE
        for axis in reversed(axes):
            count = records.shape[axis]
            group = min(count, room)
            room //= group
            joined[axis] = tuple(min(group, count - first) for first in range(0, count, group))
            merged[axis] = (1,) * len(joined[axis])
        records = rechunk(records, tuple(joined))
        if all(records.numblocks[axis] == 1 for axis in axes):
            return records
        chunks = dict(zip(labels, merged, strict=True))
        records = step.layer("merge", [(records, labels)], chunks, meta)
