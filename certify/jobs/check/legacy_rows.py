"""What legacy traffic shows of a patch, or of a stack of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.matching import repeats_earlier
from certify.base.probability import error_budget
from certify.base.workers import Workers
from certify.files.blocks import digest_labels, map_blocks
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.gate.reuse import Reuse, find_reuse
from certify.jobs.check.outcomes import LegacyCounts, count_outcomes
from certify.jobs.check.scan import Scan, scan
from certify.models.model import Model
from certify.models.stack import stack_at
from certify.rates.binomial import calibration_rank
from certify.record.fit import Calibration
from certify.record.settings import Settings
from certify.scoring.corrector import Corrector
from certify.training.calibrate import clearances, threshold_sparing
from certify.training.history import are_as_stored, has_seen_legacy, histories, rows_held_out
from certify.transfer.rows import Labelled, choose_rows

SAMPLED_ROWS = 5_000
_SAMPLED_VALUES = 2**23


@dataclass(frozen=True)
class LegacyRows:
    theta: float | None  # the last patch's, or else a trial one calibrated on these rows
    sampled: Floats  # a shuffled uniform sample of the rows that chose nothing but θ
    reuse: Reuse
    # With their classes: the rows that `transfer` asked for, and `sampled`.
    labelled: tuple[Labelled, Labelled] | None = None
    scores: Floats = field(default_factory=lambda: np.empty(0))  # upper bounds, last patch
    sampled_scores: Floats = field(default_factory=lambda: np.empty(0))  # those of `sampled`
    held_out: Flags | None = None  # if only some rows count, which; `scores` are theirs
    as_stored: bool = False  # whether these are the rows that `fit` stored, in its order
    counts: LegacyCounts = field(default_factory=LegacyCounts)
    digests: dict[str, str | list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def observe_legacy(
    models: Sequence[Model],
    sample: Rows | None,
    settings: Settings,
    workers: Workers,
    *,
    for_transfer: bool,
) -> LegacyRows:
    """Decide the legacy rows under the whole stack, in one streamed pass."""
    model = models[-1]
    if sample is None or not sample.count:
        none = model.corrector.support[:0]
        return LegacyRows(model.theta, none, Reuse(np.empty(0, bool)))
    theta, trial = model.theta, None
    if theta is None and model.when_predicted is None:
        theta, trial = _trial_theta(model.corrector, sample, settings, workers)
    thetas = [each.theta for each in models[:-1]] + [theta]
    stack = stack_at(models, thetas)

    size = min(sample.count, SAMPLED_ROWS, _SAMPLED_VALUES // sample.width)
    uniform = np.random.default_rng(settings.seed).choice(sample.count, size, replace=False)
    chosen: Integers = np.empty(0, np.int64)
    if for_transfer and sample.labels:
        shots = model.corrector.shots
        chosen = choose_rows(sample.labels, shots, sample.width, settings.seed)
    wanted = np.union1d(uniform, chosen)
    scanned, digests = scan(
        sample, stack, wanted, workers, prints=any(map(has_seen_legacy, models))
    )

    held_out, reuse = _reuse(models, scanned, settings, trial)
    counted = slice(None) if held_out is None else held_out
    fresh = np.zeros(sample.count, bool)
    fresh[counted] = ~reuse.repeats
    uniform, chosen = uniform[fresh[uniform]], chosen[fresh[chosen]]
    sampled, for_classes = (scanned.kept[np.searchsorted(wanted, at)] for at in (uniform, chosen))
    found = LegacyRows(
        theta=theta,
        sampled=sampled,
        reuse=reuse,
        held_out=held_out,
        as_stored=are_as_stored(model, scanned.fingerprints),
        digests={"legacy": list(digests), **_column_digests(sample)},
        warnings=_report(reuse, sampled),
    )
    if sample.labels:
        by_class = Labelled(for_classes, sample.labels.codes[chosen])
        traffic = Labelled(sampled, sample.labels.codes[uniform])
        found = replace(found, labelled=(by_class, traffic))
    if theta is None:
        return found
    every = settings.min_class_retention is not None
    return replace(
        found,
        scores=scanned.scores[counted],
        sampled_scores=scanned.scores[uniform],
        counts=count_outcomes(stack, sample, scanned, counted, reuse.repeats, every=every),
    )


def _trial_theta(
    corrector: Corrector, sample: Rows, settings: Settings, workers: Workers
) -> tuple[float | None, Calibration | None]:
    eta = error_budget(settings.confidence)
    if not (rank := calibration_rank(sample.count, settings.min_retention, eta)):
        return None, None
    levels = np.concatenate(map_blocks(sample, partial(_clearances, corrector), workers)[0])
    theta = threshold_sparing(levels, sample.count - rank)
    return theta, Calibration(rank=rank, trials=sample.count)


def _clearances(corrector: Corrector, start: int, rows: Floats) -> Floats:
    return clearances(corrector, rows)


def _reuse(
    models: Sequence[Model], scanned: Scan, settings: Settings, trial: Calibration | None
) -> tuple[Flags | None, Reuse]:
    held_out, reuse = None, Reuse(np.zeros(len(scanned.may_fire), bool))
    if len(prints := scanned.fingerprints):
        held_out = rows_held_out(models[-1], prints)
        prints = prints if held_out is None else prints[held_out]
        reuse = find_reuse(histories(models), prints, independent=settings.independent_rows)
    if trial:
        whole = held_out is None and not reuse.repeats.any()
        reuse = Reuse(reuse.repeats, thresholds=1, calibration=trial if whole else None)
    return held_out, reuse


def _column_digests(sample: Rows) -> dict[str, str]:
    columns = {"legacy_labels": sample.labels, "legacy_predictions": sample.predictions}
    return {name: digest_labels(column) for name, column in columns.items() if column}


def _report(reuse: Reuse, sampled: Floats) -> tuple[str, ...]:
    warnings = []
    if repeats := int(reuse.repeats.sum()):
        warnings.append(
            f"{repeats:,} legacy rows repeat rows that the corrector was built from. They count "
            "only against a bound. If they are draws of their own, give --independent-rows."
        )
    if reuse.thresholds and not reuse.calibration:
        warnings.append(
            "These legacy rows helped to set a threshold, so retention is bounded for every "
            "threshold at once, which is looser. Fresh rows would give a tighter bound."
        )
    if (copies := int(repeats_earlier(fingerprints(sampled)).sum())) > len(sampled) / 100:
        warnings.append(
            f"{copies:,} of {len(sampled):,} sampled legacy rows repeat one another. They count, "
            "as traffic repeats; if they were copied, retention is overstated."
        )
    return tuple(warnings)
