"""From an audit's outcomes to its verdict. Proof: docs/proofs/audit.md.

A claim is a `Mean`, which says what is averaged over the changed rows. A design, `_OnTraffic` or
`_InLog`, says how the rows were drawn, and so what their mean proves.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from certify.base.errors import error_budget
from certify.gate.verdict import together, verdict_of
from certify.rates import betting, binomial
from certify.rates.rounding import exact, float_above, float_below, precision
from certify.record import audit as letters
from certify.record.audit import (
    AuditClaim,
    AuditCounts,
    AuditDoubt,
    AuditedClass,
    AuditGroups,
    AuditGuesses,
    AuditJudgement,
    AuditSettings,
    LogGain,
)
from certify.record.parts import STRICT, Verdict

_RATE_SHARE = Fraction(1, 10)  # of η, for how often rows change, which takes no labels
_FEW_REPEATS = Fraction(6, 5)  # counted rows for each different message
JUDGE_PAYS = 500  # independent changed rows, from which on a judge saves labels on traffic
_UNJUDGED_SHARE = Fraction(1, 10)  # of η, kept for the bound that does without the judge
# The least and the most that an outcome can be. A capital is a row that helped to make the change.
_RANGE = {
    letters.FIXED: (1, 1),
    letters.BROKEN: (-1, -1),
    letters.NEITHER: (0, 0),
    letters.BARE_NO: (-1, 0),
    letters.DOUBTED: (0, 1),
    letters.SKIPPED: (-1, 1),
    letters.UNSETTLED: (-1, 1),
}
LETTERS = "".join(_RANGE)
Interval = tuple[Fraction, Fraction]


class Traffic(NamedTuple):
    """What a log shows without labels. The first four fields are those of `AuditCounts`."""

    rows: int
    changed: int
    seen_rows: int = 0
    seen_changed: int = 0
    groups: AuditGroups | None = None
    repeats: tuple[int, ...] = ()  # positions of the outcomes that share an earlier one's answer
    doubts: tuple[AuditDoubt, ...] = ()
    guesses: AuditGuesses | None = None


class Part(NamedTuple):
    """The rows that are changed to one class, and the start of their own order."""

    name: str
    required: bool
    traffic: Traffic
    outcomes: str = ""


class Mean(NamedTuple):
    """The mean of a score, which is `worst` on a broken row and `best` on a fixed one."""

    name: str
    setting: str  # the field of `AuditSettings` that holds its requirement
    worst: int
    best: int
    neither: int  # a row that is wrong before and after scores as this outcome: 0 or −1
    unchanged: int | None  # the score of every other row, or None if they have no part


NET_GAIN = Mean("net_gain", "min_gain", -1, 1, neither=0, unchanged=0)
CLAIMS = (
    NET_GAIN,
    Mean("precision", "min_precision", 0, 1, neither=-1, unchanged=None),
    Mean("retention", "min_retention", 0, 1, neither=-1, unchanged=1),
)


class _Start(NamedTuple):
    """The labelled start of a random order of `size` rows, with any judge's guesses at them."""

    outcomes: str
    size: int
    guesses: str
    guessed: Mapping[str, int]  # over all the rows

    def sides(self, claim: Mean) -> Iterator[tuple[list[int], int, betting.Guesses | None]]:
        """The least that the outcomes can be, and then the same for their negatives."""
        ranges = _RANGE | {a.upper(): (min(low, 0), high) for a, (low, high) in _RANGE.items()}
        for side, sign in enumerate((1, -1)):
            values = {
                letter: sign * (ends[side] or claim.neither) for letter, ends in ranges.items()
            }
            guess = values | {letters.SKIPPED: 0}
            drawn = [values[letter] for letter in self.outcomes[: self.size]]
            total = sum(guess[letter] * count for letter, count in self.guessed.items())
            guesses = betting.Guesses([guess[a] for a in self.guesses[: len(drawn)]], total)
            yield drawn, self.size, guesses if self.guessed else None


class _OnTraffic(NamedTuple):
    """The rows are independent draws, and the claim is about what they were drawn from."""

    traffic: Traffic
    start: _Start
    rate_share: Fraction = _RATE_SHARE

    def rate(self, eta: Fraction) -> Interval:
        rows, changed, seen_rows, seen_changed = self.traffic[:4]
        return (
            Fraction(binomial.rate_lower(changed - seen_changed, rows, eta)),
            Fraction(binomial.rate_upper(changed, rows - (seen_rows - seen_changed), eta)),
        )

    def mean(self, claim: Mean, eta: Fraction) -> Interval:
        size, seen = self.start.size, self.traffic.seen_changed
        if not (draws := judged_draws(self.traffic, size)):
            return self._unjudged(claim, eta)
        low, high = self._unjudged(claim, eta * _UNJUDGED_SHARE)
        least, most = (
            betting.source_mean_lower(*side, eta * (1 - _UNJUDGED_SHARE), draws)
            for side in self.start.sides(claim)
        )
        # A row that made the change may be no draw. It added at most 0, and at least −1.
        most, scale = Fraction(seen, size) - most, Fraction(size, size - seen)
        return max(low, min(least, least * scale)), min(high, max(most, most * scale))

    def _unjudged(self, claim: Mean, eta: Fraction) -> Interval:
        low, high = Counter[int](), Counter[int]()
        for letter, count in Counter(self.start.outcomes).items():
            least, most = (x or claim.neither for x in _RANGE[letter.lower()])
            # A row that made the change can count against a bound, and never for it.
            if letter.islower() or least < 1:
                low[least if letter.islower() else -1] += count
            if letter.islower() or most == 1:
                high[most] += count
        return (
            Fraction(betting.mean_lower(low[1], low[0], low[-1], eta)),
            Fraction(betting.mean_upper(high[1], high[0], high[-1], eta)),
        )


