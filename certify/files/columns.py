"""Which columns of a table are the features. An index or an id never silently becomes one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import numpy as np

from certify.base.errors import InputError

HEAD_ROWS = 100
_NUMBERS_BESIDE_A_LIST = 16  # up to this many are taken for notes on the rows
LABEL_NAME = re.compile(
    r"y|(.*[ _.-])?(labels?|class(es)?|targets?|category|intents?|pred|predicted|predictions?)"
    r"|y_(true|hat)"
)
_ID_NAME = re.compile(r"(.*[ _.-])?(id|idx|index|uuid|key)|row([ _.]?(id|n\w*))?|level_\d+|#")
_INDEX_NAME = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns. `ids` and `features` may be patterns, such as "emb_*".

    Without `features`, they are the table's one column of lists, or else all its other columns.
    """

    label: str | None = None
    prediction: str | None = None
    ids: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None


class Column(NamedTuple):
    name: str
    kind: Literal["number", "list", "text", "index"]  # an index: the file itself says so
    head: np.ndarray = np.empty(0)  # the first numbers, or one of the texts


class Choice(NamedTuple):
    """Positions in the table."""

    features: tuple[int, ...]
    classes: tuple[int | None, int | None]  # the labels and the predictions


def choose(table: Sequence[Column], columns: Columns, name: str, width: int | None) -> Choice:
    """Named columns that this table lacks are passed over: one set of names serves many files."""
    label, prediction = (find(table, text, name) for text in (columns.label, columns.prediction))
    taken = {label, prediction}.union(*(_matches(table, pattern) for pattern in columns.ids))
    free = [at for at, column in enumerate(table) if at not in taken and not is_index(column)]
    if columns.features is not None:
        features = _named_features(table, columns.features, free, name)
    else:
        lists = [at for at in free if table[at].kind == "list"]
        wide = sum(table[at].kind == "number" for at in free) > _NUMBERS_BESIDE_A_LIST
        if len(lists) > 1 or (lists and wide):
            raise InputError(
                f"The features of {name} could be the lists in {table[lists[0]].name!r}, or "
                f"others of {listed(table)}. Name them with --feature-column."
            )
        features = lists or free
        _require_unmistakable([table[at] for at in features], name, width)
    if not features:
        raise InputError(f"{name} has no column of features among {listed(table)}. Add them.")
    return Choice(tuple(features), (label, prediction))


def find(table: Sequence[Column], wanted: str | None, name: str) -> int | None:
    """The position of the column of this name, in any letter case."""
    found = [] if wanted is None else _matches(table, wanted)
    if len(found) > 1:
        raise InputError(f"{name} has {len(found)} columns named {wanted!r}. Rename all but one.")
    return found[0] if found else None


def is_index(column: Column) -> bool:
    return column.kind == "index" or bool(_INDEX_NAME.fullmatch(column.name.lower()))


def listed(table: Sequence[Column]) -> str:
    names = [repr(column.name[:40]) for column in table]
    return ", ".join(names if len(names) <= 8 else [*names[:4], "…", *names[-3:]])


def _matches(table: Sequence[Column], pattern: str) -> list[int]:
    exact = [at for at, column in enumerate(table) if column.name == pattern]
    loose = pattern.strip().casefold()
    return exact or [
        at for at, column in enumerate(table) if fnmatchcase(column.name.strip().casefold(), loose)
    ]


def _named_features(
    table: Sequence[Column], patterns: Sequence[str], free: Sequence[int], name: str
) -> list[int]:
    features: list[int] = []
    allowed = set(free)
    for pattern in patterns:
        found = [at for at in _matches(table, pattern) if at in allowed]
        if not found:
            raise InputError(
                f"{name} has no column {pattern!r} for --feature-column. Its columns are "
                f"{listed(table)}; each can have one role."
            )
        features += found
    for at in features:
        if table[at].kind == "text":
            raise _not_numbers(table[at], name)
    return list(dict.fromkeys(features))


def _require_unmistakable(features: Sequence[Column], name: str, width: int | None) -> None:
    for column in features:
        if column.kind == "text":
            raise _not_numbers(column, name)
    whole = [len(c.head) > 0 and np.array_equal(c.head, np.round(c.head)) for c in features]
    mostly_fractions = 2 * sum(whole) < len(features) and width != len(features)
    for at in np.flatnonzero(whole).tolist():
        column, head = features[at], features[at].head
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.name.strip()).lower()
        if _ID_NAME.fullmatch(words) or LABEL_NAME.fullmatch(words):
            raise _doubt(column, name, "looks like an id or a class")
        if len(head) > 2 and np.array_equal(head[1:], head[:-1] + 1):
            raise _doubt(column, name, "counts up like an index")
        at_an_end = all(whole[:at]) or all(whole[at:])
        if mostly_fractions and at_an_end and len(head) > 2 and head.any():
            raise _doubt(column, name, "holds whole numbers beside fractions, as an id or a class")


def _not_numbers(column: Column, name: str) -> InputError:
    example = "".join(f", but text such as {text[:40]!r}" for text in column.head.tolist())
    return _doubt(column, name, f"does not hold numbers{example}", numeric=False)


def _doubt(column: Column, name: str, cause: str, *, numeric: bool = True) -> InputError:
    shown = repr(column.name[:80])
    last = "If it is a feature, pass --feature-column '*'." if numeric else ""
    return InputError(
        f"Column {shown} of {name} {cause}. Pass --label-column {shown} if it holds the classes, "
        f"or --id-column {shown} to leave it out. {last}".strip()
    )
