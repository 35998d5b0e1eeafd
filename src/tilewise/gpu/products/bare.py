"""Kernels that are compiled for bare products alone: one plain type, and no epilogue but alpha.

A short product finds its code in no cache, and each jump over what it does not need costs a trip to
memory. Without the other types and epilogues, a kernel also compiles in a fraction of the time.
"""

from collections.abc import Iterator
from dataclasses import replace

from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import kernels, tensor_kernels
from tilewise.gpu.products.subproblem import Subproblem


def _much_used(dtype: DType) -> Iterator[Kernel]:
    sums = FLOAT64 if dtype is FLOAT64 else FLOAT32
    engines = tensor_kernels.PLAIN.get(dtype) or tensor_kernels.SPLIT[dtype, True]
    for ring in filter(None, (engines.ring, *tensor_kernels.BY_THREADS.get(dtype, ()))):
        yield from ring.kernels
    yield from (tile.kernel for tile in tensor_kernels.FRAGMENTS.get(dtype, ()))
    yield from (kernels.MERGE_SPLIT_K[sums], kernels.COPY[dtype])
    if dtype is FLOAT32:
        yield kernels.SPLIT_ROWS[dtype]
        yield from (table[dtype].kernel for table in (kernels.SMALL_TILED, kernels.LARGE_TILED))
    if sums is FLOAT32:
        yield kernels.TINY[sums]
        yield from (kernel for (own, *_), kernel in kernels.THIN.items() if own is sums)


def _twin(kernel: Kernel, dtype: DType) -> Kernel:
    suffix = "_bare" if f"_{dtype}" in kernel.name else f"_bare_{dtype}"
    return replace(kernel, name=kernel.name + suffix, bare=kernels.CXX_NAMES[dtype])


TWINS = {
    (kernel, dtype): _twin(kernel, dtype)
    for dtype in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
    for kernel in _much_used(dtype)
}


def _is_bare(subproblem: Subproblem) -> bool:
    problem, a, b, c = subproblem.problem, subproblem.a, subproblem.b, subproblem.c
    epilogue, dtype = problem.epilogue, a.dtype
    if problem.resumed or subproblem.addend or epilogue.activation or any(epilogue.device_scalars):
        return False
    if b.dtype is not dtype or c.dtype not in (dtype, problem.accumulator):
        return False
    return a.holds(dtype) & b.holds(dtype) & c.has_dense_lines


def with_twins(launches: list[Launch], subproblem: Subproblem) -> list[Launch]:
    """The same launches, of bare kernels where those will do."""
    twins = [TWINS.get((launch.kernel, subproblem.a.dtype)) for launch in launches]
    if not (any(twins) and _is_bare(subproblem)):
        return launches
    return [
        launch._replace(kernel=twin or launch.kernel)
        for launch, twin in zip(launches, twins, strict=True)
    ]
