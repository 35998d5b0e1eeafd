"""The suite's rows for the layers of a model: FP8, quantised weights, experts and "invariant".

Weights are stored as PyTorch's layers have them, so every product is `a @ w.T`.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from tilewise.bench.cases import Case, Row, Work, product, streaming
from tilewise.bench.peers import (
    CUBLAS_UNQUANTIZED,
    NUMPY_UNQUANTIZED,
    OUR_SUM,
    PYTORCH,
    PYTORCH_GROUPED,
    PYTORCH_SCALED,
)
from tilewise.core import formats
from tilewise.ops.scheme import Block

Sides = tuple[int, int, int]  # m, n and k.


def quantized(dtype: str, sides: Sides, format: str, of_a: Block | None, of_b: Block) -> Work:
    """The operands are quantised beforehand, in these blocks. Without one, `a` stays plain."""
    work = product(dtype, sides, "nt", to=dtype if of_a else None)
    a, b = (
        replace(operand, format=formats.named(format), block=block) if block else operand
        for operand, block in zip(work.operands, (of_a, of_b), strict=True)
    )
    return replace(work, operands=(a, b))


def experts(groups: int, sides: Sides) -> Work:
    work = product("bfloat16", sides, "nt", grouped=True)
    a, b = work.operands
    return replace(work, operands=(a, replace(b, shape=(groups, *b.shape))))


def _float8() -> list[Case]:
    """With blocks, `_scaled_mm` wants the scales along k to come in fours."""
    draw = random.Random(0).randrange
    seeded = [(draw(4096, 8192, 16), draw(4096, 8192, 128), draw(4096, 8192, 512)) for _ in "ab"]
    return [
        Case(quantized("bfloat16", sides, "float8_e4m3fn", *blocks), [PYTORCH_SCALED], 0.95, 1.15)
        for blocks in (((1, None), (None, 1)), ((1, 128), (128, 128)))
        for sides in ((4096,) * 3, (8192,) * 3, *seeded)
    ]


def _weights(format: str, *steps: tuple[int, int, float, float]) -> list[Case]:
    """Each step is the fewest rows, the most rows, and the floor and the goal between them."""
    draw = random.Random(0).randrange
    return [
        Case(
            quantized("bfloat16", sides, format, None, (128, 1)), [CUBLAS_UNQUANTIZED], floor, goal
        )
        for fewest, most, floor, goal in steps
        for sides in (
            *[(1, 14336, 4096)] * (fewest == 1),
            (most, 14336, 4096),
            (draw(fewest + 1, most), draw(11008, 16384, 64), draw(4096, 5121, 128)),
        )
    ]


def _int8() -> list[Case]:
    draw = random.Random(0).randrange
    seeded = draw(3072, 6144), draw(11008, 16384, 64), draw(4096, 5121, 128)
    works = (
        quantized("bfloat16", sides, "int8", (1, None), (None, 1))
        for sides in ((4096, 14336, 4096), seeded)
    )
    return [Case(work, [CUBLAS_UNQUANTIZED], 1.5, 1.8) for work in works]


def _experts() -> list[Case]:
    draw = random.Random(0).randrange
    works = [experts(64, (rows, 1408, 2048)) for rows in (256, 16384)]
    works += [
        experts(draw(32, 129), (draw(*rows), draw(1024, 2048, 64), draw(1536, 3072, 64)))
        for rows in ((256, 2048), (2048, 16384))
    ]
    return [Case(work, [PYTORCH_GROUPED], 1, 1.3) for work in works]


def _cpu_weights() -> list[Case]:
    """Each has about 200 MB of weights as float32, and as many in its copies of the codes."""
    k = random.Random(0).randrange(2048, 8192, 128)
    return [
        Case(replace(work, copies=copies), [NUMPY_UNQUANTIZED], floor, goal)
        for format, copies, floor, goal in (("int8", 4, 2.5, 3.8), ("int4", 8, 3, 6))
        for work in (
            quantized("float32", (1, 12288, 4096), format, None, (128, 1)),
            quantized("float32", (1, 50_000_000 // k, k), format, None, (128, 1)),
        )
    ]


def _quantize(device: str, dtype: str) -> Row:
    case = Case(streaming("quantize", dtype, (14336, 4096)), [OUR_SUM])
    return Row(f"{device}-quantize", "a layer's weights to int8, with a scale for each row", [case])


def gpu_rows(layers: Sequence[Case]) -> list[Row]:
    invariant = [Case(replace(c.work, precision="invariant"), [PYTORCH], 0.75, 1) for c in layers]
    four_bits = _weights("int4", (1, 16, 2.2, 3.2), (17, 64, 1.5, 2.5), (65, 512, 0.8, 1))
    eight_bits = _weights("int8", (1, 16, 1.5, 1.85), (17, 64, 1.5, 1.85))
    title = f'{len(layers)} layers in bfloat16, "invariant"'
    return [
        Row("gpu-float8", "FP8 with scales by row or by block, sides 4096 to 8192", _float8()),
        Row("gpu-4-bit-weights", "1 to 512 bfloat16 rows times int4 weights", four_bits),
        Row("gpu-8-bit-weights", "1 to 64 bfloat16 rows times int8 weights", eight_bits),
        Row("gpu-scaled-int8", "int8 on both sides, with scales by row", _int8()),
        Row("gpu-experts", "256 to 16384 bfloat16 rows, shared out among experts", _experts()),
        Row("gpu-invariant", title, invariant, "sweep", group_size=10),
        _quantize("gpu", "bfloat16"),
    ]


def cpu_rows() -> list[Row]:
    return [
        Row("cpu-weights", "one float32 row times int8 and int4 weights", _cpu_weights()),
        _quantize("cpu", "float32"),
    ]
