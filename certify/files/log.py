"""A log of traffic: its embeddings, the roles of its other columns, and its ties to sheets."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers, Labels, select_labels
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import answer_column
from certify.files.columns import (
    HEAD_ROWS,
    TEXT_NAME,
    Columns,
    as_words,
    group_column,
    looks_like_id,
    may_be_unit,
    names_unit,
    prediction_column,
)
from certify.files.copies import fingerprints
from certify.files.keys import MISSING, are_many, repeated_share
from certify.files.log_order import Order, content_order, group_order, row_order, text_keys
from certify.files.opening import open_cells, open_rows
from certify.files.rows import Rows, map_blocks
from certify.files.table import JoinedTable, Table, TurnedRows, TurnedTable

TEACH = "teach"  # in place of a digest, on a sheet of rows that were picked to teach
RECALL, JUDGED = "r", "j"  # kinds of sheet
_MARK = re.compile(rf"({TEACH}|[0-9a-f]+)n(\d+)({RECALL}|{JUDGED}[0-9a-f]+)?")
_LONGEST_CELL = 4_000
_MOST_TEXT_SETS, _MOST_APPENDED = 32, 50_000  # tried for a tie that does not state them
_PHRASE = re.compile(r"(?!\d{4}-\d\d-\d\d).*[^\W\d]{2}.*\s.*[^\W\d]", re.DOTALL)


class ColumnRoles(NamedTuple):
    prediction: str | None
    candidate: str | None
    judge: str | None
    label: str | None
    group: str | None
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    shown: tuple[str, ...]  # beside the ids
    found: tuple[str, ...]  # which of "prediction", "group" and "texts" nobody named


class Entry(NamedTuple):
    """A row as a labeller meets it. `content` is a digest of its text, or else its embedding."""

    row: int
    cells: dict[str, str]
    content: str | None
    tie: str  # the same for this row of this log, however the log is saved
    label: str


class Mark(NamedTuple):
    """The end of a tie: a digest of the change, and how many rows the log had.

    A mark with no `rows` is that of a sheet in the log's unsalted order. Its `kind` is RECALL,
    or JUDGED with a digest of the judge's answers. Each kind has an order of its own, so that a
    judge that was mended on one sheet's labels does not meet the same rows again.

    >>> str(Mark.read("0a1b2c3dn600")), Mark.read("0a1b2c3d").salt
    ('0a1b2c3dn600', '')
    """

    digest: str
    rows: int | None = None
    kind: str = ""

    @classmethod
    def read(cls, text: str) -> "Mark":
        found = _MARK.fullmatch(text)
        return cls(found[1][:8], int(found[2]), found[3] or "") if found else cls(text)

    @property
    def salt(self) -> str:
        own = self.kind[1:9] or self.kind.encode().hex()
        return "" if self.rows is None else self.digest + own

    def __str__(self) -> str:
        return self.digest if self.rows is None else f"{self.digest}n{self.rows}{self.kind}"


@dataclass(frozen=True, eq=False)
class Log:
    """Its orders cover its first `count` rows, which are all but those added after a sheet."""

    cells: JoinedTable
    columns: ColumnRoles
    rows: Rows | None  # the embeddings, where they were asked for
    predictions: Labels | None
    candidates: Labels | None
    by_row: Order  # by id, or else by number
    by_group: Order | None
    tied: Order  # whose places go into the ties
    tied_texts: tuple[str, ...]  # and whose texts

    @property
    def count(self) -> int:
        return self.by_row.count

    @property
    def order(self) -> Order:
        """The unsalted order, which keeps groups whole."""
        return self.by_group or self.by_row

    def sheet_order(self, prints: Integers | None = None) -> Order:
        """What a change's salt shuffles. Where it can, a row keeps its place as the log grows.

        `prints` are the fingerprints of all the rows, if they are at hand.
        """
        if self.by_row.name == "id" or not (self.tied_texts or self.rows):
            return self.by_row
        return self.by_content(self.tied_texts, prints)

    def by_content(self, texts: Sequence[str], prints: Integers | None = None) -> Order:
        """By these columns, or without any by the embedding."""
        if texts:
            prints = text_keys(self.cells, texts)
        elif prints is None:
            assert self.rows is not None
            prints = np.concatenate(map_blocks(self.rows, _prints, Workers())[0])
        return content_order(prints[: self.count], texts)

    def entries(self, rows: Integers, prints: Integers | None = None) -> list[Entry]:
        """`prints` are these rows' fingerprints, if they are at hand."""
        roles = self.columns
        shown, label = [*roles.ids, *roles.shown], [roles.label] if roles.label else []
        names = list(dict.fromkeys([*shown, *self.tied_texts, *label]))
        taken = self.cells.take(rows, names) if names and len(rows) else {}
        if prints is None and self.rows is not None and not self.tied_texts:
            prints = fingerprints(self.rows.take(rows))
        places = self.tied.places(rows).tolist()
        entries = []
        for at, row in enumerate(rows.tolist()):
            texts = [taken[name][at].strip() for name in self.tied_texts]
            content = short_digest(texts, 32) if any(texts) else None
            if prints is not None and not self.tied_texts:
                content = str(prints[at])
            tie = _tie(self.count, row, places[at], content)
            cells = {name: shortened(taken[name][at], _LONGEST_CELL) for name in shown}
            entries.append(Entry(row, cells, content, tie, taken[label[0]][at] if label else ""))
        return entries

    def as_drawn(self, row: int, tie: str, change: str) -> "Log":
        """The log as it was when a sheet's line was drawn, or as it is if it never matched.

        Rows may have been appended since, and columns of prose added.
        """
        stated = Mark.read(change).rows
        if not row < (stated or self.count) <= self.count:
            return self
        tried = []
        for log in self._cut(stated or self.count)._ways_to_tie():
            (entry,) = log.entries(rows := np.array([row]))
            if entry.tie == tie:
                return log
            tried.append((log, int(log.tied.places(rows)[0]), entry.content))
        for log, place, content in [] if stated else tried[:4]:
            for count in range(self.count - 1, max(row, self.count - _MOST_APPENDED), -1):
                if _tie(count, row, place, content) == tie:
                    return log._cut(count)
        return self

    def as_drawn_at_either_end(self, row: int, tie: str, change: str) -> "Log":
        """The same, where the rows may have been put on top. Then they are moved to the end.

        Rows keep the numbers that they have on the sheet, so there must be more to know them by.
        """
        log, added = self.as_drawn(row, tie, change), self.count - (Mark.read(change).rows or 0)
        if log is not self or not (
            0 < added < self.count and (*self.columns.ids, *self.columns.shown)
        ):
            return log
        cells, rows = TurnedTable(self.cells, added), self.rows
        if rows is not None:
            rows = replace(rows, shards=(TurnedRows(rows.shards, added),), cells=cells)
        places = np.roll(np.arange(self.count), -added)
        old, new = (select_labels(each, places) for each in (self.predictions, self.candidates))
        turned = replace(self, cells=cells, rows=rows, predictions=old, candidates=new)
        return self if (log := turned.as_drawn(row, tie, change)) is turned else log

    def _ways_to_tie(self) -> Iterator["Log"]:
        texts = self.columns.texts
        sets = (each for size in range(len(texts), -1, -1) for each in combinations(texts, size))
        for some in islice(sets, _MOST_TEXT_SETS):
            for order in filter(None, (self.by_row, self.by_group)):
                yield replace(self, tied=order, tied_texts=some)

    def _cut(self, count: int) -> "Log":
        if count == self.count:
            return self
        by_row, by_group = _orders(self.cells, self.columns, count)
        tied = by_group if by_group and self.tied is self.by_group else by_row
        return replace(self, by_row=by_row, by_group=by_group, tied=tied)


