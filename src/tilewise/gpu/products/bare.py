"""Kernels that are compiled for bare products alone: one plain type, and no epilogue but alpha.

A short product finds its code in no cache, and each jump over what it does not need costs a trip to
memory. Without the other types and epilogues, a kernel also compiles in a fraction of the time.
For the same reason a few have a second twin, for layers: bare but for a bias and an activation.
"""

from collections.abc import Iterator
from dataclasses import replace

from tilewise.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import Launch
from tilewise.gpu.products import code_kernels, kernels, structs, tensor_kernels
from tilewise.gpu.products.subproblem import AddendForm, Subproblem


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
    bare = kernels.CXX_NAMES[dtype]
    return replace(kernel, name=kernel.name + suffix, bare=bare, layer=False, grouped=False)


TWINS = {
    (kernel, dtype): _twin(kernel, dtype)
    for dtype in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
    for kernel in _much_used(dtype)
}


def _for_layers(dtype: DType) -> Iterator[Kernel]:
    """With `w` transposed, as PyTorch has it; and the short products of the other layout."""
    ring = tensor_kernels.PLAIN[dtype].ring
    assert ring
    yield from (ring.kernel(width, False, False) for width in (ring.narrowest, ring.widest))
    yield ring.kernel(ring.narrowest, False, True)


LAYER_TWINS = {
    (kernel, dtype): replace(TWINS[kernel, dtype], name=f"{kernel.name}_layer", layer=True)
    for dtype in (FLOAT16, BFLOAT16)
    for kernel in _for_layers(dtype)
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


def is_layer(subproblem: Subproblem, dtype: DType) -> bool:
    """Whether the kernels for layers and weights have this epilogue, for a direct output."""
    problem, epilogue = subproblem.problem, subproblem.problem.epilogue
    if problem.accumulator is not FLOAT32 or epilogue.reads_c or any(epilogue.device_scalars):
        return False
    types = {problem.c.dtype, (epilogue.bias or problem.c).dtype}
    takes_shared_row = epilogue.bias is not None and epilogue.bias.dtype is dtype
    most = AddendForm.SHARED_ROW if takes_shared_row else AddendForm.PER_ROW
    return types <= {dtype, FLOAT32} and subproblem.addend_form <= most.value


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
        key = kernel, dtype
        if key in TWINS and (is_prepass or has_bare_result(subproblem, dtype)):
            return TWINS[key]
        if key in LAYER_TWINS and is_layer(subproblem, dtype) and arguments.output.direct:
            return LAYER_TWINS[key]
    return None


def with_twins(launches: list[Launch], subproblem: Subproblem) -> list[Launch]:
    """The same launches, of twins where those will do."""
    return [each._replace(kernel=_twin_for(each, subproblem) or each.kernel) for each in launches]
