"""The suite's rows for the CPU."""

import random
from functools import partial

from tilewise.bench.cases import Case, NewShapes, Row, product, streaming
from tilewise.bench.peers import (
    DASK,
    NUMPY,
    NUMPY_DETOUR,
    NUMPY_FLOAT32,
    OUR_MATMUL,
    PYTORCH,
    PYTORCH_INT8,
)
from tilewise.bench.suite import contractions, low_precision, residues
from tilewise.bench.suite.common import (
    HALVES,
    layout_sweep,
    matrix_times_vector,
    random_shapes,
    small_shapes,
    tiny_products,
)

_BLAS_TYPES = "float32", "float64", "complex64", "complex128"
_BLAS_SHAPES = [(side, side, side) for side in (500, 1000, 2048)] + small_shapes(2, 500, 3300)
_RANDOM_PRODUCTS = [Case(product("float32", shape), [NUMPY]) for shape in random_shapes(100, 2048)]


def _accelerated_numpy() -> list[Case]:
    """Each call at side 1000 and at seeded sides. The result has the operands' type, as NumPy's."""
    side = partial(random.Random(0).randint, 800, 1400)
    works = [
        product(dtype, sides, to=dtype, numpy_call=call)
        for dtype in ("int64", "int32", "bool", "float16")
        for call in ("@", "dot", "einsum", "matrix_power")
        for sides in (1000, side() if call == "matrix_power" else (side(), side(), side()))
    ]
    return [Case(work, [OUR_MATMUL], 0.9, 1) for work in works]


# fmt: off
CPU_ROWS = [
    Row("cpu-floats", "the types that BLAS has", [
        *(Case(product(dtype, 256), [NUMPY], 0.9, 1.05, [PYTORCH]) for dtype in _BLAS_TYPES),
        *(Case(product(dtype, sides), [NUMPY, PYTORCH], 0.97, 1.1)
          for dtype in _BLAS_TYPES for sides in _BLAS_SHAPES),
        Case(product("float32", 515, "nt"), [NUMPY]),
        Case(product("float64", (1500, 700, 1201), "tn"), [NUMPY]),
    ]),
    Row("cpu-16-bit", "16-bit floats", [
        Case(product(dtype, 2048), [NUMPY_FLOAT32], 0.85, 1) for dtype in HALVES
    ]),
    Row("cpu-amx", "AMX", [
        Case(product("bfloat16", 2048), [PYTORCH], 0.5, 1.05, tiers=("amx",)),
        Case(product("int8", 2048, to="int32"), [PYTORCH_INT8], 0.5, 1.05, tiers=("amx",)),
    ]),
    Row("cpu-int8", "int8 without AMX", [
        Case(product("int8", 2048, to="int32"), [NUMPY_FLOAT32], 1.2, goal, tiers=tiers)
        for goal, tiers in ((2, ("portable", "avx2", "avx512", "neon")), (3.5, ("vnni", "dotprod")))
    ]),
    Row("cpu-small-integers", "small values in int64", [
        Case(product("int64", 2048, values="byte values"), [NUMPY_DETOUR], 1.5, 4),
        Case(product("int64", (1100, 1300, 900), values="byte values"), [NUMPY_DETOUR]),
    ]),
    Row("cpu-wide-integers", "wide integers over their whole range", [
        Case(product(dtype, 1000, to=dtype), [NUMPY], 2.5, 6, per_thread=True)
        for dtype in ("int32", "int64")
    ]),
    Row("cpu-bool", "bools, 1 % set", [Case(product("bool", 1000), [NUMPY], 100, 500)]),
    Row("cpu-thin", "thin products", [
        *(Case(matrix_times_vector(f"{dtype} float32", 8192, layout), [NUMPY_FLOAT32], 0.9, goal,
               counts="B")
          for dtype, goal in (("float32", 1.2), ("int8", 3)) for layout in ("nn", "tn")),
        Case(product("float32", (32, 32, 2**20)), [NUMPY], 0.9, 1.2, counts="B"),
    ]),
    *low_precision.cpu_rows(),
    *residues.cpu_rows(),
    *contractions.cpu_rows(),
    Row("cpu-tiny-batches", "a million tiny products", [
        Case(tiny_products(dtype, side), [NUMPY], 2.5, "copy", [PYTORCH], counts="B")
        for dtype, side in (("float32", 3), ("float64", 4))
    ]),
    Row("cpu-reductions", "one pass over 256 MiB", [
        *(Case(streaming(function, "float32", 2**26), [NUMPY, PYTORCH], 0.9, 1.05)
          for function in ("sum", "norm", "vecdot")),
        Case(streaming("axpy", "float32", 2**26), [NUMPY, PYTORCH]),
    ]),
    Row("cpu-awkward-sums", "awkward sums", [
        *(Case(streaming("sum", "float32", (2**24, 4), axes=(axis,)), [NUMPY], 6, "read")
          for axis in (0, 1)),
        Case(streaming("sum", "int8", 2**28), [NUMPY], 6, "read"),
        Case(streaming("sum", "float16", 2**27), [NUMPY], 6, "read"),
    ]),
    Row("cpu-exact-sums", "an exact sum", [
        Case(streaming("sum", "float64", 2**25, precision="exact"), [NUMPY], 0.6, 2),
    ]),
    Row("cpu-small-calls", "the cost of a call", [
        Case(work, [NUMPY], 0.8, 1.3, counts="call")
        for work in (
            product("float32", 4),
            product("float32", 4, out=True),
            *(product("float32", sides) for sides in small_shapes(3, 2, 12)),
        )
    ]),
    Row("cpu-numpy", "NumPy's own calls under accelerate", _accelerated_numpy()),
    Row("cpu-numpy-small", "small calls that accelerate leaves to NumPy", [
        Case(product(dtype, sides, numpy_call=call), [NUMPY], 0.9, 1, counts="call")
        for dtype in ("float64", "int64")
        for call in ("@", "dot", "einsum")
        for sides in ((3, 3, 3), *small_shapes(1, 2, 30))
    ]),
    Row("cpu-ladder", "float32 1000³ by kernel", [
        Case(product("float32", 1000, kernel=kernel), [NUMPY])
        for kernel in ("naive", "tiled", "packed")
    ], "ladder"),
    Row("cpu-shapes", "100 random shapes", _RANDOM_PRODUCTS, "sweep",
        mean_floor=0.9, shortest_counted=20e-6),
    Row("cpu-threads", "scaling", [
        Case(product("float32", 2048), [NUMPY], threads=threads) for threads in (1, 2, 4, 8, 16)
    ]),
    Row("cpu-memory", "peak memory beyond the operands and the result", [
        Case(product(dtype, side, values=values), [])
        for dtype, values in (("float32", "random"), ("int64", "byte values"))
        for side in (2048, 4413)  # Ten times the work.
    ], "memory"),
    layout_sweep("cpu-layouts"),
    Row("cpu-dask", "int64 on Dask's threads", [
        Case(product("int64", 2048, chunks=512), [DASK], 10),
    ]),
    Row("cpu-new-shapes", "a loop over many small shapes", [
        Case(product("float32", 64), [NUMPY], 0.4, 1, counts="call", new_shapes=shapes)
        for shapes in (
            NewShapes(6000, "first pass"),
            NewShapes(6000, "later passes"),
            NewShapes(30000, "later passes"),  # Few of these are among the 4096 cached jobs.
        )
    ]),
    Row("cpu-after-threads", "100 random shapes, after calls from 8 threads", _RANDOM_PRODUCTS,
        "sweep", mean_floor=1, mean_goal=1.4, shortest_counted=20e-6, after_threads=8),
]
# fmt: on
