"""What `certify backtest` finds. The fields are its JSON."""

from certify.record.parts import BasisName, Record


class Measured(Record, frozen=True, kw_only=True):
    """One claim in one trial. `upper` bounds the true rate at 95%, from the unseen rows."""

    rate: float
    upper: float
    unseen: int
    bounds: dict[str, float]  # 0 if vacuous or withdrawn; left out if unavailable


class ClassTrial(Record, frozen=True, kw_only=True):
    label: str
    recall: Measured
    retention: Measured


class BoundRecord(Record, frozen=True, kw_only=True):
    """One kind of bound. The counts are of the `trials` in which it was available."""

    claim: str
    bound: str
    basis: BasisName
    trials: int
    median: float | None
    exceeded: int
    exceeded_clearly: int
    passed: int
    passed_wrongly: int
    passed_clearly_wrongly: int
    reason: str | None  # the commonest, where it was unavailable


class Backtest(Record, frozen=True, kw_only=True):
    format: int
    shots: int
    held_out: int
    classes: int
    small_classes: int  # too small to play the new one
    min_recall: float
    min_retention: float
    confidence: float
    seed: int
    median_recall: float
    median_retention: float
    bounds: tuple[BoundRecord, ...]
    trials: tuple[ClassTrial, ...]
    grouped: bool = False  # then every count is of groups, and each has equal weight
