"""Bounds on the mean of outcomes −1, 0 and +1 that hold at every look (docs/proofs/betting.md).

The caller ensures that the counts are the running totals of one stream of independent outcomes
under one rule, and keeps `eta` the same at every look.
"""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from flint import arb

from certify.rates.binomial import complement_above, require_counts
from certify.rates.rounding import exact, float_below, precision
from certify.rates.search import last_rate, proved_rate

_BETS = tuple(Fraction(2 * step + 1, 40) for step in range(20))  # the share of wealth at stake
_FLOAT_BETS = np.array(_BETS, float)
_BITS = 192


def mean_lower(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """The greatest m at which the mean over bets c of ∏ (1 + c·(x − m)/(1 + m)) reaches 1/eta.

    With confidence 1 − eta it is below the true mean at every look at once. It is rounded down.

    >>> [mean_lower(wins, 0, 0, Fraction(45, 1000)) > 0 for wins in (6, 7)]
    [False, True]
    """
    share = _share_lower(wins, draws, losses, eta)
    with precision(_BITS):
        return max(-1.0, float_below(2 * exact(share) - 1))


def mean_upper(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """The mirror image of `mean_lower`, rounded up."""
    return 0.0 - mean_lower(losses, draws, wins, eta)


def share_lower(successes: int, trials: int, eta: Fraction) -> float:
    """The same bound on the share of successes, where there are no draws.

    >>> round(share_lower(28, 30, Fraction(1, 20)), 2)
    0.74
    """
    return _share_lower(successes, 0, trials - successes, eta)


def share_upper(successes: int, trials: int, eta: Fraction) -> float:
    return complement_above(share_lower(trials - successes, trials, eta))


@lru_cache(maxsize=16_384)
def _share_lower(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """A bound on p = (1 + m)/2, the mean of the outcomes moved to 0, ½ and 1."""
    require_counts(wins, wins + draws, eta)
    require_counts(losses, losses + draws, eta)
    if wins + draws == 0:
        return 0.0
    kept, target = 1 - _FLOAT_BETS, 1e-9 + math.log(len(_BETS) / eta)

    def wins_enough(share: float) -> bool:
        stake = _FLOAT_BETS / max(share, 1e-300)
        growth = wins * np.log(kept + stake) + draws * np.log(kept + stake / 2)
        return bool(np.logaddexp.reduce(growth + losses * np.log(kept)) >= target)

    with precision(_BITS):
        return proved_rate(
            last_rate(wins_enough),
            lambda share: _wealth(wins, draws, losses, share) * exact(eta) >= 1,
        )


def _wealth(wins: int, draws: int, losses: int, share: Fraction) -> arb:
    total, mean = arb(0), exact(share)
    for bet in map(exact, _BETS):
        kept, stake = 1 - bet, bet / mean
        total += (kept + stake) ** wins * (kept + stake / 2) ** draws * kept**losses
    return total / len(_BETS)
