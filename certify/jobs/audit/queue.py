"""The changed rows of a log, in the order in which they are labelled (docs/proofs/audit.md)."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers, Labels, occurs_in, repeats_earlier, scrambled
from certify.base.workers import Workers
from certify.files.classes import Classes, answer_column, class_counts, plain_form
from certify.files.columns import Columns, as_words, names_category, names_classes
from certify.files.copies import originals
from certify.files.keys import are_many
from certify.files.log import (
    JUDGED,
    Entry,
    Log,
    Mark,
    open_log,
    require_project_groups,
    short_digest,
    shortened,
)
from certify.files.log_order import Order, text_keys
from certify.files.opening import require_column_order
from certify.files.rows import naming_zero_rows
from certify.files.sheet import UNNAMED, sheet_header, sheet_line
from certify.files.table import TurnedTable
from certify.gate.audit import Part, Traffic
from certify.gate.ledger import Role
from certify.jobs.audit import changes as finding
from certify.jobs.audit.changes import Change
from certify.jobs.audit.lineup import Lineup, guessed_outcomes
from certify.jobs.audit.vocabulary import known_classes, reconciled
from certify.models.model import columns_for
from certify.record.audit import AuditDoubt, WrongRow
from certify.training.history import Memory, log_roles

Tie = tuple[int, str, str]  # a line's row, its tie to the log, and its mark
_CELL_SHOWN = 300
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
    change: Change
    columns: Columns
    workers: Workers
    found: finding.Changes
    unused: Flags  # the rows that played no part in the change
    truth: Labels | None
    questions: list[ChangedRow]
    traffic: Traffic
    parts: list[tuple[Part, list[int]]]  # each class, and the positions of its questions
    classes: Classes
    order: Order  # what the salt shuffles
    mark: Mark
    digest: str
    left_out: dict[str, int]
    warnings: list[str]  # first that of each doubt, in order
    same_encoder: bool = False

    @property
    def each_class(self) -> bool:
        return any(part.required for part, _ in self.parts)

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
        return sheet_line(question.entry, question.current, question.proposed, str(self.mark))


def open_queue(
    change: Change,
    source: Any,
    columns: Columns,
    workers: Workers,
    judge: str | None = None,
    each_class: bool = False,
    show: Sequence[str] = (),
    tie: Tie | None = None,
) -> Queue:
    """With the `tie` of a sheet's line, the queue is the one that the sheet was drawn from."""
    patches = change.patches
    change.require_whole(columns.classes)
    width = patches[0].corrector.width if patches else None
    columns = columns_for(patches, columns, workers) if patches else columns
    log = open_log(source, columns, width=width, candidate=change.candidate, judge=judge, show=show)
    change.require_predictions(log)
    require_project_groups(log, columns)
    for model in patches:
        assert log.rows is not None
        require_column_order(log.rows.features, "The log", model.feature_names, "the model")
    log, mark = log.as_drawn_at_either_end(*tie) if tie else log, None
    is_plain = not (judge or change.baseline or (patches and change.candidate))
    if tie and is_plain and not Mark.read(tie[2]).salt:
        mark = Mark(finding.unsalted_digest(log, patches))
    log, truth = reconciled(log, patches, columns.classes)
    memory = Memory(patches)
    with naming_zero_rows(log.rows):
        found = (
            finding.model_changes(log, change, memory, workers)
            if patches
            else finding.column_changes(log)
        )
    classes = _classes(log, change, found, truth, columns.classes)
    said = answer_column(log.cells, log.columns.judge, verbatim=True) if log.columns.judge else None
    order = log.tied if mark else log.sheet_order(found.prints)
    mark = mark or Mark(change.digest(log, order), log.count, _judged_kind(said, log.count))
    roles = log_roles(log, memory, found.seen, found.changed, found.copies, found.prints)
    fresh, seen = roles.ledger.counted, roles.ledger.having(Role.REPEAT)
    doubts = ({} if columns.independent else roles.doubts) | dict(found.doubts)
    if order is log.by_group:
        doubts |= _uneven_groups(order, found.changed)
    lineup = Lineup(order.salted(mark.salt), log.by_group, fresh, found.changed & fresh)
    questions, repeats = _questions(log, found, lineup.queued, seen)
    proposals = {each.entry.row: each.proposed for each in questions}
    finding.require_predictions_named(log, proposals, columns.ids)
    guesses = guessed_outcomes(said, found, lineup.rows, classes) if said else None
    whole = Traffic(int(fresh.sum()), 0, int(fresh[seen].sum()), doubts=tuple(doubts))
    whole = whole._replace(repeats=() if columns.independent else repeats)
    parts = []
    for name, chosen, required in _by_class(change, found, lineup.rows):
        traffic, positions = lineup.part(whole._replace(doubts=()), chosen, seen, guesses)
        parts.append((Part(name, required and each_class, traffic), positions))
    notes = [*roles.warnings, *_renumbered(log), *(log.rows.notes if log.rows else ())]
    return Queue(
        log,
        change,
        columns,
        workers,
        found,
        fresh & ~seen,
        truth,
        questions,
        lineup.part(whole, np.arange(len(lineup.rows)), seen, guesses)[0],
        parts,
        classes,
        order,
        mark,
        short_digest([found.digests, [each.entry.tie for each in questions]], 64),
        roles.left_out,
        [*doubts.values(), *notes],
    )


