"""Bounds on the mean of outcomes −1, 0 and +1 that hold at every look (docs/proofs/betting.md).

The caller ensures that the outcomes are the start of one stream under one rule, and keeps `eta`
the same at every look. For `mean_*` and `share_*` they are independent draws. For `total_*` they
are a fixed set in a random order.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np
from flint import arb

from certify.base.arrays import Floats
from certify.rates.binomial import complement_above, require_counts
from certify.rates.rounding import exact, float_below, precision
from certify.rates.search import last_rate, proved_rate

_BETS = tuple(Fraction(2 * step + 1, 40) for step in range(20))  # the share of wealth at stake
_FLOAT_BETS = np.array(_BETS, float)
_BITS = 192
_LONGEST, _LARGEST = 10**5, 2**40  # outcomes drawn, and in all, for which `_reaches` is proved
_SLACK = Fraction(1, 10**9)  # exceeds the relative rounding error of a wealth of that length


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


def total_lower(outcomes: Sequence[int], size: int, eta: Fraction) -> int:
    """A bound on the sum of all `size` outcomes, from the first few. From them all, it is the sum.

    >>> [total_lower([1] * wins, 20, Fraction(1, 20)) for wins in (0, 5, 6, 20)]
    [-20, 0, 3, 20]
    """
    return _total_lower((np.asarray(outcomes, np.int8) + 1).tobytes(), size, eta) - size


def total_upper(outcomes: Sequence[int], size: int, eta: Fraction) -> int:
    return -total_lower(np.negative(outcomes).tolist(), size, eta)


@lru_cache(maxsize=64)
def _total_lower(drawn: bytes, size: int, eta: Fraction) -> int:
    """The least total that the bets do not rule out, of outcomes moved to 0, 1 and 2."""
    values = np.frombuffer(drawn, np.int8).astype(np.int64)
    require_counts(len(values), size, eta)
    if len(values) > _LONGEST or size > _LARGEST or not np.isin(values, (0, 1, 2)).all():
        raise ValueError("No bound is proved for such outcomes.")
    so_far, left = np.cumsum(values) - values, size - np.arange(len(values))

    def stands(total: int) -> bool:
        # Each outcome over the mean of those left. Nothing is left only where the outcome is 0.
        return not _reaches(values * left / np.maximum(total - so_far, 1), eta)

    least = int(values.sum())
    return least + bisect_left(range(least, least + 2 * (size - len(values))), True, key=stands)


def _reaches(returns: Floats, eta: Fraction) -> bool:
    """Whether the mean over bets c of ∏ (1 − c + c·return) is surely at least 1/eta.

    It uses only operations that IEEE 754 rounds correctly, on numbers that are not negative.
    """
    factors = np.outer(_FLOAT_BETS, returns) + _FLOAT_BETS[::-1, None]
    powers = np.zeros(len(_BETS), np.int64)
    while factors.shape[1] > 1:  # sixteen at a time, which can neither overflow nor underflow
        factors = np.pad(factors, ((0, 0), (0, -factors.shape[1] % 16)), constant_values=1)
        factors, more = np.frexp(factors.reshape(len(_BETS), 16, -1).prod(axis=1))
        powers += more.sum(axis=1)
    wealth = np.ldexp(factors.prod(axis=1), np.minimum(powers, 500))[powers > -500].sum()
    return Fraction(wealth) * (1 - _SLACK) * eta >= len(_BETS)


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
