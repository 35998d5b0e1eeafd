"""The kernels for products on the CUDA cores and for the pre-pass, with their priors."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from tilewise.core.dtypes import (
    BFLOAT16,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT32,
    UINT64,
    DType,
    Kind,
)
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import structs
from tilewise.gpu.timings.figures import Prior, Row, Timing
from tilewise.gpu.timings.rates import Unit

PREPASS_TILE = 64
RUN = 4  # Values that the thin, tiny and split-K kernels move at once.
STRIP_ROWS = 16
LINE_BYTES = 128
BOX_LINES = 64
THREADS = 256  # Of the thin, tiny, split-K and pre-pass kernels.

CXX_NAMES = {
    UINT32: "u32",
    UINT64: "u64",
    FLOAT16: "Half",
    BFLOAT16: "BFloat",
    FLOAT32: "float",
    FLOAT64: "double",
    COMPLEX64: "Complex<float>",
    COMPLEX128: "Complex<double>",
}


@dataclass(frozen=True)
class ProductKernel:
    """A kernel, and the tile of the result that a block or a warp works on."""

    kernel: Kernel
    rows: int
    columns: int
    prior: Prior | None = None  # Only one that gives a Cost needs it.
    depth: int = 0  # The terms in one step of its Cost, if they are the kernel's to say.

    @property
    def row(self) -> Row:
        assert self.prior, f"{self.kernel.name} has no prior"
        return Row(self.kernel.name, self.prior)


# For a multiply-add: the unit, how many it takes there, and its time beside float32's on an H200.
_ARITHMETIC = {
    FLOAT32: (Unit.FLOAT32, 1, 1),
    UINT32: (Unit.INT32, 1, 1.6),
    FLOAT64: (Unit.FLOAT64, 1, 2),
    COMPLEX64: (Unit.FLOAT32, 4, 4),
    UINT64: (Unit.INT32, 4, 6),
    COMPLEX128: (Unit.FLOAT64, 4, 8),
}


def fma_prior(timing: Timing, dtype: DType, multiply_adds: int, loads_most: bool = False) -> Prior:
    """From float32's timing. The type matters less to a kernel that mostly loads."""
    unit, count, weight = _ARITHMETIC[dtype]
    return Prior(
        timing.weighted(weight**0.5 if loads_most else weight), unit, count * multiply_adds
    )


_LARGE = Timing(11.98, 4.35, 0.74, 0.61, 0.67, 2.14, 3.48)  # For 128×128×8.
_SMALL = Timing(5.11, 1.53, 1.01, 0.033, 0.12, 1.80, 0.20)  # For 32×32×16.


def _tiled(
    size: str, dtype: DType, threads: tuple[int, int], own: tuple[int, int], depth: int, blocks: int
) -> ProductKernel:
    tiling = ", ".join(map(str, (*threads, *own, depth)))
    kernel = Kernel(
        f"tiled_{size}_{dtype}",
        "product/tiled.cuh",
        f"tiled_product<{CXX_NAMES[dtype]}, Tiling<{tiling}>>",
        structs.TiledArguments,
        threads=threads[0] * threads[1],
        resident_blocks=blocks,
        grouped=size == "small" or dtype is FLOAT32,
    )
    rows, columns = threads[0] * own[0], threads[1] * own[1]
    timing, step = (
        (_LARGE.weighted(rows * columns / 128**2), 8) if size == "large" else (_SMALL, 16)
    )
    return ProductKernel(
        kernel, rows, columns, fma_prior(timing, dtype, rows * columns * step), step
    )


LARGE_TILED = {
    UINT32: _tiled("large", UINT32, (16, 8), (8, 16), depth=8, blocks=2),
    FLOAT32: _tiled("large", FLOAT32, (16, 8), (8, 16), depth=8, blocks=2),
    UINT64: _tiled("large", UINT64, (16, 16), (8, 4), depth=8, blocks=1),
    FLOAT64: _tiled("large", FLOAT64, (16, 8), (8, 8), depth=4, blocks=2),
    COMPLEX64: _tiled("large", COMPLEX64, (16, 8), (8, 8), depth=4, blocks=2),
    COMPLEX128: _tiled("large", COMPLEX128, (16, 16), (4, 4), depth=4, blocks=1),
}
SMALL_TILED = {
    dtype: _tiled(
        "small",
        dtype,
        (8, 8),
        (4, 4),
        depth=64 // dtype.itemsize,
        blocks=8 if dtype.itemsize == 4 else 4,
    )
    for dtype in LARGE_TILED
}


def _simple(
    name: str, header: str, function: str, arguments: type[tuple[Any, ...]], blocks: int
) -> Kernel:
    return Kernel(
        name, f"product/{header}.cuh", function, arguments, THREADS, resident_blocks=blocks
    )


