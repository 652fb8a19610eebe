"""Exact bounds on a rate from independent rows. Proofs: docs/proofs/binomial.md.

Throughout, 0 ≤ successes ≤ trials, and 0 < eta < 1 is the chance that the bound is wrong.
"""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import lru_cache

import numpy as np
from flint import arb

from certify.rates.rounding import exact, float_above, precision
from certify.rates.search import proved_rate, rates_reaching

_BITS = 192
_SLACK = 1e-11  # a proposal leaves this much of eta unspent, so that the first proof succeeds
_SUMMED_VARIANCE = 250_000


@lru_cache(maxsize=16_384)
def rate_lower(successes: int, trials: int, eta: Fraction) -> float:
    """One-sided Clopper–Pearson: the largest p with P(Binomial(trials, p) ≥ successes) ≤ eta.

    The caller ensures that the rows are independent draws, and chose neither the rule nor
    their own number. The result is rounded down, and is 0 without a success.

    >>> round(rate_lower(29, 29, Fraction(1, 20)), 4)
    0.9019
    """
    successes, trials = int(successes), int(trials)
    require_counts(successes, trials, eta)
    if successes == 0:
        return 0.0
    with precision(_BITS):
        return proved_rate(
            _proposal(successes, trials, eta), lambda p: tail(successes, trials, p) <= exact(eta)
        )


def _proposal(successes: int, trials: int, eta: Fraction) -> float:
    """In floats, from whichever tail they hold accurately."""
    if eta <= 0.5:
        rate = rates_reaching(np.array([successes]), trials, float(eta) * (1 - _SLACK))[0]
    else:
        left = float(1 - eta) * (1 + _SLACK)
        rate = 1 - rates_reaching(np.array([trials + 1 - successes]), trials, left)[0]
    return min(float(rate), math.nextafter(1, 0))


def rate_upper(successes: int, trials: int, eta: Fraction) -> float:
    """The mirror image of `rate_lower`: rounded up, and 1 without a failure."""
    return complement_above(rate_lower(trials - successes, trials, eta))


def rate_lower_any_threshold(successes: int, trials: int, eta: Fraction) -> float:
    """A lower bound that holds at every threshold at once, so these rows may have chosen it.

    It is Clopper–Pearson at eta/((f+1)(f+2)), with f failures. The caller ensures that the
    rows did not choose the score itself. Scores may tie.
    """
    failures = int(trials - successes)
    return rate_lower(successes, trials, eta / ((failures + 1) * (failures + 2)))


def rate_upper_any_threshold(successes: int, trials: int, eta: Fraction) -> float:
    """The upper bound that holds at every threshold at once: Clopper–Pearson at eta/(f(f+1))."""
    failures = int(trials - successes)
    return rate_upper(successes, trials, eta / max(1, failures * (failures + 1)))


@lru_cache(maxsize=1024)
def calibration_rank(trials: int, rate: float, eta: Fraction) -> int | None:
    """The least j with `rate_lower(j, trials, eta) >= rate`; None if there are too few rows.

    So P(Binomial(trials, rate) ≥ j) ≤ eta, and a threshold strictly above the j-th smallest of
    `trials` independent scores retains at least `rate` with confidence 1 − eta.

    >>> [calibration_rank(rows, 0.99, Fraction(1, 20)) for rows in (298, 299, 5000)]
    [None, 299, 4962]
    """
    ranks = range(1, trials + 1)
    rank = 1 + bisect_left(ranks, True, key=lambda j: _proposal(j, trials, eta) >= rate)
    while rank > 1 and rate_lower(rank - 1, trials, eta) >= rate:
        rank -= 1
    while rank <= trials and rate_lower(rank, trials, eta) < rate:
        rank += 1
    return rank if rank <= trials else None


def rows_needed(rate: float, eta: Fraction) -> int:
    """The fewest rows that certify `rate`, which they do only if none of them fails.

    >>> rows_needed(0.99, Fraction(1, 20))
    299
    """
    if rate <= 0:
        return 0
    enough = 2 * math.ceil(math.log(eta) / math.log(rate)) + 2
    return bisect_left(range(enough), True, key=lambda rows: rate_lower(rows, rows, eta) >= rate)


def tail(successes: int, trials: int, rate: Fraction) -> arb:
    """A ball around P(Binomial(trials, rate) ≥ successes), for 0 < rate < 1."""
    if successes > trials:
        return arb(0)
    if successes <= trials * rate:
        return 1 - tail(trials - successes + 1, trials, 1 - rate)
    if trials * rate * (1 - rate) > _SUMMED_VARIANCE:
        return exact(rate).beta_lower(successes, trials - successes + 1, regularized=True)
    return _summed_tail(successes, trials, rate)


def _summed_tail(successes: int, trials: int, rate: Fraction) -> arb:
    """Add up a tail beyond the mean. Arb's own beta function can take half a second on these."""
    failures = trials - successes
    log_ways = arb(trials + 1).lgamma() - arb(successes + 1).lgamma() - arb(failures + 1).lgamma()
    term = (log_ways + successes * exact(rate).log() + failures * exact(1 - rate).log()).exp()
    odds, negligible, total = exact(rate / (1 - rate)), term / 2**70, term
    for count in range(successes, trials):
        ratio = odds * (trials - count) / (count + 1)
        term *= ratio
        if term < negligible:  # the ratios only fall, so a geometric series covers the rest
            return total.union(total + term / (1 - ratio))
        total += term
    return total


def complement_above(rate: float) -> float:
    """1 − rate, rounded up: a lower bound on failures as an upper bound on successes."""
    with precision(_BITS):
        return min(1.0, float_above(1 - exact(rate)))


def require_counts(successes: int, trials: int, eta: Fraction) -> None:
    """Stop a caller's mistake from turning into a bound. Users' input is checked long before."""
    if not (0 <= successes <= trials and 0 < eta < 1):
        raise ValueError(f"No bound exists for {successes} of {trials} at an error rate of {eta}.")
