"""`matmul` of Dask arrays.

Where K has several chunks, the product of each pair of blocks stays in the accumulator's type.
Those run side by side, and our `sum` adds them up. In "reproducible", each instead carries on
from the one before it, as the reference loop does. A last task then applies the epilogue.
With a modulus, each has the one before as its bias. "invariant" and "exact" have K in one block.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from tilewise.core.dtypes import Kind
from tilewise.core.problem import Term
from tilewise.frameworks.dask.grid import Grid, Operands
from tilewise.frameworks.dask.reductions import reduce
from tilewise.frameworks.dask.tasks import BlockCall, Chunks, Finish, Labels
from tilewise.ops.operation import Choice
from tilewise.ops.partials import Resume, wants_whole_sums
from tilewise.ops.products import Multiply
from tilewise.ops.promotion import product_accumulator
from tilewise.ops.reductions import Reduce

SHORTEST_K = 2048
"""In a task, so that storing and adding its product cost little beside making it."""


def multiply(operation: Multiply, arrays: Sequence[Any], device: Any) -> Any:
    operands = Operands(arrays, device)
    operation, result = operands.checked(operation)
    a_rank, b_rank = (array.ndim for array in operands.arrays[:2])
    a_labels = (*_batch(a_rank), "m", "k")[-a_rank:]
    b_labels = (*_batch(b_rank), "k", "n")[:b_rank]
    labels = _batch(max(a_rank, b_rank)) + a_labels[-2:-1] + ("n",) * (b_rank > 1)
    is_float = result.dtype.kind >= Kind.FLOAT
    precision = operation.choice.precision
    in_order = is_float and precision == "reproducible"

    bias_labels = [labels[len(labels) - bias.ndim :] for bias in operands.arrays[2:]]
    grid = Grid(operands, (a_labels, b_labels, *bias_labels), summed=("k",))
    if in_order and wants_whole_sums(operation):
        operation = grid.join_all(operation)
    if is_float and precision in ("invariant", "exact") and not grid.try_to_join_all():
        raise ValueError(
            f"precision={precision!r} needs all {sum(grid.chunks['k'])} terms of a sum in one "
            "block; rechunk the arrays, or use 'reproducible'"
        )
    grid.join(SHORTEST_K)
    blocks, chunks = grid.blocks(), {label: grid.chunks[label] for label in labels}
    types, device, meta = operands.types, operands.device, operands.empty(result.dtype)
    # Integers wrap, so their sums need no wider type.
    wide = product_accumulator(types[0], types[1], result.dtype) if is_float else result.dtype
    unrounded = operation._replace(dtype=wide, has_bias=False, activation=None)
    is_fused = operation.has_bias or operation.activation is not None

    if grid.is_whole:
        product = BlockCall(operation, types, device).layer("matmul", blocks, chunks, meta)
        return grid.restore(product, labels)
    if operation.modulus:
        adding = BlockCall(operation._replace(has_bias=True), (*types[:2], result.dtype), device)
        steps = [BlockCall(operation, types, device), *[adding] * (len(grid.chunks["k"]) - 1)]
        return grid.restore(_chain(steps, blocks, chunks, meta), labels)
    whole, dtype = (unrounded, wide) if is_fused else (operation, result.dtype)
    step = BlockCall(unrounded, types[:2], device)
    if in_order:
        middle, last = (replace(step, operation=Resume(each)) for each in (unrounded, whole))
        steps = [step, *[middle] * (len(grid.chunks["k"]) - 2), last]
        product = _chain(steps, blocks[:2], chunks, operands.empty(dtype))
    else:
        stacked = {"k": (1,) * len(grid.chunks["k"]), **chunks}
        step = replace(step, stacks=True)
        partials = step.layer("matmul-partial", blocks[:2], stacked, operands.empty(wide))
        product = reduce(Reduce(Term.VALUE, False, (0,), False, dtype, Choice()), [partials], None)
    if is_fused:
        resume = Resume(operation._replace(dtype=result.dtype))
        step = Finish(resume, (wide, wide, *types[2:]), device)
        product = step.layer("epilogue", [*blocks[2:], (product, labels)], chunks, meta)
    return grid.restore(product, labels)


def _batch(rank: int) -> Labels:
    return tuple(f"batch {axis}" for axis in range(rank - 2, 0, -1))


def _chain(
    steps: Sequence[BlockCall],
    operands: Sequence[tuple[Any, Labels]],
    chunks: Mapping[str, Chunks],
    meta: Any,
) -> Any:
    """One task for each step and block. Dask would fuse layers into a task that holds all of K.

    The first step takes all operands. The others take a, b and what the one before gave.
    """
    arrays = [array for array, _ in operands]
    # Under query planning, an array's blocks need not bear its name.
    names = [next(flatten(array.__dask_keys__()))[0] for array in arrays]
    token = tokenize(steps[0], steps[-1], names)
    name, partial_name = f"tilewise-matmul-{token}", f"tilewise-matmul-partial-{token}"

    def keys_at(place: Mapping[str, int]) -> Iterator[tuple[Any, ...]]:
        for source, (array, labels) in zip(names, operands, strict=True):
            axes = zip(labels, array.numblocks, strict=True)
            yield source, *(place[label] if count > 1 else 0 for label, count in axes)

    tasks: dict[Any, Any] = {}
    for index in itertools.product(*(range(len(sizes)) for sizes in chunks.values())):
        earlier: list[Any] = []
        for k, step in enumerate(steps):
            place = dict(zip(chunks, index, strict=True), k=k)
            key = (name, *index) if k == len(steps) - 1 else (partial_name, *index, k)
            a, b, *bias = keys_at(place)
            tasks[key] = step, a, b, *(earlier or bias)
            earlier = [key]
    return _array_of(tasks, name, arrays, tuple(chunks.values()), meta)


def _array_of(
    tasks: dict[Any, Any], name: str, sources: Sequence[Any], chunks: tuple[Chunks, ...], meta: Any
) -> Any:
    if not hasattr(sources[0], "expr"):
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
        return da.Array(graph, name, chunks, meta=meta)
    # Under query planning, an array is made from a graph only by what `persist` calls.
    from_graph, _ = sources[0].__dask_postpersist__()
    keys = [key for key in tasks if key[0] == name]
    for source in sources:
        tasks.update(source.__dask_graph__())
    return from_graph(tasks, meta_from_array(meta, len(chunks)), chunks, keys, "tilewise-matmul")
