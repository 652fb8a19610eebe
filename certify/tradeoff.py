"""The certified trade between recall and retention as the threshold moves."""

import math
from decimal import ROUND_FLOOR, Decimal
from fractions import Fraction

import msgspec
import numpy as np

from certify.bounds.binomial import rate_lower_any_threshold

_POINTS = 20


class TradePoint(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Lower bounds on both rates at one threshold. A rate without rows has the bound 0."""

    theta: float
    recall: float
    retention: float


def trade_off(
    legacy_upper_scores: np.ndarray, new_lower_scores: np.ndarray, eta: Fraction
) -> list[TradePoint]:
    """Up to 20 thresholds, rising, whose bounds all hold together with confidence 1 − eta.

    So a threshold may be picked from the list. Each is a short decimal, and the rows are counted
    at that decimal. The caller ensures that the scores are one per independent row, of rows that
    played no part in the score, and are rounded up (legacy) and down (new). Either may be empty.

    >>> trade_off(np.zeros(1000), np.ones(100), Fraction(1, 20))[-1]  # doctest: +ELLIPSIS
    TradePoint(theta=1.0, recall=0.957..., retention=0.995...)
    """
    legacy, new = legacy_upper_scores, new_lower_scores
    sides = max(1, bool(len(legacy)) + bool(len(new)))
    points = []
    for theta in _thresholds(legacy, new, _POINTS // sides):
        edge = np.float64(theta)  # a plain float would be rounded to the scores' float32
        caught, spared = int(np.count_nonzero(new >= edge)), int(np.count_nonzero(legacy < edge))
        recall = rate_lower_any_threshold(caught, len(new), eta / sides)
        retention = rate_lower_any_threshold(spared, len(legacy), eta / sides)
        points.append(TradePoint(theta=theta, recall=recall, retention=retention))
    return points


def _thresholds(legacy: np.ndarray, new: np.ndarray, count: int) -> list[float]:
    """Just above some of the highest legacy scores, and at some of the lowest new ones."""
    highest = _order_statistics(legacy, len(legacy) - 1 - _failure_counts(len(legacy) // 4, count))
    lowest = _order_statistics(new, _failure_counts(len(new) // 2, count))
    gaps = np.diff(np.unique([*highest, *lowest]))
    spacing = float(np.median(gaps)) if len(gaps) else max(map(abs, [0, *highest, *lowest])) or 1
    step = Decimal(10) ** (math.floor(math.log10(spacing)) - 1)

    def on_grid(score: float, steps_up: int) -> float:
        return float(((Decimal(score) / step).to_integral_value(ROUND_FLOOR) + steps_up) * step)

    return sorted(
        {on_grid(score, 1) for score in highest} | {on_grid(score, 0) for score in lowest}
    )


def _failure_counts(most: int, count: int) -> np.ndarray:
    """From 0 to `most`, ever further apart: the first few failures matter most."""
    spread = np.rint(np.geomspace(1, most + 1, count)).astype(int) - 1
    return np.unique(np.maximum(spread, np.arange(count).clip(max=most)))


def _order_statistics(scores: np.ndarray, ranks: np.ndarray) -> list[float]:
    chosen = np.partition(scores, ranks)[ranks].tolist() if len(scores) else []
    return [score for score in chosen if math.isfinite(score)]
