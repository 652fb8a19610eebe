"""Gathering the evidence on a stack of patches into a certificate.

The counts come from `legacy_rows` and `new_rows`. The paper's bounds and transfer are added here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

import msgspec
import numpy as np

from certify import __version__
from certify.base.errors import InputError, error_budget
from certify.base.workers import Workers
from certify.gate.evidence import Evidence
from certify.gate.judge import judge
from certify.gate.ledger import Ledger
from certify.gate.shares import Basis
from certify.jobs.check.advice import fresh_rows, next_steps
from certify.jobs.check.doubts import Case, cautions, find_doubts, inspected
from certify.jobs.check.legacy_rows import SAMPLED_ROWS, LegacyRows, observe_legacy
from certify.jobs.check.new_rows import NewRows, observe_patch
from certify.jobs.check.plot_data import plot_data
from certify.jobs.samples import Samples
from certify.models.model import Model
from certify.paper.assumed_bounds import AssumedBound, Claim
from certify.paper.domain import parse_domain
from certify.paper.study import Study, no_study, study
from certify.record.check import Disagreements, Observed, Settings, Tally
from certify.record.paper import Transfer
from certify.record.parts import FORMAT, ClaimBound, Doubt, ModelSummary, Parameters
from certify.report.certificate import Certificate
from certify.scoring.corrector import exact_twin
from certify.training.contamination import contamination_warning, find_suspects
from certify.training.history import Memory
from certify.transfer.bound import has_inputs, transfer_bound
from certify.transfer.calibration import replay
from certify.transfer.history import History

Item = TypeVar("Item")


def certify_stack(
    models: list[Model],
    samples: Samples,
    settings: Settings,
    about: dict[str, str],
    workers: Workers,
    *,
    stale: bool = False,
) -> Certificate:
    """`stale` says that the legacy rows are of a later date than the new ones."""
    model, beyond = models[-1], _beyond_the_theory(models)
    memory = Memory(models)
    legacy = observe_legacy(memory, samples.legacy, settings, workers, for_transfer=beyond is None)
    thetas = [each.theta for each in models[:-1]] + [legacy.theta]
    news = [
        observe_patch(memory, at, rows, thetas[at], settings) for at, rows in enumerate(samples.new)
    ]
    if settings.monitor and (legacy.ledger.tuned or any(new.thresholds for new in news)):
        raise InputError(
            "A monitor needs rows that did not set θ. Give all the fresh traffic so far with "
            "--legacy; if it merely has frequent inputs in common, add --independent-rows."
        )
    theory = no_study(beyond) if beyond else _paper_study(model, legacy, news[0], settings, workers)
    suspects = () if beyond else _suspect_rows(model, legacy, settings.min_retention)
    calibrated = beyond or _transfer_episodes(
        model, legacy, settings.seed, contaminated=bool(suspects)
    )
    uncovered = _uncovered(model, legacy) if settings.min_class_retention else ()
    raised = _raised(models, legacy.ledger)
    given = [inspected(each, rows, "new") for each, rows in zip(models, samples.new, strict=True)]
    given.append(inspected(model, samples.legacy, "legacy", legacy.seen))
    observed = Observed(
        found_groups={each.role: column for each in given if (column := each.seen.found_group)},
        new=_new_counts(models, news, legacy),
        new_thresholds_chosen=max(new.thresholds for new in news),
        theta_raised=raised,
        uncovered_classes=uncovered,
        legacy_groups=legacy.grouping,
        new_groups=_by_name([new.groupings for new in news]),
        legacy_window=legacy.recent,
        new_windows=_by_name([new.recent for new in news]),
        legacy=legacy.counts.spared,
        thresholds_chosen=len(legacy.ledger.tuned),
        calibration=legacy.ledger.calibration,
        legacy_class_count=legacy.counts.class_count,
        legacy_classes=legacy.counts.classes,
        repairs=legacy.counts.repairs,
        disagreements={} if len(models) > 1 else _disagreements(model, legacy, news[0], raised),
        assumptions=theory.assumptions,
        transfer=calibrated,
    )
    *earlier, summary = map(_summary, models, thetas, news)
    summary = msgspec.structs.replace(summary, digests=summary.digests | legacy.digests)
    evidence = evidence_of(settings, (*earlier, summary), observed, theory.parameters)
    case = Case(models, given, legacy, news, about, stale, evidence, judge(evidence))
    doubts, judgement = find_doubts(case), case.judgement
    needed = fresh_rows(judgement)
    steps = next_steps(judgement, evidence, needed, doubted=bool(doubts))
    if doubts:
        judgement = judge(replace(evidence, doubts=tuple(doubts)))
    stages: list[Model | LegacyRows | NewRows | Study] = [*models, legacy, *news, theory]
    warnings = [
        *doubts.values(),
        *cautions(case, copied="copies" in doubts),
        *(warning for stage in stages for warning in stage.warnings),
        *(note for rows in (samples.legacy, *samples.new) if rows for note in rows.notes),
        *([contamination_warning(len(suspects))] if suspects else []),
    ]
    return Certificate(
        **msgspec.structs.asdict(judgement),
        format=FORMAT,
        kind="check",
        parameters=theory.parameters,
        volume=theory.volume,
        monte_carlo=theory.monte_carlo,
        model=summary,
        earlier_patches=tuple(earlier),
        fit=model.fit_record,
        about=about,
        settings=settings,
        observed=observed,
        fresh_rows=needed,
        next_steps=tuple(steps),
        suspects=suspects,
        versions={"certify": __version__, "numpy": np.__version__},
        doubts=tuple(doubts),
        warnings=tuple(dict.fromkeys(filter(None, warnings))),
        plots=plot_data(legacy, news[-1], theory, settings, trade=beyond is None),
    )


def _raised(models: Sequence[Model], ledger: Ledger) -> bool:
    """Whether these rows may have chosen a θ for gain. A calibration is the last patch's."""
    chosen = models[-1:] if ledger.calibration else models if ledger.tuned else []
    return any(each.fit_record and each.fit_record.prevalence for each in chosen)


