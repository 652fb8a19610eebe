"""The certificate of a check: what it required, what it saw, and what it claims from that.

The fields are its JSON. Every bound follows from `Settings`, `Observed` and the parameters.
"""

import json
from typing import Any, Literal

import msgspec

from certify.record.fit import Calibration, FitRecord
from certify.record.paper import Assumptions, Tail, Transfer, VolumeReading
from certify.record.parts import (
    BasisName,
    Claim,
    ClaimBound,
    Doubt,
    ModelSummary,
    Parameters,
    Reading,
    Record,
    Simulation,
    Source,
    TradePoint,
    Verdict,
)


class Settings(Record, frozen=True, kw_only=True):
    min_recall: float
    min_retention: float
    min_class_retention: float | None = None
    confidence: float
    accept: tuple[BasisName, ...]
    prevalence: float | None = None
    monitor: bool = False
    independent_rows: bool = False
    same_encoder: bool = False
    random_new: bool = False
    unseen_by_map: bool = False
    reading: Reading = "mass"
    domain: str | None = None
    episodes: int
    seed: int


class Tally(Record, frozen=True, kw_only=True):
    """Successes, counted against a lower bound; the `upper_` pair is against an upper one."""

    successes: int
    trials: int
    upper_successes: int
    upper_trials: int


class Repairs(Record, frozen=True, kw_only=True):
    """Rows that an error patch fixed and broke, counted against each bound in the same way.

    `rows` counts the repeats too.
    """

    rows: int
    fixed: int
    broken: int
    trials: int
    upper_fixed: int
    upper_broken: int
    upper_trials: int


class Disagreements(Record, frozen=True, kw_only=True):
    rows: int
    trials: int


class Grouping(Record, frozen=True, kw_only=True):
    """One row stands for each of the `groups`, but for those `left_out` as they chose something."""

    rows: int
    groups: int
    left_out: int


class Window(Record, frozen=True, kw_only=True):
    """A stream's rows from `start` to the last. Those in doubt count as successes."""

    start: int
    successes: int
    trials: int


class Observed(Record, frozen=True, kw_only=True):
    """`new` has an entry per new class, and null stands for no rows.

    `legacy_classes` holds every class where a requirement needs it, else the worst-hit few.
    `thresholds_chosen` counts the θ that were chosen on the legacy rows, and
    `new_thresholds_chosen` those that were chosen on the groups of the new rows.
    """

    new: dict[str, Tally | None]
    legacy: Tally | None
    thresholds_chosen: int = 0
    calibration: Calibration | None = None
    legacy_class_count: int = 0
    legacy_classes: dict[str, Tally] = {}  # noqa: RUF012 (msgspec copies it)
    repairs: Repairs | None = None
    disagreements: dict[str, Disagreements] = {}  # noqa: RUF012
    new_thresholds_chosen: int = 0
    theta_raised: bool = False  # whether `fit` was free to put θ above the calibrated one
    uncovered_classes: tuple[str, ...] = ()  # known legacy classes without a counted row
    legacy_groups: Grouping | None = None
    new_groups: dict[str, Grouping] = {}  # noqa: RUF012
    found_groups: dict[str, str] = {}  # noqa: RUF012 (by sample: a column that nobody named)
    legacy_window: Window | None = None
    new_windows: dict[str, Window] = {}  # noqa: RUF012
    assumptions: Assumptions
    transfer: Transfer | str  # or the reason why there is none


class Alarm(Record, frozen=True, kw_only=True):
    """`upper` bounds the rate in a monitor's window. The false-alarm rate is over all looks."""

    raised: bool
    upper: float
    false_alarm_rate: float


class RateClaim(Record, frozen=True, kw_only=True):
    """`lower` is the best accepted bound, and `evidence` its name.

    With several new classes it is the worst one's claim, and `by_class` holds each.
    """

    verdict: Verdict
    required: float
    lower: float
    evidence: str | None
    bounds: dict[str, ClaimBound]
    alarm: Alarm | None = None
    by_class: dict[str, "RateClaim"] = {}  # noqa: RUF012 (msgspec copies it)

    def named(self, name: str) -> Claim:
        parts = tuple(own.named(name) for own in self.by_class.values())
        upper = None if parts else self.bounds["measured"].upper
        if self.alarm:
            parts += (Claim(name, None, self.required, self.lower, self.alarm.upper),)
        verdict = self.verdict if self.required else None
        return Claim(name, verdict, self.required, self.lower, upper, parts)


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
    recall: RateClaim
    retention: RateClaim
    break_even_prevalence: float | None
    net_gain: NetGain | None
    worst_class: WorstClass | None
    worst_hit: tuple[ClassRetention, ...]
    approximation: dict[str, Approximation]

    @property
    def claims(self) -> tuple[Claim, ...]:
        found = [self.recall.named("recall"), self.retention.named("retention")]
        if gain := self.net_gain:
            found.append(Claim("net_gain", gain.verdict, 0.0, gain.lower, gain.upper))
        if worst := self.worst_class:
            found.append(Claim("worst_class", worst.verdict, worst.required, worst.lower))
        return tuple(found)


class Histogram(Record, frozen=True, kw_only=True):
    """The scores of each side, counted between consecutive `edges`."""

    edges: tuple[float, ...]
    legacy: tuple[int, ...]
    new: tuple[int, ...]


class Plots(Record, frozen=True, kw_only=True):
    scores: Histogram | None = None
    trade_off: tuple[TradePoint, ...] = ()
    tails: tuple[Tail, ...] = ()


class ChangedFact(Record, frozen=True, kw_only=True):
    """One difference from an earlier certificate."""

    what: str
    before: str
    after: str


class CheckRecord(Judgement, frozen=True, kw_only=True):
    """In a stack `model` is the last patch, and `earlier_patches` holds the others in order."""

    format: int
    kind: Literal["check"] | None = None  # from format 2 on
    parameters: Parameters
    volume: dict[str, VolumeReading]
    monte_carlo: tuple[Simulation, ...]
    model: ModelSummary
    earlier_patches: tuple[ModelSummary, ...] = ()
    fit: FitRecord | None = None
    about: dict[str, str]
    settings: Settings
    replaced: tuple[str, ...] = ()  # the arguments that overrode the model's own evidence
    observed: Observed
    fresh_rows: dict[str, int]  # by claim: about how many would settle it
    next_steps: tuple[str, ...]
    changes: tuple[ChangedFact, ...] | None = None
    suspects: tuple[int, ...] = ()  # legacy rows that look like the new class
    sources: dict[str, tuple[Source, ...]] = {}  # noqa: RUF012 (msgspec copies it)
    doubts: tuple[Doubt, ...] = ()  # each has a warning, and keeps the verdict from a pass
    warnings: tuple[str, ...]
    plots: Plots
    versions: dict[str, str]  # of the software that a recount needs
    checksum: str = ""

    @property
    def patches(self) -> tuple[ModelSummary, ...]:
        return (*self.earlier_patches, self.model)

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {"format": self.format} | json.loads(msgspec.json.encode(self))