def shown_row(
    entry: Entry, current: str | None, proposed: str, label: str | None, copies: int = 1
) -> WrongRow:
    cells = {name: shortened(text, _CELL_SHOWN) for name, text in entry.cells.items()}
    return WrongRow(
        row=entry.row, cells=cells, current=current, proposed=proposed, label=label, copies=copies
    )


def added_classes(change: Change, found: finding.Changes) -> set[str]:
    """Those of the new patches, and any other that the current system never answers."""
    unheard = class_counts(found.proposed).keys() - class_counts(found.current).keys()
    return {*chain(*change.names(change.added)), *unheard} - {finding.UNKNOWN}


def _by_class(
    change: Change, found: finding.Changes, rows: Integers
) -> Iterator[tuple[str, Integers, bool]]:
    """Each proposed class, its places among `rows`, and whether --each-class is about it."""
    added, codes = added_classes(change, found), found.proposed.codes[rows]
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(1, len(found.proposed.names)))
    for name, chosen in zip(found.proposed.names, np.split(order, starts), strict=True):
        if len(chosen) or name in added:
            yield name, chosen, name in added or not added


def _classes(
    log: Log, change: Change, found: finding.Changes, truth: Labels | None, declared: Sequence[str]
) -> Classes:
    answers = (log.predictions, None) if change.only_adds else (found.current, found.proposed)
    classes = known_classes([*answers, truth], change.patches, declared)
    for name in {*chain(*change.names(change.baseline))} - {*declared}:
        if name.startswith(UNNAMED):  # it may be any class
            classes.doubted |= {(name, other) for other in found.proposed.names}
    return classes


def _judged_kind(judge: Labels | None, count: int) -> str:
    """A sheet holds the judge to its answers, which must not be mended once labels are known."""
    if judge is None:
        return ""
    forms = list(map(plain_form, judge.names))
    places = scrambled(np.arange(count, dtype=np.uint64))
    return JUDGED + short_digest(finding.digest_cells(places, judge.codes[:count], forms), 8)


def _renumbered(log: Log) -> Iterator[str]:
    if isinstance(log.cells, TurnedTable):
        yield (
            f"{log.cells.shift:,} rows were put at the top of the log after the sheet was drawn. "
            "Rows keep the numbers that they had then."
        )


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
    entries = log.entries(rows, None if found.prints is None else found.prints[rows])
    alike = [0] * len(rows)
    if found.points is not None and len(rows):  # a row that is encoded twice differs a little
        ranks = np.searchsorted(np.flatnonzero(found.changed), rows)
        alike = originals(found.points[ranks].astype(np.float64), found.radius).tolist()
    messages = _messages(log, entries, found.prints, alike)
    questions, first = list[ChangedRow](), dict[Hashable, int]()
    for entry, (copy, message) in zip(entries, messages, strict=True):
        current, proposed = found.current.at(entry.row) or None, found.proposed.at(entry.row)
        unsettled = bool(found.unsettled[entry.row])
        first.setdefault((copy, current, proposed), len(questions))
        topic = message, current, proposed
        questions.append(
            ChangedRow(entry, current, proposed, unsettled, bool(seen[entry.row]), topic)
        )
    repeats = {*range(len(rows))} - {*first.values()}
    return questions, tuple(sorted(repeats.union(_changed_together(log, found, rows))))


def _changed_together(log: Log, found: finding.Changes, rows: Integers) -> Iterator[int]:
    """The positions of rows that share, with an earlier one, a value whose rows all change.

    In a column of many values, whatever its name, that is the sign of one file, request or user,
    unless the value is the row's new class, as in a table that `apply` wrote.
    """
    roles, cells, changed = log.columns, log.cells, found.changed
    known = (roles.prediction, roles.candidate, roles.judge, roles.label, roles.group, *roles.texts)
    for name in cells.names if 0 < 2 * np.count_nonzero(changed) < log.count else ():
        if name in (*known, *log.by_row.columns) or cells.names.count(name) > 1:
            continue
        if not names_classes(name) and are_many(cells.keys(name)):
            keys = text_keys(cells, [name])[: log.count]
            if names_category(name) and 10 * len(np.unique(keys)) < log.count:
                continue  # a change may be meant for one language, or a band of rounded scores
            again = np.flatnonzero(repeats_earlier(keys[rows]))
            elsewhere = keys[occurs_in(keys, keys[rows[again]]) & ~changed]
            again = again[~occurs_in(keys[rows[again]], elsewhere)]
            for at, text in zip(again.tolist(), cells.take(rows[again], [name])[name], strict=True):
                if plain_form(text) != plain_form(found.proposed.at(rows[at])):
                    yield at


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
    apart = (roles.prediction, roles.candidate, roles.judge, roles.label, roles.group, *roles.ids)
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
