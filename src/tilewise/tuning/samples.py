"""Recordings as arrays, on which the planner's own formulas run for all samples at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewise.gpu.products import choice
from tilewise.gpu.products.cost import Cost, Division
from tilewise.gpu.products.split_k import Limits, division
from tilewise.gpu.products.subproblem import Subproblem
from tilewise.gpu.timings import Timings
from tilewise.gpu.timings.figures import Row, Shared, Timing
from tilewise.tuning.recording import Recording, Sample, Trial, method_name

Floats = NDArray[np.float64]


def _columns(records: Sequence[Any]) -> Any:
    """One record of arrays, from many of numbers."""
    first = records[0]
    if isinstance(first, Row):
        return None
    if isinstance(first, tuple):
        return type(first)(*map(_columns, zip(*records, strict=True)))
    return np.array(records, float)


class _Split(NamedTuple):
    """The arguments of Estimate.time."""

    division: Division
    traffic: int
    part_bytes: int
    multiprocessors: int


def _described(trial: Trial, recording: Recording) -> list[tuple[Sample, Cost, _Split]]:
    """Without the samples of methods that no longer take the product."""
    card, methods = recording.card, {}
    for family, turn in choice.ways(Subproblem.whole(trial.shape.problem()), card):
        for method in family(turn, card):
            methods[method_name(method, turn)] = method, turn
    found = []
    for sample in trial.samples:
        if sample.method in methods:
            method, turn = methods[sample.method]
            cost, limits = method.cost(turn), Limits.of(turn, card)
            of_k = division(cost.on(card), limits, sample.part_k)
            sizes = limits.traffic, limits.part_bytes, limits.multiprocessors
            found.append((sample, cost, _Split(of_k, *sizes)))
    return found


class Miss(NamedTuple):
    """What the model chooses for a product, beside the fastest that was measured."""

    trial: Trial
    chosen: Sample
    best: Sample

    @property
    def regret(self) -> float:
        return self.chosen.microseconds / self.best.microseconds - 1


class Samples:
    """Either those that are held out, or the others. The samples of a trial are neighbours."""

    def __init__(self, recordings: Sequence[Recording], held_out: bool) -> None:
        described = [
            (trial, found)
            for recording in recordings
            for trial in recording.trials
            if trial.held_out == held_out and (found := _described(trial, recording))
        ]
        if not described:
            raise ValueError("too few products were measured; give it more time")
        samples, costs, splits = zip(
            *(each for _, found in described for each in found), strict=True
        )
        counts = [len(found) for _, found in described]
        self._samples: Sequence[Sample] = samples
        self._costs: Cost = _columns(costs)
        self._splits: _Split = _columns(splits)
        self.trials = [trial for trial, _ in described]
        self.trial_of = np.repeat(np.arange(len(counts)), counts)
        self._starts = np.cumsum([0, *counts[:-1]])
        self.rows: list[Row] = sorted({cost.row for cost in costs}, key=lambda row: row.name)
        position = {row: at for at, row in enumerate(self.rows)}
        self.row_of = np.array([position[cost.row] for cost in costs])
        self.measured: Floats = np.array([sample.microseconds for sample in samples])

    def predict(self, rows: Floats, shared: Floats) -> Floats:
        """`rows` has a Timing for each of `self.rows`."""
        estimate = self._costs.estimate(Timing(*rows.T[:, self.row_of]), Shared(*shared))
        return np.asarray(estimate.time(*self._splits))

    def predicted_by(self, timings: Timings) -> Floats:
        return self.predict(np.array([timings[row] for row in self.rows]), np.array(timings.shared))

    def over_least(self, times: Floats) -> Floats:
        """Each time, divided by the least of its trial."""
        return times / np.minimum.reduceat(times, self._starts)[self.trial_of]

    def misses(self, timings: Timings) -> list[Miss]:
        def least(times: Floats) -> list[Sample]:
            return [self._samples[at] for at in np.lexsort((times, self.trial_of))[self._starts]]

        chosen = least(self.predicted_by(timings))
        return list(map(Miss, self.trials, chosen, least(self.measured)))
