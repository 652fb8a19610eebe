"""The changed rows of a log, in the order in which they are labelled."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import Classes
from certify.files.columns import Columns
from certify.files.log import Entry, Log, open_log, short_digest
from certify.files.opening import require_column_order
from certify.files.rows import naming_zero_rows
from certify.files.sheet import sheet_header, sheet_line
from certify.gate.audit import Traffic
from certify.jobs.audit.changes import column_changes, model_changes
from certify.jobs.audit.fresh import fresh_rows
from certify.jobs.audit.vocabulary import reconciled
from certify.models.model import Model
from certify.training.history import had_groups

COUNTED_ROWS = 10_000  # an audit reads no further among the changed rows


class ChangedRow(NamedTuple):
    """One changed row. Rows with the same `topic` share an answer."""

    entry: Entry
    current: str | None
    proposed: str
    unsettled: bool
    seen: bool

    @property
    def topic(self) -> Hashable:
        content = self.entry.content
        return self.entry.row if content is None else (content, self.current, self.proposed)


@dataclass(frozen=True, eq=False)
class Queue:
    log: Log
    models: Sequence[Model]
    questions: list[ChangedRow]
    traffic: Traffic
    classes: Classes
    mark: str
    digest: str
    left_out: dict[str, int]
    warnings: list[str]

    @cached_property
    def asked(self) -> dict[Hashable, int]:
        """Where each topic first comes up, in order. Unsettled rows are never asked."""
        first: dict[Hashable, int] = {}
        for position, question in enumerate(self.questions):
            if not question.unsettled:
                first.setdefault(question.topic, position)
        return first

    @property
    def header(self) -> tuple[str, ...]:
        return sheet_header([*self.log.columns.ids, *self.log.columns.shown])

    def line(self, question: ChangedRow) -> dict[str, Any]:
        return sheet_line(question.entry, question.current, question.proposed, self.mark)


def open_queue(
    models: Sequence[Model],
    source: Any,
    columns: Columns,
    workers: Workers,
    *,
    candidate: str | None,
    texts: Sequence[str],
    show: Sequence[str],
) -> Queue:
    _require_one_change(models, columns.prediction, candidate)
    width = models[0].corrector.width if models else None
    log = open_log(source, columns, width=width, candidate=candidate, texts=texts, show=show)
    log, classes = reconciled(log, models, columns.classes)
    for model in models:
        assert log.rows is not None
        require_column_order(log.rows.features, "The log", model.feature_names, "the model")
    with naming_zero_rows(log.rows):
        changes = model_changes(log, models, workers) if models else column_changes(log)
    fresh = fresh_rows(log, models, changes.copies)
    changed, seen = changes.changed & fresh.rows, changes.seen
    known = (model.support_groups is not None and had_groups(model, "legacy") for model in models)
    if log.columns.group is not None and not all(known):
        # Such a model knows only its rows, so any group that holds one may have made it.
        seen = log.order.at(log.order.places(np.flatnonzero(seen)))
    counts = [np.count_nonzero(each) for each in (fresh.rows, changed)]
    counts += [np.count_nonzero(each[seen]) for each in (fresh.rows, changed)]
    traffic = Traffic(*map(int, counts))
    rows, old = log.order.first(COUNTED_ROWS, changed), log.predictions
    ranks = np.sum([np.searchsorted(run, rows) for run in log.order.runs(changes.changed)], axis=0)
    prints = None if changes.prints is None else changes.prints[ranks]
    questions = [
        ChangedRow(
            entry,
            None if old is None else old.names[old.codes[entry.row]],
            changes.names[changes.proposed[rank]],
            bool(changes.unsettled[rank]),
            bool(seen[entry.row]),
        )
        for entry, rank in zip(log.entries(rows, prints), ranks, strict=True)
    ]
    digest = short_digest([changes.digests, [each.entry.tie for each in questions]], 64)
    return Queue(
        log,
        models,
        questions,
        traffic,
        classes,
        changes.mark,
        digest,
        fresh.left_out,
        [*fresh.warnings, *changes.warnings],
    )


def _require_one_change(models: Sequence[Model], old: str | None, new: str | None) -> None:
    if models and new is not None:
        raise InputError(
            "MODEL and --candidate-column are two changes. Give one: a model, or the log's column "
            "of the new predictions."
        )
    if not models and (old is None or new is None):
        raise InputError(
            "There is no change to look at. Give MODEL, or the log's two columns of predictions "
            "as --prediction-column OLD --candidate-column NEW."
        )
    for model in models:
        if model.theta is None:
            raise InputError(
                f"{model.name or 'The model'} has no `theta`, so it changes nothing yet. "
                "Calibrate one with `certify fit`."
            )
