"""A change from one system to another, and the one pass over a log that finds what it alters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, Labels, scrambled
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import plain_form, require_one_spelling
from certify.files.columns import LABEL_NAME, TRUTH_NAME, as_words
from certify.files.copies import copy_radius, fingerprints, sketches
from certify.files.log import Log, short_digest
from certify.files.log_order import Order, Witnesses, rounding_blur
from certify.files.rows import digest_labels, map_blocks
from certify.models.model import Model
from certify.models.stack import class_names
from certify.scoring.decider import Batch, Patch, Stack
from certify.training.doubts import mismatches
from certify.training.history import Known, Memory

UNKNOWN = ""  # the classifier's answer, where the log does not hold it
_NONE = np.empty(0, np.int64)
_SCORE_NAME = re.compile(r"(.+_)?(score|confidence|prob|proba|probability)")
_AROUND_A_CLASS = re.compile(r"[^\w\s./-]|__")  # as in JSON, or `Label: refund`


@dataclass(frozen=True)
class Change:
    """From the predictions under the `baseline` to the `candidate` column under the `models`.

    Without a candidate, the models stand on the predictions too.
    """

    models: Sequence[Model] = ()
    baseline: Sequence[Model] = ()
    candidate: str | None = None

    @property
    def dropped(self) -> list[Model]:
        return _without(self.baseline, self.models)

    @property
    def added(self) -> list[Model]:
        return _without(self.models, self.baseline)

    @property
    def patches(self) -> list[Model]:
        return [*self.models, *self.dropped]

    @property
    def only_adds(self) -> bool:
        """Whether every proposed answer that differs is a patch's."""
        return self.candidate is None and not self.dropped

    def names(self, models: Sequence[Model]) -> list[tuple[str, ...]]:
        """What each of these can answer. A patch has the same names on both sides."""
        names = dict(zip(_digests(self.patches), class_names(self.patches), strict=True))
        return [names[model.digest] for model in models]

    def require_whole(self, declared: Sequence[str]) -> None:
        if self.candidate is None and _digests(self.models) == _digests(self.baseline):
            raise InputError(
                "There is no change to look at. Give MODEL (other than the --baseline), or the "
                "log's two columns of predictions as --prediction-column OLD "
                "--candidate-column NEW."
            )
        for model in self.patches:
            name, width = model.name or "A patch", self.patches[0].corrector.width
            if model.theta is None:
                raise InputError(
                    f"{name} has no `theta`, so it changes nothing yet. Calibrate one with "
                    "`certify fit`."
                )
            if model.corrector.width != width:
                raise InputError(
                    f"{name} of the --baseline reads {model.corrector.width} features, and MODEL "
                    f"{width}. Give patches on the same embeddings; or write each system's answers "
                    "with `certify apply`, and audit those two columns."
                )
            if self.dropped and not (model.target or model.classes):
                raise InputError(
                    f"{name} has no name for its class, so its answers cannot be compared with "
                    "another system's. Name it with `fit --target`."
                )
        if self.baseline:
            require_one_spelling(chain(*class_names(self.patches)), declared)

    def require_predictions(self, log: Log) -> None:
        if log.predictions is None and self.candidate:
            raise InputError(
                "There is no change to look at without the current answers. Give the log's two "
                "columns as --prediction-column OLD --candidate-column NEW."
            )
        if log.predictions is None and self.dropped:
            raise InputError(
                f"{self.dropped[0].name or 'A patch'} is in the --baseline and not in MODEL, so "
                "its rows go back to the classifier. Name the column of the classifier's answers "
                "with --prediction-column; or, to keep that patch, give it as MODEL too."
            )

    def digest(self, log: Log, order: Order) -> str:
        """The salt of the queue: a digest of the patches, and of what the second column changes."""
        patches = [*_digests(self.models), *(f"from {a}" for a in _digests(self.baseline))]
        if log.candidates is None:
            return short_digest(patches, 8)
        rows, new = np.flatnonzero(_differing(log)), log.candidates
        marks = digest_cells(order.places(rows), new.codes[rows], new.names)
        return short_digest([patches, marks] if patches else marks, 8)


