"""A genomic relationship matrix: `python examples/genotypes.py [PEOPLE MARKERS]`.

A genotype counts an allele: 0, 1 or 2. With Z the genotypes less each marker's mean 2p, the matrix
is Z·Zᵀ / (2·Σ p·(1 − p)). The usual way builds Z in float32, at four times the size. Here the int8
genotypes are multiplied as they lie, exactly, and the small result is centred afterwards.
"""

import sys

import numpy as np
from timing import on_each_device, race

import tilewise as tw


def scale(means):
    return (means * (1 - means / 2)).sum()


def relationships(xp, genotypes):
    people = len(genotypes)
    shared = tw.matmul(genotypes, genotypes.T, dtype="int32")
    row_means = tw.sum(shared, axis=1, dtype="float64") / people
    centred = shared - row_means[:, None]
    centred -= row_means - row_means.mean()
    centred /= scale(tw.sum(genotypes, axis=0, dtype="float64") / people)
    return centred


def usual_relationships(xp, genotypes):
    centred = xp.asarray(genotypes, dtype=xp.float32)
    means = centred.mean(0)
    centred -= means
    return centred @ centred.T / scale(means)


def simulate(people, markers):
    """Two alleles for each person and marker, with frequencies from 5 to 50 %."""
    rng = np.random.default_rng(0)
    frequencies = rng.integers(13, 128, markers, np.uint8)
    genotypes = np.empty((people, markers), np.int8)
    for person in genotypes:
        alleles = np.frombuffer(rng.bytes(2 * markers), np.uint8).reshape(2, -1) < frequencies
        np.add(*alleles, dtype=np.int8, out=person)
    return genotypes


def main(people=5000, markers=100_000):
    for xp, genotypes in on_each_device(simulate(people, markers)):
        ours, usual = race("relationships", relationships, usual_relationships, xp, genotypes)
        difference = float(abs(ours - usual).max())
        assert difference < 1e-4
        print(f"  Both ways agree to {difference:.0e}; the diagonal is near {ours[0, 0]:.2f}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
