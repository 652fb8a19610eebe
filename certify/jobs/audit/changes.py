"""The one pass over a log that finds the rows which a change alters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, scrambled
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.base.workers import Workers
from certify.files.blocks import digest_labels, map_blocks
from certify.files.classes import plain_form
from certify.files.columns import LABEL_NAME, TRUTH_NAME, as_words
from certify.files.copies import copy_radius, sketches
from certify.files.fingerprints import fingerprints
from certify.files.log import Log, short_digest
from certify.files.log_order import Order, Witnesses, rounding_blur
from certify.files.sheet import UNNAMED
from certify.models.model import Model
from certify.scoring.decider import Batch, Decider, Stack
from certify.training.doubts import mismatches
from certify.training.history import Known, Memory

_NONE = np.empty(0, np.int64)
_SCORE_NAME = re.compile(r"(.+_)?(score|confidence|prob|proba|probability)")
_AROUND_A_CLASS = re.compile(r"[^\w\s./-]|__")  # as in JSON, or `Label: refund`


class Changes(NamedTuple):
    """The first three have an entry for each row of the log, and three more for each changed."""

    changed: Flags  # or may be, on some machine
    seen: Flags  # equal to a row that helped to make the change
    prints: Integers | None  # of the embeddings
    unsettled: Flags  # within noise of θ, or of a tie between two classes
    proposed: Integers  # among `names`
    points: Floats | None  # sketches of the embeddings
    radius: float  # within which two sketches are copies
    names: tuple[str, ...]
    copies: Integers  # of each row by which a model would know the log that taught it
    digests: tuple[str, ...]  # of what was read
    doubts: dict[Any, str]


def column_changes(log: Log) -> Changes:
    """From one column of predictions to another."""
    old, new = log.predictions, log.candidates
    assert old is not None
    assert new is not None
    same = _positions(old.names, new.names)
    changed = np.concatenate([same[old.codes[run]] != new.codes[run] for run in log.order.runs()])
    never, digests = np.zeros(log.count, bool), (digest_labels(old), digest_labels(new))
    proposed = new.codes[: log.count][changed]
    return Changes(changed, never, None, never, proposed, None, 0.0, new.names, _NONE, digests, {})


def change_digest(changes: Changes, models: Sequence[Model], order: Order) -> str:
    """The salt of the queue: a digest of the models, or of what each changed row is changed to."""
    if models:
        return short_digest([model.digest for model in models], 8)
    names = np.array([int(short_digest(name, 16), 16) for name in changes.names], np.uint64)
    marks = scrambled(order.places(np.flatnonzero(changes.changed)) ^ names[changes.proposed])
    return short_digest(int(marks.sum()), 8)


def unsalted_digest(log: Log, models: Sequence[Model]) -> str:
    """What a sheet in the log's unsalted order knows its change by."""
    digests = [model.digest for model in models]
    for column in () if models else (log.predictions, log.candidates):
        assert column is not None
        used, codes = np.unique(column.codes[: log.count], return_inverse=True)
        digests.append(digest_labels(Labels(codes, tuple(column.names[at] for at in used))))
    return short_digest(digests, 8)


def require_predictions_named(log: Log, proposals: Mapping[int, str], ids: Sequence[str]) -> None:
    """Without the current answers, one that was right already would count as a fix.

    `ids` are those that the user named. One such as `intent_id` may otherwise hold the answers.
    """
    roles = log.columns
    if roles.prediction or not proposals:
        return
    used = [roles.label, roles.group, *roles.texts, *chain(*map(log.cells.find, ids))]
    used += [name for name in roles.ids if not LABEL_NAME.fullmatch(as_words(name)[:-3])]
    words = {name: as_words(name) for name in log.cells.names if name not in used}
    # A bare `label` is the true class, unless it has a score beside it, as a classifier's has.
    scored = any(map(_SCORE_NAME.fullmatch, words.values()))
    truths = ("y", "target") if scored else ("y", "target", "label", "labels", "label_id")
    names = [n for n, w in words.items() if w not in truths and not TRUTH_NAME.fullmatch(w)]
    for name, texts in log.cells.take(list(proposals), names).items():
        for text, (row, proposed) in zip(texts, proposals.items(), strict=True):
            parts = text, *_AROUND_A_CLASS.split(text[:200])
            if plain_form(proposed) in map(plain_form, parts):
                raise InputError(
                    f"Column {name!r} of the log already says {proposed!r} in row {row}, so the "
                    "patch may change nothing there. If it holds the classifier's answers, give "
                    "it as --prediction-column; if the true classes, as --label-column; and "
                    "otherwise as --id-column."
                )


