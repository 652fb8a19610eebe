"""All that a verdict follows from. A certificate stores it, so `verify` can judge it again."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from certify.base.errors import error_budget
from certify.gate.designs import Calibrated, Design, Independent, Monitored, Raised, Tuned
from certify.gate.shares import TENTHS, Basis
from certify.rates.retention import retention_lower
from certify.record.check import Observed, Settings
from certify.record.parts import Doubt, ModelSummary


@dataclass(frozen=True)
class Evidence:
    """`bases` holds, for recall and for retention, each bound but the measured one."""

    settings: Settings
    patches: tuple[ModelSummary, ...]
    observed: Observed
    bases: Mapping[str, Mapping[str, Basis]]
    doubts: tuple[Doubt, ...] = ()

    @property
    def model(self) -> ModelSummary:
        return self.patches[-1]

    @property
    def mends_errors(self) -> bool:
        return any(patch.when_predicted is not None for patch in self.patches)

    def design(self, required: float, thresholds: int = 0, *, at_rank: bool = False) -> Design:
        """For rows on which that many thresholds were chosen. Only all legacy rows have a rank."""
        if self.settings.monitor:
            return Monitored(required)
        if at_rank and self.observed.calibration:
            return Calibrated(thresholds, self.observed.calibration)
        if thresholds and self.observed.theta_raised:
            return Raised(thresholds)
        return Tuned(thresholds) if thresholds else Independent()


class Shares(NamedTuple):
    """The error rate of each claim's bounds, and what they come to for the verdict."""

    recall: Fraction
    retention: Fraction
    gain: Fraction  # for each of its two rates, or for an error patch's one bound
    classes: Fraction
    wrong_pass: Fraction
    wrong_refutation: Fraction


def claim_shares(evidence: Evidence) -> Shares:
    """How the claims divide η (docs/proofs/verdict.md). No score has a say."""
    settings, observed = evidence.settings, evidence.observed
    eta, mends = error_budget(settings.confidence), evidence.mends_errors
    priced, by_class = settings.prevalence is not None, settings.min_class_retention is not None
    recall, retention = bool(settings.min_recall), bool(settings.min_retention)
    # Recall's share also serves the gain's bound on recall, which is the very same bound.
    others = (recall or priced) + (priced or mends) + by_class
    spent = share = wrong_pass = eta
    gain = eta if mends else eta / 2
    if others and observed.legacy and _varies(evidence, eta):
        spent = _retention_share(evidence, eta) if retention else Fraction(0)
        left = eta - spent if spent < eta else eta
        share, wrong_pass = left / others, spent + left
        gain = share if mends else left / (2 + by_class)  # as if it were a claim, for break-even
    elif not (others or retention):
        wrong_pass = Fraction(0)
    refuters = spent * retention + share * (recall + by_class) + gain * (2 * priced + mends)
    return Shares(share, spent or eta, gain, share, wrong_pass, refuters + eta * settings.monitor)


def _varies(evidence: Evidence, eta: Fraction) -> bool:
    """Whether the chance that a bound is about also decides which requirement is missed."""
    observed, accept = evidence.observed, evidence.settings.accept
    return bool(observed.thresholds_chosen or observed.new_thresholds_chosen) or any(
        basis.applies(eta) and basis.bound(eta).basis in accept
        for basis in evidence.bases["recall"].values()
        if len(accept) > 1
    )


def _retention_share(evidence: Evidence, eta: Fraction) -> Fraction:
    """A tenth of η, or as much more as a rank that was fixed beforehand needs."""
    observed, required = evidence.observed, evidence.settings.min_retention
    if (plan := observed.calibration) is None:
        return eta * TENTHS[0]
    for share in (eta * part for part in TENTHS):
        lower = retention_lower(
            plan.rank, plan.trials, share, observed.thresholds_chosen, fixed=True
        )
        if lower >= required:
            return share
    return eta
