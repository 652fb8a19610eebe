"""The certificate of an audit. Its fields are its JSON."""

import json
from typing import Any, Literal

import msgspec

from certify.migrations import PickledAsJson
from certify.record.certificate import EXIT_CODES
from certify.record.parts import Record, Verdict

FORMAT = 2
# One letter for each counted row. It is a capital where the row helped to make the change.
FIXED, BROKEN, NEITHER, BARE_NO, SKIPPED, UNSETTLED = "f", "b", "n", "w", "s", "u"


class Prefix(Record, frozen=True, kw_only=True):
    """The start of a log, in its order, that helped to make a model.

    The other fields describe a few of that log's rows, by which it is known again: their places in
    the order, their values, and how often each occurred.
    """

    order: str
    last_key: int
    keys: tuple[int, ...]
    sketches: tuple[tuple[float, ...], ...]
    copies: tuple[int, ...]


class AuditSettings(Record, frozen=True, kw_only=True):
    min_gain: float
    min_precision: float
    min_retention: float
    confidence: float


class AuditCounts(Record, frozen=True, kw_only=True):
    """Rows of the log; with groups, one of each. A repeated text counts each time it was drawn.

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

    @property
    def counted(self) -> int:
        return self.fixed + self.broken + self.neither + self.skipped


class AuditClaim(Record, frozen=True, kw_only=True):
    """`verdict` is null where nothing is required."""

    verdict: Verdict | None
    required: float
    lower: float
    upper: float


class AuditJudgement(Record, frozen=True, kw_only=True):
    """`error_rates` bounds the chance of a wrong `certified`, and of a wrong `refuted`."""

    verdict: Verdict
    confidence: float
    net_gain: AuditClaim
    precision: AuditClaim
    retention: AuditClaim
    observed: AuditCounts
    error_rates: dict[str, float]

    @property
    def claims(self) -> dict[str, AuditClaim]:
        return {"net_gain": self.net_gain, "precision": self.precision, "retention": self.retention}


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
    """The columns that had a part. `label` is set only where it gave the answers."""

    prediction: str | None = None
    candidate: str | None = None
    label: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()


class LogSummary(Record, frozen=True, kw_only=True):
    """`rows` is `observed.rows` plus all those `left_out`, which are listed by their reason."""

    files: tuple[str, ...]
    rows: int
    left_out: dict[str, int]
    order: str
    columns: LogColumns
    digest: str


class WrongRow(Record, frozen=True, kw_only=True):
    """A row that broke, or may have. `copies` counts its text among the counted rows."""

    row: int
    cells: dict[str, str]
    current: str | None
    proposed: str
    label: str | None
    copies: int


class LabelsNeeded(Record, frozen=True, kw_only=True):
    """Estimates of the further labels that would decide an audit; null where none would.

    `labels_needed` takes them to be like those so far, and `fewest` takes them all to be fixed.
    """

    labels_needed: int | None
    fewest: int | None


class Audit(PickledAsJson, AuditJudgement, frozen=True, kw_only=True):
    """What `audit` returns. Its attributes are the JSON's fields, listed in docs/formats.md."""

    format: Literal[2]
    kind: Literal["audit"]
    outcomes: str
    labels: int  # the answers that were given
    unlabelled: int  # the questions that are left
    outlook: LabelsNeeded | None  # while it is undecided
    patches: tuple[AuditedPatch, ...]  # none where the change is two columns
    log: LogSummary
    looks: tuple[Look, ...]
    broken_rows: tuple[WrongRow, ...]
    next_steps: tuple[str, ...]
    warnings: tuple[str, ...]
    versions: dict[str, str]
    checksum: str = ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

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

    def __str__(self) -> str:
        from certify.render.terminal import as_plain_text

        return as_plain_text(self)

    def __repr__(self) -> str:
        return f"<Audit: {self.verdict}, net gain ≥ {self.net_gain.lower}>"
