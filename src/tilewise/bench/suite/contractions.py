"""The suite's rows for contractions and statistics."""

import math
import random
import string

from tilewise.bench.cases import Case, Peer, Row, Work, contraction, streaming
from tilewise.bench.peers import NUMPY, OUR_SUM, PYTORCH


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


def _seeded_contraction(source: random.Random, dtype: str, longest: int) -> Work:
    """The rows, the columns and the terms each have one to three axes, in any order, and up to
    `longest` elements. Some have a batch, which shortens the rest, and a few have no columns."""
    letters, sizes = iter(string.ascii_lowercase), {}

    def indices(most: float) -> list[str]:
        total, taken = 8 * (most / 8) ** math.sqrt(source.random()), source.randint(1, 3)
        shares = [source.uniform(1, 2) for _ in range(taken)]
        own = {next(letters): max(round(total ** (share / sum(shares))), 2) for share in shares}
        if source.random() < 0.5:
            own = {index: 2 ** round(math.log2(size)) for index, size in own.items()}
        sizes.update(own)
        return list(own)

    batch = indices(32) if source.random() < 0.3 else []
    rows, columns, terms = (indices(longest / (4 if batch else 1)) for _ in range(3))
    if source.random() < 0.1:
        columns = []
    a, b, c = (
        "".join(source.sample(own, len(own)))
        for own in (batch + rows + terms, batch + terms + columns, batch + rows + columns)
    )
    return contraction(dtype, f"{a},{b}->{c}", sizes)


def _sweep(name: str, peer: Peer, longest: int, mean_floor: float, mean_goal: float) -> Row:
    source = random.Random(0)
    works = [_seeded_contraction(source, dtype, longest) for dtype in ("float32", "complex64") * 25]
    title, cases = "50 random contractions", [Case(work, [peer], 0.8, 1) for work in works]
    return Row(name, title, cases, "sweep", mean_floor, mean_goal=mean_goal, group_size=10)


def _crossed() -> Row:
    draw = random.Random(0).randrange
    seeded = {index: draw(56, 81, 8) for index in "abcdij"}
    works = [
        contraction("float32", "aibj,cjdi->acbd", sizes)
        for sizes in (dict.fromkeys("abcdij", 64), seeded)
    ]
    cases = [Case(work, [PYTORCH], 3, 3.9) for work in works]
    cases += (
        Case(contraction(dtype, "aibj,cjdi->acbd", dict.fromkeys("abcdij", side)), [PYTORCH])
        for dtype, side in (("float32", 61), ("complex64", 48), ("bfloat16", 64))
    )
    return Row("gpu-einsum", "a contraction that permutes both operands", cases)


def gpu_rows() -> list[Row]:
    return [
        _crossed(),
        _sweep("gpu-einsum-sweep", PYTORCH, 4096, mean_floor=1.5, mean_goal=2.5),
        _statistics("gpu-statistics", 2**30, "1 GiB"),
    ]


def cpu_rows() -> list[Row]:
    return [
        _sweep("cpu-einsum-sweep", NUMPY, 1024, mean_floor=1.1, mean_goal=1.5),
        _statistics("cpu-statistics", 2**27, "128 MiB"),
    ]