class Changes(NamedTuple):
    """Each array has an entry for each row of the log, unless it says otherwise."""

    changed: Flags  # or may be, on some machine
    seen: Flags  # equal to a row that helped to make the change
    unsettled: Flags  # within noise of θ, or of a tie between two classes
    current: Labels
    proposed: Labels
    digests: tuple[str, ...]  # of what was read
    prints: Integers | None = None  # of the embeddings
    points: Floats | None = None  # sketches of the changed rows' embeddings
    radius: float = 0.0  # within which two sketches are copies
    copies: Integers = _NONE  # of each row by which a model would know the log that taught it
    doubts: tuple[tuple[Any, str], ...] = ()


def column_changes(log: Log) -> Changes:
    """From one column of predictions to another."""
    old, new = log.predictions, log.candidates
    assert old is not None
    assert new is not None
    never, digests = np.zeros(log.count, bool), (digest_labels(old), digest_labels(new))
    return Changes(_differing(log), never, never, old, new, digests)


def digest_cells(places: Integers, codes: Integers, names: Sequence[str]) -> int:
    """Of which name stands at which place, in any order."""
    keys = np.array([int(short_digest(name, 16), 16) for name in names], np.uint64)
    return int(scrambled(places ^ keys[codes]).sum())


def _differing(log: Log) -> Flags:
    old, new = log.predictions, log.candidates
    assert old is not None
    assert new is not None
    same = _positions(old.names, new.names)
    return np.concatenate([same[old.codes[run]] != new.codes[run] for run in log.order.runs()])


def _digests(models: Sequence[Model]) -> list[str]:
    return [model.digest for model in models]


def _without(models: Sequence[Model], others: Sequence[Model]) -> list[Model]:
    return [model for model in models if model.digest not in _digests(others)]


def unsalted_digest(log: Log, models: Sequence[Model]) -> str:
    """What a sheet in the log's unsalted order knows its change by."""
    digests = [model.digest for model in models]
    for column in () if models else (log.predictions, log.candidates):
        assert column is not None
        used, codes = np.unique(column.codes[: log.count], return_inverse=True)
        names = tuple(column.names[at] for at in used)
        digests.append(digest_labels(Labels(codes.astype(np.int32), names)))
    return short_digest(digests, 8)


def require_predictions_named(log: Log, proposals: Mapping[int, str], ids: Sequence[str]) -> None:
    """Without the current answers, one that was right already would count as a fix.

    `ids` are those that the user named. One such as `intent_id` may otherwise hold the answers.
    """
    roles = log.columns
    if roles.prediction or not proposals:
        return
    used = [roles.label, roles.judge, roles.group, *roles.texts, *chain(*map(log.cells.find, ids))]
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


