"""From an audit's outcomes to its verdict. Proof: docs/proofs/audit.md."""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from certify.base.probability import error_budget
from certify.rates import betting, binomial
from certify.rates.rounding import exact, float_above, float_below, precision
from certify.record import audit as letters
from certify.record.audit import AuditClaim, AuditCounts, AuditJudgement, AuditSettings
from certify.record.parts import Verdict

_RATE_SHARE = Fraction(1, 10)  # of η, for how often rows change, which takes no labels
DOUBTED = "d"  # the proposed answer is right, but the current one may be its spelling
# What an outcome counts as, for a lower and for an upper bound.
_WORTH: dict[str, tuple[int | None, int | None]] = {
    letters.FIXED: (1, 1),
    letters.BROKEN: (-1, -1),
    letters.NEITHER: (0, 0),
    DOUBTED: (0, 1),
    letters.BARE_NO: (-1, 0),
    letters.SKIPPED: (-1, 1),
    letters.UNSETTLED: (-1, 1),
}
# A row that helped to make the change can count against a bound, and never for it.
_WORTH |= {
    letter.upper(): (None if low == 1 else -1, 1 if high == 1 else None)
    for letter, (low, high) in _WORTH.items()
}


class Traffic(NamedTuple):
    """What a log shows without labels. The fields are those of `AuditCounts`."""

    rows: int
    changed: int
    seen_rows: int = 0
    seen_changed: int = 0

    @classmethod
    def of(cls, counts: AuditCounts) -> "Traffic":
        return cls(counts.rows, counts.changed, counts.seen_rows, counts.seen_changed)


def judge_audit(traffic: Traffic, outcomes: str, settings: AuditSettings) -> AuditJudgement:
    """`outcomes` has a letter for each of the log's first changed rows, in the log's order.

    The caller ensures that the rows are independent draws, and that the change and the settings
    were fixed before any of these outcomes was seen. How many there are is free.

    >>> settings = AuditSettings(min_gain=0, min_precision=0, min_retention=0, confidence=0.95)
    >>> [judge_audit(Traffic(20_000, 190), "f" * n, settings).verdict for n in (6, 7)]
    ['undecided', 'certified']
    """
    eta = error_budget(settings.confidence)
    (lower, upper), least = gain_bounds(traffic, outcomes, eta), settings.min_gain
    verdict = _verdict(lower > least, upper <= least)
    net_gain = AuditClaim(verdict=verdict, required=least, lower=lower, upper=upper)
    right = _rate_claim(*_precision(outcomes, eta), settings.min_precision)
    retention = _rate_claim(*_retention(traffic, outcomes, eta), settings.min_retention)
    verdicts = [claim.verdict for claim in (net_gain, right, retention) if claim.verdict]
    kinds = Counter(outcomes.lower())
    return AuditJudgement(
        verdict=_verdict(set(verdicts) == {"certified"}, "refuted" in verdicts),
        confidence=settings.confidence,
        net_gain=net_gain,
        precision=right,
        retention=retention,
        observed=AuditCounts(
            **traffic._asdict(),
            fixed=kinds[letters.FIXED],
            broken=kinds[letters.BROKEN] + kinds[letters.BARE_NO],
            neither=kinds[letters.NEITHER] + kinds[DOUBTED],
            skipped=kinds[letters.SKIPPED] + kinds[letters.UNSETTLED],
        ),
        error_rates={"certified": float(eta), "refuted": min(1.0, float(eta * len(verdicts)))},
    )


def gain_bounds(traffic: Traffic, outcomes: str, eta: Fraction) -> tuple[float, float]:
    """Bounds on f·d: the chance that a row changes, times the mean outcome of one that does."""
    rates, rest = _change_rate(traffic, eta * _RATE_SHARE), eta * (1 - _RATE_SHARE)
    low = Fraction(betting.mean_lower(*_tally(outcomes, 0), rest))
    high = Fraction(betting.mean_upper(*_tally(outcomes, 1), rest))
    return _rounded(min(rate * low for rate in rates), max(rate * high for rate in rates))


def _precision(outcomes: str, eta: Fraction) -> tuple[float, float]:
    low, high = _tally(outcomes, 0), _tally(outcomes, 1)
    return betting.share_lower(low[0], sum(low), eta), betting.share_upper(high[0], sum(high), eta)


def _retention(traffic: Traffic, outcomes: str, eta: Fraction) -> tuple[float, float]:
    rarest, commonest = _change_rate(traffic, eta * _RATE_SHARE)
    low, high = map(Fraction, _precision(outcomes, eta * (1 - _RATE_SHARE)))
    return _rounded(1 - commonest * (1 - low), 1 - rarest * (1 - high))


def _change_rate(traffic: Traffic, eta: Fraction) -> tuple[Fraction, Fraction]:
    rows, changed, seen_rows, seen_changed = traffic
    return (
        Fraction(binomial.rate_lower(changed - seen_changed, rows, eta)),
        Fraction(binomial.rate_upper(changed, rows - (seen_rows - seen_changed), eta)),
    )


def _tally(outcomes: str, side: int) -> tuple[int, int, int]:
    """How many outcomes count as +1, 0 and −1 for the lower (0) or the upper (1) bound."""
    totals: Counter[int | None] = Counter()
    for letter, count in Counter(outcomes).items():
        totals[_WORTH[letter][side]] += count
    return totals[1], totals[0], totals[-1]


def _rounded(lower: Fraction, upper: Fraction) -> tuple[float, float]:
    with precision(256):
        return float_below(exact(lower)), float_above(exact(upper))


def _rate_claim(lower: float, upper: float, required: float) -> AuditClaim:
    verdict = _verdict(lower >= required, upper < required) if required else None
    return AuditClaim(verdict=verdict, required=required, lower=lower, upper=upper)


def _verdict(met: bool, missed: bool) -> Verdict:
    return "refuted" if missed else "certified" if met else "undecided"
