"""What legacy traffic shows of a patch, or of a stack of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from certify import transfer
from certify.base.arrays import Flags, Floats, Integers
from certify.base.labels import Labels, has_label
from certify.base.probability import error_budget
from certify.base.workers import Workers
from certify.files.blocks import digest_labels, map_blocks
from certify.files.fingerprints import fingerprints, repeats_earlier
from certify.files.rows import Rows
from certify.gate.counting import Outcomes
from certify.gate.judge import WORST_HIT_SHOWN
from certify.gate.reuse import Reuse, are_as_stored, find_reuse, has_seen_legacy, rows_held_out
from certify.jobs.check.scan import Rule, Scan, scan
from certify.models.model import Model
from certify.rates.binomial import calibration_rank
from certify.record.fit import Calibration
from certify.record.observed import Repairs, Tally
from certify.record.settings import Settings
from certify.scoring.corrector import Corrector
from certify.training.calibrate import clearances, threshold_sparing

SAMPLED_ROWS = 5_000
_SAMPLED_VALUES = 2**23


@dataclass(frozen=True)
class LegacyRows:
    theta: float | None  # the last patch's, or else a trial one calibrated on these rows
    sampled: Floats  # a shuffled uniform sample of the rows that chose nothing but θ
    reuse: Reuse
    # With their classes: the rows that `transfer` asked for, and `sampled`.
    labelled: tuple[transfer.Labelled, transfer.Labelled] | None = None
    scores: Floats = field(default_factory=lambda: np.empty(0))  # upper bounds, last patch
    sampled_scores: Floats = field(default_factory=lambda: np.empty(0))  # those of `sampled`
    held_out: Flags | None = None  # if only some rows count, which; `scores` are theirs
    as_stored: bool = False  # whether these are the rows that `fit` stored, in its order
    counts: Tally | None = None
    class_count: int = 0
    classes: dict[str, Tally] = field(default_factory=dict)
    repairs: Repairs | None = None
    family: Tally | None = None  # an error patch's success on the errors that it is for
    digests: dict[str, str | list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def observe_legacy(
    models: Sequence[Model], settings: Settings, workers: Workers, *, for_transfer: bool
) -> LegacyRows:
    """Score the last patch's legacy rows under the whole stack, in one streamed pass."""
    model, sample = models[-1], models[-1].legacy
    if sample is None or not sample.count:
        none = model.corrector.support[:0]
        return LegacyRows(model.theta, none, Reuse(np.empty(0, bool)))
    theta, trial = model.theta, None
    if theta is None and model.when_predicted is None:
        theta, trial = _trial_theta(model.corrector, sample, settings, workers)
    thetas = [each.theta for each in models[:-1]] + [theta]
    rules = [Rule(m.corrector, t) for m, t in zip(models, thetas, strict=True) if t is not None]

    size = min(sample.count, SAMPLED_ROWS, _SAMPLED_VALUES // sample.width)
    uniform = np.random.default_rng(settings.seed).choice(sample.count, size, replace=False)
    chosen: Integers = np.empty(0, np.int64)
    if for_transfer and sample.labels:
        shots = model.corrector.shots
        chosen = transfer.choose_rows(sample.labels, shots, sample.width, settings.seed)
    wanted = np.union1d(uniform, chosen)
    scanned, digests = scan(
        sample, rules, wanted, workers, prints=any(map(has_seen_legacy, models))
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
        by_class = transfer.Labelled(for_classes, sample.labels.codes[chosen])
        traffic = transfer.Labelled(sampled, sample.labels.codes[uniform])
        found = replace(found, labelled=(by_class, traffic))
    if theta is None:
        return found
    found = replace(found, scores=scanned.scores[counted], sampled_scores=scanned.scores[uniform])
    return _counted(found, model, sample, scanned, settings)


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
        reuse = find_reuse(models, prints, independent=settings.independent_rows)
    if trial:
        whole = held_out is None and not reuse.repeats.any()
        reuse = Reuse(reuse.repeats, thresholds=1, calibration=trial if whole else None)
    return held_out, reuse


def _counted(
    found: LegacyRows, model: Model, sample: Rows, scanned: Scan, settings: Settings
) -> LegacyRows:
    counted = slice(None) if found.held_out is None else found.held_out
    fires = Outcomes(scanned.must_fire[counted], scanned.may_fire[counted], found.reuse.repeats)
    labels, predictions = (
        column and Labels(column.codes[counted], column.names)
        for column in (sample.labels, sample.predictions)
    )
    spared = Outcomes(~fires.possible, ~fires.sure, fires.repeats)
    if model.when_predicted is not None and labels and predictions:
        gate, wanted = has_label(predictions, model.when_predicted), has_label(labels, model.target)
        # A row that it puts right is no loss.
        spared = Outcomes(
            spared.sure | ~gate | wanted, spared.possible | ~gate | wanted, fires.repeats
        )
        family, right = gate & wanted, gate & has_label(labels, model.when_predicted)
        found = replace(
            found,
            repairs=_repairs(fires, family, right),
            family=fires.select(family).counts() if family.any() else None,
        )
    if labels:
        every = settings.min_class_retention is not None
        classes = _by_class(spared, labels, every=every)
        found = replace(found, classes=classes, class_count=len(labels.names))
    return replace(found, counts=spared.counts())


def _repairs(fires: Outcomes, family: Flags, right: Flags) -> Repairs:
    """The patch fixes a row of `family` by firing, and breaks one that is `right`."""
    fresh = ~fires.repeats
    broken, upper_fixed = fires.possible & right, fires.possible & family
    rows = {
        "fixed": fires.sure & family & fresh,
        "broken": broken,
        "trials": fresh | broken,
        "upper_fixed": upper_fixed,
        "upper_broken": fires.sure & right & fresh,
        "upper_trials": fresh | upper_fixed,
    }
    return Repairs(rows=len(fresh), **{name: int(flags.sum()) for name, flags in rows.items()})


def _by_class(spared: Outcomes, labels: Labels, *, every: bool) -> dict[str, Tally]:
    counts = dict(zip(labels.names, spared.counts_by(labels.codes, len(labels.names)), strict=True))
    if every:
        return counts
    hit = [name for name, each in counts.items() if each.successes < each.trials]
    hit.sort(key=lambda name: counts[name].successes / counts[name].trials)
    return {name: counts[name] for name in hit[:WORST_HIT_SHOWN]}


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
