"""All that a verdict follows from. A certificate stores it, so `verify` can judge it again."""

from collections.abc import Mapping
from dataclasses import dataclass

from certify.gate.designs import Calibrated, Design, Independent, Monitored, Raised, Tuned
from certify.gate.shares import Basis
from certify.record.observed import Observed
from certify.record.parts import ModelSummary
from certify.record.settings import Settings


@dataclass(frozen=True)
class Evidence:
    """`bases` holds, for recall and for retention, each bound but the measured one."""

    version: int  # the certificate's format, whose rules apply
    settings: Settings
    patches: tuple[ModelSummary, ...]
    observed: Observed
    bases: Mapping[str, Mapping[str, Basis]]

    @property
    def model(self) -> ModelSummary:
        return self.patches[-1]

    def design(self, required: float, thresholds: int = 0, *, at_rank: bool = False) -> Design:
        """For rows on which that many thresholds were chosen. Only all legacy rows have a rank."""
        if self.settings.monitor:
            return Monitored(required)
        if at_rank and self.observed.calibration:
            return Calibrated(thresholds, self.observed.calibration)
        if thresholds and self.observed.theta_raised:
            return Raised(thresholds)
        return Tuned(thresholds) if thresholds else Independent()
