"""All that a verdict follows from. A certificate stores it, so `verify` can judge it again."""

from collections.abc import Mapping
from dataclasses import dataclass

from certify.gate.designs import Calibrated, Design, Independent, Monitored, Tuned
from certify.gate.shares import Basis
from certify.record.observed import Observed
from certify.record.parts import ModelSummary
from certify.record.settings import Settings


@dataclass(frozen=True)
class Evidence:
    """`bases` holds, for recall and for retention, each bound but the measured one."""

    settings: Settings
    model: ModelSummary
    observed: Observed
    bases: Mapping[str, Mapping[str, Basis]]

    def design(
        self, required: float, thresholds: int = 0, *, all_legacy_rows: bool = False
    ) -> Design:
        """For rows on which that many thresholds were chosen. A rank speaks only of all rows."""
        if self.settings.monitor:
            return Monitored(required)
        if all_legacy_rows and self.observed.calibration:
            return Calibrated(thresholds, self.observed.calibration)
        return Tuned(thresholds) if thresholds else Independent()
