"""Triangles and reachability in a graph of citations: `python examples/graph.py [NODES]`.

The usual way goes through float32, as NumPy's products of bools and integers take minutes here,
and PyTorch has none on a GPU.
"""

import sys

import numpy as np
from timing import on_each_device, race

import tilewise as tw


def triangles(xp, cites):
    two_steps = tw.matmul(cites, cites, dtype="int32")
    return int(tw.vecdot(two_steps, cites, axis=None))


def usual_triangles(xp, cites):
    floats = xp.asarray(cites, dtype=xp.float32)
    return int(((floats @ floats) * floats).sum(dtype=xp.float64))


def closure(reaches, square):
    """Double the length of the paths until no new pair is joined."""
    while ((further := reaches | square(reaches)) != reaches).any():
        reaches = further
    return reaches


def reachability(xp, cites):
    return closure(cites, lambda reaches: tw.matmul(reaches, reaches))


def usual_reachability(xp, cites):
    def square(reaches):
        floats = xp.asarray(reaches, dtype=xp.float32)
        return floats @ floats > 0

    return closure(cites, square)


def main(nodes=8000):
    # Each paper cites one in twenty of those before it, so each triangle is counted once.
    graph = np.tril(np.random.default_rng(0).random((nodes, nodes), np.float32) < 0.05, -1)
    for xp, cites in on_each_device(graph):
        count, expected = race("triangles", triangles, usual_triangles, xp, cites)
        assert count == expected
        reaches, expected = race("reachability", reachability, usual_reachability, xp, cites)
        assert (reaches == expected).all()
        print(f"  Both ways find {count:,} triangles and {int(tw.sum(reaches)):,} joined pairs.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
