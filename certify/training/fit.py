"""From examples and legacy rows to a calibrated model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.base.probability import error_budget
from certify.files.rows import Rows
from certify.models.model import Model, sample_arrays
from certify.models.model_keys import load
from certify.models.provenance import Provenance, Role
from certify.record.fit import Calibration, FitRecord
from certify.training import error_patch
from certify.training.calibrate import calibrate_theta, clearances
from certify.training.contamination import contamination_warning, find_suspects
from certify.training.spaces import Learned, SpaceOptions, learn_space
from certify.training.split import Split, split_legacy

_NO_ORIGIN = (
    "Calibration takes nearly all the legacy rows, so the origin stays at zero. "
    "More rows would probably raise recall."
)


class _Threshold(NamedTuple):
    theta: float
    warnings: list[str]
    calibration: Calibration | None = None
    suspects: tuple[int, ...] = ()


class Aims(NamedTuple):
    retention: float
    confidence: float
    recheck_rows: int | None
    seed: int


def train(
    keys: dict[str, Any],
    examples: Rows,
    traffic: Rows,
    earlier: Sequence[Model],
    options: SpaceOptions,
    aims: Aims,
) -> Model:
    """`keys` are those of the model that do not depend on the legacy rows."""
    retention, confidence, recheck_rows, seed = aims
    eta = error_budget(confidence)
    split = split_legacy(traffic, retention, eta, seed, keys.get("when_predicted"))
    model, learned = _build(keys, examples, split, options, retention, seed)
    if model.when_predicted is None:
        threshold = _calibrated(model, split, earlier, retention, eta, recheck_rows)
    else:
        theta = error_patch.choose_theta(model, split, retention, eta)
        threshold = _Threshold(theta, error_patch.patch_warnings(model, split, eta))
    record = FitRecord(
        score_digest=model.score_digest,
        theta=threshold.theta,
        calibration=threshold.calibration,
        retention=retention,
        confidence=confidence,
        seed=seed,
        recheck_rows=recheck_rows,
        after=tuple(patch.digest for patch in earlier),
        space_saw_support=learned.saw_support,
        space_saw_legacy=learned.saw_legacy,
        candidates=learned.candidates,
        suspects=threshold.suspects,
    )
    return _deployed(model, record, split, [*learned.warnings, *threshold.warnings])


def _build(
    keys: dict[str, Any],
    examples: Rows,
    split: Split,
    options: SpaceOptions,
    retention: float,
    seed: int,
) -> tuple[Model, Learned]:
    """The corrector without a θ. Its origin and its space come from the rows set aside."""
    origin, stored = split.select(split.roles == Role.ORIGIN), split.select(split.stored)
    aside = split.select(np.random.default_rng(seed).permutation(np.flatnonzero(~split.stored)))
    learned = learn_space(
        options,
        keys["support"],
        examples.labels.codes if examples.labels else None,
        aside.rows,
        aside.labels.codes if aside.labels else None,
        origin.rows,
        retention,
        seed,
    )
    keys = {
        **keys,
        **sample_arrays("origin", origin.rows, origin.labels),
        **sample_arrays("legacy", stored.rows, stored.labels, stored.predictions),
        **learned.arrays,
    }
    return load(keys, custom=learned.custom), learned


def _calibrated(
    model: Model,
    split: Split,
    earlier: Sequence[Model],
    retention: float,
    eta: Fraction,
    recheck_rows: int | None,
) -> _Threshold:
    corrector, stored, levels = model.corrector, split.stored, np.empty(len(split.rows))
    theta, calibration, levels[stored] = calibrate_theta(
        corrector, split.rows[stored], split.prints[stored], earlier, retention, eta, recheck_rows
    )
    warnings, suspects = list(_overrides(model, theta, earlier)), []
    if corrector.classes == 1:
        levels[~stored] = clearances(corrector, split.rows[~stored])
        found = find_suspects(corrector, levels, split.rows, levels, retention)
        if suspects := split.indices[found].tolist():
            warnings.append(contamination_warning(len(suspects)))
    return _Threshold(theta, warnings, calibration, tuple(suspects))


def _overrides(model: Model, theta: float, earlier: Sequence[Model]) -> Iterator[str]:
    for position, patch in enumerate(earlier, 1):
        if taken := int((model.corrector.score(patch.corrector.support) >= theta).sum()):
            yield (
                f"It overrides {patch.name or f'patch {position}'} on {taken} of that patch's "
                f"{patch.corrector.shots} examples. To let them compete, fit both classes as one "
                "model with --support-labels."
            )


def _deployed(model: Model, record: FitRecord, split: Split, warnings: list[str]) -> Model:
    provenance = Provenance(record, split.indices, split.prints, split.roles)
    arrays = {**model.arrays, "theta": record.theta, **provenance.arrays()}
    notes = tuple(warnings) if len(model.corrector.origin) else (_NO_ORIGIN, *warnings)
    return replace(model, theta=record.theta, provenance=provenance, arrays=arrays, notes=notes)
