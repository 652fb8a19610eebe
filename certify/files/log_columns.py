"""Which columns of a log are its ids and its text, and which a sheet shows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.base.errors import InputError
from certify.files.cells import Cells
from certify.files.columns import HEAD_ROWS, LABEL_NAME, Columns, looks_like_id
from certify.files.keys import MISSING, repeated_share
from certify.files.obvious import as_words, group_column, prediction_column

_TEXT_NAME = re.compile(
    r"(.*[ _.-])?(text|message|query|utterance|prompt|question|sentence|content|body)s?"
)
_PHRASE = re.compile(r"(?!\d{4}-\d\d-\d\d).*[^\W\d]{2}.*\s.*[^\W\d]", re.DOTALL)
_FEWEST_UNITS = 20  # an id with fewer values, such as that of a model, names a category


class ColumnRoles(NamedTuple):
    prediction: str | None
    candidate: str | None
    label: str | None
    group: str | None
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    shown: tuple[str, ...]  # beside the ids
    found: tuple[str, ...]  # which of "prediction", "group" and "texts" nobody named


def log_columns(
    cells: Cells, columns: Columns, candidate: str | None, texts: Sequence[str], show: Sequence[str]
) -> ColumnRoles:
    """The names as the log spells them. Those that were not named are recognised."""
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
    flagged = {name for pattern in columns.ids for name in cells.find(pattern)}
    said, unasked = _all(cells, texts, "--text-column"), {}
    if roles["prediction"] is None:
        unasked["prediction"] = prediction_column(n for n in free if n not in (*said, *flagged))
        free = [name for name in free if name != unasked["prediction"]]
    worded = [name for name in cells.text_columns if name in free]
    found = said or _prose(cells, worded)
    ids = [name for name in free if looks_like_id(name) and name not in found]
    ids += [name for name in free if name in flagged and name not in (*ids, *found)]
    if roles["group"] is None and not columns.independent:
        unasked["group"] = _group(cells, [name for name in free if name not in found], ids)
    unasked = {role: name for role, name in unasked.items() if name}
    shown = _all(cells, show, "--show") or list(dict.fromkeys([*worded, *found]))
    return ColumnRoles(
        **roles | unasked,
        ids=tuple(ids),
        texts=tuple(found),
        shown=tuple(name for name in shown if name not in ids),
        found=(*unasked, *["texts"] * bool(found and not said)),
    )


def _group(cells: Cells, names: Sequence[str], ids: Sequence[str]) -> str | None:
    """A column such as `user_id`; or else an id that repeats, as it does in rows logged twice."""
    if (obvious := group_column(names)) and any((k != MISSING).any() for k in cells.keys(obvious)):
        return obvious
    for name in ids:
        *kind, last = as_words(name).split("_")
        if last not in ("id", "uuid") or LABEL_NAME.fullmatch("_".join(kind)):
            continue
        head = next(cells.keys(name))
        is_unit = not kind or len(np.unique(head)) >= min(_FEWEST_UNITS, len(head) / 10)
        if is_unit and repeated_share(cells.keys(name), cells.count):
            return name
    return None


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
