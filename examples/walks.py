"""Walks in a random graph: `python examples/walks.py [NODES]`.

It weighs all walks by the matrix exponential, in float64, and counts long ones modulo a prime.
A GPU runs both kinds of product by residues on its int8 tensor cores, if the graph is large.
"""

import sys

import numpy as np
from timing import on_each_device, race

import tilewise as tw

PRIME = 2**31 - 1
SQUARINGS, TERMS = 4, 8


def exponential(xp, edges, multiply):
    """exp(edges / largest degree) − I, from Taylor's series for a small part of the exponent."""
    small = xp.asarray(edges, dtype=xp.float64) / (int(edges.sum(1).max()) << SQUARINGS)
    total = small / TERMS
    for term in range(TERMS - 1, 0, -1):
        total = (small + multiply(small, total)) / term
    for _ in range(SQUARINGS):
        total = 2 * total + multiply(total, total)
    return total


def heat(xp, edges):
    return exponential(xp, edges, tw.matmul)


def usual_heat(xp, edges):
    return exponential(xp, edges, xp.matmul)


def walks(xp, counts):
    for _ in range(SQUARINGS):
        counts = tw.matmul(counts, counts, modulus=PRIME)
    return counts


def usual_walks(xp, counts):
    """Halves of 16 bits have products that float64 holds exactly."""
    for _ in range(SQUARINGS):
        high, low = (xp.asarray(half, dtype=xp.float64) for half in (counts >> 16, counts & 0xFFFF))
        counts = 0
        for part in high @ high, high @ low + low @ high, low @ low:
            counts = ((counts << 16) + xp.asarray(part, dtype=xp.int64)) % PRIME
    return counts


def main(nodes=4000):
    graph = np.random.default_rng(0).integers(0, 2, (nodes, nodes))
    for xp, edges in on_each_device(graph):
        weights, expected = race("the exponential", heat, usual_heat, xp, edges)
        assert (abs(weights - expected) <= 1e-12 * expected).all()
        counts, expected = race("walks modulo a prime", walks, usual_walks, xp, edges)
        assert (counts == expected).all()
        steps, count = 2**SQUARINGS, int(counts[0, -1])
        print(
            f"  Both ways count {count:,} walks of {steps} steps from the first node to the last."
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
