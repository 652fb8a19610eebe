"""Which columns of a log are its ids and its text, and which a sheet shows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from certify.base.errors import InputError
from certify.files.cells import Cells
from certify.files.columns import HEAD_ROWS, Columns, looks_like_id

_TEXT_NAME = re.compile(
    r"(.*[ _.-])?(text|message|query|utterance|prompt|question|sentence|content|body)s?"
)
_PHRASE = re.compile(r"(?!\d{4}-\d\d-\d\d).*[^\W\d]{2}.*\s.*[^\W\d]", re.DOTALL)


class ColumnRoles(NamedTuple):
    prediction: str | None
    candidate: str | None
    label: str | None
    group: str | None
    ids: tuple[str, ...]
    texts: tuple[str, ...]  # rows that agree in these are the same message
    shown: tuple[str, ...]  # beside the ids


def log_columns(
    cells: Cells, columns: Columns, candidate: str | None, texts: Sequence[str], show: Sequence[str]
) -> ColumnRoles:
    """The names as the log spells them. Ids and texts that were not named are recognised."""
    roles = {
        "prediction": _one(cells, columns.prediction, "--prediction-column"),
        "candidate": _one(cells, candidate, "--candidate-column"),
        "label": _one(cells, columns.label, "--label-column"),
        "group": _one(cells, columns.group, "--group-column"),
    }
    named = [name for name in roles.values() if name]
    if len(set(named)) < len(named):
        twice = max(named, key=named.count)
        raise InputError(f"Column {twice!r} of the log is given two roles. Give each its own.")
    free = [name for name in cells.names if name and name not in named]
    worded = [name for name in cells.text_columns if name in free]
    flagged = {name for pattern in columns.ids for name in cells.find(pattern)}
    found = _all(cells, texts, "--text-column") or _prose(cells, worded)
    ids = [name for name in free if looks_like_id(name) and name not in found]
    ids += [name for name in free if name in flagged and name not in (*ids, *found)]
    shown = _all(cells, show, "--show") or list(dict.fromkeys([*worded, *found]))
    return ColumnRoles(
        **roles,
        ids=tuple(ids),
        texts=tuple(found),
        shown=tuple(name for name in shown if name not in ids),
    )


def _one(cells: Cells, name: str | None, flag: str) -> str | None:
    found = _all(cells, [] if name is None else [name], flag)
    if len(found) > 1:
        raise InputError(f"The log has {len(found)} columns named {name!r}. Give {flag} one.")
    return found[0] if found else None


def _all(cells: Cells, patterns: Sequence[str], flag: str) -> list[str]:
    for pattern in patterns:
        if not cells.find(pattern):
            names = ", ".join(repr(name[:40]) for name in cells.names[:12])
            has = f"Its columns include {names}" if names else "Give it as a table, with columns"
            raise InputError(f"The log has no column {pattern!r} for {flag}. {has}.")
    return list(dict.fromkeys(name for pattern in patterns for name in cells.find(pattern)))


def _prose(cells: Cells, names: Sequence[str]) -> list[str]:
    """The columns that hold what was said, and not a category, an id or a date."""
    names = [name for name in names if not looks_like_id(name)]
    head = next(cells.texts(names), None) if names else None
    if head is None:
        return []
    found = []
    for name, column in zip(names, head.slice(0, HEAD_ROWS).columns, strict=True):
        phrases = {text for text in column.to_pylist() if _PHRASE.match(text[:200])}
        if _TEXT_NAME.fullmatch(name.casefold()) or 2 * len(phrases) > len(column):
            found.append(name)
    return found
