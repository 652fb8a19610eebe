"""What the patches' decisions did to the legacy rows: spared, fixed or broke them."""

from dataclasses import dataclass, field

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.labels import Labels, has_label, select_labels
from certify.files.rows import Rows
from certify.gate.counting import repairs, tally, tally_by
from certify.gate.judge import WORST_HIT_SHOWN
from certify.jobs.check.scan import IN_DOUBT, Scan
from certify.record.observed import Repairs, Tally
from certify.scoring.decider import Stack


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
        unbroken = tally(~(puts_wrong[1] & was_right), ~(puts_wrong[0] & was_right), repeats)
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
