"""What `fit` is asked for, and what comes of placing θ."""

from fractions import Fraction
from typing import NamedTuple

from certify.base.probability import error_budget
from certify.record.fit import Calibration, Expected


class Aims(NamedTuple):
    retention: float
    confidence: float
    recheck_rows: int | None
    prevalence: float | None
    seed: int

    @property
    def eta(self) -> Fraction:
        return error_budget(self.confidence)


class Threshold(NamedTuple):
    theta: float
    warnings: list[str]
    after: tuple[str, ...]  # the digests of the earlier patches that it allows for
    calibration: Calibration | None = None
    calibrated_theta: float | None = None
    prevalence: float | None = None
    expected: Expected | None = None
    suspects: tuple[int, ...] = ()
