"""What the held-out rows of the new classes show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, Labels
from certify.base.errors import InputError
from certify.files.rows import Rows, digest_rows
from certify.gate.alarms import worst_window
from certify.gate.counting import tally_by
from certify.gate.ledger import Ledger
from certify.jobs.samples import column_digests
from certify.models.model import Model
from certify.record.check import Grouping, Settings, Tally, Window
from certify.scoring.decider import Batch, Patch, Stack
from certify.training.history import Memory, enter_new


@dataclass(frozen=True)
class NewRows:
    """Each dict is by class; a support without labels is the class ""."""

    counts: dict[str, Tally | None]
    rows: Floats  # with groups, one from each
    classes: Integers  # each row's index in the model's classes
    scores: Floats  # lower bounds on each row's score for its own class
    repeats: Flags
    groupings: dict[str, Grouping] = field(default_factory=dict)
    thresholds: int = 0  # how many of the patches' θ were chosen on these rows' groups
    recent: dict[str, Window] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    by_rows: float | None = None  # with groups, the worst class's recall over all of its rows


def observe_patch(
    memory: Memory,
    at: int,
    sample: Rows | None,
    theta: float | None,
    settings: Settings,
) -> NewRows:
    """For the patch `at`. A row is caught if its own class wins, and no later patch takes it."""
    models = memory.models
    model, corrector = models[at], models[at].corrector
    counts: dict[str, Tally | None] = dict.fromkeys(model.classes or [""])
    if sample is None or not sample.count:
        return NewRows(
            counts, corrector.support[:0], np.empty(0, int), np.empty(0), np.empty(0, bool)
        )
    rows, classes = sample.load(), _classes(model, sample)
    digests = {"new": sample.text_digest or digest_rows(rows), **column_digests(sample, "new")}
    stated = {"independent": settings.independent_rows, "stream": settings.monitor}
    ledger = Ledger(memory.lineages, len(rows), sample.groups, **stated)
    picked = enter_new(ledger, memory, at, rows, classes)
    groupings = {name: picked[code] for code, name in enumerate(counts) if code in picked}
    by_rows = None
    if groupings and theta is not None:
        caught = corrector.score(rows) >= theta
        by_rows = min(float(caught[classes == code].mean()) for code in picked)
    rows, classes, repeats = rows[ledger.counted], classes[ledger.counted], ledger.repeats

    low, high = corrector.bracket(rows)
    recent = {}
    if theta is not None and len(rows):
        patches = [model.decider_at(theta), *(later.decider for later in models[at + 1 :])]
        patches = [patch.clear() for patch in patches]
        sure, possible = _caught(patches, rows, classes, low, high)
        if model.when_predicted is not None and at:  # an earlier patch may answer first
            mistaken = Labels(np.zeros(len(rows), np.int32), (model.when_predicted,))
            earlier = Stack(tuple(each.decider for each in models[:at])).clear()
            sure &= ~earlier.decide(Batch(rows, mistaken)).possible
        found = tally_by(classes, corrector.classes, sure, possible, repeats)
        for code, name in enumerate(counts):
            if (classes == code).any():
                counts[name] = found[code]
            stream = possible[(classes == code) & (possible | ~repeats)]
            if settings.monitor and settings.min_recall and len(stream):
                recent[name] = worst_window(stream, settings.min_recall)
    scores = low[np.arange(len(rows)), classes]
    return NewRows(
        counts,
        rows,
        classes,
        scores,
        repeats,
        groupings,
        len(ledger.tuned),
        recent,
        digests,
        tuple(_warnings(repeats, groupings)),
        by_rows,
    )


def _warnings(repeats: Flags, groupings: dict[str, Grouping]) -> Iterator[str]:
    if count := int(repeats.sum()):
        yield (
            f"{count:,} of {len(repeats):,} new rows repeat an example or an earlier row. They "
            "count only against a bound; --independent-rows counts them all."
        )
    for name, grouping in groupings.items():
        if grouping.left_out == grouping.groups:
            yield (
                f"None of the {grouping.rows:,} new rows{f' of {name!r}' * bool(name)} counts: "
                "each of their groups helped to make the patch. Give rows from other groups."
            )


def _caught(
    patches: Sequence[Patch], rows: Floats, classes: Integers, low: Floats, high: Floats
) -> tuple[Flags, Flags]:
    """Whether each row is caught beyond doubt, and whether it may be."""
    patch, own = patches[0], classes[:, None] == np.arange(low.shape[1])
    least, most = low[own] - patch.margin, high[own] + patch.margin
    sure = (least >= patch.theta) & (
        least > np.where(own, -np.inf, high).max(axis=1) + patch.margin
    )
    possible = (most >= patch.theta) & (
        most >= np.where(own, -np.inf, low).max(axis=1) - patch.margin
    )
    answered = Batch(rows, Labels(classes.astype(np.int32), patch.outputs))
    for later in patches[1:]:
        taken = later.decide(answered)
        sure, possible = sure & ~taken.possible, possible & ~taken.sure
    return sure, possible


def _classes(model: Model, sample: Rows) -> Integers:
    if sample.labels is None and len(model.classes) > 1:
        raise InputError(
            f"The support has {len(model.classes)} classes, but `new` has no labels. "
            "Give `new_labels` (--new-labels)."
        )
    if sample.labels is None or not model.classes:
        return np.zeros(sample.count, np.intp)
    if unknown := [name for name in sample.labels.names if name not in model.classes]:
        raise InputError(
            f"`new_labels` has the class {unknown[0]!r}, which `support_labels` lacks. "
            "Add examples of it to the support, or remove its rows from `new`."
        )
    return np.array([model.classes.index(n) for n in sample.labels.names])[sample.labels.codes]
