"""Print the largest error of some reductions, in units in the last place, beside the peers'."""

import math
from fractions import Fraction

import numpy as np
import torch

import tilewise as tw


def true_sum(terms):
    """Good to about 106 bits, for terms that float64 holds exactly."""
    terms = terms.astype(np.float64).tolist()
    leading = math.fsum(terms)
    return Fraction(leading) + Fraction(math.fsum([*terms, -leading]))


def ulps(results, truths):
    results = np.atleast_1d(np.asarray(results))
    if not np.isfinite(results).all():
        return "overflows"
    worst = max(
        abs(Fraction(float(result)) - truth) / Fraction(float(np.spacing(abs(type(result)(truth)))))
        for result, truth in zip(results, truths, strict=True)
    )
    return f"{float(worst):.2f}" if worst < 100 else f"{round(worst):,}"


def row(title, truths, ours, numpy_function, torch_function, *arrays):
    results = (
        ours(*arrays),
        ours(*arrays, precision="exact"),
        numpy_function(*arrays),
        torch_function(*map(torch.from_numpy, arrays)),
    )
    print("|", " | ".join([title, *(ulps(result, truths) for result in results)]), "|")


def column_sums(title, x):
    def ours(x, **options):
        return tw.sum(x, 0, **options)

    row(
        title, [true_sum(column) for column in x.T], ours, lambda x: x.sum(0), lambda x: x.sum(0), x
    )


def norm(title, x):
    squares = true_sum(x.astype(np.float64) ** 2)
    root = Fraction(math.isqrt(int(squares * 4**100)), 2**100)
    row(title, [root], tw.norm, np.linalg.norm, torch.linalg.norm, x)


def main():
    np.seterr(over="ignore")
    rng = np.random.default_rng(0)
    print('| | tilewise | `"exact"` | NumPy | PyTorch |\n|---|--:|--:|--:|--:|')
    column_sums("`sum` of 2²⁴ uniform float32", rng.random((2**24, 1), np.float32))
    column_sums("`sum` of (2²², 4) uniform float32, axis 0", rng.random((2**22, 4), np.float32))
    column_sums("`sum` of (2²², 4) uniform float64, axis 0", rng.random((2**22, 4)))
    column_sums("`sum` of (2²², 4) normal float64, axis 0", rng.standard_normal((2**22, 4)))
    column_sums("`sum` of (6000, 115) float16 ones, axis 0", np.ones((6000, 115), np.float16))
    x, y = rng.random((2, 2**24), np.float32)
    products = [true_sum(x.astype(np.float64) * y)]
    row("`vecdot` of 2²⁴ uniform float32", products, tw.vecdot, np.vecdot, torch.dot, x, y)
    norm("`norm` of 2²⁴ uniform float32", x)
    norm("`norm` of four float32 of 10³⁰", np.full(4, 1e30, np.float32))


if __name__ == "__main__":
    main()