class _InLog(NamedTuple):
    """The outcomes start a random order of the log's changed rows, and the claim is about those."""

    traffic: Traffic
    start: _Start
    rate_share: Fraction = Fraction(0)

    @property
    def counts(self) -> AuditCounts:
        return AuditCounts.of(self.traffic[:4], self.start.outcomes)

    def rate(self, eta: Fraction) -> Interval:
        share = Fraction(self.traffic.changed, self.traffic.rows)
        return share, share

    def mean(self, claim: Mean, eta: Fraction) -> Interval:
        if not (size := self.traffic.changed):
            return Fraction(-1), Fraction(1)
        low, high = (betting.total_lower(a, n, eta, b) for a, n, b in self.start.sides(claim))
        return Fraction(low, size), Fraction(-high, size)


def judge_audit(
    traffic: Traffic, outcomes: str, settings: AuditSettings, parts: Sequence[Part] = ()
) -> AuditJudgement:
    """`outcomes` has a letter for each of the first changed rows, in the order of the queue.

    The caller ensures that the rows, or else the groups, are independent draws, and that the
    change, the settings and any guesses were fixed before an outcome was seen. How many is free.

    >>> settings = AuditSettings(min_gain=0, min_precision=0, min_retention=0, confidence=0.95)
    >>> [judge_audit(Traffic(20_000, 190), "f" * n, settings).verdict for n in (6, 7)]
    ['undecided', 'certified']
    """
    eta = error_budget(settings.confidence)
    claims, doubts = _judged(CLAIMS, traffic, outcomes, settings)
    required = sum(claim.verdict is not None for claim in claims.values())
    in_log = _in_log(traffic, outcomes)
    lower, upper = _bounds(NET_GAIN, in_log, eta)
    log_gain = LogGain(lower=lower, upper=upper, estimate=in_log.counts.gain_within(lower, upper))
    classes = [_class(part, settings) for part in parts]
    if gated := [each for each in classes if each.required]:
        lower, upper = min(each.lower for each in gated), min(each.upper for each in gated)
        verdict, required = together(each.verdict for each in gated), required + len(gated)
        claims["each_class"] = AuditClaim(verdict=verdict, required=0.0, lower=lower, upper=upper)
    return AuditJudgement(
        verdict=together((claim.verdict for claim in claims.values()), doubts),
        confidence=settings.confidence,
        log_gain=log_gain,
        classes=tuple(replace(a, verdict=together([a.verdict], traffic.doubts)) for a in classes),
        observed=AuditCounts.of(traffic[:4], outcomes),
        doubts=doubts,
        error_rates={"certified": float(eta), "refuted": min(1.0, float(eta * required))},
        **claims,
    )


def audit_verdict(traffic: Traffic, outcomes: str, settings: AuditSettings) -> Verdict:
    """That of the judgement, without the bounds that have no say in it."""
    required = [each for each in CLAIMS if each.name in STRICT or getattr(settings, each.setting)]
    claims, doubts = _judged(required, traffic, outcomes, settings)
    return together((claim.verdict for claim in claims.values()), doubts)


def _class(part: Part, settings: AuditSettings) -> AuditedClass:
    """Whether the rows that are changed to it show a gain, apart from doubts about the log."""
    traffic, outcomes = part.traffic, part.outcomes
    claims, doubts = _judged([NET_GAIN], traffic, outcomes, settings.gain_alone)
    seen, gain = AuditCounts.of(traffic[:4], outcomes), claims["net_gain"]
    return AuditedClass(
        **{key: getattr(seen, key) for key in ("changed", "fixed", "broken", "seen_changed")},
        **{key: getattr(traffic, key) for key in ("repeats", "groups", "guesses")},
        name=part.name,
        verdict=together((claim.verdict for claim in claims.values()), doubts),
        required=part.required,
        lower=gain.lower,
        upper=gain.upper,
        estimate=_in_log(traffic, outcomes).counts.gain_within(gain.lower, gain.upper),
        outcomes=outcomes,
    )


def judged_draws(traffic: Traffic, size: int) -> int:
    """The independent draws among `size` changed rows, or 0 if the judge is to have no say on them.

    No label has a part in this.
    """
    fresh, changed = size - traffic.seen_changed, max(1, traffic.changed)
    draws = fresh * (changed - traffic.guesses.repeated) // changed if traffic.guesses else 0
    return draws if draws >= JUDGE_PAYS else 0


