"""What a certificate claims, as derived from what was observed."""

from certify.record.parts import BasisName, ClaimBound, Record, Verdict


class Alarm(Record, frozen=True, kw_only=True):
    """`upper` bounds the rate in a monitor's window. The false-alarm rate is over all looks."""

    raised: bool
    upper: float
    false_alarm_rate: float


class Claim(Record, frozen=True, kw_only=True):
    """`lower` is the best accepted bound, and `evidence` its name.

    With several new classes it is the worst one's claim, and `by_class` holds each.
    """

    verdict: Verdict
    required: float
    lower: float
    evidence: str | None
    bounds: dict[str, ClaimBound]
    alarm: Alarm | None = None
    by_class: dict[str, "Claim"] = {}  # noqa: RUF012 (msgspec copies it)


class NetGain(Record, frozen=True, kw_only=True):
    """The share of traffic put right less the share put wrong. It must be above 0."""

    verdict: Verdict
    lower: float
    upper: float
    prevalence: float | None = None


class ClassRetention(Record, frozen=True, kw_only=True):
    """One legacy class. The lower bounds hold for all classes at once, as do the upper ones."""

    label: str
    fired: int
    rows: int
    lower: float
    upper: float


class WorstClass(Record, frozen=True, kw_only=True):
    """The requirement on every legacy class's retention. `label` has the least lower bound."""

    verdict: Verdict
    required: float
    lower: float
    label: str | None


class Approximation(Record, frozen=True, kw_only=True):
    """The share of rows on which a mapped corrector and its exact kernel disagree."""

    rows: int
    trials: int
    upper: float


class Judgement(Record, frozen=True, kw_only=True):
    """`conditions` names each basis, other than independent draws, that a pass rests on.

    `verdict_error_rate` bounds the chance of a wrong pass or, if it is refuted, of a wrong
    refutation.
    `break_even_prevalence` is an upper bound; an error patch has none.
    """

    verdict: Verdict
    confidence: float
    verdict_error_rate: float | None = None
    conditions: tuple[BasisName, ...]
    recall: Claim
    retention: Claim
    break_even_prevalence: float | None
    net_gain: NetGain | None
    worst_class: WorstClass | None
    worst_hit: tuple[ClassRetention, ...]
    approximation: dict[str, Approximation]
