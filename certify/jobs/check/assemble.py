"""Gathering the evidence on a stack of patches into a certificate."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from certify import __version__
from certify.base.errors import InputError
from certify.base.probability import error_budget
from certify.base.workers import Workers
from certify.files.rows import naming_zero_rows
from certify.gate.judge import judge
from certify.jobs.check.advice import fresh_rows, next_steps
from certify.jobs.check.approximation import disagreements
from certify.jobs.check.bases import evidence_of
from certify.jobs.check.cautions import of_coverage
from certify.jobs.check.doubts import find_doubts
from certify.jobs.check.legacy_rows import SAMPLED_ROWS, LegacyRows, observe_legacy
from certify.jobs.check.new_rows import NewRows, observe_patch
from certify.jobs.check.plot_data import plot_data
from certify.jobs.samples import Samples
from certify.models.model import Model
from certify.paper.parameters.domain import parse_domain
from certify.paper.study import Study, no_study, study
from certify.record.certificate import FORMAT, Certificate
from certify.record.observed import Observed, Tally
from certify.record.parts import ModelSummary
from certify.record.settings import Settings
from certify.record.transfer import Transfer
from certify.training.contamination import contamination_warning, find_suspects
from certify.transfer.calibration import replay
from certify.transfer.history import History

Item = TypeVar("Item")


def certify_stack(
    models: list[Model],
    samples: Samples,
    settings: Settings,
    about: dict[str, str],
    workers: Workers,
    version: int = FORMAT,
) -> Certificate:
    """By the rules of that format, so that a stored certificate can be made again."""
    with naming_zero_rows(samples.legacy, *samples.new):
        return _certificate(models, samples, settings, about, workers, version)


def _certificate(
    models: list[Model],
    samples: Samples,
    settings: Settings,
    about: dict[str, str],
    workers: Workers,
    version: int,
) -> Certificate:
    model, beyond = models[-1], _beyond_the_theory(models)
    record = model.provenance.record if model.provenance else None
    legacy = observe_legacy(
        models, samples.legacy, settings, workers, for_transfer=beyond is None, version=version
    )
    thetas = [each.theta for each in models[:-1]] + [legacy.theta]
    news = [
        observe_patch(models, at, rows, thetas[at], settings, version)
        for at, rows in enumerate(samples.new)
    ]
    if settings.monitor and (legacy.reuse.thresholds or any(new.thresholds for new in news)):
        raise InputError(
            "A monitor needs rows that did not set θ. Give all the fresh traffic so far with "
            "--legacy; if it merely has frequent inputs in common, add --independent-rows."
        )
    theory = (
        no_study(beyond) if beyond else _study(model, legacy, news[0], settings, workers, version)
    )
    suspects = () if beyond else _suspects(model, legacy, settings.min_retention)
    calibrated = beyond or _transfer(
        model, legacy, settings.seed, version, contaminated=bool(suspects)
    )
    uncovered = _uncovered(model, legacy) if version > 1 and settings.min_class_retention else ()
    observed = Observed(
        new=_new_counts(models, news, legacy),
        new_thresholds_chosen=max(new.thresholds for new in news),
        theta_raised=bool(record and legacy.reuse.calibration and record.prevalence),
        uncovered_classes=uncovered,
        legacy_groups=legacy.grouping,
        new_groups=_by_name([new.groupings for new in news]),
        legacy_window=legacy.recent,
        new_windows=_by_name([new.recent for new in news]),
        legacy=legacy.counts.spared,
        thresholds_chosen=legacy.reuse.thresholds,
        calibration=legacy.reuse.calibration,
        legacy_class_count=legacy.counts.class_count,
        legacy_classes=legacy.counts.classes,
        repairs=legacy.counts.repairs,
        disagreements={} if len(models) > 1 else disagreements(model, legacy, news[0]),
        assumptions=theory.assumptions,
        transfer=calibrated,
    )
    *earlier, summary = map(_summary, models, thetas, news)
    summary = msgspec.structs.replace(summary, digests=summary.digests | legacy.digests)
    evidence = evidence_of(version, settings, (*earlier, summary), observed, theory.parameters)
    judgement = judge(evidence)
    transfers = judgement.recall.bounds["transfer"].status != "unavailable"
    needed = fresh_rows(judgement, settings)
    doubts = find_doubts(models, samples, legacy) if version > 1 else {}
    cautions = [*doubts.values(), *of_coverage(judgement, uncovered, version)]
    return Certificate(
        **msgspec.structs.asdict(judgement),
        format=version,
        kind="check" if version > 1 else None,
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
        next_steps=next_steps(judgement, evidence, needed),
        suspects=suspects,
        versions={"certify": __version__, "numpy": np.__version__},
        doubts=tuple(doubts),
        warnings=(
            *cautions,
            *_warnings(
                models, about, [legacy, *news, theory], calibrated, transfers, len(suspects)
            ),
        ),
        plots=plot_data(legacy, news[-1], theory, settings, trade=beyond is None),
    )


def _beyond_the_theory(models: Sequence[Model]) -> str | None:
    """Why only measured bounds apply, if so."""
    if len(models) > 1:
        return "it covers one patch, and this is a stack"
    if models[0].when_predicted is not None:
        return "it covers a class, and a family of errors is not one"
    if len(models[0].classes) > 1:
        return "it covers one new class, and here several compete"
    return None


def _study(
    model: Model,
    legacy: LegacyRows,
    new: NewRows,
    settings: Settings,
    workers: Workers,
    version: int,
) -> Study:
    order = np.random.default_rng(settings.seed).permutation(np.flatnonzero(~new.repeats))
    return study(
        model.corrector,
        legacy.theta,
        legacy.sampled,
        new.rows[order[:SAMPLED_ROWS]],
        eta=error_budget(settings.confidence),
        declared=model.declared,
        taught=bool(model.provenance and model.provenance.record.taught),
        support_groups=model.support_groups,
        format=version,
        space_saw_support=bool(model.provenance and model.provenance.record.space_saw_support),
        seed=settings.seed,
        episodes=settings.episodes,
        reading=settings.reading,
        domain=parse_domain(settings.domain),
        workers=workers,
        independent_rows=settings.independent_rows,
    )


def _transfer(
    model: Model, legacy: LegacyRows, seed: int, version: int, *, contaminated: bool
) -> Transfer | str:
    if legacy.labelled is None or legacy.labels is None:
        return "it needs legacy rows with their classes (--legacy-labels)"
    if legacy.theta is None:
        return "there is no θ"
    history = History(
        record=model.provenance.record if model.provenance else None,
        score_digest=None if model.theta is None else model.score_digest,
        rule=legacy.reuse.calibration,
        retention=model.requirements.get("min_retention"),
        origin_labels=model.origin_labels,
        legacy_labels=legacy.labels,
        format=version,
        support_groups=model.support_groups,
    )
    found = replay(model.corrector, legacy.theta, history, *legacy.labelled, seed)
    return msgspec.structs.replace(found, contaminated=contaminated)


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


def _suspects(model: Model, legacy: LegacyRows, retention: float) -> tuple[int, ...]:
    """Their indices in the file that the user gave: to `check`, or else to `fit`."""
    source, held_out = model.provenance, legacy.held_out
    if source and source.record.score_digest == model.score_digest:
        whole_file = held_out is not None and np.array_equal(held_out, source.stored)
        if legacy.as_stored or whole_file:
            return source.record.suspects  # `fit` had every row at hand, those set aside too
    found = find_suspects(
        model.corrector, legacy.scores, legacy.sampled, legacy.sampled_scores, retention
    )
    if held_out is not None:
        found = np.flatnonzero(held_out)[found]
    elif source and legacy.as_stored:
        found = source.rows[source.stored][found]
    return tuple(found.tolist())


def _warnings(
    models: Sequence[Model],
    about: dict[str, str],
    stages: Sequence[LegacyRows | NewRows | Study],
    calibrated: Transfer | str,
    transfers: bool,
    suspects: int,
) -> tuple[str, ...]:
    warnings = [warning for source in (*models, *stages) for warning in source.warnings]
    if not isinstance(calibrated, str) and calibrated.warning and transfers:
        warnings.append(calibrated.warning)
    if suspects:
        warnings.append(contamination_warning(suspects))
    for model in models:
        warnings += [
            f"The corrector was fitted for the {key} {model.about[key]!r}, not {about[key]!r}."
            for key in ("encoder", "classifier")
            if key in about and model.about.get(key, about[key]) != about[key]
        ]
        if model.provenance and model.provenance.record.space_saw_legacy:
            warnings.append(
                "The feature map was fitted elsewhere. The bounds hold only if it saw none of "
                "the held-out rows."
            )
    return tuple(dict.fromkeys(warnings))