def open_log(
    sources: Any,
    columns: Columns,
    *,
    width: int | None = None,
    candidate: str | None = None,
    judge: str | None = None,
    show: Sequence[str] = (),
) -> Log:
    """Open a log, with its embeddings if their `width` is given."""
    rows, show = None, [show] if isinstance(show, str) else show
    if width is None:
        cells = open_cells(sources, "log", columns)
    else:
        named = (columns.label, columns.prediction, columns.group, candidate, judge)
        embeds = columns.encoder or (columns.embedding and columns.embedding.encoder)
        ids = (*columns.ids, *filter(None, named), *(() if embeds else show))
        plain = replace(columns, label=None, prediction=None, group=None, ids=ids)
        rows = open_rows(sources, "log", width=width, columns=plain)
        cells = rows.cells or JoinedTable("log", rows.count)
    if not cells.count:
        raise InputError("The log has no rows. Give --log a sample of your traffic.")
    roles = _roles(cells, columns, candidate, judge, rows.shards[0].messages if rows else (), show)
    old, new = (
        None if name is None else answer_column(cells, name)
        for name in (roles.prediction, roles.candidate)
    )
    by_row, by_group = _orders(cells, roles, cells.count)
    return Log(cells, roles, rows, old, new, by_row, by_group, by_row, roles.texts)


def require_project_groups(log: Log, columns: Columns) -> None:
    """Other files may lack the project's column of groups, but not a log that is to vouch."""
    if columns.group is not None and log.columns.group is None:
        raise InputError(
            f"The log has no column {columns.group!r}, by which [tool.certify] says that rows come "
            "in groups. Give its name here as --group-column; or, if each row is a draw of its "
            "own, give --independent-rows."
        )


def short_digest(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:length]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _orders(cells: Table, roles: ColumnRoles, count: int) -> tuple[Order, Order | None]:
    named = "group" not in roles.found
    by_group = group_order(cells, roles.group, count, named=named) if roles.group else None
    return row_order(cells, roles.ids, count), by_group


def _tie(count: int, row: int, place: int, content: str | None) -> str:
    return short_digest([count, row, place, content], 10)


