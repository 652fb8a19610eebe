"""Which columns of a table are the features. An id or a time never silently becomes one."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.base.errors import InputError
from certify.files.columns import (
    LABEL_NAME,
    NAMED,
    Column,
    Columns,
    as_words,
    find,
    is_index,
    listed,
    looks_like_id,
    matches,
)

_NUMBERS_BESIDE_A_LIST = 16  # up to this many are taken for notes on the rows
_SERIES = 8  # so many names that differ only in a number are an embedding
_FAR_LARGER = 1e5
_TIME_NAME = re.compile(r"(.*[ _.-])?(time|timestamp|ts|date|datetime|epoch)|.+ed[ _]at")


class ChosenColumns(NamedTuple):
    """Positions in the table."""

    features: tuple[int, ...]
    named: dict[str, int | None]  # of the label, the prediction and the group
    ids: tuple[int, ...]


def choose(
    table: Sequence[Column], columns: Columns, name: str, width: int | None, *, log: bool
) -> ChosenColumns:
    """Named columns that this table lacks are passed over: one set of names serves many files."""
    named = {what: find(table, getattr(columns, what), name) for what in NAMED}
    ids = {at for pattern in columns.ids for at in matches(table, pattern)}
    taken = ids | set(named.values())
    free = [at for at, column in enumerate(table) if at not in taken and not is_index(column)]
    if columns.features is not None:
        features = _named_features(table, columns.features, free, name)
    else:
        lists = [at for at in free if table[at].kind == "list"]
        numbers = [at for at in free if table[at].kind == "number"]
        if len(lists) > 1 or (lists and len(numbers) > _NUMBERS_BESIDE_A_LIST):
            raise InputError(
                f"The features of {name} could be the lists in {table[lists[0]].name!r}, or "
                f"others of {listed(table)}. Name them with --feature-column."
            )
        features = lists or (log and _of_width(table, numbers, width)) or free
        _require_unmistakable([table[at] for at in features], name, width)
    if not features:
        raise InputError(f"{name} has no column of features among {listed(table)}. Add them.")
    return ChosenColumns(tuple(features), named, tuple(sorted(ids)))


def _named_features(
    table: Sequence[Column], patterns: Sequence[str], free: Sequence[int], name: str
) -> list[int]:
    features: list[int] = []
    allowed = set(free)
    for pattern in patterns:
        found = [at for at in matches(table, pattern) if at in allowed]
        if not found:
            raise InputError(
                f"{name} has no column {pattern!r} for --feature-column. Its columns are "
                f"{listed(table)}; each can have one role."
            )
        features += found
    _require_numbers([table[at] for at in features], name)
    return list(dict.fromkeys(features))


def _of_width(table: Sequence[Column], numbers: list[int], width: int | None) -> list[int]:
    """A log holds whatever was logged. Its features are plain if just so many columns could be."""
    series = _in_series([table[at] for at in numbers])
    numbered = [at for at, inside in zip(numbers, series, strict=True) if inside]
    plain = [at for at in numbers if not _is_id_or_class(table[at])]
    if len(numbered) >= _SERIES and len(numbered) != width:
        plain = []
    return next((each for each in (numbered, plain) if len(each) == width), [])


def _in_series(columns: Sequence[Column]) -> list[bool]:
    """Whether each name is one of the commonest that differ only in a number, as e0 and e1."""
    stems = [re.sub(r"\d+", "0", column.name) for column in columns]
    common = Counter(stem for stem in stems if "0" in stem).most_common(1)
    return [bool(common) and stem == common[0][0] for stem in stems]


def _is_id_or_class(column: Column) -> bool:
    return looks_like_id(column.name) or bool(LABEL_NAME.fullmatch(as_words(column.name)))


def _require_unmistakable(features: Sequence[Column], name: str, width: int | None) -> None:
    _require_numbers(features, name)
    whole = [len(c.head) > 0 and np.array_equal(c.head, np.round(c.head)) for c in features]
    mostly_fractions = 2 * sum(whole) < len(features) and width != len(features)
    for at in np.flatnonzero(whole).tolist():
        column, head = features[at], features[at].head
        if _is_id_or_class(column):
            raise _doubt(column, name, "looks like an id or a class")
        if len(head) > 2 and np.array_equal(head[1:], head[:-1] + 1):
            raise _doubt(column, name, "counts up like an index")
        at_an_end = all(whole[:at]) or all(whole[at:])
        if mostly_fractions and at_an_end and len(head) > 2 and head.any():
            raise _doubt(column, name, "holds whole numbers beside fractions, as an id or a class")
    if width != len(features) > 1:
        _require_one_kind(features, name)


def _require_one_kind(features: Sequence[Column], name: str) -> None:
    """A time or a score beside an embedding would be a feature, and may outweigh the rest."""
    series = _in_series(features)
    sizes = [np.abs(column.head[np.isfinite(column.head)]) for column in features]
    usual = float(np.sort([size.max(initial=0) for size in sizes])[(len(sizes) - 1) // 2])
    for column, inside, size in zip(features, series, sizes, strict=True):
        if _TIME_NAME.fullmatch(as_words(column.name)):
            raise _doubt(column, name, "looks like a time")
        if len(size) and size.min() > _FAR_LARGER * max(usual, 1):
            raise _doubt(column, name, "holds far larger numbers than the rest, as a time or an id")
        if not inside and sum(series) >= _SERIES and not re.search(r"\d", column.name):
            raise _doubt(column, name, "is not named as the numbered features beside it are")


def _require_numbers(features: Sequence[Column], name: str) -> None:
    for column in features:
        if column.kind in ("text", "other"):
            example = "".join(f", but text such as {text[:40]!r}" for text in column.head.tolist())
            raise _doubt(column, name, f"does not hold numbers{example}", numeric=False)


def _doubt(column: Column, name: str, cause: str, *, numeric: bool = True) -> InputError:
    shown = repr(column.name[:80])
    last = "If it is a feature, pass --feature-column '*'." if numeric else ""
    return InputError(
        f"Column {shown} of {name} {cause}. Pass --label-column {shown} if it holds the classes, "
        f"or --id-column {shown} to leave it out. {last}".strip()
    )
