"""The bounds that rest on more than counted rows, as the gate takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from certify.gate.evidence import Evidence
from certify.gate.shares import Basis
from certify.paper import assumed_bounds
from certify.record.certificate import Certificate
from certify.record.observed import Observed
from certify.record.paper import Assumptions
from certify.record.parts import ClaimBound, Doubt, ModelSummary, Parameters
from certify.record.settings import Settings
from certify.record.transfer import Transfer
from certify.transfer.bound import has_inputs, transfer_bound


def evidence_of(
    settings: Settings,
    patches: Sequence[ModelSummary],
    observed: Observed,
    parameters: Parameters,
    doubts: tuple[Doubt, ...] = (),
) -> Evidence:
    def paper(claim: assumed_bounds.Claim) -> dict[str, Basis]:
        premises = parameters, observed.assumptions, patches[-1]
        return {name: _Assumed(claim, name, *premises) for name in ("theorem", "sharp")}

    recall = paper("recall") | {"transfer": _Transferred(observed.transfer)}
    bases = {"recall": recall, "retention": paper("retention")}
    return Evidence(settings, tuple(patches), observed, bases, doubts)


def stated_evidence(certificate: Certificate) -> Evidence:
    patches = (*certificate.earlier_patches, certificate.model)
    counts = certificate.observed, certificate.parameters
    return evidence_of(certificate.settings, patches, *counts, certificate.doubts)


@dataclass(frozen=True)
class _Assumed:
    claim: assumed_bounds.Claim
    name: assumed_bounds.Name
    parameters: Parameters
    assumptions: Assumptions
    model: ModelSummary

    def applies(self, eta: Fraction) -> bool:
        # Given its parameters, the theorem's retention is certain, so it takes no share.
        return self.claim == "recall" and assumed_bounds.has_inputs(
            self.claim, self.name, self.assumptions
        )

    def bound(self, eta: Fraction) -> ClaimBound:
        return assumed_bounds.assumed_bound(
            self.claim, self.name, self.parameters, self.assumptions, self.model, eta
        )


@dataclass(frozen=True)
class _Transferred:
    episodes: Transfer | str  # or the reason why there are none

    def applies(self, eta: Fraction) -> bool:
        return not isinstance(self.episodes, str) and has_inputs(self.episodes, eta)

    def bound(self, eta: Fraction) -> ClaimBound:
        if isinstance(self.episodes, str):
            return ClaimBound(
                lower=0.0, basis="transfer", status="unavailable", reason=self.episodes
            )
        return transfer_bound(self.episodes, eta)
