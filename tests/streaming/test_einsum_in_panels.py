"""Contractions of arrays that are many times the memory that they may use."""

import re
from functools import partial

import tilewise as tw
from support.contractions import assert_einsum, shapes_of
from support.data import random_array
from support.pairwise import pairwise


@pairwise(
    text=["aibj,cjdi->acbd", "abij,ijcd->cabd", "aibj,bjai->i", "aibj,cjdi,c->dba"],
    dtype=["float32", "int16"],
    with_out=[False, True],
)
def test_panels(limited, text, dtype, with_out):
    target = limited("48K")
    shapes = shapes_of(text, a=9, b=21, c=7, d=12, i=11, j=13)
    operands = [random_array(shape, dtype, at) for at, shape in enumerate(shapes)]
    counts = re.findall(r"(\d+) panel", target.call(tw.explain, tw.einsum, text, *operands))
    assert max(map(int, counts)) > 1
    result = target.run(partial(tw.einsum, text), *operands)
    if with_out:
        out = target.guarded(result.shape, result.dtype, "sliced")
        target.call(tw.einsum, text, *operands, out=out.array)
        result = out.read()
    assert_einsum(result, text, operands)
