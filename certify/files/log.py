"""A log of traffic: its embeddings, its other columns and its order."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Integers
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files.cells import Cells
from certify.files.classes import answer_column
from certify.files.columns import Columns
from certify.files.fingerprints import fingerprints
from certify.files.log_columns import ColumnRoles, log_columns
from certify.files.log_order import Order, read_order
from certify.files.opening import open_cells, open_rows
from certify.files.rows import Rows

_LONGEST_CELL = 4_000


class Entry(NamedTuple):
    """A row as a labeller meets it. Rows with the same `content` are the same message."""

    row: int
    cells: dict[str, str]
    content: str | None
    tie: str  # the same for this row of this log, however the log is saved
    label: str


@dataclass(frozen=True, eq=False)
class Log:
    cells: Cells
    columns: ColumnRoles
    order: Order
    rows: Rows | None  # the embeddings, where they were asked for
    predictions: Labels | None
    candidates: Labels | None

    @property
    def count(self) -> int:
        return self.order.count

    def first(self, count: int) -> Integers:
        """The ascending numbers of the first `count` rows in the order; groups are kept whole."""
        rows = self.order.first(count)
        return np.flatnonzero(self.order.through(self.order.places(rows)[-1])) if count else rows

    def entries(self, rows: Integers, prints: Integers | None = None) -> list[Entry]:
        """`prints` are these rows' fingerprints, if they are at hand."""
        roles = self.columns
        shown, label = [*roles.ids, *roles.shown], [roles.label] if roles.label else []
        names = list(dict.fromkeys([*shown, *roles.texts, *label]))
        taken = self.cells.take(rows, names) if names and len(rows) else {}
        if prints is None and self.rows is not None and not roles.texts:
            prints = fingerprints(self.rows.take(rows))
        places = self.order.places(rows).tolist()
        entries = []
        for at, row in enumerate(rows.tolist()):
            texts = [taken[name][at].strip() for name in roles.texts]
            content = short_digest(texts, 32) if any(texts) else None
            if prints is not None and not roles.texts:
                content = str(prints[at])
            tie = short_digest([self.count, row, places[at], content], 10)
            cells = {name: shortened(taken[name][at], _LONGEST_CELL) for name in shown}
            entries.append(Entry(row, cells, content, tie, taken[label[0]][at] if label else ""))
        return entries


def open_log(
    sources: Any,
    columns: Columns,
    *,
    width: int | None = None,
    candidate: str | None = None,
    texts: Sequence[str] = (),
    show: Sequence[str] = (),
) -> Log:
    """Open a log, with its embeddings if their `width` is given."""
    rows = None
    if width is None:
        cells = open_cells(sources, "log", columns)
    else:
        named = (columns.label, columns.prediction, columns.group, candidate, *texts, *show)
        ids = (*columns.ids, *filter(None, named))
        plain = replace(columns, label=None, prediction=None, group=None, ids=ids)
        rows = open_rows(sources, "log", width=width, columns=plain)
        cells = rows.cells or Cells("log", rows.count)
    if not cells.count:
        raise InputError("The log has no rows. Give --log a sample of your traffic.")
    roles = log_columns(cells, columns, candidate, texts, show)
    predictions, candidates = (
        answer_column(cells, name) if name else None for name in (roles.prediction, roles.candidate)
    )
    order = read_order(cells, roles.ids, roles.group)
    return Log(cells, roles, order, rows, predictions, candidates)


def short_digest(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:length]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
