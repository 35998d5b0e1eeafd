"""The suite's rows for products modulo n, and for correctly rounded ones."""

import random

from tilewise.bench.cases import Case, Row, Work, product
from tilewise.bench.peers import FLINT, NUMPY_FLOAT32, OUR_PLAIN_PRODUCT, PYTORCH_FLOAT32


def _modular(modulus: int, side: int | tuple[int, int, int]) -> Work:
    dtype = "uint8" if modulus <= 256 else "int64"
    return product(dtype, side, to=dtype, modulus=modulus)


def _exact(side: int) -> list[Work]:
    draw = random.Random(0).randrange
    seeded = draw(side, side * 5 // 4), draw(side * 3 // 4, side), draw(side * 3 // 4, side)
    return [
        *(product(dtype, side, precision="exact") for dtype in ("float32", "float16", "bfloat16")),
        product("float32", seeded, "nt", precision="exact"),
        *(product("float32", side, precision="exact", values=each) for each in ("sparse", "whole")),
    ]


def gpu_rows() -> list[Row]:
    rates = (251, 700e12), (2**31 - 1, 70e12), (2**61 - 1, 35e12)
    modular = [
        Case(_modular(modulus, 4096), [OUR_PLAIN_PRODUCT], rate_floor=rate)
        for modulus, rate in rates
    ]
    exact = [Case(work, [PYTORCH_FLOAT32], 0.7, 1.5) for work in _exact(4096)]
    return [
        Row("gpu-modulus", "4096³ modulo primes of 8, 31 and 61 bits", modular),
        Row("gpu-exact-products", "correctly rounded products of side about 4096", exact),
    ]


def cpu_rows() -> list[Row]:
    draw = random.Random(0).randrange
    seeded = draw(700, 1300), draw(700, 1300), draw(700, 1300)
    works = [_modular(modulus, 1000) for modulus in (251, 65521, 2**31 - 1, 2**61 - 1)]
    works += [_modular(modulus, seeded) for modulus in (998244353, 2**61 - 1)]
    targets = [(2, 5) if work.modulus < 2**31 else (1.2, 2) for work in works]
    modular = [
        Case(work, [FLINT], floor, goal, threads=1)
        for work, (floor, goal) in zip(works, targets, strict=True)
    ]
    exact = [Case(work, [NUMPY_FLOAT32], 0.3, 0.5) for work in _exact(1500)]
    return [
        Row(
            "cpu-modulus", "sides near 1000, modulo primes of 8 to 61 bits, on one thread", modular
        ),
        Row("cpu-exact-products", "correctly rounded products of side about 1500", exact),
    ]
