"""The certificate of an audit. Its fields are its JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from certify.record.parts import Claim, Record, Verdict

# One letter for each counted row. It is a capital where the row helped to make the change.
FIXED, BROKEN, NEITHER, BARE_NO, SKIPPED, UNSETTLED = "f", "b", "n", "w", "s", "u"
DOUBTED = "d"  # the proposed answer is right, and the current one may be another spelling of it
# Reasons why a pass could be wrong. Each has a warning that names its remedy.
AuditDoubt = Literal["repeats", "groups", "weights", "taught", "scale", "encoder"]


class Prefix(Record, frozen=True, kw_only=True):
    """The start of a log, in its order, that helped to make a model.

    The order is that of `order` (and of the text `columns`), salted for a sheet's change.
    `keys`, `sketches` and `copies` describe a few of that log's rows, by which it is known again:
    their places in the order, their values, and how often each occurred.
    """

    order: str
    last_key: int
    keys: tuple[int, ...]
    sketches: tuple[tuple[float, ...], ...]
    copies: tuple[int, ...]
    salt: str = ""
    columns: tuple[str, ...] = ()
    groups: tuple[int, ...] = ()  # the keys of those that gave a sheet's rows
    blur: float = 0.0  # how far rounding had moved the sketches


class AuditSettings(Record, frozen=True, kw_only=True):
    min_gain: float
    min_precision: float
    min_retention: float
    confidence: float

    @property
    def gain_alone(self) -> "AuditSettings":
        """What is asked of one class."""
        return msgspec.structs.replace(self, min_gain=0.0, min_precision=0.0, min_retention=0.0)


class AuditCounts(Record, frozen=True, kw_only=True):
    """Rows of the log. A repeated text counts each time it was drawn.

    `broken` includes each bare "no", and `skipped` the rows too near θ to call. `seen_rows`
    helped to make the change, and `seen_changed` of those are among the changed.
    """

    rows: int
    changed: int
    fixed: int
    broken: int
    neither: int
    skipped: int
    seen_rows: int = 0
    seen_changed: int = 0

    @classmethod
    def of(cls, sizes: Sequence[int], outcomes: str) -> "AuditCounts":
        kinds = Counter(outcomes.lower())
        return cls(
            **dict(zip(("rows", "changed", "seen_rows", "seen_changed"), sizes, strict=True)),
            fixed=kinds[FIXED],
            broken=kinds[BROKEN] + kinds[BARE_NO],
            neither=kinds[NEITHER] + kinds[DOUBTED],
            skipped=kinds[SKIPPED] + kinds[UNSETTLED],
        )

    def gain_within(self, lower: float, upper: float) -> float | None:
        """An estimate of the net gain, kept between these bounds."""
        if not self.counted:
            return None if self.changed else 0.0
        gain = self.changed * (self.fixed - self.broken) / (self.rows * self.counted)
        return min(max(gain, lower), upper)

    @property
    def counted(self) -> int:
        return self.fixed + self.broken + self.neither + self.skipped


class AuditClaim(Record, frozen=True, kw_only=True):
    """`verdict` is null where nothing is required."""

    verdict: Verdict | None
    required: float
    lower: float
    upper: float


class LogGain(Record, frozen=True, kw_only=True):
    """The net gain on the log's own rows. It assumes no independence; `estimate` is no bound."""

    lower: float
    upper: float
    estimate: float | None


class AuditGroups(Record, frozen=True, kw_only=True):
    """The groups of a log, and the two orders in which its outcomes are read.

    `by_row` and `by_group` hold positions in `outcomes`. The first is a random order of the changed
    rows, and the second has one random changed row of each group that is `touched`.
    """

    count: int
    touched: int
    weight: int  # the sum over groups of (changed rows ÷ rows), rounded up
    by_row: tuple[int, ...]
    by_group: tuple[int, ...]


class AuditGuesses(Record, frozen=True, kw_only=True):
    """The outcomes that a judge's answers would give, in the same letters; `s` is no answer.

    `by_row` counts them over all the changed rows, and `by_group` over those that stand for groups.
    """

    drawn: str  # for each of the `outcomes`
    by_row: dict[str, int]
    by_group: dict[str, int]
    repeated: int  # about how many changed rows repeat another


class AuditedClass(Record, frozen=True, kw_only=True):
    """The rows that are changed to one class, as an audit of their own.

    Its net gain, as a share of all rows, lies from `lower` to `upper`; `estimate` is no bound.
    `verdict` is whether that is above 0, and has a say in the audit's only if it is `required`.
    """

    name: str
    changed: int
    fixed: int
    broken: int
    verdict: Verdict
    required: bool
    lower: float
    upper: float
    estimate: float | None
    outcomes: str
    seen_changed: int = 0
    repeats: tuple[int, ...] = ()
    groups: AuditGroups | None = None
    guesses: AuditGuesses | None = None