def gain_bounds(traffic: Traffic, outcomes: str, eta: Fraction) -> tuple[float, float]:
    """Those of the judgement's `net_gain`."""
    return _bounds(NET_GAIN, _design(traffic, outcomes), eta)


def _claim(name: str, lower: float, upper: float, required: float) -> AuditClaim:
    verdict = verdict_of(name, lower, upper, required) if name in STRICT or required else None
    return AuditClaim(verdict=verdict, required=required, lower=lower, upper=upper)


def _design(traffic: Traffic, outcomes: str) -> _OnTraffic | _InLog:
    """With groups no bound by rows on traffic exists: one unseen group could outweigh the rest."""
    in_log = _in_log(traffic, outcomes)
    return in_log if traffic.groups else _OnTraffic(traffic, in_log.start)


def _in_log(traffic: Traffic, outcomes: str) -> _InLog:
    order = traffic.groups.by_row if traffic.groups else range(len(outcomes))
    return _InLog(traffic, _start(traffic, outcomes, order, traffic.changed, "by_row"))


def _start(traffic: Traffic, outcomes: str, order: Sequence[int], size: int, by: str) -> _Start:
    judge, order = traffic.guesses, list(takewhile(len(outcomes).__gt__, order))
    guesses = "".join(judge.drawn[at] for at in order[:size]) if judge else ""
    return _Start("".join(outcomes[at] for at in order), size, guesses, getattr(judge, by, {}))


def _judged(
    wanted: Sequence[Mean], traffic: Traffic, outcomes: str, settings: AuditSettings
) -> tuple[dict[str, AuditClaim], tuple[AuditDoubt, ...]]:
    eta, design = error_budget(settings.confidence), _design(traffic, outcomes)
    claims = {
        each.name: _claim(each.name, *_bounds(each, design, eta), getattr(settings, each.setting))
        for each in wanted
    }
    if groups := traffic.groups:
        picked = _start(traffic, outcomes, groups.by_group, groups.touched, "by_group")
        claims["typical_group"] = _typical_group(traffic, groups, picked, settings.min_gain, eta)
    passes = together(claim.verdict for claim in claims.values()) == "certified"
    if passes and _leans_on_repeats(traffic, outcomes, settings):
        return claims, (*traffic.doubts, "repeats")
    return claims, traffic.doubts


def _bounds(claim: Mean, design: _OnTraffic | _InLog, eta: Fraction) -> tuple[float, float]:
    """A claim about all rows is u + f·(mean − u), where f of them change and the rest score u."""
    share = 0 if claim.unchanged is None else design.rate_share
    low, high = (
        claim.worst + (claim.best - claim.worst) * (1 + mean) / 2
        for mean in design.mean(claim, eta * (1 - share))
    )
    if (rest := claim.unchanged) is not None:
        rates = design.rate(eta * share)
        low = min(rest + rate * (low - rest) for rate in rates)
        high = max(rest + rate * (high - rest) for rate in rates)
    return _rounded(low, high)


def _typical_group(
    traffic: Traffic, groups: AuditGroups, start: _Start, min_gain: float, eta: Fraction
) -> AuditClaim:
    """The mean outcome over groups must be above 0, or above a negative `min_gain` at its scale."""
    design = _OnTraffic(traffic, start)
    if min_gain >= 0:
        return _claim("typical_group", *_rounded(*design.mean(NET_GAIN, eta)), 0.0)
    scale = Fraction(betting.share_upper(groups.weight, groups.count, eta * _RATE_SHARE))
    lower, upper = _rounded(*design.mean(NET_GAIN, eta * (1 - _RATE_SHARE)))
    _, required = _rounded(Fraction(0), Fraction(min_gain) / scale)
    # The scale is only bounded from above, so this requirement can be met but not shown missed.
    verdict = verdict_of("typical_group", lower, None, required)
    return AuditClaim(verdict=verdict, required=required, lower=lower, upper=upper)


def _leans_on_repeats(traffic: Traffic, outcomes: str, settings: AuditSettings) -> bool:
    """Whether it passes only by counting a few answers many times, which copies would not earn."""
    eta, repeats = error_budget(settings.confidence), set(traffic.repeats)
    once = "".join(letter for at, letter in enumerate(outcomes) if at not in repeats)
    if len(outcomes) <= _FEW_REPEATS * len(once):
        return False
    traffic = traffic._replace(repeats=(), doubts=(), guesses=None)
    if groups := traffic.groups:
        start = _Start(once, groups.touched, "", {})
        return _typical_group(traffic, groups, start, settings.min_gain, eta).verdict != "certified"
    return audit_verdict(traffic, once, settings) != "certified"


def _rounded(lower: Fraction, upper: Fraction) -> tuple[float, float]:
    with precision(256):
        return float_below(exact(lower)), float_above(exact(upper))