def _new_counts(
    models: Sequence[Model], news: Sequence[NewRows], legacy: LegacyRows
) -> dict[str, Tally | None]:
    """Recall is of the new classes. Where there are none, it is of the last patch's errors."""
    pairs = zip(models, news, strict=True)
    counts = _by_name([{} if model.when_predicted else new.counts for model, new in pairs])
    last = _by_name([*[{}] * (len(news) - 1), news[-1].counts])
    return counts or {name: own or legacy.counts.family for name, own in last.items()}


def _by_name(patches: Sequence[Mapping[str, Item]]) -> dict[str, Item]:
    """Each patch's entries for its classes, under the names that the certificate gives those."""
    return {
        (f"patch {at + 1} {name}".strip() if len(patches) > 1 else name or "new"): item
        for at, entries in enumerate(patches)
        for name, item in entries.items()
    }


def _uncovered(model: Model, legacy: LegacyRows) -> tuple[str, ...]:
    record = model.fit_record
    known = {*legacy.counts.classes, *(record.unstored_classes if record else ())}
    known |= set(model.origin_labels.names if model.origin_labels else ())
    counted = {name for name, tally in legacy.counts.classes.items() if tally.trials}
    return tuple(sorted(known - counted))


def _summary(model: Model, theta: float | None, new: NewRows) -> ModelSummary:
    corrector = model.corrector
    return ModelSummary(
        kernel=corrector.space.kernel.name,
        formula=corrector.space.kernel.formula,
        steps=corrector.space.notes,
        k=corrector.shots,
        n=corrector.width,
        origin_rows=len(corrector.origin),
        theta=theta,
        deployed=model.theta is not None,
        D=corrector.mean_norm,
        D_error=corrector.mean_norm_error,
        classes=model.classes,
        when_predicted=model.when_predicted,
        target=model.target,
        digests={"corrector": model.digest, **new.digests},
    )


def _disagreements(
    model: Model, legacy: LegacyRows, new: NewRows, raised: bool
) -> dict[str, Disagreements]:
    """Counted on a sample of each side. A row in doubt counts as a disagreement.

    Nothing bounds it on legacy rows that `raised` θ for gain, as all of them had a say in that.
    """
    theta = legacy.theta
    if theta is None or (twin := exact_twin(model.corrector)) is None:
        return {}
    found = {}
    for side, rows in (("legacy", legacy.sampled), ("new", new.rows[~new.repeats])):
        if len(rows) and not (raised and side == "legacy"):
            low, high = model.corrector.bracket_near(rows, theta)
            twin_low, twin_high = twin.bracket_near(rows, theta)
            agree = ((low >= theta) & (twin_low >= theta)) | ((high < theta) & (twin_high < theta))
            found[side] = Disagreements(rows=int((~agree).sum()), trials=len(rows))
    return found


def _beyond_the_theory(models: Sequence[Model]) -> str | None:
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


def _paper_study(
    model: Model, legacy: LegacyRows, new: NewRows, settings: Settings, workers: Workers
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
        space_saw_support=bool(model.fit_record and model.fit_record.space_saw_support),
        seed=settings.seed,
        episodes=settings.episodes,
        reading=settings.reading,
        domain=parse_domain(settings.domain),
        workers=workers,
        independent_rows=settings.independent_rows,
    )


def _transfer_episodes(
    model: Model, legacy: LegacyRows, seed: int, *, contaminated: bool
) -> Transfer | str:
    if legacy.labelled is None or legacy.labels is None:
        return "it needs legacy rows with their classes (--legacy-labels)"
    if legacy.theta is None:
        return "there is no θ"
    history = History(
        record=model.fit_record,
        score_digest=None if model.theta is None else model.score_digest,
        rule=legacy.ledger.calibration,
        retention=model.requirements.get("min_retention"),
        origin_labels=model.origin_labels,
        legacy_labels=legacy.labels,
        support_groups=model.support_groups,
    )
    found = replay(model.corrector, legacy.theta, history, *legacy.labelled, seed)
    return msgspec.structs.replace(found, contaminated=contaminated)


def _suspect_rows(model: Model, legacy: LegacyRows, retention: float) -> tuple[int, ...]:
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
