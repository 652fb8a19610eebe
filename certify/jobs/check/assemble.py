"""Gathering the evidence on a stack of patches into a certificate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import msgspec
import numpy as np

from certify import __version__
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.gate.judge import judge
from certify.gate.ledger import Ledger
from certify.jobs.check.advice import fresh_rows, next_steps
from certify.jobs.check.doubts import Case, as_seen, cautions, find_doubts
from certify.jobs.check.legacy_rows import LegacyRows, observe_legacy
from certify.jobs.check.new_rows import NewRows, observe_patch
from certify.jobs.check.plot_data import plot_data
from certify.jobs.check.theory import (
    beyond_the_theory,
    evidence_of,
    paper_study,
    suspect_rows,
    transfer_episodes,
)
from certify.jobs.samples import Samples
from certify.models.model import Model
from certify.paper.study import Study, no_study
from certify.record.check import Disagreements, Observed, Settings, Tally
from certify.record.parts import FORMAT, ModelSummary
from certify.report.certificate import Certificate
from certify.scoring.corrector import exact_twin
from certify.training.contamination import contamination_warning
from certify.training.history import Memory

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
    model, beyond = models[-1], beyond_the_theory(models)
    record = model.provenance.record if model.provenance else None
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
    theory = no_study(beyond) if beyond else paper_study(model, legacy, news[0], settings, workers)
    suspects = () if beyond else suspect_rows(model, legacy, settings.min_retention)
    calibrated = beyond or transfer_episodes(
        model, legacy, settings.seed, contaminated=bool(suspects)
    )
    uncovered = _uncovered(model, legacy) if settings.min_class_retention else ()
    raised = _raised(models, legacy.ledger)
    seen = [as_seen(each, rows, "new") for each, rows in zip(models, samples.new, strict=True)]
    seen.append(as_seen(model, samples.legacy, "legacy", legacy.seen))
    roles = ["new"] * len(models) + ["legacy"]
    observed = Observed(
        found_groups={r: s.found_group for r, s in zip(roles, seen, strict=True) if s.found_group},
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
        disagreements={} if len(models) > 1 else disagreements(model, legacy, news[0], raised),
        assumptions=theory.assumptions,
        transfer=calibrated,
    )
    *earlier, summary = map(_summary, models, thetas, news)
    summary = msgspec.structs.replace(summary, digests=summary.digests | legacy.digests)
    evidence = evidence_of(settings, (*earlier, summary), observed, theory.parameters)
    case = Case(models, samples, legacy, news, seen, about, stale, evidence, judge(evidence))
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
        fit=record,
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
    return any(each.provenance and each.provenance.record.prevalence for each in chosen)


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
    record = model.provenance.record if model.provenance else None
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


def disagreements(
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
