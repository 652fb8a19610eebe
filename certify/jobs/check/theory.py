"""The bounds that rest on more than counted rows: the paper's, and transfer."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import msgspec
import numpy as np

from certify.base.errors import error_budget
from certify.base.workers import Workers
from certify.gate.evidence import Evidence
from certify.gate.shares import Basis
from certify.jobs.check.legacy_rows import SAMPLED_ROWS, LegacyRows
from certify.jobs.check.new_rows import NewRows
from certify.models.model import Model
from certify.paper.assumed_bounds import AssumedBound, Claim
from certify.paper.domain import parse_domain
from certify.paper.study import Study, study
from certify.record.check import Observed, Settings
from certify.record.paper import Transfer
from certify.record.parts import ClaimBound, Doubt, ModelSummary, Parameters
from certify.report.certificate import Certificate
from certify.training.contamination import find_suspects
from certify.transfer.bound import has_inputs, transfer_bound
from certify.transfer.calibration import replay
from certify.transfer.history import History


def beyond_the_theory(models: Sequence[Model]) -> str | None:
    """Why only measured bounds apply, if so."""
    if len(models) > 1:
        return "it covers one patch, and this is a stack"
    if models[0].when_predicted is not None:
        return "it covers a class, and a family of errors is not one"
    if len(models[0].classes) > 1:
        return "it covers one new class, and here several compete"
    if models[0].corrector.taught:
        return "it covers the mean of the examples, and these were given weights"
    return None


def paper_study(
    model: Model,
    legacy: LegacyRows,
    new: NewRows,
    settings: Settings,
    workers: Workers,
) -> Study:
    order = np.random.default_rng(settings.seed).permutation(np.flatnonzero(~new.repeats))
    return study(
        model.corrector,
        legacy.theta,
        legacy.sampled,
        new.rows[order[:SAMPLED_ROWS]],
        eta=error_budget(settings.confidence),
        declared=model.declared,
        taught=not model.random_examples,
        support_groups=model.support_groups,
        space_saw_support=bool(model.provenance and model.provenance.record.space_saw_support),
        seed=settings.seed,
        episodes=settings.episodes,
        reading=settings.reading,
        domain=parse_domain(settings.domain),
        workers=workers,
        independent_rows=settings.independent_rows,
    )


def transfer_episodes(
    model: Model, legacy: LegacyRows, seed: int, *, contaminated: bool
) -> Transfer | str:
    if legacy.labelled is None or legacy.labels is None:
        return "it needs legacy rows with their classes (--legacy-labels)"
    if legacy.theta is None:
        return "there is no θ"
    history = History(
        record=model.provenance.record if model.provenance else None,
        score_digest=None if model.theta is None else model.score_digest,
        rule=legacy.ledger.calibration,
        retention=model.requirements.get("min_retention"),
        origin_labels=model.origin_labels,
        legacy_labels=legacy.labels,
        support_groups=model.support_groups,
    )
    found = replay(model.corrector, legacy.theta, history, *legacy.labelled, seed)
    return msgspec.structs.replace(found, contaminated=contaminated)


def suspect_rows(model: Model, legacy: LegacyRows, retention: float) -> tuple[int, ...]:
    """Their indices in the file that the user gave: to `check`, or else to `fit`."""
    source, held_out = model.provenance, legacy.ledger.counted
    if source and source.record.score_digest == model.score_digest:
        whole_file = not held_out.all() and np.array_equal(held_out, source.stored)
        if legacy.as_stored or whole_file:
            return source.record.suspects  # `fit` had every row at hand, those set aside too
    found = find_suspects(
        model.corrector, legacy.scores, legacy.sampled, legacy.sampled_scores, retention
    )
    if not held_out.all():
        found = np.flatnonzero(held_out)[found]
    elif source and legacy.as_stored:
        found = source.rows[source.stored][found]
    return tuple(found.tolist())


def evidence_of(
    settings: Settings,
    patches: Sequence[ModelSummary],
    observed: Observed,
    parameters: Parameters,
    doubts: tuple[Doubt, ...] = (),
) -> Evidence:
    def paper(claim: Claim) -> dict[str, Basis]:
        premises = parameters, observed.assumptions, patches[-1]
        return {name: AssumedBound(claim, name, *premises) for name in ("theorem", "sharp")}

    recall = paper("recall") | {"transfer": _Transferred(observed.transfer)}
    bases = {"recall": recall, "retention": paper("retention")}
    return Evidence(settings, tuple(patches), observed, bases, doubts)


def stated_evidence(certificate: Certificate) -> Evidence:
    counts = certificate.observed, certificate.parameters
    return evidence_of(certificate.settings, certificate.patches, *counts, certificate.doubts)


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