# By type, the number of vectors, and whether the matrix is read along k.
THIN = {
    (dtype, vectors, along_k): _simple(
        f"thin_{vectors}_{'along' if along_k else 'across'}_{dtype}",
        "thin",
        f"thin_product<{CXX_NAMES[dtype]}, {vectors}, {int(along_k)}>",
        structs.ThinArguments,
        blocks=1 if dtype is COMPLEX128 or vectors * dtype.itemsize > 16 else 2,
    )
    for dtype, vectors, along_k in product(LARGE_TILED, (1, 4), (True, False))
    if vectors == 1 or dtype.kind is not Kind.COMPLEX
}
FLOAT_FLOAT_THIN = {  # In place of those for float32 sums and one vector.
    THIN[FLOAT32, 1, along_k]: replace(
        THIN[FLOAT32, 1, along_k],
        name=f"{THIN[FLOAT32, 1, along_k].name}_float_float",
        function=f"thin_product<float, 1, {int(along_k)}, true>",
    )
    for along_k in (True, False)
}
_THIN = {  # By the number of vectors, with the multiply-adds of a thread in a step.
    1: (Timing(6.89, 0.29, 1.17, 0.20, 0.35, 2.59, 0.10), 16),
    4: (Timing(6.17, 1.59, 0.69, 0.26, 0.49, 1.32, 0.68), 64),
}
THIN_PRIORS = {
    (dtype, vectors): fma_prior(timing, dtype, THREADS * own, loads_most=True)
    for dtype, (vectors, (timing, own)) in product(LARGE_TILED, _THIN.items())
}
TINY = {
    dtype: _simple(
        f"tiny_{dtype}",
        "tiny",
        f"tiny_product<{CXX_NAMES[dtype]}>",
        structs.TinyArguments,
        blocks=3 if dtype.itemsize == 4 else 16 // dtype.itemsize,
    )
    for dtype in LARGE_TILED
}
_TINY = {  # By whether several threads share each result.
    False: Timing(4.55, 0.12, 1.00, 0.30, 0.20, 1.64, 0.30),
    True: Timing(4.41, 0.072, 1.38, 0.74, 0.028, 5.03, 0.36),
}
TINY_ROWS = {
    (dtype, layered): Row(
        kernel.name + " in layers" * layered,
        fma_prior(timing, dtype, THREADS * RUN * RUN, loads_most=True),
    )
    for (dtype, kernel), (layered, timing) in product(TINY.items(), _TINY.items())
}
STACKS = {
    dtype: ProductKernel(
        _simple(
            f"stacks_{dtype}",
            "stacks",
            f"stack_product<{CXX_NAMES[dtype]}>",
            structs.StackArguments,
            blocks=5 if dtype is not FLOAT64 else 4,
        ),
        THREADS,
        THREADS,
        fma_prior(Timing(4.5, 2, 0.01, 0.03, 0.01, 1, 0.05), sums, THREADS, loads_most=True),
    )
    for dtype, sums in {
        FLOAT16: FLOAT32,
        BFLOAT16: FLOAT32,
        FLOAT32: FLOAT32,
        FLOAT64: FLOAT64,
    }.items()
}
MERGE_SPLIT_K = {
    dtype: _simple(
        f"merge_split_k_{dtype}",
        "split_k",
        f"merge_split_k<{CXX_NAMES[dtype]}>",
        structs.SplitKArguments,
        2,
    )
    for dtype in LARGE_TILED
}


def _prepass(function: str, header: str, dtype: DType) -> Kernel:
    cell = max(dtype.itemsize, 4)
    return Kernel(
        f"{function}_{dtype}",
        f"planes/{header}.cuh",
        f"{function}<{CXX_NAMES[dtype]}>",
        structs.PrepassArguments,
        THREADS,
        tier="mma",
        resident_blocks=2 if dtype.kind is Kind.COMPLEX else {4: 4, 8: 3}[cell],
        shared_memory=PREPASS_TILE * (PREPASS_TILE + 1) * cell,
    )


_HALVES, _FLOATS, _DOUBLES = (FLOAT16, BFLOAT16), (FLOAT32, COMPLEX64), (FLOAT64, COMPLEX128)

COPY = {
    **{dtype: _prepass("copy_halves", "copy", dtype) for dtype in _HALVES},
    **{dtype: _prepass("copy_reals", "copy_reals", dtype) for dtype in _DOUBLES},
    FLOAT32: replace(
        _prepass("copy_reals", "copy_reals", FLOAT32), bare="float"
    ),  # For pieces alone.
}
COPY_ANY_FLOAT32 = replace(COPY[FLOAT32], name="copy_reals_any_float32", bare="", tier="portable")
FIND_EXTENTS = {dtype: _prepass("find_extents", "split_floats", dtype) for dtype in _FLOATS}
SPLIT_FLOATS = {dtype: _prepass("split_floats", "split_floats", dtype) for dtype in _FLOATS}
SPLIT_ROWS = {
    dtype: Kernel(
        f"split_rows_{dtype}",
        "planes/split_rows.cuh",
        f"split_rows<{CXX_NAMES[dtype]}>",
        structs.PrepassArguments,
        threads=1024,
        tier="mma",
    )
    for dtype in _FLOATS
}
SPLIT_BYTES = {dtype: _prepass("split_bytes", "split_bytes", dtype) for dtype in (UINT32, UINT64)}
CLEAR_RANGES = Kernel(
    "clear_ranges", "planes/split_bytes.cuh", "clear_ranges", structs.PrepassArguments, 32, "mma"
)


_OTHERS = (
    THIN,
    TINY,
    MERGE_SPLIT_K,
    COPY,
    FIND_EXTENTS,
    SPLIT_FLOATS,
    SPLIT_ROWS,
    SPLIT_BYTES,
)
ALL = (
    *(tile.kernel for table in (LARGE_TILED, SMALL_TILED, STACKS) for tile in table.values()),
    *(kernel for table in _OTHERS for kernel in table.values()),
    CLEAR_RANGES,
)
