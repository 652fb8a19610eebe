"""What a corrector gains, as a share of all traffic. Proofs: docs/proofs/gain.md."""

from collections.abc import Callable
from fractions import Fraction

from certify.base.errors import as_typed
from certify.rates.binomial import rate_lower, rate_upper
from certify.rates.rounding import exact, float_above, float_below, precision

_SIGN_SHARE = Fraction(19, 20)  # of eta: the verdict turns on the sign, not on the size


def net_gain_lower(prevalence: float, recall_lower: float, retention_lower: float) -> float:
    """π·recall − (1−π)·(1−retention), rounded down.

    It holds when both bounds do, so the caller splits the error budget between them.

    >>> round(net_gain_lower(0.02, 0.9, 0.99), 6)
    0.0082
    """
    return _below(_gain(prevalence, _read(recall_lower, min), _read(retention_lower, min)))


def net_gain_upper(prevalence: float, recall_upper: float, retention_upper: float) -> float:
    """The same gain from two upper bounds, rounded up."""
    return _above(_gain(prevalence, _read(recall_upper, max), _read(retention_upper, max)))


def break_even_upper(recall_lower: float, retention_lower: float) -> float:
    """(1−retention) / (recall + 1−retention), rounded up: any higher prevalence gains.

    Without recall it is 1.
    """
    recall, loss = _read(recall_lower, min), 1 - _read(retention_lower, min)
    return _above(loss / (recall + loss)) if recall > 0 else 1.0


def repair_gain_lower(fixed: int, broken: int, trials: int, eta: Fraction) -> float:
    """A lower bound on P(fixed) − P(broken), from `trials` independent rows of traffic.

    The gain is d·(2ρ − 1), where d is the share of rows fixed or broken and ρ the share of those
    that are fixed. It is positive exactly when the sign test rejects at 0.95·eta. The caller
    ensures that the rows played no part in the patch or its threshold.

    >>> repair_gain_lower(8, 1, 10_000, Fraction(1, 20)) > 0
    True
    """
    changed = fixed + broken
    margin = 2 * Fraction(rate_lower(fixed, changed, eta * _SIGN_SHARE)) - 1
    share_bound = rate_lower if margin > 0 else rate_upper
    return _below(margin * Fraction(share_bound(changed, trials, eta * (1 - _SIGN_SHARE))))


def repair_gain_upper(fixed: int, broken: int, trials: int, eta: Fraction) -> float:
    """The mirror image of `repair_gain_lower`: below 0, the patch is shown to do harm."""
    return 0.0 - repair_gain_lower(broken, fixed, trials, eta)


def _gain(prevalence: float, recall: Fraction, retention: Fraction) -> Fraction:
    share = as_typed(prevalence)
    return share * recall - (1 - share) * (1 - retention)


def _read(bound: float, worse: Callable[[Fraction, Fraction], Fraction]) -> Fraction:
    """A float may stand for its binary value or for its decimal; take the less favourable."""
    return worse(Fraction(float(bound)), as_typed(bound))


def _below(value: Fraction) -> float:
    with precision(128):
        return float_below(exact(value))


def _above(value: Fraction) -> float:
    with precision(128):
        return float_above(exact(value))
