"""The numbers behind a report's plots, with the certified trade between recall and retention."""

import math
from decimal import ROUND_FLOOR, Decimal
from fractions import Fraction

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import error_budget
from certify.gate.counting import tally
from certify.jobs.check.legacy_rows import LegacyRows
from certify.jobs.check.new_rows import NewRows
from certify.paper.study import Study
from certify.rates.binomial import rate_lower_any_threshold
from certify.record.check import Histogram, Plots, Settings
from certify.record.parts import TradePoint

_BINS = 40
_POINTS = 20
_NO_SCORES = np.empty(0)


def plot_data(
    legacy: LegacyRows, new: NewRows, theory: Study, settings: Settings, *, trade: bool
) -> Plots:
    """With `trade`, θ alone decides both rates, so the trade between them is tabulated."""
    eta = error_budget(settings.confidence)
    points = trade_between(legacy, new, eta) if trade and len(legacy.scores) else ()
    scores = _histogram(legacy.scores, new.scores)
    return Plots(scores=scores, trade_off=points, tails=theory.tails)


def trade_between(legacy: LegacyRows, new: NewRows, eta: Fraction) -> tuple[TradePoint, ...]:
    repeats = legacy.ledger.repeats[: len(legacy.scores)]  # without a θ, no row was scored
    points = trade_off(
        legacy.scores[~repeats] if repeats.any() else legacy.scores,  # they may be very many
        new.scores[~new.repeats],
        eta,
        legacy_repeats=legacy.scores[repeats],
        new_repeats=new.scores[new.repeats],
    )
    return tuple(points)


def _histogram(legacy: Floats, new: Floats) -> Histogram | None:
    ends = [float(end) for side in (legacy, new) if len(side) for end in (side.min(), side.max())]
    if not ends or not 0 < max(ends) - min(ends) < np.inf:
        return None
    edges = np.linspace(min(ends), max(ends), _BINS + 1)
    counts = [tuple(np.histogram(side, edges)[0].tolist()) for side in (legacy, new)]
    return Histogram(edges=tuple(edges.tolist()), legacy=counts[0], new=counts[1])


def trade_off(
    legacy_upper_scores: Floats,
    new_lower_scores: Floats,
    eta: Fraction,
    *,
    legacy_repeats: Floats = _NO_SCORES,
    new_repeats: Floats = _NO_SCORES,
) -> list[TradePoint]:
    """Up to 20 thresholds, rising, whose bounds all hold together with confidence 1 − eta.

    So a threshold may be picked from the list. Each is a short decimal, and the rows are counted
    at that decimal. The caller ensures that the scores are one per independent row, of rows that
    played no part in the score, and are rounded up (legacy) and down (new). Either may be empty.
    The scores of repeated rows are given apart, and count only where they fail.

    >>> trade_off(np.zeros(1000), np.ones(100), Fraction(1, 20))[-1]  # doctest: +ELLIPSIS
    TradePoint(theta=1.0, recall=0.957..., retention=0.995...)
    """
    legacy, new = legacy_upper_scores, new_lower_scores
    sides = max(1, bool(len(legacy)) + bool(len(new)))
    points = []
    for theta in _thresholds(legacy, new, _POINTS // sides):
        edge = np.float64(theta)  # a plain float would be rounded to the scores' float32
        recall = _lower(new >= edge, new_repeats >= edge, eta / sides)
        retention = _lower(legacy < edge, legacy_repeats < edge, eta / sides)
        points.append(TradePoint(theta=theta, recall=recall, retention=retention))
    return points


def _lower(succeeds: Flags, repeat_succeeds: Flags, eta: Fraction) -> float:
    repeated = tally(repeat_succeeds, repeat_succeeds, np.ones(len(repeat_succeeds), bool))
    trials = len(succeeds) + repeated.trials
    return rate_lower_any_threshold(int(np.count_nonzero(succeeds)), trials, eta)


def _thresholds(legacy: Floats, new: Floats, points: int) -> list[float]:
    """Just above some of the highest legacy scores, and at some of the lowest new ones."""
    highest = _order_statistics(legacy, len(legacy) - 1 - _failure_counts(len(legacy) // 4, points))
    lowest = _order_statistics(new, _failure_counts(len(new) // 2, points))
    gaps = np.diff(np.unique([*highest, *lowest]))
    spacing = float(np.median(gaps)) if len(gaps) else max(map(abs, [0, *highest, *lowest])) or 1
    step = Decimal(10) ** (math.floor(math.log10(spacing)) - 1)

    def on_grid(score: float, steps_up: int) -> float:
        return float(((Decimal(score) / step).to_integral_value(ROUND_FLOOR) + steps_up) * step)

    return sorted(
        {on_grid(score, 1) for score in highest} | {on_grid(score, 0) for score in lowest}
    )


def _failure_counts(most: int, points: int) -> Integers:
    """From 0 to `most`, ever further apart: the first few failures matter most."""
    spread = np.rint(np.geomspace(1, most + 1, points)).astype(int) - 1
    return np.unique(np.maximum(spread, np.arange(points).clip(max=most)))


def _order_statistics(scores: Floats, ranks: Integers) -> list[float]:
    chosen = np.partition(scores, ranks)[ranks].tolist() if len(scores) else []
    return [score for score in chosen if math.isfinite(score)]