class AuditJudgement(Record, frozen=True, kw_only=True):
    """`error_rates` bounds the chance of a wrong `certified`, and of a wrong `refuted`.

    With groups, the first three claims are about the log's own rows, and `typical_group` is the
    mean outcome of a group that the change touches. `each_class` has the least bounds of the
    `classes` that are required. Format 2 has no `log_gain` and no `classes`.
    """

    verdict: Verdict
    confidence: float
    net_gain: AuditClaim
    precision: AuditClaim
    retention: AuditClaim
    typical_group: AuditClaim | None = None
    each_class: AuditClaim | None = None
    log_gain: LogGain | None = None
    classes: tuple[AuditedClass, ...] = ()
    observed: AuditCounts
    doubts: tuple[AuditDoubt, ...] = ()
    error_rates: dict[str, float]

    @property
    def claims(self) -> tuple[Claim, ...]:
        """Each field that is an `AuditClaim`."""
        return tuple(
            Claim(name, each.verdict, each.required, each.lower, each.upper)
            for name, each in msgspec.structs.asdict(self).items()
            if isinstance(each, AuditClaim)
        )

    @property
    def held_back(self) -> bool:
        """Whether it would pass, but for a doubt that no label can lift."""
        met = all(claim.verdict in (None, "certified") for claim in self.claims)
        return met and bool(set(self.doubts) - {"repeats"})


class Look(Record, frozen=True, kw_only=True):
    """The bounds on the net gain after the first `counted` changed rows."""

    counted: int
    lower: float
    upper: float


class AuditedPatch(Record, frozen=True, kw_only=True):
    classes: tuple[str, ...]
    when_predicted: str | None
    digest: str


class LogColumns(Record, frozen=True, kw_only=True):
    """The columns that had a part. `label` is set only where it gave the answers.

    `found` lists which of "prediction", "group" and "texts" were recognised, and not named.
    """

    prediction: str | None = None
    candidate: str | None = None
    judge: str | None = None
    label: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # given as --known-class
    independent: bool = False  # as --independent-rows states


class LogSummary(Record, frozen=True, kw_only=True):
    """`rows` is `observed.rows` plus all those `left_out`, which are listed by their reason."""

    files: tuple[str, ...]
    rows: int
    left_out: dict[str, int]
    order: str
    columns: LogColumns
    digest: str
    encoder: str = ""  # of the texts, with its revision
    same_encoder: bool = False  # as --same-encoder states
    first_tie: str = ""  # of the first changed row, from which the order can be found again


class WrongRow(Record, frozen=True, kw_only=True):
    """A row that was broken, fixed or missed. `copies` counts its text among the counted rows."""

    row: int
    cells: dict[str, str]
    current: str | None
    proposed: str
    label: str | None
    copies: int


class JudgeAgreement(Record, frozen=True, kw_only=True):
    """How often the judge and the labeller agree on the counted rows that both answered."""

    compared: int
    agreed: int
    agreement: float | None
    saves_labels: bool  # false where the changed rows are too few for the claim on traffic


class AuditRecall(Record, frozen=True, kw_only=True):
    """The share of the rows of `classes` that are caught. It never has a say in the verdict.

    If `estimated`, it is from `labels` unchanged rows, and nothing guarantees the range. Otherwise
    the whole log is labelled: `iid` has exact bounds on traffic, and `log` the log's own figure.
    """

    estimate: float
    low: float
    high: float
    basis: Literal["estimated", "iid", "log"]
    classes: tuple[str, ...]
    labels: int
    missed: int  # how many of those labels are of the classes
    missed_rows: tuple[WrongRow, ...]


class LabelsNeeded(Record, frozen=True, kw_only=True):
    """Estimates of the further labels that would decide an audit; null where none would.

    `labels_needed` takes them to be like those so far, and `fewest` takes them all to be fixed.
    """

    labels_needed: int | None
    fewest: int | None


class Tries(Record, frozen=True, kw_only=True):
    """Which try of `patch` this audit is. All its tries together hold at this `confidence`."""

    number: int
    confidence: float


class AuditRecord(AuditJudgement, frozen=True, kw_only=True):
    format: Literal[2, 3]
    kind: Literal["audit"]
    outcomes: str
    repeats: tuple[int, ...] = ()  # the positions of outcomes that share an earlier one's answer
    groups: AuditGroups | None = None
    guesses: AuditGuesses | None = None
    judge: JudgeAgreement | None = None
    recall: AuditRecall | None = None
    labels: int  # the answers that were given
    unlabelled: int  # the questions that are left
    outlook: LabelsNeeded | None  # while it is undecided
    patches: tuple[AuditedPatch, ...]  # none where the change is two columns
    baseline: tuple[AuditedPatch, ...] = ()  # those that give the current answers
    log: LogSummary
    tries: Tries | None = None
    looks: tuple[Look, ...]
    broken_rows: tuple[WrongRow, ...]
    fixed_rows: tuple[WrongRow, ...] = ()  # a few of them
    next_steps: tuple[str, ...]
    warnings: tuple[str, ...]
    versions: dict[str, str]
    checksum: str = ""

    @property
    def settings(self) -> AuditSettings:
        return AuditSettings(
            min_gain=self.net_gain.required,
            min_precision=self.precision.required,
            min_retention=self.retention.required,
            confidence=self.confidence,
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {"format": self.format, "kind": self.kind} | json.loads(msgspec.json.encode(self))
