"""Shapes and cases that the rows of both devices use."""

import random
from dataclasses import replace
from functools import partial

from tilewise.bench.cases import Case, Row, Work, product, streaming
from tilewise.bench.peers import OUR_WHOLE_SUM

HALVES = "bfloat16", "float16"


def matrix_times_vector(types: str, side: int, layout: str) -> Work:
    work = product(types, (side, 1, side), layout)
    matrix, column = work.operands
    return replace(work, operands=(matrix, replace(column, shape=column.shape[:1])))


def tiny_products(dtype: str, side: int) -> Work:
    return product(dtype, side, batch=(2**20,))


def random_shapes(count: int, longest: int) -> list[tuple[int, int, int]]:
    """Each side from 1 to `longest`, log-uniform."""
    source = random.Random(0)
    sides = [round(longest ** source.random()) for _ in range(3 * count)]
    return list(zip(sides[::3], sides[1::3], sides[2::3], strict=True))


def small_shapes(count: int, shortest: int, longest: int) -> list[tuple[int, int, int]]:
    side = partial(random.Random(0).randint, shortest, longest)
    return [(side(), side(), side()) for _ in range(count)]


def layout_sweep(name: str) -> Row:
    works = [
        streaming("sum", "float32", (2**k, 2 ** (26 - k)), axes=(axis,))
        for k in range(1, 26)
        for axis in (0, 1)
    ]
    works.append(streaming("sum", "uint8", (8192, 10923, 3), axes=(0, 1)))
    cases = [Case(work, [OUR_WHOLE_SUM], 0.4) for work in works]
    return Row(name, "sums of 256 MiB along each axis", cases, "sweep")
