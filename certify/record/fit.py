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
