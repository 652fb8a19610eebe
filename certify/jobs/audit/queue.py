"""The changed rows of a log, in the order in which they are labelled (docs/proofs/audit.md)."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers, occurs_in, repeats_earlier
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import Classes
from certify.files.columns import Columns, as_words, names_classes
from certify.files.copies import originals
from certify.files.keys import are_many
from certify.files.log import Entry, Log, Mark, open_log, require_project_groups, short_digest
from certify.files.log_order import Order, text_keys
from certify.files.opening import require_column_order
from certify.files.rows import naming_zero_rows
from certify.files.sheet import sheet_header, sheet_line
from certify.files.table import TurnedTable
from certify.gate.audit import Traffic
from certify.gate.ledger import Role
from certify.jobs.audit import changes as finding
from certify.jobs.audit.vocabulary import reconciled
from certify.models.model import Model, columns_for
from certify.record.audit import AuditDoubt, AuditGroups
from certify.training.history import Memory, log_roles

COUNTED_ROWS = 10_000  # an audit reads no further among the changed rows
Tie = tuple[int, str, str]  # a line's row, its tie to the log, and its mark
_TIME_NAME = re.compile(r"(.+_)?(time|timestamp|date|datetime|day|ts|at|created|received|sent)")
# "[voice note]", "<image>" or "***" stands for something that the log does not hold.
_PLACEHOLDER = re.compile(r"(\[[^]]*]|<[^>]*>|\{[^}]*}|\([^)]*\)|[\W_])*+")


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
    warnings: list[str]  # first that of each doubt, in order
    same_encoder: bool = False

    def of_one_encoder(self) -> "Queue":
        """Without the doubts that --same-encoder settles."""
        said = dict(zip(self.traffic.doubts, self.warnings, strict=False))
        settled = [said.pop(kind) for kind in ("scale", "encoder") if kind in said]
        traffic = self.traffic._replace(doubts=tuple(said))
        warnings = [each for each in self.warnings if each not in settled]
        return replace(self, traffic=traffic, warnings=warnings, same_encoder=True)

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
    columns = columns_for(models, columns, workers) if models else columns
    log = open_log(source, columns, width=width, candidate=candidate, texts=texts, show=show)
    require_project_groups(log, columns)
    for model in models:
        assert log.rows is not None
        require_column_order(log.rows.features, "The log", model.feature_names, "the model")
    log, mark = log.as_drawn_at_either_end(*tie) if tie else log, None
    if tie and not Mark.read(tie[2]).salt:
        mark = Mark(finding.unsalted_digest(log, models))
    log, classes = reconciled(log, models, columns.classes)
    memory = Memory(models)
    with naming_zero_rows(log.rows):
        found = (
            finding.model_changes(log, memory, workers) if models else finding.column_changes(log)
        )
    order = log.tied if mark else log.sheet_order(found.prints)
    mark = mark or Mark(finding.change_digest(found, models, order), log.count)
    roles = log_roles(log, memory, found.seen, found.changed, found.copies, found.prints)
    fresh, seen = roles.ledger.counted, roles.ledger.having(Role.REPEAT)
    changed = found.changed & fresh
    doubts = ({} if columns.independent else roles.doubts) | found.doubts
    if order is log.by_group:
        doubts |= _uneven_groups(order, found.changed)
    rows, groups = _lined_up(order.salted(mark.salt), log.by_group, fresh, changed)
    questions, repeats = _questions(log, found, rows, seen)
    finding.require_predictions_named(
        log, {a.entry.row: a.proposed for a in questions}, columns.ids
    )
    counts = [np.count_nonzero(each) for each in (fresh, changed)]
    counts += [np.count_nonzero(each[seen]) for each in (fresh, changed)]
    traffic = Traffic(*map(int, counts))._replace(
        groups=groups, repeats=() if columns.independent else repeats, doubts=tuple(doubts)
    )
    return Queue(
        log,
        models,
        columns,
        questions,
        traffic,
        classes,
        order.name,
        str(mark),
        short_digest([found.digests, [each.entry.tie for each in questions]], 64),
        roles.left_out,
        [
            *doubts.values(),
            *roles.warnings,
            *_renumbered(log),
            *(log.rows.notes if log.rows else ()),
        ],
    )


def _renumbered(log: Log) -> Iterator[str]:
    if isinstance(log.cells, TurnedTable):
        yield (
            f"{log.cells.shift:,} rows were put at the top of the log after the sheet was drawn. "
            "Rows keep the numbers that they had then."
        )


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


def _uneven_groups(by_group: Order, changed: Flags) -> dict[AuditDoubt, str]:
    """A sheet with one row of each group cannot see that the heavy groups are harmed."""
    counts = np.unique(by_group.places(np.flatnonzero(changed)), return_counts=True)[1]
    if 2 * int(counts.sum()) ** 2 >= len(counts) * int(np.square(counts).sum()):
        return {}
    return {
        "weights": "These sheets hold one row of each group, but a few groups have most of the "
        "changed rows. Draw a new sheet with `certify sample`, without --answers."
    }


def _questions(
    log: Log, found: finding.Changes, rows: Integers, seen: Flags
) -> tuple[list[ChangedRow], tuple[int, ...]]:
    """These changed rows, and the positions of those that may be copies of an earlier one."""
    ranks = np.sum([np.searchsorted(run, rows) for run in log.order.runs(found.changed)], axis=0)
    entries = log.entries(rows, None if found.prints is None else found.prints[rows])
    alike = [0] * len(rows)
    if found.points is not None and len(rows):  # a row that is encoded twice differs a little
        alike = originals(found.points[ranks].astype(np.float64), found.radius).tolist()
    messages, old = _messages(log, entries, found.prints, alike), log.predictions
    questions, first = list[ChangedRow](), dict[Hashable, int]()
    for entry, rank, (copy, message) in zip(entries, ranks, messages, strict=True):
        current = None if old is None else old.names[old.codes[entry.row]]
        proposed, unsettled = found.names[found.proposed[rank]], bool(found.unsettled[rank])
        first.setdefault((copy, current, proposed), len(questions))
        topic = message, current, proposed
        questions.append(
            ChangedRow(entry, current, proposed, unsettled, bool(seen[entry.row]), topic)
        )
    repeats = {*range(len(rows))} - {*first.values()}
    return questions, tuple(sorted(repeats.union(_changed_together(log, found.changed, rows))))


def _changed_together(log: Log, changed: Flags, rows: Integers) -> Iterator[int]:
    """The positions of rows that share, with an earlier one, a value whose rows all change.

    In a column of many values, whatever its name, that is the sign of one file, request or user.
    """
    roles, cells = log.columns, log.cells
    known = (roles.prediction, roles.candidate, roles.label, roles.group, *roles.texts)
    for name in cells.names if 0 < 2 * np.count_nonzero(changed) < log.count else ():
        if name in (*known, *log.by_row.columns) or cells.names.count(name) > 1:
            continue
        if not names_classes(name) and are_many(cells.keys(name)):
            keys = text_keys(cells, [name])[: log.count]
            again = np.flatnonzero(repeats_earlier(keys[rows]))
            elsewhere = keys[occurs_in(keys, keys[rows[again]]) & ~changed]
            yield from again[~occurs_in(keys[rows[again]], elsewhere)].tolist()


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


def _messages(
    log: Log, entries: Sequence[Entry], prints: Integers | None, alike: Sequence[int]
) -> list[tuple[Hashable, Hashable]]:
    """Two values for each entry: rows that may be copies share one, and equal rows share both.

    Ids and times cannot tell rows apart. If the user named the text columns, nothing else can.
    `prints` are the fingerprints of all the log's rows, where it has embeddings. Entries with one
    value in `alike` have nearly one embedding.
    """
    roles, found = log.columns, list[tuple[Hashable, Hashable]]((e.row, e.row) for e in entries)
    if roles.texts and "texts" not in roles.found:
        return [(each.content or each.row,) * 2 for each in entries]
    copies = [(log.tied_texts and a.content, b) for a, b in zip(entries, alike, strict=True)]
    drawn = Counter(copies)
    again = [at for at, each in enumerate(entries) if each.content and drawn[copies[at]] > 1]
    if not again:
        return found
    rows = np.array([entries[at].row for at in again])
    apart = (roles.prediction, roles.candidate, roles.label, roles.group, *roles.ids)
    names = [name for name in log.cells.names if name not in apart and not _is_time(name)]
    cells, unread = log.cells.take(rows, [*{*names, *roles.texts}]), _has_unread_columns(log)
    for nth in np.flatnonzero(~_answered_otherwise(log, rows, prints)):
        entry = entries[again[nth]]
        if any(_is_placeholder(cells[name][nth].strip()) for name in roles.texts):
            continue
        same = entry.content, None if prints is None else int(prints[entry.row])
        rest = short_digest([cells[name][nth].strip() for name in names], 32)
        found[again[nth]] = copies[again[nth]], entry.row if unread else (same, rest)
    return found


def _is_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(as_words(name)))


def _is_placeholder(text: str) -> bool:
    return bool(text and _PLACEHOLDER.fullmatch(text[:200]))


def _has_unread_columns(log: Log) -> bool:
    """Such as an image, or an embedding where the change is two columns."""
    read = {*log.cells.names, *(name for source in log.cells.read for name in source.features)}
    columns = (column for table in log.cells.parts for column in table.columns)
    return any(column.name not in read and not _is_time(column.name) for column in columns)


def _answered_otherwise(log: Log, rows: Integers, prints: Integers | None) -> Flags:
    """Whether a classifier gave these rows' content several answers, and so saw more than it."""
    keys = text_keys(log.cells, log.columns.texts) if prints is None else prints
    alike = np.flatnonzero(occurs_in(keys[: log.count], keys[rows]))
    codes = [each.codes[alike] for each in (log.predictions, log.candidates) if each is not None]
    kinds = np.unique(np.array([keys[alike], *(c.astype(np.uint64) for c in codes)]), axis=1)
    contents, counts = np.unique(kinds[0], return_counts=True)
    return np.isin(keys[rows], contents[counts > 1])