def model_changes(log: Log, change: Change, memory: Memory, workers: Workers) -> Changes:
    """Where either system has patches."""
    assert log.rows is not None
    models, columns = memory.models, (log.predictions, log.candidates or log.predictions)
    if log.predictions is None:
        _require_new_classes(models)
    answers = (column.names if column else [UNKNOWN] for column in columns)
    names = tuple(sorted({*chain(*answers, *class_names(models))}))
    stacks = change.baseline, change.models
    shared = sum(takewhile(bool, (a.digest == b.digest for a, b in zip(*stacks, strict=False))))
    prefixes = [prefix for model in models for prefix in model.prefixes]
    blur = rounding_blur(log.rows) if prefixes else 0.0
    old, new = (
        _System(
            Stack(tuple(model.decider for model in stack)).clear(),
            column,
            _positions(column.names if column else [UNKNOWN], names),
            _positions([*chain(*change.names(stack))], names),
            names,
        )
        for stack, column in zip(stacks, columns, strict=True)
    )
    scan = _BlockScan(
        old,
        new,
        (*old.stack.patches[shared:], *new.stack.patches[shared:]),
        memory.makers,
        [Witnesses(prefix.sketches, max(blur, prefix.blur)) for prefix in prefixes],
    )
    blocks, digests = map_blocks(log.rows, scan, workers)
    bits, codes, points, prints, copies, (head, *_) = zip(*blocks, strict=True)
    flags = (np.unpackbits(a, axis=1, count=b.shape[1]) for a, b in zip(bits, codes, strict=True))
    changed, seen, unsettled = np.concatenate(list(flags), axis=1).view(bool)[:, : log.count]
    current, proposed = (Labels(each, names) for each in np.concatenate(codes, axis=1))
    last = (change.models or models)[-1]
    samples = {"support": last.corrector.support, "log": head}
    doubts = {} if last.shares_encoder(log.rows) else mismatches(last.corrector, samples)
    flag = "If one encoder did make them all, give `audit` --same-encoder."
    return Changes(
        changed,
        seen,
        unsettled,
        current,
        proposed,
        (*digests, *map(digest_labels, filter(None, (log.predictions, log.candidates)))),
        np.concatenate(prints),
        np.concatenate(points),
        copy_radius(sketches(head)) / 8,  # one class is tighter than the whole log
        np.sum(copies, axis=0),
        tuple((kind, f"{warning} {flag}") for kind, warning in doubts.items()),
    )


def legacy_classes(models: Sequence[Model]) -> set[str]:
    columns = [model.origin_labels for model in models]
    columns += [model.legacy.labels for model in models if model.legacy]
    return {name for labels in columns if labels for name in labels.names}


class _System(NamedTuple):
    """A column of answers, or none, under patches. Its codes are among `names`."""

    stack: Stack
    column: Labels | None
    of_column: Integers
    of_outputs: Integers
    names: tuple[str, ...]

    def answer(self, start: int, rows: Floats) -> tuple[Integers, Integers, Flags]:
        """The codes without the patches and with them, and whether the latter are settled."""
        own = self.column.codes[start : start + len(rows)] if self.column else [0] * len(rows)
        bare = self.of_column[own].astype(np.int32)
        decision = self.stack.decide(Batch(rows, self.column and Labels(bare, self.names)))
        codes, fired = bare.copy(), decision.answers >= 0
        codes[fired] = self.of_outputs[decision.answers[fired]]
        return bare, codes, decision.settled


@dataclass(frozen=True)
class _BlockScan:
    old: _System
    new: _System
    unshared: Sequence[Patch]  # all but those with which both systems begin
    makers: Known
    witnesses: Sequence[Witnesses]

    def __call__(self, start: int, rows: Floats) -> tuple[Any, ...]:
        bare, codes, settled = zip(
            *(a.answer(start, rows) for a in (self.old, self.new)), strict=True
        )
        unsettled = ~(settled[0] & settled[1])
        if self.old.stack.patches and unsettled.any():  # a doubt that both share changes nothing
            near, apart = Batch(rows[unsettled]), (bare[0] != bare[1])[unsettled]
            fire = (replace(a, when_predicted=None).decide(near).possible for a in self.unshared)
            unsettled[unsettled] = np.any([apart, *fire], axis=0)
        if len(self.new.of_outputs):
            codes[1][unsettled & (codes[0] == codes[1])] = self.new.of_outputs[-1]
        changed = unsettled | (codes[0] != codes[1])
        prints, points = fingerprints(rows), sketches(rows)
        return (
            np.packbits([changed, self.makers.among(prints, points), unsettled], 1),
            np.array(codes, np.min_scalar_type(len(self.new.names))),
            points[changed].astype(np.float32),
            prints,
            np.concatenate([_NONE, *(each.count(points) for each in self.witnesses)]),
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
