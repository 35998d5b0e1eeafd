"""The suite's rows for a GPU."""

import itertools
import math
import random
from dataclasses import replace
from functools import partial
from typing import Any

from tilewise.bench import workloads
from tilewise.bench.cases import (
    Case,
    NewShapes,
    Peer,
    Program,
    Row,
    Work,
    layer,
    product,
    streaming,
    with_residual,
)
from tilewise.bench.peers import (
    CUB,
    CUBLAS,
    CUBLAS_BY_POINTERS,
    CUPY,
    NUMPY,
    OUR_FLOAT32,
    OUR_PLAIN_PRODUCT,
    PYTORCH,
    PYTORCH_FLOAT32,
    PYTORCH_INT8,
    PYTORCH_ROUND_TRIP,
    PYTORCH_TF32,
    THRUST,
)
from tilewise.bench.suite import contractions, low_precision, residues, slow_float64
from tilewise.bench.suite.common import (
    HALVES,
    layout_sweep,
    matrix_times_vector,
    random_shapes,
    small_shapes,
    tiny_products,
)

_LAYOUTS = "nn", "nt", "tn", "tt"
_HOSTILE = "rows span 2⁶⁰", "near 3e38", "near 1e-44", "one inf, one NaN", "softmax rows"
_BATCH_ELEMENTS = 2**24  # In an operand.


def _int8_peers(m: int, n: int, k: int) -> list[Peer]:
    """PyTorch takes few shapes. CuPy takes all, and is spared the wide result: its sums wrap."""
    return [PYTORCH_INT8, CUPY] if m > 16 and n % 8 == k % 8 == 0 else [CUPY]


def _or_at_copy_rate(work: Work, floor: float, goal: float | None = None) -> Case:
    """A case that also passes near the copy rate, where no kernel could be much faster."""
    peer = CUBLAS_BY_POINTERS if work.by_pointers else PYTORCH
    return Case(work, [peer], floor, goal, copy_floor=0.75)


