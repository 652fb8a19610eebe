"""The changed rows of a log, in the order in which they are labelled (docs/proofs/audit.md)."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import Classes
from certify.files.columns import Columns
from certify.files.log import Entry, Log, Mark, open_log, short_digest
from certify.files.log_order import Order
from certify.files.opening import require_column_order
from certify.files.rows import naming_zero_rows
from certify.files.sheet import sheet_header, sheet_line
from certify.gate.audit import Traffic
from certify.jobs.audit import changes as finding
from certify.jobs.audit.fresh import fresh_rows
from certify.jobs.audit.topics import messages
from certify.jobs.audit.vocabulary import reconciled
from certify.models.model import Model
from certify.record.audit import AuditDoubt, AuditGroups

COUNTED_ROWS = 10_000  # an audit reads no further among the changed rows
Tie = tuple[int, str, str]  # a line's row, its tie to the log, and its mark


class ChangedRow(NamedTuple):
    """One changed row. Rows with the same `topic` share an answer."""

    entry: Entry
    current: str | None
    proposed: str
    unsettled: bool
    seen: bool
    topic: Hashable


@dataclass(frozen=True, eq=False)
class Queue:
    log: Log
    models: Sequence[Model]
    columns: Columns
    questions: list[ChangedRow]
    traffic: Traffic
    classes: Classes
    order: str  # what the shuffle hashed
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
    tie: Tie | None = None,
) -> Queue:
    """With the `tie` of a sheet's line, the queue is the one that the sheet was drawn from."""
    _require_one_change(models, columns.prediction, candidate)
    width = models[0].corrector.width if models else None
    log = open_log(source, columns, width=width, candidate=candidate, texts=texts, show=show)
    for model in models:
        assert log.rows is not None
        require_column_order(log.rows.features, "The log", model.feature_names, "the model")
    log, mark = log.as_drawn(*tie) if tie else log, None
    if tie and not Mark.read(tie[2]).salt:
        mark = Mark(finding.unsalted_digest(log, models))
    log, classes = reconciled(log, models, columns.classes)
    with naming_zero_rows(log.rows):
        found = (
            finding.model_changes(log, models, workers) if models else finding.column_changes(log)
        )
    order = log.tied if mark else log.sheet_order(found.prints)
    mark = mark or Mark(finding.change_digest(found, models, order), log.count)
    fresh = fresh_rows(log, models, found.copies, found.prints, columns.independent)
    changed, seen = found.changed & fresh.rows, _seen(log, models, found)
    doubts = fresh.doubts | found.doubts
    if order is log.by_group:
        doubts |= _uneven_groups(order, found.changed)
    rows, groups = _lined_up(order.salted(mark.salt), log.by_group, fresh.rows, changed)
    questions = _questions(log, found, rows, seen)
    finding.require_predictions_named(log, [(each.entry, each.proposed) for each in questions])
    counts = [np.count_nonzero(each) for each in (fresh.rows, changed)]
    counts += [np.count_nonzero(each[seen]) for each in (fresh.rows, changed)]
    traffic = Traffic(*map(int, counts))._replace(groups=groups, doubts=tuple(doubts))
    queue = Queue(
        log,
        models,
        columns,
        questions,
        traffic,
        classes,
        order.name,
        str(mark),
        short_digest([found.digests, [each.entry.tie for each in questions]], 64),
        fresh.left_out,
        [*doubts.values(), *fresh.warnings],
    )
    repeats = (at for at, each in enumerate(questions) if queue.asked.get(each.topic, at) < at)
    if columns.independent:
        return queue
    return replace(queue, traffic=traffic._replace(repeats=tuple(repeats)))


def _lined_up(
    order: Order, by_group: Order | None, fresh: Flags, changed: Flags
) -> tuple[Integers, AuditGroups | None]:
    """One queue for two random orders: that of the changed rows, and that of their groups."""
    if by_group is None or by_group.hashed is None:
        return order.first(COUNTED_ROWS, changed), None
    names, sizes = np.unique(by_group.hashed[fresh], return_counts=True)
    if sizes.max() == 1:
        return order.first(COUNTED_ROWS, changed), None
    rows = order.first(int(changed.sum()), changed)
    keys = (order.places(rows) >> np.uint64(11)) / 2**53
    touched, firsts, counts = np.unique(by_group.places(rows), True, return_counts=True)
    # The least of c uniform keys, made uniform again. Its row stands for the group.
    group_keys = -np.expm1(counts * np.log1p(-keys[firsts]))
    if order.salt:  # an unsalted sheet stays in its own order
        keys[firsts] = np.minimum(keys[firsts], group_keys * len(touched) / max(1, len(rows)))
    queue = np.argsort(keys, kind="stable")
    positions = np.argsort(queue)
    own = sizes[np.searchsorted(names, touched)]
    shares = (Fraction(int(counts[own == size].sum()), int(size)) for size in np.unique(own))
    groups = AuditGroups(
        count=len(names),
        touched=len(touched),
        weight=math.ceil(sum(shares)),
        by_row=within(positions, COUNTED_ROWS),
        by_group=within(positions[firsts[np.argsort(group_keys, kind="stable")]], COUNTED_ROWS),
    )
    return rows[queue[:COUNTED_ROWS]], groups


def within(positions: Sequence[int] | Integers, end: int) -> tuple[int, ...]:
    """The longest start of an order that lies before `end` in the queue."""
    start = np.asarray(positions[:end], np.int64)
    return tuple(start[np.logical_and.accumulate(start < end)].tolist())


def _seen(log: Log, models: Sequence[Model], found: finding.Changes) -> Flags:
    """A model that does not know its examples' groups knows their rows, which give them away."""
    if log.by_group is None or all(model.support_groups is not None for model in models):
        return found.seen
    examples = np.flatnonzero(found.seen & found.changed)
    return found.seen | log.by_group.at(log.by_group.places(examples))


def _uneven_groups(by_group: Order, changed: Flags) -> dict[AuditDoubt, str]:
    """A sheet with one row of each group cannot see that the heavy groups are harmed."""
    counts = np.unique(by_group.places(np.flatnonzero(changed)), return_counts=True)[1]
    if 2 * int(counts.sum()) ** 2 >= len(counts) * int(np.square(counts).sum()):
        return {}
    return {
        "weights": "These sheets hold one row of each group, but a few groups have most of the "
        "changed rows. Draw a new sheet with `certify sample`, without --answers."
    }


def _questions(log: Log, found: finding.Changes, rows: Integers, seen: Flags) -> list[ChangedRow]:
    ranks = np.sum([np.searchsorted(run, rows) for run in log.order.runs(found.changed)], axis=0)
    entries, old = (
        log.entries(rows, None if found.prints is None else found.prints[rows]),
        log.predictions,
    )
    questions = []
    for entry, rank, message in zip(
        entries, ranks, messages(log, entries, found.prints), strict=True
    ):
        current = None if old is None else old.names[old.codes[entry.row]]
        proposed, unsettled = found.names[found.proposed[rank]], bool(found.unsettled[rank])
        topic = message, current, proposed
        questions.append(
            ChangedRow(entry, current, proposed, unsettled, bool(seen[entry.row]), topic)
        )
    return questions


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
