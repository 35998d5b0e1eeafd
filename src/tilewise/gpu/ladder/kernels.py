"""The kernels of the lower rungs, and their argument structs. Most serve several types of sum."""

from ctypes import Structure, c_bool, c_int32

from tilewise.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, UINT32, UINT64, DType
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products.kernels import CXX_NAMES
from tilewise.gpu.products.structs import Operand, Output, Shape
from tilewise.gpu.reductions.kernels import THREADS
from tilewise.gpu.reductions.structs import ReduceArguments

NAIVE_TILE = 16
REGISTER_TILE = 64


class RungArguments(Structure):
    _fields_ = (
        ("a", Operand),
        ("b", Operand),
        ("output", Output),
        ("sum_type", c_int32),
        ("tile_size", c_int32),
        ("compensated", c_bool),
        ("shape", Shape),
    )


class SumArguments(Structure):
    _fields_ = (("reduce", ReduceArguments), ("family", c_int32))


def _product(
    rung: str, sums: tuple[DType, ...], name: str, threads: int, blocks: int
) -> dict[DType, Kernel]:
    function = f"{rung}_product<{', '.join(CXX_NAMES[dtype] for dtype in sums)}>"
    header = f"ladder/{rung}.cuh"
    kernel = Kernel(f"{rung}_{name}", header, function, RungArguments, threads, "portable", blocks)
    return dict.fromkeys(sums, kernel)


_NARROW, _WIDE = (FLOAT32, UINT32), (COMPLEX128, COMPLEX64, FLOAT64, UINT64)  # Widest first.

NAIVE = _product("naive", (*_WIDE, *_NARROW), "any", NAIVE_TILE**2, blocks=3)
SHARED = {
    **_product("shared", _NARROW, "narrow", 1024, blocks=1),
    **_product("shared", _WIDE, "wide", 1024, blocks=1),
}
REGISTER = {
    dtype: kernel
    for sums in (*_NARROW, *_WIDE)
    for dtype, kernel in _product(
        "register", (sums,), sums.name, 256, {4: 2, 8: 2, 16: 1}[sums.itemsize]
    ).items()
}

# By rung, and whether the sum is exact.
SUMS = {
    (rung, kind == "exact"): Kernel(
        f"{rung}_{kind}_sum",
        "ladder/sums.cuh",
        f"{kind}_sum<{merger}>",
        SumArguments,
        THREADS,
        resident_blocks=2,
    )
    for rung, merger in (("blocks", "SharedTree"), ("warps", "Shuffles"))
    for kind in ("rounding", "exact")
}

ALL = tuple(dict.fromkeys(k for table in (NAIVE, SHARED, REGISTER, SUMS) for k in table.values()))
