"""What a check required and accepted."""

from certify.record.parts import BasisName, Reading, Record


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
