"""Find a bound on a rate quickly in floats, then keep it only once it is proved."""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from flint import arb

from certify.base.arrays import Floats, Integers
from certify.base.errors import as_typed
from certify.rates.rounding import precision

_BITS_OF_ONE = 0x3FF0000000000000  # positive floats are ordered as their bit patterns are
_STEPS = 50


def last_rate(holds: Callable[[float], bool]) -> float:
    """The largest float in (0, 1) at which `holds`, or 0. It must hold on an initial stretch."""
    count = bisect_left(range(1, _BITS_OF_ONE), True, key=lambda bits: not holds(_float(bits)))
    return _float(count)


def rates_reaching(successes: Integers, trials: int, chance: float) -> Floats:
    """For each count from 1 to `trials`, the p with P(Binomial(trials, p) ≥ count) = chance.

    The tail's logarithm is concave in ln p, so Newton's method converges from the observed rate.
    This is scipy.special.betaincinv, whose import would be a fifth of a short `check`.

    >>> rates_reaching(np.array([9, 10]), 10, 0.05).round(4).tolist()
    [0.6058, 0.7411]
    """
    if chance > 0.5:  # the root would lie where the terms rise
        return 1 - rates_reaching(trials + 1 - successes, trials, 1 - chance)
    rates, target = np.full(len(successes), chance ** (1 / trials)), math.log(chance)
    hits = successes[successes < trials].astype(float)
    misses, logs = trials - hits, -np.log1p((trials - hits) / hits)
    with precision(96):
        ways = np.array([float(arb(trials).bin(int(count)).log()) for count in hits])
    further = np.arange(int(9 * np.sqrt(hits * misses / trials).max(initial=0)) + 30)
    ratios = np.maximum(misses[:, None] - further, 0) / (hits[:, None] + further + 1)
    for _ in range(_STEPS):
        odds = np.exp(logs) / -np.expm1(logs)
        terms = 1 + np.cumprod(odds[:, None] * ratios, axis=1).sum(axis=1)
        log_tail = ways + hits * logs - misses * np.log1p(odds) + np.log(terms)
        logs -= (log_tail - target) * terms / hits
        if (np.abs(log_tail - target) < 1e-7 + 1e-15 * ways).all():
            break
    rates[successes < trials] = np.exp(logs)
    return rates


def proved_rate(proposal: float, proves: Callable[[Fraction], bool]) -> float:
    """`proposal`, or a float below it that `proves` accepts, or 0 if there is none.

    `proves` sees the larger of a float and the decimal it prints as, so it vouches for both.
    """
    rate, step = proposal, math.ulp(proposal)
    while rate > 0:
        if proves(max(Fraction(rate), as_typed(rate))):
            return rate
        rate, step = proposal - step, 8 * step
    return 0.0


def _float(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]
