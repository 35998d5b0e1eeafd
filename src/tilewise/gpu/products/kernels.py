"""The kernels for products, with their tile sizes."""

from dataclasses import dataclass
from itertools import product

from tilewise.dtypes import (
    BFLOAT16,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT32,
    UINT64,
    DType,
)
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products.structs import PrepassArguments, TensorArguments, TiledArguments

PREPASS_TILE = 64
CLUSTER = 2
STRIP_ROWS = 16
LINE_BYTES = 128
BOX_LINES = 64

_CXX_NAMES = {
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
    """A kernel, and the tile of the result that a block, or a cluster, works on."""

    kernel: Kernel
    rows: int
    columns: int


def _tiled(
    size: str, dtype: DType, threads: tuple[int, int], own: tuple[int, int], depth: int, blocks: int
) -> ProductKernel:
    tiling = ", ".join(map(str, (*threads, *own, depth)))
    kernel = Kernel(
        f"tiled_{size}_{dtype}",
        "product/tiled.cuh",
        f"tiled_product<{_CXX_NAMES[dtype]}, Tiling<{tiling}>>",
        TiledArguments,
        threads=threads[0] * threads[1],
        resident_blocks=blocks,
    )
    return ProductKernel(kernel, threads[0] * own[0], threads[1] * own[1])


LARGE_TILED = {
    UINT32: _tiled("large", UINT32, (16, 8), (8, 16), depth=8, blocks=2),
    FLOAT32: _tiled("large", FLOAT32, (16, 8), (8, 16), depth=8, blocks=2),
    UINT64: _tiled("large", UINT64, (16, 16), (8, 4), depth=8, blocks=1),
    FLOAT64: _tiled("large", FLOAT64, (16, 8), (8, 8), depth=4, blocks=2),
    COMPLEX64: _tiled("large", COMPLEX64, (16, 8), (8, 8), depth=4, blocks=2),
    COMPLEX128: _tiled("large", COMPLEX128, (16, 8), (4, 8), depth=4, blocks=2),
}
SMALL_TILED = {
    dtype: _tiled("small", dtype, (8, 8), (4, 4), depth=64 // dtype.itemsize, blocks=4)
    for dtype in LARGE_TILED
}


def _prepass(function: str, header: str, dtype: DType | None = None) -> Kernel:
    return Kernel(
        function if dtype is None else f"{function}_{dtype}",
        f"product/{header}.cuh",
        function if dtype is None else f"{function}<{_CXX_NAMES[dtype]}>",
        PrepassArguments,
        threads=256,
        tier="wgmma",
        resident_blocks=2 if dtype is not None and dtype.itemsize == 8 else 3,
    )


_HALVES, _FLOATS = (FLOAT16, BFLOAT16), (FLOAT32, COMPLEX64)

COPY_HALVES = {dtype: _prepass("copy_halves", "split_floats", dtype) for dtype in _HALVES}
FIND_EXTENTS = {dtype: _prepass("find_extents", "split_floats", dtype) for dtype in _FLOATS}
SPLIT_FLOATS = {dtype: _prepass("split_floats", "split_floats", dtype) for dtype in _FLOATS}
SPLIT_BYTES = {dtype: _prepass("split_bytes", "split_bytes", dtype) for dtype in (UINT32, UINT64)}
CLEAR_RANGES = _prepass("clear_ranges", "split_bytes")


def _tensor(name: str, header: str, method: str, columns: int) -> ProductKernel:
    kernel = Kernel(
        f"wgmma_{name}",
        f"hopper/{header}_method.cuh",
        f"tensor_product<{method}>",
        TensorArguments,
        threads=384,
        tier="wgmma",
        cluster=CLUSTER,
        shared_memory=225 * 1024,
    )
    return ProductKernel(kernel, CLUSTER * 128, columns)


# By type, and whether a and b are dense across k and not along it.
HALF = {
    (dtype, a, b): _tensor(
        f"{dtype}_{'km'[a]}{'kn'[b]}",
        "half",
        f"HalfMethod<{_CXX_NAMES[dtype]}, {int(a)}, {int(b)}>",
        256,
    )
    for dtype, a, b in product(_HALVES, (False, True), (False, True))
}
# By type, and whether the low halves take part.
SPLIT = {
    (dtype, with_low): _tensor(
        f"{'split' if with_low else 'rounded'}_{dtype}",
        "split",
        f"SplitMethod<{_CXX_NAMES[dtype]}, {int(with_low)}>",
        (512 if with_low else 1024) // dtype.itemsize,
    )
    for dtype, with_low in product(_FLOATS, (True, False))
}
# By the width of the sums.
BYTES = {
    UINT32: _tensor("bytes_32", "byte", "ByteMethod<i32>", 256),
    UINT64: _tensor("bytes_64", "byte", "ByteMethod<i64>", 128),
}

ALL = (
    *(
        entry.kernel
        for table in (LARGE_TILED, SMALL_TILED, HALF, SPLIT, BYTES)
        for entry in table.values()
    ),
    *(
        kernel
        for table in (COPY_HALVES, FIND_EXTENTS, SPLIT_FLOATS, SPLIT_BYTES)
        for kernel in table.values()
    ),
    CLEAR_RANGES,
)
