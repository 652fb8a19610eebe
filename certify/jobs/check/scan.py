"""The one pass over legacy traffic, which keeps a few bytes of each row, and what it counts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.labels import Labels, has_label, select_labels
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.classes import NEITHER
from certify.files.copies import sketches
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.gate.counting import repairs, tally, tally_by
from certify.gate.judge import WORST_HIT_SHOWN
from certify.gate.ledger import NO_KEYS
from certify.record.check import Repairs, Tally
from certify.scoring.decider import Batch, Stack
from certify.training.history import Known

IN_DOUBT = -2
_LOOKALIKES, _GOLDEN = 8_192, np.uint32(0x9E3779B1)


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
class Scanner:
    stack: Stack
    predictions: Labels | None
    wanted: Integers  # sorted
    known: Known | None
    total: int

    def scan(self, sample: Rows, workers: Workers) -> tuple[Scan, tuple[str, ...]]:
        """Decide every row, and give each shard's digest too."""
        blocks, digests = map_blocks(sample, self, workers)
        return Scan(*map(np.concatenate, zip(*blocks, strict=True))), digests

    def __call__(self, start: int, rows: Floats) -> Scan:
        predictions = select_labels(self.predictions, slice(start, start + len(rows)))
        found = self.stack.decide(Batch(rows, predictions))
        answers = np.empty(0, np.int16)
        if predictions is not None:
            answers = np.where(found.settled, found.answers, IN_DOUBT).astype(np.int16)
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


@dataclass(frozen=True)
class LegacyCounts:
    spared: Tally | None = None
    class_count: int = 0
    classes: dict[str, Tally] = field(default_factory=dict)
    repairs: Repairs | None = None
    family: Tally | None = None  # the last error patch's success on the errors that it is for


def count_outcomes(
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
        known, answers = answers != IN_DOUBT, answers.clip(0)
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
