"""The suite's rows for products by residues, modulo n, and correctly rounded."""

import random

from tilewise.bench.cases import Case, Row, Work, product
from tilewise.bench.peers import (
    CUPY,
    FLINT,
    NUMPY_FLOAT32,
    OUR_PLAIN_PRODUCT,
    PYTORCH,
    PYTORCH_FLOAT32,
)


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


def _by_residues() -> list[Case]:
    draw = random.Random(0).randrange

    def seeded(low: int, high: int) -> tuple[int, int, int]:
        return draw(low, high), draw(low, high), draw(low, high)

    floats = [
        (product("float64", 4096), 1.05, 1.3),
        (product("float64", seeded(4096, 8192), "nt"), 1.05, 1.3),
        (product("float64", 8192), 1.35, 1.7),
        (product("float64", seeded(8192, 12288), "tn"), 1.35, 1.7),
        (product("float64", 16384), 1.6, 2),
        (product("complex128", 4096), 1.3, 1.8),
        (product("complex128", seeded(4096, 8192), "nt"), 1.3, 1.8),
        (product("complex128", 8192), 1.6, 2.3),
    ]
    integers = product("int64", 4096), product("int64", seeded(4096, 6144), "nt")
    return [
        *(Case(work, [PYTORCH], floor, goal, no_larger_error=True) for work, floor, goal in floats),
        *(Case(work, [CUPY], rate_floor=55e12) for work in integers),
    ]


def _hostile() -> list[Case]:
    draw = random.Random(1).randrange
    seeded = draw(4096, 6144), draw(4096, 6144), draw(4096, 6144)
    recipes = "rows span 2⁶⁰", "wide-ranged", "softmax rows", "sparse", "one inf, one NaN"
    works = [product("float64", 4096, values=each) for each in recipes]
    works += (
        product("float64", seeded, "tn", values=recipes[0]),
        product("complex128", 4096, values="sparse"),
    )
    return [Case(work, [PYTORCH], 0.5, 0.9) for work in works]


def gpu_rows() -> list[Row]:
    rates = (251, 700e12), (2**31 - 1, 70e12), (2**61 - 1, 35e12)
    modular = [
        Case(_modular(modulus, 4096), [OUR_PLAIN_PRODUCT], rate_floor=rate)
        for modulus, rate in rates
    ]
    exact = [Case(work, [PYTORCH_FLOAT32], 0.7, 1.5) for work in _exact(4096)]
    return [
        Row("gpu-float64-residues", "large products of 64-bit types", _by_residues()),
        Row("gpu-hostile-float64", "float64 data that residues leave in doubt", _hostile()),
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
