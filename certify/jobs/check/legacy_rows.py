"""What legacy traffic shows of a patch, or of a stack of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, occurs_in, repeats_earlier
from certify.base.errors import error_budget
from certify.base.labels import Labels
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.copies import copied_share
from certify.files.rows import Rows
from certify.gate.alarms import worst_window
from certify.gate.ledger import Ledger, Role
from certify.jobs.check.scan import IN_DOUBT, LegacyCounts, Scan, Scanner, count_outcomes
from certify.jobs.samples import column_digests
from certify.models.stack import stack_at
from certify.rates.binomial import calibration_rank
from certify.record.check import Grouping, Settings, Window
from certify.record.fit import Calibration, Seen
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Stack, clear_above
from certify.training.calibrate import clearances, threshold_sparing
from certify.training.doubts import (
    FEW_REPEATS,
    FIRST_ROWS,
    chance_repeats,
    dependence,
    repeated_share,
)
from certify.training.history import Memory
from certify.transfer.calibration import Labelled, choose_rows

SAMPLED_ROWS = 5_000
_SAMPLED_VALUES = 2**23


@dataclass(frozen=True)
class LegacyRows:
    theta: float | None  # the last patch's, or else a trial one calibrated on these rows
    sampled: Floats  # a shuffled uniform sample of the rows that chose nothing but θ
    ledger: Ledger
    # With their classes: the rows that `transfer` asked for, and `sampled`.
    labelled: tuple[Labelled, Labelled] | None = None
    labels: Labels | None = None  # of the rows that those were drawn from
    scores: Floats = field(default_factory=lambda: np.empty(0))  # of the counted rows
    sampled_scores: Floats = field(default_factory=lambda: np.empty(0))  # those of `sampled`
    as_stored: bool = False  # whether these are the rows that `fit` stored, in its order
    seen: Seen = field(default_factory=Seen)
    copies: float = 0.0  # the share of rows that repeat another, beyond chance
    counts: LegacyCounts = field(default_factory=LegacyCounts)
    grouping: Grouping | None = None
    recent: Window | None = None
    digests: dict[str, str | list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def observe_legacy(
    memory: Memory, sample: Rows | None, settings: Settings, workers: Workers, *, for_transfer: bool
) -> LegacyRows:
    """Decide the legacy rows in one streamed pass."""
    *earlier, model = memory.models
    if sample is None or not sample.count:
        return LegacyRows(model.theta, model.corrector.support[:0], Ledger(memory.lineages, 0))
    stated = {"independent": settings.independent_rows, "stream": settings.monitor}
    ledger = Ledger(memory.lineages, sample.count, sample.groups, **stated)
    grouping = None if sample.groups is None else ledger.pick_from_groups(ledger.counted)
    picks = np.flatnonzero(ledger.counted) if grouping else None
    theta, trial = model.theta, None
    if theta is None and model.when_predicted is None:
        theta, trial = _trial_theta(model.corrector, sample, ledger.counted, settings, workers)
    stack = stack_at(memory.models, [*(each.theta for each in earlier), theta])

    shots = model.corrector.shots if for_transfer else None
    labels, uniform, chosen = _rows_to_keep(sample, picks, shots, settings.seed)
    inspected = np.union1d(uniform, np.arange(min(len(uniform), FIRST_ROWS)))
    wanted = np.union1d(inspected, chosen)
    known = memory.known if memory.knows_legacy else None
    scanner = Scanner(stack.clear(), sample.predictions, wanted, known, sample.count)
    scanned, digests = scanner.scan(sample, workers)
    if known:
        ledger.enter_legacy(scanned.names)
    if trial:
        ledger.enter_trial(trial)
    _apply(ledger, scanned)

    fresh, counted = ledger.having(Role.FRESH), ledger.counted
    uniform, chosen = uniform[fresh[uniform]], chosen[fresh[chosen]]
    for_episodes, sampled = (
        Labelled(
            scanned.kept[np.searchsorted(wanted, at)],
            sample.labels.codes[at] if sample.labels else np.zeros(len(at), int),
        )
        for at in (chosen, uniform)
    )
    found = LegacyRows(
        theta=theta,
        sampled=sampled.rows,
        ledger=ledger,
        labelled=(for_episodes, sampled) if labels else None,
        labels=labels,
        as_stored=bool(known) and np.array_equal(scanned.names, memory.lineages[-1].stored),
        grouping=grouping,
        digests={"legacy": list(digests), **column_digests(sample, "legacy")},
        seen=_seen(stack, sample, scanned, inspected, wanted),
        copies=_copied_share(ledger, scanned, sampled.rows),
        warnings=tuple(_warnings(ledger, scanned)),
    )
    if theta is None:
        return found
    at = slice(None) if counted.all() else counted  # a slice copies nothing
    every = settings.min_class_retention is not None
    watched = settings.monitor and settings.min_retention and counted.any()
    return replace(
        found,
        scores=scanned.scores[at],
        sampled_scores=scanned.scores[uniform],
        counts=count_outcomes(stack, sample, scanned, at, ledger.repeats, every=every),
        # Repeats count in full here: an input that `fit` saw may be the very one that has grown.
        recent=worst_window(~scanned.must_fire[at], settings.min_retention) if watched else None,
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
        by_rows=spared.successes / spared.trials if spared else None,
        gain_by_rows=(repairs.fixed - repairs.broken) / repairs.rows if repairs else None,
    )


def _copied_share(ledger: Ledger, scanned: Scan, sampled: Floats) -> float:
    shares, last = [repeated_share(sampled)], ledger.lineages[-1]
    if len(points := scanned.lookalikes) and ledger.groups is None:
        shares.append(copied_share(points))
    if ledger.calibration and len(last.stored) and ledger.groups is None:
        # A stored row may also copy one that was set aside.
        copies = repeats_earlier(last.stored) | occurs_in(last.stored, last.set_aside)
        shares.append(copies.mean())
    if (share := float(max(shares))) <= FEW_REPEATS:
        return 0.0
    return max(0.0, 1 - (1 - share) / (1 - chance_repeats(sampled)))


def _warnings(ledger: Ledger, scanned: Scan) -> Iterator[str]:
    if repeats := int(ledger.having(Role.REPEAT).sum()):
        yield (
            f"{repeats:,} legacy rows repeat rows that the corrector was built from. They count "
            "only against a bound. If they are draws of their own, give --independent-rows."
        )
    if lost := int(ledger.having(Role.LOST).sum()):
        yield (
            f"{lost:,} legacy rows taught the patch, from an answered sheet, and count as lost. "
            "Check on rows that are not part of that log."
        )
    if ledger.tuned and not ledger.calibration:
        yield (
            "These legacy rows helped to set a threshold, so retention is bounded for every "
            "threshold at once, which is looser. Fresh rows would give a tighter bound."
        )
    near = int((scanned.may_fire & ~scanned.must_fire).sum()) - lost
    if near > max(2, scanned.must_fire.sum() / 10):
        yield (
            f"{near:,} legacy rows score so near θ that encoder noise could take them across it. "
            "They count against each bound. `certify fit` places θ clear of them."
        )


def _rows_to_keep(
    sample: Rows, picks: Integers | None, shots: int | None, seed: int
) -> tuple[Labels | None, Integers, Integers]:
    """The labels of the rows that may count, a uniform sample of those, and what transfer reads."""
    count, labels = sample.count if picks is None else len(picks), sample.labels
    if picks is not None and labels:
        labels = Labels(labels.codes[picks], labels.names)
    size = min(count, SAMPLED_ROWS, _SAMPLED_VALUES // sample.width)
    uniform = np.random.default_rng(seed).choice(count, size, replace=False)
    chosen = choose_rows(labels, shots, sample.width, seed) if shots and labels else uniform[:0]
    return (labels, uniform, chosen) if picks is None else (labels, picks[uniform], picks[chosen])


def _trial_theta(
    corrector: Corrector, sample: Rows, counted: Flags, settings: Settings, workers: Workers
) -> tuple[float | None, Calibration | None]:
    count, eta = int(counted.sum()), error_budget(settings.confidence)
    if not (rank := calibration_rank(count, settings.min_retention, eta)):
        return None, None
    levels = np.concatenate(map_blocks(sample, partial(_clearances, corrector), workers)[0])
    theta = threshold_sparing(levels[counted], count - rank)
    return clear_above(corrector, theta), Calibration(rank=rank, trials=count)


def _clearances(corrector: Corrector, start: int, rows: Floats) -> Floats:
    return clearances(corrector, rows)


def _apply(ledger: Ledger, scanned: Scan) -> None:
    """A lost row is in doubt, whatever the patches did with it. Noise alone forfeits no rank.

    A θ may have been set with no margin. Then a row that does not repeat is a draw with its own
    noise, and only cached rows just below θ count against it (docs/proofs/noise.md).
    """
    lost, plan = ledger.having(Role.LOST), ledger.calibration
    scanned.may_fire[lost] = True
    if len(scanned.answers):
        scanned.answers[lost] = IN_DOUBT
    fired = np.count_nonzero(scanned.may_fire & ledger.counted)
    if plan and len(scanned.names) and fired > plan.trials - plan.rank:
        names = scanned.names[scanned.noisy]
        scanned.may_fire[scanned.noisy[~occurs_in(names, names[repeats_earlier(names)])]] = False
