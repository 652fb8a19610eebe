"""`fit`: from examples and legacy rows to a calibrated model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certify import error_patch, limits
from certify.about import read_about
from certify.arrays import Floats, Integers
from certify.calibrate import calibrate_theta
from certify.contamination import find_suspects
from certify.errors import InputError
from certify.files.samples import Columns, Sample, open_sample
from certify.files.values import Labels, label_text
from certify.fingerprints import fingerprints
from certify.learn import SpaceOptions, learn_space
from certify.model import Model, has_label, sample_arrays
from certify.model_keys import FORMAT, REQUIREMENTS, ModelSource, load
from certify.probability import error_budget
from certify.provenance import FitRecord, Provenance, Role
from certify.settings import require_count, resolve
from certify.split import Split, split_legacy
from certify.stack import load_stack, require_outcomes, require_stackable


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
    argument is the flag of the same name; see docs/fit.md.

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

    columns = columns or Columns()
    examples = open_sample(support, "support", labels=support_labels, columns=columns)
    limits.require_at_most(
        "The number of support rows", examples.count, limits.SUPPORT_ROWS, "Hold the rest out."
    )
    like_support: dict[str, Any] = {"width": examples.width, "columns": columns}
    traffic = open_sample(
        legacy, "legacy", labels=legacy_labels, predictions=legacy_predictions, **like_support
    )
    earlier = load_stack(after)
    require_stackable(earlier, examples.width)
    keys = {
        "format": FORMAT,
        **sample_arrays("support", examples.load(), examples.labels),
        **{key: settings[key] for key in REQUIREMENTS[1:] if key in settings},
        **({} if min_recall is None else {"min_recall": settings["min_recall"]}),
        **read_about({"data_date": data_date, "encoder": encoder, "classifier": classifier}),
        **_error_patch_keys(when_predicted, target, examples, traffic, earlier, recheck_rows),
    }
    if new is not None:
        held_out = open_sample(new, "new", labels=new_labels, **like_support)
        keys |= sample_arrays("new", held_out.load(), held_out.labels)

    split = split_legacy(traffic, retention, eta, seed, keys.get("when_predicted"))
    rows = traffic.take(split.indices)
    aside, stored = split.roles != Role.STORED, split.roles == Role.STORED
    keys |= _part("origin", traffic, split, rows, split.roles == Role.ORIGIN)
    keys |= _part("legacy", traffic, split, rows, stored)
    reference = np.random.default_rng(seed).permutation(np.flatnonzero(aside))
    learned = learn_space(
        options,
        keys["support"],
        examples.labels.codes if examples.labels else None,
        rows[reference],
        traffic.labels.codes[split.indices[reference]] if traffic.labels else None,
        keys["origin"],
        retention,
        seed,
    )
    keys |= learned.arrays
    model = load(keys, custom=learned.custom)

    prints, warnings = fingerprints(rows), [*split.warnings, *learned.warnings]
    if model.when_predicted is None:
        theta, calibration, levels = calibrate_theta(
            model.corrector, rows[stored], prints[stored], earlier, retention, eta, recheck_rows
        )
        warnings += _warnings(model, theta, levels, earlier)
    else:
        theta, calibration = _patch_theta(model, traffic, split.indices[aside], rows[aside]), None
    record = FitRecord(
        score_digest=model.score_digest,
        theta=theta,
        calibration=calibration,
        retention=retention,
        confidence=settings["confidence"],
        seed=seed,
        recheck_rows=recheck_rows,
        after=tuple(patch.digest for patch in earlier),
        space_saw_support=learned.saw_support,
        space_saw_legacy=learned.saw_legacy,
        candidates=learned.candidates,
    )
    provenance = Provenance(record, split.indices, prints, split.roles)
    arrays = {**model.arrays, "theta": theta, **provenance.arrays()}
    return replace(model, theta=theta, provenance=provenance, arrays=arrays, notes=tuple(warnings))


def _part(key: str, traffic: Sample, split: Split, rows: Floats, chosen: Any) -> dict[str, Any]:
    labels, predictions = (
        column and Labels(column.codes[split.indices[chosen]], column.names)
        for column in (traffic.labels, traffic.predictions)
    )
    return sample_arrays(key, rows[chosen], labels, predictions if key == "legacy" else None)


def _error_patch_keys(
    when_predicted: Any,
    target: Any,
    examples: Sample,
    traffic: Sample,
    earlier: Sequence[Model],
    recheck_rows: int | None,
) -> dict[str, str]:
    if when_predicted is None and target is None:
        return {}
    if target is None and examples.labels and len(examples.labels.names) == 1:
        target = examples.labels.names[0]
    if when_predicted is None or target is None:
        raise InputError(
            "An error patch needs both --when-predicted (the label that the classifier wrongly "
            "gives) and --target (the right one)."
        )
    if earlier or recheck_rows:
        raise InputError(
            "An error patch's θ is chosen for net gain, not for a retention budget. "
            "Leave out --after and --recheck-rows."
        )
    require_outcomes(traffic)
    keys = {"when_predicted": label_text(when_predicted), "target": label_text(target)}
    for key, column in (("when_predicted", traffic.predictions), ("target", traffic.labels)):
        if column and keys[key] not in column.names:
            raise InputError(
                f"--{key.replace('_', '-')} is {keys[key]!r}, which no legacy row has. "
                f"Spell it as the rows do, such as {column.names[0]!r}."
            )
    return keys


def _patch_theta(model: Model, traffic: Sample, indices: Integers, rows: Floats) -> float:
    assert traffic.labels is not None
    assert traffic.predictions is not None
    gate = has_label(traffic.predictions, model.when_predicted)[indices]
    fixes = has_label(traffic.labels, model.target)[indices]
    breaks = has_label(traffic.labels, model.when_predicted)[indices]
    return error_patch.choose_theta(model.corrector, rows[gate], fixes[gate], breaks[gate])


def _warnings(model: Model, theta: float, levels: Floats, earlier: Sequence[Model]) -> list[str]:
    warnings = []
    if len(model.classes) <= 1 and (suspects := len(find_suspects(model.corrector, levels))):
        warnings.append(
            f"{suspects:,} legacy rows look like the new class. If they are, they raise θ and cost "
            "recall: export them with `check --suspects FILE`, relabel them, and fit again."
        )
    for position, patch in enumerate(earlier, 1):
        if taken := int((model.corrector.score(patch.corrector.support) >= theta).sum()):
            warnings.append(
                f"It overrides {patch.name or f'patch {position}'} on {taken} of that patch's "
                f"{patch.corrector.shots} examples. To let them compete, fit both classes as one "
                "model with --support-labels."
            )
    return warnings
