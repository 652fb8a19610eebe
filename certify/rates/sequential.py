"""Bounds on a rate that hold over all looks at a sample. Proof: docs/proofs/sequential.md."""

import math
from fractions import Fraction

import numpy as np
from flint import arb

from certify.rates.binomial import complement_above, require_counts
from certify.rates.rounding import exact, precision
from certify.rates.search import last_rate, proved_rate

# Each bet is that the log-odds of a success exceed the tested rate's by this much.
_BETS = 4 * 2 ** (-np.arange(36) / 2)
_HORIZON = 100_000  # bets too small to pay off within this many rows get less weight


def rate_lower(successes: int, trials: int, eta: Fraction, design_rate: float) -> float:
    """A lower bound that, with confidence 1 − eta, is right at every look at once.

    It is the largest p at which Σ w·exp(λ·successes) / (1 − p + p·exp(λ))^trials ≥ 1/eta, the sum
    running over fixed bets λ. The caller ensures that the counts are the running totals of one
    stream of independent rows under one rule, and keeps `eta` and `design_rate` the same at
    every look. `design_rate`, usually the requirement, only tunes the weights w.

    >>> round(rate_lower(4980, 5000, Fraction(1, 20), 0.99), 4)
    0.9927
    """
    successes, trials = int(successes), int(trials)
    require_counts(successes, trials, eta)
    failures, weights = trials - successes, _weights(design_rate)
    start, losses = np.log(weights / weights.sum()) - _BETS * failures, np.expm1(-_BETS)
    target = 1e-9 - math.log(eta)
    proposal = last_rate(
        lambda p: np.logaddexp.reduce(start - trials * np.log1p((1 - p) * losses)) >= target
    )
    with precision(192):
        return proved_rate(
            proposal, lambda p: _wealth(failures, trials, p, weights) * exact(eta) >= 1
        )


def rate_upper(successes: int, trials: int, eta: Fraction, design_rate: float) -> float:
    """The mirror image of `rate_lower`. A monitor refutes when this falls too low."""
    return complement_above(rate_lower(trials - successes, trials, eta, 1 - design_rate))


def _weights(design_rate: float) -> np.ndarray:
    # A bet λ gains about λ²·variance/2 in the logarithm per row, and needs about 3 to win.
    variance = max(design_rate * (1 - design_rate), 1 / _HORIZON)
    return np.minimum(1, _BETS * math.sqrt(variance * _HORIZON / 6))


def _wealth(failures: int, trials: int, rate: Fraction, weights: np.ndarray) -> arb:
    wealth, stake, failure_rate = arb(0), arb(0), exact(1 - rate)
    for bet, weight in zip(map(exact, _BETS), map(exact, weights), strict=True):
        wealth += (
            weight * (-bet * failures - trials * (failure_rate * (-bet).expm1()).log1p()).exp()
        )
        stake += weight
    return wealth / stake
