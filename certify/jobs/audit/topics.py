"""Which changed rows are the same message, and so share an answer."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from certify.base.arrays import Integers
from certify.base.matching import occurs_in
from certify.files.log import Entry, Log, short_digest
from certify.files.log_order import text_keys
from certify.files.obvious import as_words

_TIME_NAME = re.compile(r"(.+_)?(time|timestamp|date|datetime|day|ts|at|created|received|sent)")
# "[voice note]", "<image>" or "***" stands for something that the log does not hold.
_PLACEHOLDER = re.compile(r"(\[[^]]*]|<[^>]*>|\{[^}]*}|\([^)]*\)|[\W_])*+")


def messages(log: Log, entries: Sequence[Entry], prints: Integers | None) -> list[Hashable]:
    """A value for each entry, which is equal only where nothing could tell the rows apart.

    Ids and times cannot. If the user named the text columns, nothing but those can.
    `prints` are the fingerprints of all the log's rows, where it has embeddings.
    """
    roles, found = log.columns, list[Hashable](entry.row for entry in entries)
    named = bool(roles.texts) and "texts" not in roles.found
    drawn = Counter(entry.content for entry in entries)
    again = [at for at, each in enumerate(entries) if each.content and drawn[each.content] > 1]
    if not again or (not named and _has_unread_columns(log)):
        return found
    rows = np.array([entries[at].row for at in again])
    apart = (roles.prediction, roles.candidate, roles.label, roles.group, *roles.ids)
    others = [name for name in log.cells.names if name not in apart and not _is_time(name)]
    names = list(dict.fromkeys([*roles.texts, *([] if named else others)]))
    cells = log.cells.take(rows, names)
    ambiguous = np.zeros(len(rows), bool) if named else _answered_otherwise(log, rows, prints)
    for nth, at in enumerate(again):
        values = [cells[name][nth].strip() for name in names]
        if named:
            found[at] = short_digest(values, 32)
        elif not ambiguous[nth] and not any(map(_is_placeholder, values[: len(roles.texts)])):
            found[at] = short_digest(
                [values, None if prints is None else int(prints[rows[nth]])], 32
            )
    return found


def _is_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(as_words(name)))


def _is_placeholder(text: str) -> bool:
    return bool(text and _PLACEHOLDER.fullmatch(text[:200]))


def _has_unread_columns(log: Log) -> bool:
    """Such as an image, or an embedding where the change is two columns."""
    read = {*log.cells.names, *(name for source in log.cells.read for name in source.features)}
    columns = (column for table in log.cells.tables for column in table.columns)
    return any(column.name not in read and not _is_time(column.name) for column in columns)


def _answered_otherwise(log: Log, rows: Integers, prints: Integers | None) -> Integers:
    """Whether a classifier gave these rows' content several answers, and so saw more than it."""
    keys = text_keys(log.cells, log.columns.texts) if prints is None else prints
    alike = np.flatnonzero(occurs_in(keys[: log.count], keys[rows]))
    codes = [each.codes[alike] for each in (log.predictions, log.candidates) if each is not None]
    kinds = np.unique(np.array([keys[alike], *(c.astype(np.uint64) for c in codes)]), axis=1)
    contents, counts = np.unique(kinds[0], return_counts=True)
    return np.isin(keys[rows], contents[counts > 1])
