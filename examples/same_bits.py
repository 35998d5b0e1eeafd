"""One sum, to the same bits everywhere: `python examples/same_bits.py [TERMS]`.

The usual sums round at every step, so their last bits depend on the device and on the chunks.
precision="exact" rounds the true sum once, as `math.fsum` does.
"""

import math
import sys

import dask.array as da
import numpy as np
from dask.distributed import Client, wait
from timing import on_each_device, race, timed

import tilewise as tw


def exact_sum(xp, terms):
    return float(tw.sum(terms, precision="exact"))


def usual_sum(xp, terms):
    return float(terms.sum())


def compare(title, xp, terms, truth):
    ours, usual = race(title, exact_sum, usual_sum, xp, terms)
    assert ours == truth
    print(f"    ours {ours.hex()}; the usual way {usual.hex()}")


def main(count=2**25):
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        source = da.random.default_rng(0)
        sizes = 10 ** source.uniform(-8, 8, count, chunks=count // 8)
        lazy = (sizes * source.standard_normal(count, chunks=count // 8)).persist()
        terms = lazy.compute()
        truth, seconds = timed(lambda xp: math.fsum(terms), np)
        print(f"math.fsum gives {truth.hex()} in {1000 * seconds:,.1f} ms")

        for xp, array in on_each_device(terms):
            compare("sum", xp, array, truth)
        print("A Dask cluster of two workers, beside Dask's own sum")
        for chunks in (4, 25):
            wait(lazy := lazy.rechunk(-(-count // chunks)).persist())
            compare(f"{chunks} chunks", np, lazy, truth)
    print("Our sums all have the bits of math.fsum.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
