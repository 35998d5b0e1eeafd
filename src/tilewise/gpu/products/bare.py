"""Kernels that are compiled for bare products alone: one plain type, and no epilogue but alpha.

A short product finds its code in no cache, and each jump over what it does not need costs a trip to
memory. Without the other types and epilogues, a kernel also compiles in a fraction of the time.
"""

from collections.abc import Iterator
from dataclasses import replace

from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import code_kernels, kernels, structs, tensor_kernels
from tilewise.gpu.products.subproblem import Subproblem


def _much_used(dtype: DType) -> Iterator[Kernel]:
    sums = FLOAT64 if dtype is FLOAT64 else FLOAT32
    engines = tensor_kernels.PLAIN.get(dtype) or tensor_kernels.SPLIT[dtype, True]
    rings = engines.ring, tensor_kernels.TALL.get(dtype), *tensor_kernels.BY_THREADS.get(dtype, ())
    for ring in filter(None, rings):
        yield from ring.kernels
    yield from (tile.kernel for tile in tensor_kernels.FRAGMENTS.get(dtype, ()))
    yield from (each.kernels[0] for each in code_kernels.FLOAT8.get(dtype, ())[:1])
    yield kernels.MERGE_SPLIT_K[sums]
    yield (kernels.SPLIT_ROWS if dtype is FLOAT32 else kernels.COPY)[dtype]
    if dtype is FLOAT32:
        yield from (table[dtype].kernel for table in (kernels.SMALL_TILED, kernels.LARGE_TILED))
    if sums is FLOAT32:
        yield kernels.TINY[sums]
        yield from (kernel for (own, *_), kernel in kernels.THIN.items() if own is sums)


def _twin(kernel: Kernel, dtype: DType) -> Kernel:
    suffix = "_bare" if f"_{dtype}" in kernel.name else f"_bare_{dtype}"
    return replace(kernel, name=kernel.name + suffix, bare=kernels.CXX_NAMES[dtype], grouped=False)


TWINS = {
    (kernel, dtype): _twin(kernel, dtype)
    for dtype in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
    for kernel in _much_used(dtype)
}


def _operand_type(subproblem: Subproblem) -> DType | None:
    """If the operands are those of a bare product."""
    a, b = subproblem.a, subproblem.b
    return a.dtype if b.dtype is a.dtype and a.holds(a.dtype) & b.holds(a.dtype) else None


def has_bare_result(subproblem: Subproblem, dtype: DType) -> bool:
    problem, epilogue = subproblem.problem, subproblem.problem.epilogue
    if problem.resumed or subproblem.addend or epilogue.activation or any(epilogue.device_scalars):
        return False
    return subproblem.c.dtype in (dtype, problem.accumulator) and subproblem.c.has_dense_lines


def _twin_for(launch: Launch, subproblem: Subproblem) -> Kernel | None:
    """A pre-pass never sees the result, and the kernels after one never see the operands."""
    kernel, arguments = launch.kernel, launch.arguments
    is_fed_by_tma = isinstance(arguments, structs.TensorArguments) and bool(arguments.a.box)
    if isinstance(arguments, structs.SplitKArguments) or is_fed_by_tma:
        types = [subproblem.c.dtype, subproblem.a.dtype, BFLOAT16]  # The last is for FP8.
    else:
        has_twin = (kernel, subproblem.a.dtype) in TWINS
        types = [dtype] if has_twin and (dtype := _operand_type(subproblem)) else []
    is_prepass = isinstance(arguments, structs.PrepassArguments)
    for dtype in types:
        if (kernel, dtype) in TWINS and (is_prepass or has_bare_result(subproblem, dtype)):
            return TWINS[kernel, dtype]
    return None


def with_twins(launches: list[Launch], subproblem: Subproblem) -> list[Launch]:
    """The same launches, of bare kernels where those will do."""
    return [each._replace(kernel=_twin_for(each, subproblem) or each.kernel) for each in launches]
