"""How many rows a requirement needs. These plan an experiment; they guarantee nothing.

The reasoning is in docs/proofs/sample_size.md.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.limits import SAMPLE_ROWS
from certify.rates.binomial import calibration_rank, rows_needed

RECHECK_CHANCE = 0.98  # so that 95% of a finite run of rechecks pass, not merely on average
FEWEST_SHOTS, _USUAL_SHOTS = 5, 10


def chance_to_pass(true_rate: float | Floats, required: float, trials: int, eta: Fraction) -> float:
    """The chance that `trials` fresh rows certify `required`, if the rate is `true_rate`.

    For a rate that is uncertain, give an array of equally likely values.
    """
    return float(_power(true_rate, required, np.array([trials]), eta)[0])


def rows_to_pass(
    true_rate: float | Floats, required: float, eta: Fraction, chance: float
) -> int | None:
    """The number of fresh rows from which on `required` is certified with at least `chance`.

    One more row can lower the chance, so a smaller number may reach it by a lucky fit; this one
    leaves such dips behind. None if `true_rate` is not above `required` with that chance, or so
    little above it that more than a billion rows are needed.

    >>> rows_to_pass(0.95, 0.8, Fraction(1, 20), 0.9)
    44
    """
    if np.mean(true_rate > required) < chance:
        return None
    return _past_last_dip(lambda rows: _power(true_rate, required, rows, eta) >= chance)


def rows_to_refute(
    true_rate: float | Floats, required: float, eta: Fraction, chance: float
) -> int | None:
    """As `rows_to_pass`, for an upper bound to fall below `required`."""
    return rows_to_pass(1 - true_rate, 1 - required, eta, chance)


def headroom_rank(
    trials: int, rate: float, eta: Fraction, recheck_rows: int, chance: float = RECHECK_CHANCE
) -> int | None:
    """The least rank that certifies `rate` now and, with `chance`, on `recheck_rows` fresh rows.

    The threshold goes just above that order statistic of `trials` scores. The chance is over
    both samples, without drift. None if either sample is too small.
    """
    least, needed = calibration_rank(trials, rate, eta), calibration_rank(recheck_rows, rate, eta)
    if least is None or needed is None:
        return None
    ranks = range(least, trials + 1)
    index = bisect_left(
        ranks, True, key=lambda rank: _chance_below(rank, trials, needed, recheck_rows) >= chance
    )
    return ranks[index] if index < len(ranks) else None


def advise_holdout(examples: int, required: float, eta: Fraction) -> int | None:
    """How many of `examples` to hold out; None if no split could certify `required`.

    The corrector keeps a fifth, and at least ten (five, if only that leaves enough). Of the rest,
    hold out the fewest that forgive as many misses as all of them would: a further row is one
    more chance of a miss and forgives none, so it does more good as a shot.

    >>> [advise_holdout(examples, 0.8, Fraction(1, 20)) for examples in (18, 19, 45)]
    [None, 14, 30]
    """
    fewest = max(1, rows_needed(required, eta))
    if examples - fewest < FEWEST_SHOTS:
        return None
    spare = max(fewest, examples - max(_USUAL_SHOTS, examples // 5))
    sizes, most = range(fewest, spare + 1), misses_allowed(spare, required, eta)
    return sizes[bisect_left(sizes, True, key=lambda n: misses_allowed(n, required, eta) >= most)]


def misses_allowed(trials: int, required: float, eta: Fraction) -> int:
    """The most failures with which `trials` rows still certify `required`; −1 if they cannot."""
    rank = calibration_rank(trials, required, eta)
    return -1 if rank is None else trials - rank


def _power(true_rate: float | Floats, required: float, trials: Integers, eta: Fraction) -> Floats:
    from scipy.special import betainc

    def at_least(successes: Integers, rate: float | Floats) -> Floats:
        tail = betainc(successes, np.maximum(trials - successes + 1, 1), rate)
        return np.where(successes > trials, 0.0, tail)

    fails, passes = np.zeros_like(trials), trials + 1  # counts of successes
    while (passes - fails > 1).any():
        middle = (fails + passes + 1) // 2
        enough = at_least(middle, required) <= float(eta)
        fails, passes = np.where(enough, fails, middle), np.where(enough, middle, passes)
    return at_least(passes, np.reshape(true_rate, (-1, 1))).mean(axis=0)


def _past_last_dip(suffices: Callable[[Integers], Flags]) -> int | None:
    """Search a saw-tooth: every size up to 500, and beyond that in steps of at most 0.2%."""
    top = 512
    while not suffices(np.linspace(top // 2, top, 33, dtype=np.int64)).all():
        if top > 2 * SAMPLE_ROWS:
            return None
        top *= 2
    step = max(1, top // 2048)
    sizes = np.arange(0, top, step, dtype=np.int64)
    dip = int(sizes[~suffices(sizes)].max())
    rows = dip + bisect_left(range(dip, dip + step), True, key=lambda n: suffices(np.array([n]))[0])
    return rows if rows <= SAMPLE_ROWS else None


def _chance_below(rank: int, trials: int, needed: int, fresh: int) -> float:
    """P(at least `needed` of `fresh` scores lie below the `rank`-th of `trials` earlier ones).

    That is, `needed` of the smallest rank + needed − 1 of them all are fresh: hypergeometric.
    """
    from scipy.special import gammaln

    drawn, total = rank + needed - 1, trials + fresh
    mean = drawn * fresh // total
    reach = 5 * math.isqrt(min(drawn, total - drawn, trials, fresh)) + 5  # leaves out under 1e-21
    count = np.arange(max(0, drawn - trials, mean - reach), min(drawn, fresh, mean + reach) + 1)
    cells = np.array([count, fresh - count, drawn - count, trials - drawn + count])
    log_mass = -gammaln(cells + 1).sum(axis=0)
    mass = np.exp(log_mass - log_mass.max())
    return float(mass[count >= needed].sum() / mass.sum())
