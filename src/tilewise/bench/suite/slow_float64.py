"""The suite's row for the kernels that spare a slow float64 unit. It forces them on any card."""

from dataclasses import replace

from tilewise.bench.cases import Case, Peer, Row, product, streaming
from tilewise.bench.peers import PYTORCH

_OUR_FLOAT64_SUMS = Peer(
    "our float64 sums", "tilewise", substitute=lambda work: replace(work, float_float=False)
)


def gpu_rows() -> list[Row]:
    works = [
        streaming(function, dtype, 2**28)
        for dtype in ("float32", "float16", "bfloat16")
        for function in ("sum", "norm", "vecdot")
    ]
    for dtype in ("float32", "bfloat16"):
        works += (streaming("sum", dtype, (16384, 16384), axes=(axis,)) for axis in (0, 1))
        works += (
            product(dtype, (1, 16384, 16384), layout, to="float32") for layout in ("nn", "nt")
        )
    cases = [
        Case(replace(work, float_float=True), [_OUR_FLOAT64_SUMS], 0.7, 1, [PYTORCH], counts="B")
        for work in works
    ]
    return [Row("gpu-slow-float64", "sums in float-float, as on cards with slow float64", cases)]