def _prints(start: int, rows: Floats) -> Integers:
    return fingerprints(rows)


def _roles(
    cells: Table,
    columns: Columns,
    candidate: str | None,
    judge: str | None,
    embedded: Sequence[str],
    show: Sequence[str],
) -> ColumnRoles:
    """The names as the log spells them. Those that were not named are recognised."""
    columns = columns.held_by(cells.columns)
    texts = [name for name in columns.texts if name not in columns.optional or cells.find(name)]
    roles = {
        "prediction": _one(cells, columns.prediction, "--prediction-column"),
        "candidate": _one(cells, candidate, "--candidate-column"),
        "judge": _one(cells, judge, "--judge-column"),
        "label": _one(cells, columns.label, "--label-column"),
        "group": _one(cells, columns.group, "--group-column"),
    }
    named = [name for name in roles.values() if name]
    if len(set(named)) < len(named):
        twice = max(named, key=named.count)
        raise InputError(f"Column {twice!r} of the log is given two roles. Give each its own.")
    free = [name for name in cells.names if name and name not in named]
    flagged = {name for pattern in columns.ids for name in cells.find(pattern)}
    said, unasked = _all(cells, texts, "--text-column"), {}
    if roles["prediction"] is None:
        scores = [
            each.name
            for each in cells.columns
            if each.kind == "number" and not each.is_whole and (each.head <= 1).all()
        ]
        others = (*said, *flagged, *scores)
        unasked["prediction"] = prediction_column(name for name in free if name not in others)
        free = [name for name in free if name != unasked["prediction"]]
    worded = [name for name in cells.text_columns if name in free]
    prose = [] if said else [*_prose(cells, worded), *embedded]
    found = said or [name for name in free if name in prose]
    ids = [name for name in free if looks_like_id(name) and name not in found]
    ids += [name for name in free if name in flagged and name not in (*ids, *found)]
    if roles["group"] is None and not columns.independent:
        unasked["group"] = _group(cells, [name for name in free if name not in found])
    unasked = {role: name for role, name in unasked.items() if name}
    shown = _all(cells, show, "--show") or list(dict.fromkeys([*worded, *found]))
    if (judge := roles["judge"]) in (*shown, *said):
        raise InputError(
            f"A labeller who sees the judge's answer is apt to copy it. Leave {judge!r} out of "
            "--show and --text-column."
        )
    if judge and not show:  # nor may they see its reasons
        own = (f"{as_words(judge)}_", "judge")
        shown = [name for name in shown if not as_words(name).startswith(own)]
    return ColumnRoles(
        **roles | unasked,
        ids=tuple(ids),
        texts=tuple(found),
        shown=tuple(name for name in shown if name not in ids),
        found=(*unasked, *["texts"] * bool(found and not said)),
    )


def _group(cells: Table, names: Sequence[str]) -> str | None:
    """A column such as `user_id`; or else the id that repeats most, where `email` counts twice."""
    shares = {}
    if (obvious := group_column(names)) and any((k != MISSING).any() for k in cells.keys(obvious)):
        shares[obvious] = repeated_share(cells.keys(obvious), cells.count)
        if shares[obvious]:
            return obvious
    for column in cells.columns:
        name = column.name
        if name in names and name not in shares and cells.names.count(name) == 1:
            is_unit = as_words(name) in ("id", "uuid")
            is_unit = is_unit or (may_be_unit(column) and are_many(cells.keys(name)))
            if is_unit and (share := repeated_share(cells.keys(name), cells.count)):
                shares[name] = share
    return max(shares, key=lambda name: shares[name] * (1 + names_unit(name)), default=None)


def _one(cells: Table, name: str | None, flag: str) -> str | None:
    found = _all(cells, [] if name is None else [name], flag)
    if len(found) > 1:
        raise InputError(f"The log has {len(found)} columns named {name!r}. Give {flag} one.")
    return found[0] if found else None


def _all(cells: Table, patterns: Sequence[str], flag: str) -> list[str]:
    for pattern in patterns:
        if not cells.find(pattern):
            names = ", ".join(repr(name[:40]) for name in cells.names[:12])
            has = f"Its columns include {names}" if names else "Give it as a table, with columns"
            raise InputError(f"The log has no column {pattern!r} for {flag}. {has}.")
    return list(dict.fromkeys(name for pattern in patterns for name in cells.find(pattern)))


def _prose(cells: Table, names: Sequence[str]) -> list[str]:
    """The columns that hold what was said, and not a category, an id or a date."""
    names = [name for name in names if not looks_like_id(name)]
    head = next(cells.texts(names), None) if names else None
    if head is None:
        return []
    found = []
    for name, column in zip(names, head.slice(0, HEAD_ROWS).columns, strict=True):
        phrases = {text for text in column.to_pylist() if _PHRASE.match(text[:200])}
        if TEXT_NAME.fullmatch(name.casefold()) or 2 * len(phrases) > len(column):
            found.append(name)
    return found