def model_changes(log: Log, memory: Memory, workers: Workers) -> Changes:
    """From the frozen classifier alone to the classifier under these patches."""
    assert log.rows is not None
    models = memory.models
    if log.predictions is None:
        _require_new_classes(models)
    names = tuple(name for each in class_names(models) for name in each)
    prefixes = [prefix for model in models for prefix in model.prefixes]
    blur = rounding_blur(log.rows) if prefixes else 0.0
    scan = _BlockScan(
        Stack(tuple(model.decider for model in models)).clear(),
        log.predictions,
        None if log.predictions is None else _positions(names, log.predictions.names),
        memory.makers,
        [Witnesses(prefix.sketches, max(blur, prefix.blur)) for prefix in prefixes],
    )
    blocks, digests = map_blocks(log.rows, scan, workers)
    sizes, bits, *parts, copies, (head, *_) = zip(*blocks, strict=True)
    flags = (
        np.unpackbits(each, axis=1, count=size) for each, size in zip(bits, sizes, strict=True)
    )
    changed, seen = np.concatenate(list(flags), axis=1).view(bool)[:, : log.count]
    unsettled, proposed, points, prints = map(np.concatenate, parts)
    if log.predictions is not None:
        digests += (digest_labels(log.predictions),)
    corrector, total = models[-1].corrector, np.sum(copies, axis=0)
    doubts = mismatches(corrector, {"support": corrector.support, "log": head})
    flag = "If one encoder did make them all, give `audit` --same-encoder."
    doubts = {kind: f"{warning} {flag}" for kind, warning in doubts.items()}
    radius = copy_radius(sketches(head)) / 8  # one class is tighter than the whole log
    return Changes(
        changed, seen, prints, unsettled, proposed, points, radius, names, total, digests, doubts
    )


def class_names(models: Sequence[Model]) -> list[tuple[str, ...]]:
    """What each patch can answer."""
    return [
        (model.target,)
        if model.target
        else model.classes or (UNNAMED if len(models) == 1 else f"{UNNAMED} {position}",)
        for position, model in enumerate(models, 1)
    ]


def legacy_classes(models: Sequence[Model]) -> set[str]:
    columns = [model.origin_labels for model in models]
    columns += [model.legacy.labels for model in models if model.legacy]
    return {name for labels in columns if labels for name in labels.names}


@dataclass(frozen=True)
class _BlockScan:
    decider: Decider
    predictions: Labels | None
    as_prediction: Integers | None  # each output's code among the predictions
    makers: Known
    witnesses: Sequence[Witnesses]

    def __call__(self, start: int, rows: Floats) -> tuple[Any, ...]:
        if (current := self.predictions) is not None:
            current = Labels(
                current.codes[start : start + len(rows)].astype(np.int32), current.names
            )
        decision = self.decider.decide(Batch(rows, current))
        unsettled, changed = ~decision.settled, decision.answers >= 0
        if current is not None and self.as_prediction is not None:
            changed &= self.as_prediction[decision.answers] != current.codes
        changed |= unsettled
        prints, points = fingerprints(rows), sketches(rows)
        seen = self.makers.among(prints, points)
        copies = np.concatenate([_NONE, *(each.count(points) for each in self.witnesses)])
        proposed = decision.answers[changed].astype(np.int16)
        return (
            len(rows),
            np.packbits([changed, seen], 1),
            unsettled[changed],
            proposed,
            points[changed].astype(np.float32),
            prints,
            copies,
            rows[: len(rows) * (start == 0)].copy(),
        )


def _positions(names: Sequence[str], among: Sequence[str]) -> Integers:
    """Where each name stands among the others, or −1."""
    position = {name: at for at, name in enumerate(among)}
    return np.array([position.get(name, -1) for name in names], np.int32)


def _require_new_classes(models: Sequence[Model]) -> None:
    """Without the current answers, a firing is a change only if its class is new."""
    old = legacy_classes(models)
    for model, names in zip(models, class_names(models), strict=True):
        if model.when_predicted is not None:
            cause = f"fires only where the classifier predicts {model.when_predicted!r}"
        elif known := sorted(old.intersection(names)):
            cause = f"answers {known[0]!r}, which the classifier may have answered already"
        else:
            continue
        raise InputError(
            f"{model.name or 'The patch'} {cause}. Name the log's column of the classifier's "
            "answers with --prediction-column."
        )
