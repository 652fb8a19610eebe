"""What legacy traffic shows of a patch, or of a stack of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, occurs_in, repeats_earlier
from certify.base.errors import error_budget
from certify.base.labels import Labels
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.copies import copy_radius, originals
from certify.files.rows import Rows
from certify.gate.alarms import worst_window
from certify.gate.reuse import Reuse, find_reuse
from certify.jobs.check.outcomes import LegacyCounts, count_outcomes
from certify.jobs.check.scan import IN_DOUBT, Scan, Scanner
from certify.jobs.check.vouching import Picks, grouped_reuse, pick_rows
from certify.jobs.samples import column_digests
from certify.models.model import Model
from certify.models.stack import stack_at
from certify.rates.binomial import calibration_rank
from certify.record.fit import Calibration, Seen
from certify.record.observed import Grouping, Window
from certify.record.settings import Settings
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Stack, clear_above
from certify.training import history
from certify.training.calibrate import clearances, threshold_sparing
from certify.training.doubts import (
    FEW_REPEATS,
    FIRST_ROWS,
    chance_repeats,
    dependence,
    repeated_share,
)
from certify.transfer.calibration import Labelled, choose_rows

SAMPLED_ROWS = 5_000
_SAMPLED_VALUES = 2**23


@dataclass(frozen=True)
class LegacyRows:
    theta: float | None  # the last patch's, or else a trial one calibrated on these rows
    sampled: Floats  # a shuffled uniform sample of the rows that chose nothing but θ
    reuse: Reuse
    # With their classes: the rows that `transfer` asked for, and `sampled`.
    labelled: tuple[Labelled, Labelled] | None = None
    labels: Labels | None = None  # of the rows that those were drawn from
    scores: Floats = field(default_factory=lambda: np.empty(0))  # upper bounds, last patch
    sampled_scores: Floats = field(default_factory=lambda: np.empty(0))  # those of `sampled`
    held_out: Flags | None = None  # if only some rows count, which; `scores` are theirs
    as_stored: bool = False  # whether these are the rows that `fit` stored, in its order
    seen: Seen = field(default_factory=Seen)
    copies: float = 0.0  # the share of rows that repeat another, beyond chance
    counts: LegacyCounts = field(default_factory=LegacyCounts)
    grouping: Grouping | None = None
    recent: Window | None = None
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
    """Decide the legacy rows in one streamed pass."""
    model, none = models[-1], models[-1].corrector.support[:0]
    found = LegacyRows(model.theta, none, Reuse(np.empty(0, bool)))
    if sample is None or not sample.count:
        return found
    picks = None if sample.groups is None else pick_rows(models, sample.groups, settings)
    theta, trial = model.theta, None
    if theta is None and model.when_predicted is None:
        theta, trial = _trial_theta(model.corrector, sample, picks, settings, workers)
    stack = stack_at(models, [each.theta for each in models[:-1]] + [theta])

    shots = model.corrector.shots if for_transfer else None
    labels, uniform, chosen = _rows_to_keep(sample, picks, shots, settings.seed)
    inspected = np.union1d(uniform, np.arange(min(len(uniform), FIRST_ROWS)))
    wanted = np.union1d(inspected, chosen)
    known = history.known_rows(models)
    scanned, digests = Scanner(
        stack.clear(),
        sample.predictions,
        wanted,
        any(map(history.has_seen_legacy, models)),
        known and known.finder,
        sample.count,
    ).scan(sample, workers)
    if known:
        _name_copies(scanned, known.prints)

    held_out, reuse = _reuse(models, sample, scanned, picks, settings, trial)
    counted = slice(None) if held_out is None else held_out
    fresh = np.zeros(sample.count, bool)
    fresh[counted] = ~reuse.repeats
    uniform, chosen = uniform[fresh[uniform]], chosen[fresh[chosen]]
    kept = [
        Labelled(
            scanned.kept[np.searchsorted(wanted, at)],
            sample.labels.codes[at] if sample.labels else np.zeros(len(at), int),
        )
        for at in (chosen, uniform)
    ]
    _forgive_noise(scanned, counted, reuse)
    found = LegacyRows(
        theta=theta,
        sampled=kept[1].rows,
        reuse=reuse,
        labelled=(kept[0], kept[1]) if labels else None,
        labels=labels,
        held_out=held_out,
        as_stored=history.are_as_stored(model, scanned.fingerprints),
        grouping=picks and picks.grouping,
        digests={"legacy": list(digests), **column_digests(sample, "legacy")},
        seen=_seen(stack, sample, scanned, inspected, wanted),
        copies=_copied_share(model, scanned, kept[1].rows, reuse, grouped=bool(picks)),
        warnings=tuple(_warnings(reuse, scanned)),
    )
    if theta is None:
        return found
    if not (reuse.calibration or settings.independent_rows):  # a rank counts them as lost already
        doubts = _doubt_taught(models, scanned, sample.groups)
        found = replace(found, warnings=(*found.warnings, *doubts))
    every = settings.min_class_retention is not None
    watched = settings.monitor and settings.min_retention and len(reuse.repeats)
    return replace(
        found,
        scores=scanned.scores[counted],
        sampled_scores=scanned.scores[uniform],
        counts=count_outcomes(stack, sample, scanned, counted, reuse.repeats, every=every),
        # Repeats count in full here: an input that `fit` saw may be the very one that has grown.
        recent=worst_window(~scanned.must_fire[counted], settings.min_retention)
        if watched
        else None,
    )


def _seen(stack: Stack, sample: Rows, scanned: Scan, at: Integers, wanted: Integers) -> Seen:
    if sample.groups is None:
        rows = scanned.kept[np.searchsorted(wanted, at)]
        return Seen(alike=dependence(sample, at, rows, one_class=False))
    if not (sample.found_group and stack.patches):
        return Seen(found_group=sample.found_group)
    every = count_outcomes(stack, sample, scanned, slice(None), np.zeros(sample.count, bool))
    spared, repairs = every.spared, every.repairs
    return Seen(
        found_group=sample.found_group,
        by_rows=spared and spared.successes / spared.trials,
        gain_by_rows=repairs and (repairs.fixed - repairs.broken) / repairs.rows,
    )


def _copied_share(
    model: Model, scanned: Scan, sampled: Floats, reuse: Reuse, *, grouped: bool
) -> float:
    shares = [repeated_share(sampled)]
    if len(points := scanned.lookalikes) and not grouped:
        shares.append((originals(points, copy_radius(points)) < np.arange(len(points))).mean())
    if reuse.calibration and (source := model.provenance) and not grouped:
        # A stored row may also copy one that was set aside.
        prints = source.fingerprints[np.argsort(source.stored, kind="stable")]
        shares.append(repeats_earlier(prints)[-source.stored.sum() :].mean())
    if (share := float(max(shares))) <= FEW_REPEATS:
        return 0.0
    return max(0.0, 1 - (1 - share) / (1 - chance_repeats(sampled)))


def _warnings(reuse: Reuse, scanned: Scan) -> Iterator[str]:
    if repeats := int(reuse.repeats.sum()):
        yield (
            f"{repeats:,} legacy rows repeat rows that the corrector was built from. They count "
            "only against a bound. If they are draws of their own, give --independent-rows."
        )
    if reuse.thresholds and not reuse.calibration:
        yield (
            "These legacy rows helped to set a threshold, so retention is bounded for every "
            "threshold at once, which is looser. Fresh rows would give a tighter bound."
        )
    near = int((scanned.may_fire & ~scanned.must_fire).sum())
    if near > max(2, scanned.must_fire.sum() / 10):
        yield (
            f"{near:,} legacy rows score so near θ that encoder noise could take them across it. "
            "They count against each bound. `certify fit` places θ clear of them."
        )


def _rows_to_keep(
    sample: Rows, picks: Picks | None, shots: int | None, seed: int
) -> tuple[Labels | None, Integers, Integers]:
    """The labels of the rows that may count, a uniform sample of those, and what transfer reads."""
    count, labels = len(picks.rows) if picks else sample.count, sample.labels
    if picks and labels:
        labels = Labels(labels.codes[picks.rows], labels.names)
    size = min(count, SAMPLED_ROWS, _SAMPLED_VALUES // sample.width)
    uniform = np.random.default_rng(seed).choice(count, size, replace=False)
    chosen = choose_rows(labels, shots, sample.width, seed) if shots and labels else uniform[:0]
    return (labels, picks.rows[uniform], picks.rows[chosen]) if picks else (labels, uniform, chosen)


def _trial_theta(
    corrector: Corrector,
    sample: Rows,
    picks: Picks | None,
    settings: Settings,
    workers: Workers,
) -> tuple[float | None, Calibration | None]:
    count, eta = len(picks.rows) if picks else sample.count, error_budget(settings.confidence)
    if not (rank := calibration_rank(count, settings.min_retention, eta)):
        return None, None
    levels = np.concatenate(map_blocks(sample, partial(_clearances, corrector), workers)[0])
    theta = threshold_sparing(levels[picks.rows] if picks else levels, count - rank)
    return clear_above(corrector, theta), Calibration(rank=rank, trials=count)


def _clearances(corrector: Corrector, start: int, rows: Floats) -> Floats:
    return clearances(corrector, rows)


def _name_copies(scanned: Scan, known: Integers) -> None:
    """Give each inexact copy of a known row the fingerprint of that row."""
    rows, originals = scanned.copies.T
    inexact = ~occurs_in(scanned.fingerprints[rows], known)
    scanned.fingerprints[rows[inexact]] = known[originals[inexact]]


def _doubt_taught(models: Sequence[Model], scanned: Scan, groups: Integers | None) -> Iterator[str]:
    """Answered rows were picked as a patch fired on them, so dropping them would flatter it."""
    taught = np.concatenate([history.taught_prints(model) for model in models])
    at = np.flatnonzero(occurs_in(scanned.fingerprints, taught))
    if len(at := at[~repeats_earlier(scanned.fingerprints[at])]):  # each can have leaked once
        lost = at if groups is None else occurs_in(groups, groups[at])  # any may stand for it
        scanned.may_fire[lost] = True
        if len(scanned.answers):
            scanned.answers[lost] = IN_DOUBT
        yield (
            f"{len(at):,} legacy rows taught the patch, from an answered sheet, and count as lost. "
            "Check on rows that are not part of that log."
        )


def _forgive_noise(scanned: Scan, counted: Flags | slice, reuse: Reuse) -> None:
    """Keep the rank of a θ that was set with no margin, unless cached rows lie just below it.

    A row that does not repeat is a draw with its own noise (docs/proofs/noise.md).
    """
    plan = reuse.calibration
    if (
        plan
        and len(scanned.fingerprints)
        and scanned.may_fire[counted].sum() > plan.trials - plan.rank
    ):
        prints = scanned.fingerprints[scanned.noisy]
        scanned.may_fire[scanned.noisy[~occurs_in(prints, prints[repeats_earlier(prints)])]] = False


def _reuse(
    models: Sequence[Model],
    sample: Rows,
    scanned: Scan,
    picks: Picks | None,
    settings: Settings,
    trial: Calibration | None,
) -> tuple[Flags | None, Reuse]:
    held_out, prints = None, scanned.fingerprints
    reuse = Reuse(np.zeros(len(picks.rows) if picks else sample.count, bool))
    if picks and sample.groups is not None:
        held_out = np.zeros(sample.count, bool)
        held_out[picks.rows] = True
        if len(prints) and len(picks.rows):
            reuse = grouped_reuse(models, prints, sample.groups, picks, settings)
    elif len(prints):
        held_out = history.rows_held_out(models[-1], prints)
        reuse = find_reuse(
            history.histories(models),
            prints if held_out is None else prints[held_out],
            independent=settings.independent_rows,
            stream=settings.monitor,
        )
    if trial:
        whole = trial.trials == len(reuse.repeats) and not reuse.repeats.any()
        reuse = Reuse(reuse.repeats, thresholds=1, calibration=trial if whole else None)
    return held_out, reuse
