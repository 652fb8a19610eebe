"""Whether a simulated rate contradicts its bound. Proofs: docs/proofs/montecarlo.md."""

from fractions import Fraction

from flint import arb

from certify.bounds.binomial import rate_upper, tail
from certify.bounds.rounding import exact, precision

_BITS = 192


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
    rate = rate_upper(successes, trials, level / 2)
    if bound >= 1 or rate >= bound:
        return rate < bound
    with precision(_BITS):
        seen, claimed = exact(rate), exact(bound)
        divergence = _term(seen, claimed) + _term(1 - seen, 1 - claimed)
        return bool((-blocks * divergence).exp() <= exact(level / 2))


def _term(seen: arb, claimed: arb) -> arb:
    return seen * (seen / claimed).log()
