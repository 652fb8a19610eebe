"""What legacy traffic shows of a patch or a stack, in one pass that keeps a few bytes a row."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from certify.base.arrays import (
    Flags,
    Floats,
    Integers,
    Labels,
    has_label,
    occurs_in,
    repeats_earlier,
    select_labels,
)
from certify.base.errors import error_budget
from certify.base.workers import Workers
from certify.files.classes import NEITHER
from certify.files.copies import copied_share, fingerprints, sketches
from certify.files.rows import Rows, map_blocks
from certify.gate.alarms import worst_window
from certify.gate.counting import repairs, tally, tally_by
from certify.gate.judge import WORST_HIT_SHOWN
from certify.gate.ledger import NO_KEYS, Ledger, Role
from certify.jobs.samples import column_digests
from certify.models.model import Model
from certify.rates.binomial import calibration_rank
from certify.record.check import Grouping, Repairs, Settings, Tally, Window
from certify.record.fit import Calibration, Seen
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Batch, Stack, clear_above
from certify.training.calibrate import clearances, threshold_sparing
from certify.training.doubts import (
    FEW_REPEATS,
    FIRST_ROWS,
    chance_repeats,
    dependence,
    repeated_share,
)
from certify.training.history import Known, Memory
from certify.transfer.calibration import Labelled, choose_rows

_IN_DOUBT = -2
_LOOKALIKES, _GOLDEN = 8_192, np.uint32(0x9E3779B1)
SAMPLED_ROWS = 5_000
_SAMPLED_VALUES = 2**23


class Scan(NamedTuple):
    may_fire: Flags
    must_fire: Flags
    noisy: Integers  # the rows that only encoder noise could make fire
    answers: Integers  # indices into the stack's outputs; empty without predictions to compare
    scores: Floats  # upper bounds on the last patch's scores, in float32
    names: Integers  # empty unless the patches know some legacy rows
    lookalikes: Floats  # the sketches of some rows, and with each those of all its copies
    kept: Floats  # the rows at the wanted indices


@dataclass(frozen=True)
class LegacyCounts:
    spared: Tally | None = None
    class_count: int = 0
    classes: dict[str, Tally] = field(default_factory=dict)
    repairs: Repairs | None = None
    family: Tally | None = None  # the last error patch's success on the errors that it is for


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
    last = () if theta is None else (model.decider_at(theta),)  # without a θ it never fires
    stack = Stack((*(each.decider for each in earlier), *last))

    shots = model.corrector.shots if for_transfer else None
    labels, uniform, chosen = _rows_to_keep(sample, picks, shots, settings.seed)
    inspected = np.union1d(uniform, np.arange(min(len(uniform), FIRST_ROWS)))
    wanted = np.union1d(inspected, chosen)
    known = memory.known if memory.knows_legacy else None
    scanner = Scanner(stack.clear(), sample.predictions, wanted, known, sample.count)
    blocks, digests = map_blocks(sample, scanner, workers)
    scanned = Scan(*map(np.concatenate, zip(*blocks, strict=True)))
    del blocks  # or every row's bytes would be held twice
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
        seen=_seen(model, stack, sample, scanned, inspected, wanted),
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
        counts=_count_outcomes(stack, sample, scanned, at, ledger.repeats, every=every),
        # Repeats count in full here: an input that `fit` saw may be the very one that has grown.
        recent=worst_window(~scanned.must_fire[at], settings.min_retention) if watched else None,
    )


def _seen(
    model: Model, stack: Stack, sample: Rows, scanned: Scan, at: Integers, wanted: Integers
) -> Seen:
    if sample.groups is None:
        rows = scanned.kept[np.searchsorted(wanted, at)]
        return Seen(alike=dependence(sample, at, rows, model.corrector))
    if not stack.patches:
        return Seen(found_group=sample.found_group)
    every = _count_outcomes(stack, sample, scanned, slice(None), np.zeros(sample.count, bool))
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
        scanned.answers[lost] = _IN_DOUBT
    fired = np.count_nonzero(scanned.may_fire & ledger.counted)
    if plan and len(scanned.names) and fired > plan.trials - plan.rank:
        names = scanned.names[scanned.noisy]
        scanned.may_fire[scanned.noisy[~occurs_in(names, names[repeats_earlier(names)])]] = False


@dataclass(frozen=True)
class Scanner:
    stack: Stack
    predictions: Labels | None
    wanted: Integers  # sorted
    known: Known | None
    total: int

    def __call__(self, start: int, rows: Floats) -> Scan:
        predictions = select_labels(self.predictions, slice(start, start + len(rows)))
        found = self.stack.decide(Batch(rows, predictions))
        answers = np.empty(0, np.int16)
        if predictions is not None:
            answers = np.where(found.settled, found.answers, _IN_DOUBT).astype(np.int16)
        if len(noisy := np.flatnonzero(found.possible & ~found.sure)):
            near = Batch(rows[noisy], select_labels(predictions, noisy))
            noisy = noisy[~self.stack.exact().decide(near).possible]
        with np.errstate(over="ignore"):
            scores = np.nextafter(found.scores.astype(np.float32), np.float32(np.inf))
            lookalikes = self._lookalikes(rows, scores)
        first, last = np.searchsorted(self.wanted, [start, start + len(rows)])
        return Scan(
            found.possible,
            found.sure,
            start + noisy,
            answers,
            scores,
            self.known.names(fingerprints(rows), sketches(rows)) if self.known else NO_KEYS,
            lookalikes,
            rows[self.wanted[first:last] - start],
        )

    def _lookalikes(self, rows: Floats, scores: Floats) -> Floats:
        """Rows are picked by the leading digits of two values, which they share with any copy."""
        stride = self.total // _LOOKALIKES + 1
        keys = rows[:, rows.shape[1] // 2].astype(np.float32).view(np.uint32) >> 16 << 16
        if len(scores):
            keys ^= scores.view(np.uint32) >> 14
        picked = np.flatnonzero(keys * _GOLDEN <= (2**32 - 1) // stride)  # a multiplicative hash
        return sketches(rows[picked[: 16 * len(rows) // stride + 8]])


def _count_outcomes(
    stack: Stack,
    sample: Rows,
    scanned: Scan,
    at: Flags | slice,
    repeats: Flags,
    *,
    every: bool = False,
) -> LegacyCounts:
    """Of the rows `at`. With `every`, all classes are kept, and not just the worst hit."""
    must, may = scanned.must_fire[at], scanned.may_fire[at]
    labels, predictions = select_labels(sample.labels, at), select_labels(sample.predictions, at)
    spared, repaired, family = (~may, ~must), None, None
    menders = [patch for patch in stack.patches if patch.when_predicted is not None]
    if menders and labels and predictions:
        # A lone answer is known even where firing is in doubt.
        answers = scanned.answers[at] * (len(stack.outputs) > 1)
        known, answers = answers != _IN_DOUBT, answers.clip(0)
        right = _codes(stack.outputs, labels)[answers] == labels.codes
        was_right = _codes(predictions.names, labels)[predictions.codes] == labels.codes
        mends = np.array([p in menders for p in stack.patches for _ in p.outputs])[answers]
        puts_right = must & known & mends & right, may & (~known | (mends & right))
        puts_wrong = must & known & mends & ~right, may & (~known | (mends & ~right))
        spared = ~may | (known & mends & right), ~must | puts_right[1]  # a fixed row is no loss
        fixed = tally(puts_right[0] & ~was_right, puts_right[1] & ~was_right, repeats)
        # A label that is never an answer, such as −1, does not show that the row was wrong before.
        strange = ~np.isin(labels.names, [*predictions.names, *stack.outputs, NEITHER])
        may_break = puts_wrong[1] & (was_right | strange[labels.codes])
        unbroken = tally(~may_break, ~(puts_wrong[0] & was_right), repeats)
        repaired = repairs(fixed, unbroken, len(repeats))
        errors = has_label(predictions, menders[-1].when_predicted)
        errors &= has_label(labels, menders[-1].outputs[0])
        if errors.any():
            family = tally(puts_right[0][errors], puts_right[1][errors], repeats[errors])
    classes = {}
    if labels:
        found = tally_by(labels.codes, len(labels.names), *spared, repeats)
        classes = dict(zip(labels.names, found, strict=True))
    shown = classes if every else _worst_hit(classes)
    return LegacyCounts(tally(*spared, repeats), len(classes), shown, repaired, family)


def _codes(names: tuple[str, ...], labels: Labels) -> Integers:
    """Each name's code among the labels, or −1."""
    known = {name: code for code, name in enumerate(labels.names)}
    return np.array([known.get(name, -1) for name in names], np.int32)


def _worst_hit(classes: dict[str, Tally]) -> dict[str, Tally]:
    hit = [name for name, each in classes.items() if each.successes < each.trials]
    hit.sort(key=lambda name: classes[name].successes / classes[name].trials)
    return {name: classes[name] for name in hit[:WORST_HIT_SHOWN]}
