"""Whether a simulated rate contradicts its bound. Proofs: docs/proofs/montecarlo.md."""

import math
from fractions import Fraction

from flint import arb

from certify.rates.binomial import rate_upper, tail
from certify.rates.rounding import exact, precision

_BITS = 192
_HINGES = 12


def falls_short(successes: int, trials: int, bound: float, level: Fraction) -> bool:
    """The exact binomial test that independent trials have a rate below `bound`."""
    if successes >= bound * trials:
        return False
    if bound >= 1:
        return True
    with precision(_BITS):
        return bool(tail(trials - successes, trials, 1 - Fraction(bound)) <= exact(level))


def pool_falls_short(
    successes: int, trials: int, bound: float, blocks: int, level: Fraction
) -> bool:
    """Whether episodes from one pool show that the class's own rate is below `bound`.

    The pool's rate is a U-statistic, and strays no more than the mean of `blocks` independent
    episodes would: that many fit in the pool without sharing a row.
    """
    if not falls_short(successes, trials, bound, level / 2):
        return False
    if bound >= 1:
        return True
    failures = blocks * (1 - Fraction(rate_upper(successes, trials, level / 2)))
    last, chance = math.ceil(failures), 1 - Fraction(bound)
    with precision(_BITS):
        return any(
            _excess(blocks, chance, hinge) <= exact((failures - hinge) * level / 2)
            for hinge in range(max(last - _HINGES, 0), last)
        )


def _excess(trials: int, chance: Fraction, hinge: int) -> arb:
    """E(B − hinge)₊ for B ~ Binomial(trials, chance)."""
    reached = tail(hinge, trials - 1, chance) if hinge else arb(1)
    return exact(trials * chance) * reached - hinge * tail(hinge + 1, trials, chance)
