"""A model's rows, read as a pilot study."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.base.matching import repeats_earlier
from certify.base.probability import error_budget
from certify.base.workers import Workers
from certify.files.fingerprints import fingerprints
from certify.gate.groups import one_per_group
from certify.jobs.check.legacy_rows import LegacyRows, observe_legacy
from certify.jobs.check.new_rows import NewRows, observe_patch
from certify.jobs.plan.learning_curve import Curve, learning_curve
from certify.jobs.views import view
from certify.models.model import Model
from certify.rates.binomial import calibration_rank, rate_lower, rows_needed
from certify.record.settings import Settings


class Pilot(NamedTuple):
    """`label` names the new class with the lowest bound, and the fields after it are its own."""

    legacy: LegacyRows
    new: NewRows
    grouped: bool
    warnings: tuple[str, ...]
    label: str
    shots: int  # with groups, one for each
    held_out: int
    curve: Curve | str


def run_pilot(model: Model, settings: Settings, workers: Workers) -> Pilot:
    if model.when_predicted is not None:
        raise InputError(
            "The model is an error patch, which answers for its net gain and not for recall. "
            "Run `certify check`, which counts the rows that it fixes and breaks."
        )
    legacy = observe_legacy([model], model.legacy, settings, workers, for_transfer=False)
    new = observe_patch([model], 0, model.new, legacy.theta, settings)
    eta = error_budget(settings.confidence)
    bounds = [rate_lower(c.successes, c.trials, eta) if c else 0 for c in new.counts.values()]
    weakest = int(np.argmin(bounds))
    own = model.corrector.groups == weakest
    support, held_out = (
        model.corrector.support[own],
        new.rows[~new.repeats & (new.classes == weakest)],
    )
    if model.support_groups is not None:
        support = support[one_per_group(model.support_groups[own])]
    return Pilot(
        legacy,
        new,
        grouped=bool(legacy.grouping or new.groupings or model.support_groups is not None),
        warnings=_warnings(model, legacy, new),
        label=list(new.counts)[weakest],
        shots=len(support),
        held_out=len(held_out),
        curve=_curve(model, settings, legacy, np.concatenate([support, held_out]), len(support)),
    )


def _curve(
    model: Model, settings: Settings, legacy: LegacyRows, examples: Floats, now: int
) -> Curve | str:
    required, eta = settings.min_retention, error_budget(settings.confidence)
    rank, traffic = calibration_rank(len(legacy.scores), required, eta), model.legacy
    if rank is None or traffic is None:
        fewest = max(1, rows_needed(required, eta))
        return f"An estimate takes at least {fewest:,} legacy rows, to place θ."
    if legacy.held_out is not None:  # the rows that chose nothing; with groups, one from each
        traffic = view(traffic, np.flatnonzero(legacy.held_out))
    examples = examples[~repeats_earlier(fingerprints(examples))]
    examples = examples[np.lexsort(examples.T[::-1])]  # so that their order cannot matter
    retention = rank / (len(legacy.scores) + 1)  # its mean, after calibration
    return learning_curve(model.corrector, examples, traffic, retention, now, settings.seed)


def _warnings(model: Model, legacy: LegacyRows, new: NewRows) -> tuple[str, ...]:
    warnings = [*model.warnings, *legacy.warnings, *new.warnings]
    record = model.provenance and model.provenance.record
    if model.theta is None and legacy.theta is not None:
        warnings.append("The model has no `theta`, so the plan uses one calibrated on its rows.")
    if record and record.space_saw_legacy:
        warnings.append("The table of θ holds only if your feature map saw none of these rows.")
    if record and record.prevalence is not None:
        warnings.append(
            "θ was placed for gain, but the estimate of shots puts it where retention requires. "
            "Expect a lower recall than that estimate."
        )
    return tuple(warnings)
