"""The suite's rows for contractions and statistics."""

import random

from tilewise.bench.cases import Case, Row, streaming
from tilewise.bench.peers import OUR_SUM


def _statistics(name: str, size: int, words: str) -> Row:
    """Of `size` bytes: with sides that are powers of two, and then with NaNs and seeded sides."""
    draw = random.Random(0).randrange
    works = []
    for dtype, elements in (("float16", size // 2), ("float32", size // 4)):
        seeded = draw(3000, 30000, 8)
        for columns, options in ((2**14, {}), (seeded, {"skip_nan": True, "values": "1 % NaN"})):
            works += [
                streaming(function, dtype, (elements // columns, columns), axes=(axis,), **options)
                for function in ("mean", "var")
                for axis in (0, 1)
            ]
        works.append(streaming("var", dtype, elements))
    return Row(
        name, f"means and variances of {words}", [Case(w, [OUR_SUM], 0.85, 1) for w in works]
    )


def gpu_rows() -> list[Row]:
    return [_statistics("gpu-statistics", 2**30, "1 GiB")]


def cpu_rows() -> list[Row]:
    return [_statistics("cpu-statistics", 2**27, "128 MiB")]
