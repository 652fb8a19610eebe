"""What `fit` is asked for, and what comes of placing θ."""

from fractions import Fraction
from typing import NamedTuple

from certify.base.errors import error_budget
from certify.record.fit import Calibration, Expected

CAUTIOUS_PREVALENCE = 0.005  # where nothing gives one; a θ for too low a share costs little


class Aims(NamedTuple):
    retention: float
    confidence: float
    recheck_rows: int | None
    prevalence: float | None
    seed: int
    for_gain: bool = True  # or else θ stays where retention alone puts it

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
    prevalence_estimated: bool = False
    prevalence_assumed: bool = False
    expected: Expected | None = None
    break_even: float | None = None
    suspects: tuple[int, ...] = ()
