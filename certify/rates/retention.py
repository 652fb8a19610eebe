"""Retention measured on rows that may have chosen θ (docs/proofs/retention.md).

The caller ensures that the rows are independent draws, that the scores do not depend on them,
and that `thresholds` counts every θ that does.
"""

from fractions import Fraction
from math import comb

from certify.rates import binomial


def retention_lower(
    successes: int, trials: int, eta: Fraction, thresholds: int, *, fixed: bool = False
) -> float:
    """A lower bound on the share that no patch fires on, wrong with probability at most η.

    With `fixed`, `successes` was chosen beforehand and the thresholds were set to reach it.

    >>> retention_lower(299, 299, Fraction(1, 20), 1, fixed=True) >= 0.99
    True
    """
    if not thresholds:
        return binomial.rate_lower(successes, trials, eta)
    bound = binomial.rate_lower if fixed else binomial.rate_lower_any_threshold
    share = eta / _ways(trials - successes, thresholds)
    return bound(max(0, successes - (thresholds - 1)), trials, share)


def retention_upper(successes: int, trials: int, eta: Fraction, thresholds: int) -> float:
    """An upper bound that falls below a requirement which is met with probability at most η."""
    if thresholds <= 1:
        return binomial.rate_upper(successes, trials, eta)
    share = eta / _ways(trials - successes, thresholds)
    return binomial.rate_upper_any_threshold(successes, trials, share)


def joint_rank(trials: int, rate: float, eta: Fraction, thresholds: int) -> int | None:
    """A number of successes at which `retention_lower(..., fixed=True)` is at least `rate`."""
    alone = binomial.calibration_rank(trials, rate, eta)
    if alone is None:
        return None
    rank = binomial.calibration_rank(trials, rate, eta / _ways(trials - alone, thresholds))
    return None if rank is None or rank + thresholds - 1 > trials else rank + thresholds - 1


def _ways(failures: int, thresholds: int) -> int:
    """In how many ways the failures can be shared among the thresholds."""
    return comb(failures + thresholds - 1, thresholds - 1)
