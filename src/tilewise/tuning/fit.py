"""Fits a table to measured times.

The unknowns are the logarithms of the figures, and the errors those of the times. Damped
Gauss-Newton steps reduce their weighted squares, and a weak pull towards the priors settles the
figures that the samples leave open.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilewise.gpu.card import Card
from tilewise.gpu.timings import Timings
from tilewise.gpu.timings.figures import Shared, Timing
from tilewise.gpu.timings.rates import H200, Rates
from tilewise.gpu.timings.table import Figures, Table
from tilewise.tuning.recording import Recording
from tilewise.tuning.samples import Floats, Miss, Samples

FEWEST_SAMPLES = 10
"""A row with fewer is left out of the table."""

_STEPS = 40
_PULL = 0.004
_DAMPING = 0.02
_LONGEST_STEP = 0.5
_NUDGE = 1e-5
_OUTLIER = 0.05  # A larger error counts in proportion, and not squared.
_LEAST_WEIGHT = 0.05
_FORGIVEN = 0.7  # Of the error that all candidates of a product share, as it changes no choice.


def _weighted_errors(samples: Samples, predicted: Floats, choosing: bool) -> tuple[Floats, Floats]:
    """A candidate matters if it is near the best, or is predicted to be."""
    errors = np.log(predicted / samples.measured)
    behind = np.minimum(samples.over_least(samples.measured), samples.over_least(predicted))
    weights = np.maximum(behind**-2, _LEAST_WEIGHT)

    def robust() -> Floats:
        return np.asarray(weights * _OUTLIER / np.maximum(abs(errors), _OUTLIER))

    if choosing:
        totals = (np.bincount(samples.trial_of, each) for each in (robust() * errors, robust()))
        errors -= _FORGIVEN * np.divide(*totals)[samples.trial_of]
    return errors, robust()


def _slopes(samples: Samples, rows: Floats, shared: Floats, predicted: Floats) -> Floats:
    """Of each sample's error: by the figures of its own row, then by the shared ones."""
    own = len(Timing._fields)
    factors = np.exp(_NUDGE * np.eye(own + len(shared)))
    nudged = [samples.predict(rows * factor[:own], shared * factor[own:]) for factor in factors]
    return np.asarray(np.log(nudged / predicted).T / _NUDGE)


def _solve(samples: Samples, start: Floats, shared_start: Floats) -> tuple[Floats, Floats]:
    own = start.shape[1]
    members = [np.flatnonzero(samples.row_of == row) for row in range(len(start))]
    moved, shared_moved = np.zeros_like(start), np.zeros_like(shared_start)
    for step in range(_STEPS):
        rows, shared = start * np.exp(moved), shared_start * np.exp(shared_moved)
        predicted = samples.predict(rows, shared)
        errors, weights = _weighted_errors(samples, predicted, choosing=step >= _STEPS // 2)
        slopes = _slopes(samples, rows, shared, predicted)
        weighted = slopes * weights[:, None]
        # Not by `@`: on a busy machine, BLAS's threads take far longer to meet than this takes.
        curvature = np.array([np.einsum("si,sj", weighted[each], slopes[each]) for each in members])
        gradient = np.array([np.einsum("s,si", errors[each], weighted[each]) for each in members])
        gradient = gradient[..., None]

        # Rows meet only in the shared figures, so each is solved in terms of those.
        stiffness = _PULL + _DAMPING
        inverse = np.linalg.inv(curvature[:, :own, :own] + stiffness * np.eye(own))
        alone = inverse @ (gradient[:, :own] + _PULL * moved[..., None])
        coupled = inverse @ curvature[:, :own, own:]
        across = curvature[:, own:, :own]
        shared_step = np.linalg.solve(
            (curvature[:, own:, own:] - across @ coupled).sum(0) + stiffness * np.eye(len(shared)),
            (gradient[:, own:] - across @ alone).sum(0)[:, 0] + _PULL * shared_moved,
        )
        shared_step = _shortened(shared_step)
        moved -= _shortened(alone[..., 0] - coupled @ shared_step)
        shared_moved -= shared_step
    return start * np.exp(moved), shared_start * np.exp(shared_moved)


def _shortened(steps: Floats) -> Floats:
    return np.asarray(steps / np.maximum(abs(steps).max(-1, keepdims=True) / _LONGEST_STEP, 1))


def _figures(names: Sequence[str], values: Floats) -> Figures:
    return {name: float(f"{value:.4g}") for name, value in zip(names, values, strict=True)}


def fit(samples: Samples, rates: Rates) -> Table:
    priors = np.array([row.prior.scaled(row.prior.timing, H200, rates) for row in samples.rows])
    rows, shared = _solve(samples, priors, np.array(Shared().scaled(H200, rates)))
    fitted = {
        row.name: _figures(Timing._fields, values)
        for row, values, count in zip(samples.rows, rows, np.bincount(samples.row_of), strict=True)
        if count >= FEWEST_SAMPLES
    }
    return Table(rates, _figures(Shared._fields, shared), fitted)


def mean_regret(misses: Sequence[Miss]) -> float:
    return statistics.fmean(miss.regret for miss in misses)


class Outcome(NamedTuple):
    table: Table
    samples: Samples  # Those that were fitted.
    before: list[Miss]  # On the products that were held out.
    after: list[Miss]

    @classmethod
    def of(cls, recordings: Sequence[Recording], card: Card) -> "Outcome":
        samples, held_out = Samples(recordings, held_out=False), Samples(recordings, held_out=True)
        table = fit(samples, card.rates)
        tuned: Timings = replace(card, tuned=table).timings
        return cls(table, samples, held_out.misses(card.timings), held_out.misses(tuned))

    def lines(self) -> list[str]:
        def regrets(misses: list[Miss]) -> str:
            worst = max(miss.regret for miss in misses)
            return f"{mean_regret(misses):.1%} on average, {worst:.0%} at worst"

        samples, fitted = self.samples, len(self.table.rows)
        return [
            f"Fitted {fitted} of {len(samples.rows)} rows to {len(samples.measured)} times "
            f"of {len(samples.trials)} products.",
            f"On {len(self.after)} other products, the chosen plan is slower than the best by",
            f"  before: {regrets(self.before)}",
            f"  after:  {regrets(self.after)}",
        ]
