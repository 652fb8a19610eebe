"""`fit`: from examples and legacy rows to a calibrated model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.base import limits
from certify.base.probability import error_budget
from certify.files.columns import Columns
from certify.files.opening import open_rows, require_same_columns
from certify.files.rows import Rows
from certify.jobs.settings import require_count, resolve
from certify.models.about import read_about
from certify.models.model import Model, sample_arrays
from certify.models.model_keys import FORMAT, REQUIREMENTS, ModelSource, load
from certify.models.provenance import Provenance, Role
from certify.models.stack import load_stack, require_stackable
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


def fit(
    support: Any,
    legacy: Any,
    *,
    support_labels: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    kernel: Any = "linear",
    sigma: float | None = None,
    gamma: float | None = None,
    norm: str | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    whiten: bool = False,
    scale: bool = False,
    map: Any = None,
    features: int | None = None,
    min_recall: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    recheck_rows: int | None = None,
    after: ModelSource | Sequence[ModelSource] = (),
    when_predicted: Any = None,
    target: Any = None,
    seed: int = 0,
    data_date: Any = None,
    encoder: str | None = None,
    classifier: str | None = None,
    columns: Columns | None = None,
) -> Model:
    """Build a corrector from `support` (k × n), with θ calibrated on `legacy` (N × n).

    A random part of `legacy` gives the origin and the feature space. θ goes just above an order
    statistic of the other rows' scores, so that retention ≥ `min_retention` with the stated
    confidence. `new` is stored for `check`, unseen. Rows and labels are arrays or paths, and each
    argument is the flag of the same name; see docs/fit.md. With `when_predicted`, θ is chosen for
    net gain on the rows set aside instead; see docs/guides/patch-errors.md.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> fit(rows[:10] + 3, rows[10:]).fires([[3] * 8, [0] * 8])
    array([ True, False])
    """
    options = SpaceOptions(kernel, sigma, gamma, norm, degree, coef0, whiten, scale, map, features)
    flags = {"min_recall": min_recall, "min_retention": min_retention, "confidence": confidence}
    settings, seed = resolve(flags), require_count("seed", seed)
    retention, eta = settings["min_retention"], error_budget(settings["confidence"])
    if recheck_rows is not None:
        recheck_rows = require_count("recheck_rows", recheck_rows, 1)
    examples, traffic, held_out = _open_samples(
        support, support_labels, legacy, legacy_labels, legacy_predictions, new, new_labels, columns
    )
    earlier = load_stack(after)
    require_stackable(earlier, examples.width)
    keys = {
        "format": FORMAT,
        **sample_arrays("support", examples.load(), examples.labels),
        **({} if held_out is None else sample_arrays("new", held_out.load(), held_out.labels)),
        **{key: settings[key] for key in REQUIREMENTS[1:] if key in settings},
        **({} if min_recall is None else {"min_recall": settings["min_recall"]}),
        **read_about({"data_date": data_date, "encoder": encoder, "classifier": classifier}),
        **error_patch.patch_keys(when_predicted, target, examples, traffic, earlier, recheck_rows),
    }
    if len(set(names := traffic.features or examples.features) - {""}) == examples.width:
        keys["feature_names"] = np.array(names)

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
        confidence=settings["confidence"],
        seed=seed,
        recheck_rows=recheck_rows,
        after=tuple(patch.digest for patch in earlier),
        space_saw_support=learned.saw_support,
        space_saw_legacy=learned.saw_legacy,
        candidates=learned.candidates,
        suspects=threshold.suspects,
    )
    return _deployed(model, record, split, [*learned.warnings, *threshold.warnings])


def _open_samples(
    support: Any,
    support_labels: Any,
    legacy: Any,
    legacy_labels: Any,
    legacy_predictions: Any,
    new: Any,
    new_labels: Any,
    columns: Columns | None,
) -> tuple[Rows, Rows, Rows | None]:
    columns = columns or Columns()
    examples = open_rows(support, "support", labels=support_labels, columns=columns)
    limits.require_at_most(
        "The number of support rows", examples.count, limits.SUPPORT_ROWS, "Hold the rest out."
    )
    alike: dict[str, Any] = {"width": examples.width, "columns": columns}
    traffic = open_rows(
        legacy, "legacy", labels=legacy_labels, predictions=legacy_predictions, **alike
    )
    held_out = None if new is None else open_rows(new, "new", labels=new_labels, **alike)
    require_same_columns(examples, traffic, held_out)
    return examples, traffic, held_out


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
