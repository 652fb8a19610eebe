"""What `fit` says of how it made a corrector."""

from certify.record.parts import Record


class Candidate(Record, frozen=True, kw_only=True):
    """One feature space that `--kernel auto` compared. Every figure is an estimate."""

    name: str
    recall: float
    quasi_orthogonality: float
    separability: float
    effective_dimension: float
    chosen: bool


class Calibration(Record, frozen=True, kw_only=True):
    """θ was put above the rank-th smallest of `trials` scores, the rank being fixed beforehand."""

    rank: int
    trials: int


class Expected(Record, frozen=True, kw_only=True):
    """What `fit` estimates of a patch at its θ. Nothing is certified from these."""

    recall: float
    precision: float
    gain: float  # as a share of all traffic


class Taught(Record, frozen=True, kw_only=True):
    """Rows from answered sheets. They were found by their score, so they are no random draws."""

    confirmed: int
    rejected: int
    guessed: int = 0  # rows that nobody was asked about, since they clearly belong
    left_out: tuple[float, ...] = ()  # the scores of some examples, each left out in turn


class Seen(Record, frozen=True, kw_only=True):
    """What a whole sample showed of how its rows were drawn."""

    alike: str | None = None  # a sign that they are not independent
    found_group: str | None = None  # the column that gave their groups, if nobody named it
    by_rows: float | None = None  # with groups, the share of all rows on which the patch succeeds
    gain_by_rows: float | None = None  # and an error patch's net gain on them


class FitRecord(Record, frozen=True, kw_only=True):
    score_digest: str
    theta: float
    calibration: Calibration | None
    retention: float
    confidence: float
    seed: int
    recheck_rows: int | None = None
    after: tuple[str, ...] = ()  # the digests of the earlier patches that the rank counts in
    space_saw_support: bool = False
    space_saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()
    suspects: tuple[int, ...] = ()  # rows of the file that `fit` read that look like the new class
    prevalence: float | None = None  # present if θ was to be placed for gain
    prevalence_estimated: bool = False
    prevalence_assumed: bool = False  # nothing gave one, so a cautious one was taken
    break_even: float | None = None  # without a prevalence: the least at which θ should gain
    calibrated_theta: float | None = None  # with a prevalence: the least θ that retention allows
    expected: Expected | None = None
    taught: Taught | None = None
    picked: bool = False  # the examples were picked from a log, as `discover` picks them
    legacy_rows: int | None = None  # how many `fit` was given
    unstored_classes: tuple[str, ...] = ()  # legacy classes of which no row was stored
    grouped: tuple[str, ...] = ()  # which of "support", "legacy" and "log" came with groups
    seen: dict[str, Seen] = {}  # noqa: RUF012 (of the "legacy" and the "new" rows)
    independent_rows: bool = False
    giving_groups: int = 0  # legacy groups that gave an example; a row of each could raise θ

    @property
    def random_examples(self) -> bool:
        """Whether the score is the plain mean of examples that may be random draws."""
        return not (self.taught or self.picked)