def _short_k() -> list[Case]:
    source = random.Random(0)
    shapes = [(8192, 8192, 64), (8192, 8192, 128), (2**20, 256, 128), (2**20, 64, 64)]
    works = [product("float32", shape) for shape in shapes]
    for step, layout in itertools.product((8, 1), ("nn", "nt")):
        n, k = step * round(2 ** source.uniform(6, 13) / step), source.randrange(64, 129, step)
        works.append(product("float32", (2**26 // n // step * step, n, k), layout))
    return [_or_at_copy_rate(work, 1.4, 2.5) for work in works]


def _heads() -> list[Case]:
    """Attention's two products: queries times keys, and weights times values."""
    draw = random.Random(0).randrange
    works = [product("float32", (1024, 1024, 64), batch=(96,))]
    seeded = [(draw(48, 129), draw(640, 1409, step), draw(64, 129, 16)) for step in (64, 1)]
    for count, length, width in ((96, 1024, 64), *seeded):
        works.append(product("float32", (length, length, width), "nt", batch=(count,)))
        works.append(product("float32", (length, width, length), batch=(count,)))
    return [_or_at_copy_rate(work, 1.4, 2.2) for work in works]


def _middling() -> list[Case]:
    """A seeded shape has the floor and the goal of the round one below it."""
    draw = random.Random(0).randrange
    cases = [_or_at_copy_rate(product("float32", 2048), 3, 3.8)]
    for least, beyond, floor, goal in (
        ((512, 512, 512), (1024, 1024, 1024), 1.1, 1.6),
        ((1024, 1024, 1024), (2048, 2048, 2048), 1.8, 3),
        ((128, 4096, 4096), (256, 5120, 5120), 1.2, 2.5),
    ):
        cases.append(_or_at_copy_rate(product("float32", least), floor, goal))
        for step, layout in ((8, "nt"), (1, "nn")):
            m, n, k = (draw(low, high, step) for low, high in zip(least, beyond, strict=True))
            cases.append(_or_at_copy_rate(product("float32", (m, n, k), layout), floor, goal))
    return cases


def _layers(count: int) -> list[Case]:
    source = random.Random(0)
    width = partial(source.randrange, 2048, 20001, 64)
    shapes = [(round(8192 ** source.random()), width(), width()) for _ in range(count)]
    return [_or_at_copy_rate(product("bfloat16", shape, "nt"), 0.9, 1) for shape in shapes]


def _batch(dtype: str, sides: tuple[int, int, int], by_pointers: bool = False) -> Work:
    count = _BATCH_ELEMENTS // math.prod(sorted(sides)[1:])
    return product(dtype, sides, batch=(count,), by_pointers=by_pointers)


def _batch_case(work: Work) -> Case:
    return replace(_or_at_copy_rate(work, 0.95), copy_goal=0.8)


def _batches(by_pointers: bool) -> list[Case]:
    """The matrices are square, which gives each the alignment that cuBLAS asks of a table's."""
    draw = random.Random(by_pointers).randrange
    cases = []
    for dtype in (*HALVES, "float32"):
        seeded = draw(10, 16), draw(17, 64, 2), draw(65, 128, 2), draw(72, 128, 8)
        for side in sorted((9, 16, 64, 128, *seeded)):
            cases.append(_batch_case(_batch(dtype, (side, side, side), by_pointers)))
    return cases


def _tiny_batches() -> list[Case]:
    works = [
        _batch(dtype, (side, side, side))
        for dtype, sides in (("float32", range(2, 9)), ("bfloat16", (3, 8)), ("float64", (2, 7)))
        for side in sides
    ]
    works += map(_batch, ("float32", "float16"), small_shapes(2, 2, 8))
    return [Case(work, [PYTORCH], counts="B", copy_floor=0.5, copy_goal=0.9) for work in works]


def _shape_sweep(dtype: str, mean_floor: float, to: str | None = None) -> Row:
    cases = [
        Case(product(dtype, shape, layout, to=to), _int8_peers(*shape))
        if dtype == "int8"
        else _or_at_copy_rate(product(dtype, shape, layout), 0.8, 1)
        for shape, layout in zip(random_shapes(200, 8192), itertools.cycle(_LAYOUTS))
    ]
    return Row(f"gpu-shapes-{dtype}", f"200 random shapes in {dtype}", cases, "sweep", mean_floor)


def _rung(kernel: str, tiers: tuple[str, ...] | None = None, floor: float | None = None) -> Case:
    return Case(product("float32", 4096, kernel=kernel), [CUBLAS], rate_floor=floor, tiers=tiers)


def _program(floor: float, goal: float, title: str, steps: Any, **options: Any) -> Case:
    program = Program(title, steps, **options)
    plain = Peer("the plain program", program.library)
    return Case(product("float32", 1), [plain], floor, goal, counts="call", program=program)


# fmt: off
GPU_ROWS = [
    Row("gpu-16-bit", "16-bit floats", [
        *(Case(product(dtype, side, layout), [PYTORCH], 0.93, 1.05)
          for side in (4096, 8192) for dtype in HALVES for layout in _LAYOUTS),
        Case(product("bfloat16", 6000), [PYTORCH]),
        Case(product("float16", (3072, 11008, 4096), "nt"), [PYTORCH]),
    ]),
    Row("gpu-bfloat16-small", "bfloat16, smaller", [
        *(Case(product("bfloat16", side), [PYTORCH], 0.8, 1.05) for side in (1024, 2048)),
        Case(product("bfloat16", 1536, "nt"), [PYTORCH]),
    ]),
    Row("gpu-odd-sizes", "odd sizes", [
        Case(product("bfloat16", 4097), [PYTORCH], 2.5, 4),
        Case(product("float16", (3001, 2050, 5003), "nt"), [PYTORCH]),
    ]),
    Row("gpu-float32", "float32, with an error no larger", [
        Case(product("float32", 4096), [PYTORCH], 3, 4, no_larger_error=True),
        Case(product("float32", 8192), [PYTORCH], 3, 4.5, no_larger_error=True),
        Case(product("float32", 2048), [PYTORCH]),
        Case(product("float32", (5001, 6003, 3005), "tn"), [PYTORCH]),
    ]),
    Row("gpu-float32-small", "float32, a small product", [
        Case(product("float32", (1024, 2048, 512)), [PYTORCH], 1.2, 2.5),
    ]),
    Row("gpu-short-k", "float32 with a short K", _short_k()),
    Row("gpu-heads", "float32 attention heads", _heads()),
    Row("gpu-middling", "float32 at middling sizes", _middling()),
    Row("gpu-precisions", "float32 in the other precisions", [
        Case(product("float32", 4096, precision="reproducible"), [PYTORCH], 0.75, 1),
        Case(product("float32", 4096, precision="fast"), [PYTORCH_TF32], 0.75, 1),
    ]),
    Row("gpu-float64", "64-bit floats", [
        Case(product("float64", 4096), [PYTORCH], 0.97, 1.05),
        Case(product("complex128", 4096), [PYTORCH], 0.8, 1.05),
        *(Case(work, [PYTORCH], 0.97, 1.05) for work in (
            product("float64", (1500, 2700, 1201), "tn"),
            product("float64", 4096, "nt"),
            *(product("float64", side, at) for side in (1000, 2048, 3001) for at in ("nn", "nt")),
            *(product("float64", sides, at)
              for sides in small_shapes(3, 1000, 4096) for at in ("nn", "nt")),
        )),
    ]),
    Row("gpu-complex64", "complex64", [Case(product("complex64", 4096), [PYTORCH], 2.5, 4)]),
    Row("gpu-int8", "int8", [
        Case(product("int8", 4096, "nt", to="int32"), [PYTORCH_INT8], 1.2, 1.8),
        Case(product("int8", 4096, to="int32"), [PYTORCH_INT8], 6, 10),
        Case(product("int8", (3000, 5000, 6000), "nt", to="int32"), [PYTORCH_INT8]),
    ]),
    Row("gpu-wide-integers", "wide integers over their whole range", [
        Case(product(dtype, 4096, to=dtype), [CUPY], 4, 7) for dtype in ("int32", "int64")
    ]),
    Row("gpu-small-integers", "small values in int64, and bools", [
        Case(product("int64", 4096, values="byte values"), [CUPY], 40, 80),
        Case(product("bool", 4096), [CUPY], 40, 80),
        Case(product("int64", 3001, values="byte values"), [CUPY]),
    ]),
    Row("gpu-few-rows", "a few rows times a matrix of weights", [
        Case(product("float16", (rows, 14336, 4096), "nt"), [PYTORCH], 0.9, 1.08, counts="B")
        for rows in (1, 16, 64)
    ]),
    Row("gpu-long-k", "a long K with a small result", [
        Case(product("float32", (32, 32, 2**22), "tn", gram=True), [PYTORCH], 2, 4, counts="B"),
        Case(product("bfloat16", (100, 200, 2**18), "nt"), [PYTORCH], counts="B"),
    ]),
    Row("gpu-tiny-batches", "batches of tiny products", [
        *(Case(tiny_products(dtype, side), [PYTORCH], 15, 24, counts="B")
          for dtype, side in (("float32", 3), ("float64", 4))),
        *_tiny_batches(),
    ]),
    Row("gpu-reductions", "one pass over 1 GiB", [
        *(Case(streaming(function, "float32", 2**28), [PYTORCH, CUPY], 0.95, 1.02)
          for function in ("sum", "norm", "vecdot", "axpy")),
        *(Case(streaming("sum", "float32", (16384, 16384), axes=(axis,)), [PYTORCH, CUPY], 0.95,
               1.02) for axis in (0, 1)),
    ]),
    Row("gpu-awkward-sums", "awkward sums", [
        Case(streaming("sum", "int8", 2**30), [CUPY], 3, 4.6),
        Case(streaming("sum", "float32", (2**26, 4), axes=(1,)), [PYTORCH], 3, 3.7),
    ]),
    Row("gpu-exact-sums", "exact sums of 1 GiB", [
        Case(streaming("sum", dtype, size, precision="exact"), [PYTORCH, CUPY], 0.4, 0.9)
        for dtype, size in (("float32", 2**28), ("float64", 2**27))
    ]),
    Row("gpu-small-calls", "the cost of a call", [
        Case(product("float16", 64), [PYTORCH], 0.6, 1, counts="call"),
        *(Case(product("bfloat16", sides), [PYTORCH], 1.3, 2, counts="call")
          for sides in ((64, 64, 64), *small_shapes(3, 32, 96))),
        Case(product("bfloat16", 64, out=True), [PYTORCH], 1.3, 2, counts="call"),
        *(Case(streaming("sum", "float32", sides[:2]), [PYTORCH], 1, 1.5, counts="call")
          for sides in ((64, 64), *small_shapes(2, 32, 96))),
    ]),
    Row("gpu-host-arrays", "NumPy arrays, transfers included", [
        Case(product("float32", 8192), [PYTORCH_ROUND_TRIP], 1.5, 4, from_host=True),
    ]),
    Row("gpu-numpy", "NumPy's own calls under accelerate, transfers included", [
        Case(product("float32", 8192, numpy_call="@"), [NUMPY], 8, 20, from_host=True),
        Case(product("float32", (7001, 9050, 7777), "nt", numpy_call="dot"), [NUMPY], 8, 20,
             from_host=True),
        Case(product("float64", 3000, numpy_call="@"), [NUMPY], from_host=True),
    ]),
    Row("gpu-ladder", "float32 4096³ by kernel", [
        _rung("naive"),
        # These floors are for Hopper.
        *(_rung(kernel, tiers, floor)
          for kernel, rate in (("shared", 8e12), ("register", 17e12), ("warp", 24e12))
          for tiers, floor in ((("wgmma",), rate), (("portable", "mma"), None))),
        _rung("tensor", ("mma", "wgmma")),
    ], "ladder"),
    Row("gpu-ladder-sums", "a float32 sum of 1 GiB by kernel", [
        Case(streaming("sum", "float32", 2**28, kernel=kernel), [CUB, THRUST], floor)
        for kernel, floor in (("blocks", None), ("warps", None), ("tuned", 0.95))
    ], "ladder"),
    Row("gpu-vector", "a matrix times a vector, and four rows times a matrix", [
        Case(work, [peer], floor, goal, counts="B")
        for matrix, vector, peer, floor, goal in (
            ("float32", "float32", PYTORCH, 0.9, 1.08),
            ("float16", "float16", PYTORCH, 0.9, 1.08),
            ("int8", "float32", PYTORCH_FLOAT32, 3, 4),  # A quarter of the peer's bytes.
        )
        for work in (
            *(matrix_times_vector(f"{matrix} {vector}", 16384, at) for at in ("nn", "tn")),
            *(product(f"{vector} {matrix}", (4, 16384, 16384), at) for at in ("nn", "nt")),
        )
    ]),
    Row("gpu-batches", "batches of middling products", [
        *(_batch_case(product(dtype, side, batch=(count,)))
          for dtype in ("bfloat16", "float32") for count, side in ((16384, 32), (2048, 100))),
        *_batches(by_pointers=False),
        *map(_batch_case, map(_batch, (*HALVES, "float32"), small_shapes(3, 9, 128))),
        *(Case(product(dtype, sides, layout, batch=(count,)), [PYTORCH])
          for dtype in ("bfloat16", "float32")
          for count, sides, layout in ((256, 256, "nn"), (96, (512, 512, 64), "nt"))),
    ]),
    Row("gpu-pointer-batches", "batches behind tables of addresses", _batches(by_pointers=True)),
    Row("gpu-mma", "the kernels of other cards", [
        Case(work, [peer], floor, tiers=("mma", "wgmma"), tier_cap="mma")
        for work, peer, floor in (
            (product("bfloat16", 4096), PYTORCH, 0.5),
            (product("float32", 4096), PYTORCH, 1.5),
            (product("int8", 4096, "nt", to="int32"), PYTORCH_INT8, None),
        )
    ]),
    Row("gpu-mixed", "mixed operands", [
        Case(product(types, 4096), [OUR_FLOAT32], 1) for types in ("int8 float32", "float32 int8")
    ]),
    Row("gpu-epilogue", "a bias and an activation", [
        *(Case(layer(product(dtype, sides, layout), "gelu"), [OUR_PLAIN_PRODUCT], 0.9, 0.98)
          for dtype in ("bfloat16", "float32")
          for sides, layout in (
              (4096, "nn"), ((8192, 3072, 768), "nt"), ((5000, 2824, 1400), "nt"),
          )),
        *(Case(layer(product("bfloat16", (8192, 3072, 768), "nt"), name), [OUR_PLAIN_PRODUCT])
          for name in (None, "relu", "silu")),
        *(Case(with_residual(product("bfloat16", sides, "nt")), [OUR_PLAIN_PRODUCT])
          for sides in (4096, (8192, 3072, 768), (700, 6144, 4096))),
    ]),
    Row("gpu-hostile", "float32 data that is hard to split", [
        *(Case(product("float32", 4096, values=values), [PYTORCH], 0.5) for values in _HOSTILE),
        Case(product("float32", (2048, 2048, 2**15), values="all-positive"), [PYTORCH], 0.5),
    ]),
    Row("gpu-error", "the error of float32", [
        Case(product("float32", side, values=values), [PYTORCH], no_larger_error=values == "random")
        for side in (1024, 4096) for values in ("random", "all-positive", "wide-ranged")
    ]),
    Row("gpu-drift", "the error after many products in a row", [
        Case(product(dtype, side), [PYTORCH], no_larger_error=True, rotations=1000,
             tiers=("mma", "wgmma") if cap is None else ("wgmma",), tier_cap=cap)
        for dtype, side in (("float32", 2048), ("complex64", 1024)) for cap in (None, "mma")
    ]),
    layout_sweep("gpu-layouts"),
    Row("gpu-layers", "60 layers in bfloat16", _layers(60), "sweep",
        mean_floor=1, mean_goal=1.08, group_size=10),
    *low_precision.gpu_rows(_layers(60)),
    *residues.gpu_rows(),
    *slow_float64.gpu_rows(),
    *contractions.gpu_rows(),
    _shape_sweep("bfloat16", 1.15),
    _shape_sweep("float32", 1.4),
    _shape_sweep("int8", 1.5, to="int32"),
    Row("gpu-new-shapes", "the host's time for the first call at a shape", [
        # No other row has this K, so none has shown these shapes to either side.
        Case(product(dtype, (2048, 2048, 1280), "nt"), [PYTORCH], 0.25, 1, counts="call",
             new_shapes=NewShapes(300, "first call"))
        for dtype in ("bfloat16", "float32")
    ]),
    Row("gpu-programs", "a step of an unchanged program, under the cuBLAS hook", [
        _program(1.9, 2.3, "GPT-2 training, 8×1024 tokens",
                 partial(workloads.gpt2, batch=8, length=1024)),
        _program(3.2, 4, "MLP training, width 4096, batch 8192",
                 partial(workloads.mlp, batch=8192, width=4096)),
        _program(3.2, 4, "MLP training, width 4096, batch 8192, compiled",
                 partial(workloads.mlp, batch=8192, width=4096, compiled=True)),
        _program(0.97, 1.1, "GPT-2 training, 8×128 tokens",
                 partial(workloads.gpt2, batch=8, length=128)),
        _program(0.97, 1.1, "MLP training, width 512, batch 512",
                 partial(workloads.mlp, batch=512, width=512)),
        _program(0.97, 1.1, "decoding a token, 1.2 billion bfloat16 weights",
                 partial(workloads.decoding, width=2048, depth=16, words=128256)),
        _program(0.97, 1.1, "64 experts of 2048×1408 in a loop, 4096 rows",
                 partial(workloads.experts, count=64, rows=4096, width=2048, hidden=1408)),
        _program(1.1, 1.5, "k-means, 500000 points of width 128, 1024 clusters",
                 partial(workloads.k_means, count=500_000, clusters=1024, width=128)),
        _program(1.8, 2.8, "torch.cdist, 4096×200000×768",
                 partial(workloads.cdist, queries=4096, count=200_000, width=768)),
        _program(1.2, 1.5, "torch.linalg.lu_factor, side 16384",
                 partial(workloads.lu_factor, side=16384), tolerance=2e-3),
        _program(3.3, 4, "CuPy float32 4096³",
                 partial(workloads.product, side=4096), library="CuPy"),
    ], "programs"),
]
# fmt: on
