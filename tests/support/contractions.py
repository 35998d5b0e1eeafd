"""Seeded `einsum` expressions, and a check of a result against NumPy's in a wider type."""

import math
import random

import numpy as np

from support.data import COMPLEXES, INEXACT, assert_none, assert_same_bits, finfo, native


def random_expression(seed, operands, sizes=(1, 2, 3, 4, 5, 8), indices="abcdefG"):
    """Subscripts and shapes, at times with ellipses, diagonals, broadcasting or no output."""
    source = random.Random(seed)
    size_of = {index: source.choice(sizes) for index in indices}
    batch = [source.choice(sizes[:4]) for _ in range(2)] if source.random() < 0.3 else []
    terms, shapes = [], []
    for _ in range(operands):
        term = source.sample(indices, source.randint(0, 4))
        own = {index: 1 if source.random() < 0.1 else size_of[index] for index in term}
        if term and source.random() < 0.15:
            term.insert(source.randint(0, len(term)), source.choice(term))
        shape = [own[index] for index in term]
        if batch and source.random() < 0.7:
            at = source.randint(0, len(term))
            term.insert(at, "...")
            shape[at:at] = [
                source.choice([size, size, 1]) for size in batch[source.randint(0, 2) :]
            ]
        terms.append("".join(term))
        shapes.append(tuple(shape))
    text = ",".join(terms)
    if source.random() < 0.8:
        used = sorted(set(text) - set(",."))
        output = source.sample(used, source.randint(0, len(used)))
        output.insert(source.randint(0, len(output)), "..." * ("..." in text))
        text += "->" + "".join(output)
    return text, shapes


def shapes_of(text, **sizes):
    return [tuple(sizes[index] for index in term) for term in text.partition("->")[0].split(",")]


def _einsum(text, operands):
    return np.asarray(np.einsum(text, *operands, optimize=False))


def assert_einsum(result, text, operands, precision="full"):
    """Integers to the bit; floats within the bound of a product that has all the terms."""
    result, operands = native(result), [native(each) for each in operands]
    if result.dtype.name not in INEXACT:
        true = _einsum(text, [each.astype(np.uint64) for each in operands])
        return assert_same_bits(result, true.astype(result.dtype))
    is_double = finfo(result.dtype).bits == 64
    wide = np.longdouble if is_double else np.float64
    wide = np.result_type(wide, np.complex64) if result.dtype.name in COMPLEXES else wide
    operands = [
        (each if each.dtype.kind in "biuc" else each.astype(np.float64)).astype(wide)
        for each in operands
    ]
    true, magnitude = _einsum(text, operands), _einsum(text, [abs(each) for each in operands])
    assert result.shape == true.shape
    ones = [np.ones(each.shape, np.float32) for each in operands]
    terms = math.ceil(_einsum(text, ones).max(initial=0))
    roundoff = 2.0**-53 if is_double else 2.0**-24
    share = 4 * len(operands) * (terms + 8) * roundoff + 2.0**-9 * (precision == "fast")
    limits = finfo(result.dtype)
    allowed = share * magnitude + float(limits.eps) * abs(true) + float(limits.smallest_subnormal)
    got = result.astype(np.complex128 if result.dtype.kind == "c" else np.float64)
    with np.errstate(invalid="ignore"):
        right = (abs(got - true) <= allowed) | (got == true) | (np.isnan(got) & np.isnan(true))
    assert_none(~right, got, true, "are outside the bound")
