"""The names that users give to a table's columns, and what a column holds."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, get_args

import numpy as np

from certify.base.errors import InputError

Quoting = Literal["double", "backslash", "none"]
HEAD_ROWS = 100
NAMED = ("label", "prediction", "group")  # the columns that give a value to each row
LABEL_NAME = re.compile(
    r"y|(.*[ _.-])?(labels?|class(es)?|targets?|category|intents?|pred|predicted|predictions?)"
    r"|y_(true|hat)"
)
_ID_NAME = re.compile(r"(.*[ _.-])?(id|idx|index|uuid|key)|row([ _.]?(id|n\w*))?|level_\d+|#")
_INDEX_NAME = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns. `ids` and `features` may be patterns, such as "emb_*".

    Without `features`, they are the table's one column of lists, or else all its other columns.
    `group` names the unit that was drawn independently, such as a user. Without it, a column such
    as `user_id` is used, unless `independent` states that each row is a draw of its own.
    Each of `classes` is a class of its own as it is spelt, and no way of writing another.

    The fields from `encoding` on say how text files are written. Each is needed only where a
    file is ambiguous, and the refusal then names it.

    >>> Columns(label="intent", separator="tab").separator
    '\\t'
    """

    label: str | None = None
    prediction: str | None = None
    ids: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None
    _: KW_ONLY
    group: str | None = None
    independent: bool = False
    classes: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    quoting: Quoting | None = None
    header: bool | None = None
    skip_lines: int | None = None

    def __post_init__(self) -> None:
        for field in ("ids", "features", "classes"):  # or else each letter would be a name
            if isinstance(getattr(self, field), str):
                object.__setattr__(self, field, (getattr(self, field),))
        if self.separator is not None:
            mark = _SEPARATORS.get(self.separator, str(self.separator))
            usable = len(mark) == 1 and mark.isascii() and mark not in '\0\n\r"\\'
            _require(usable, "separator", mark, "one character, or `tab` or `space`")
            object.__setattr__(self, "separator", mark)
        _require(self.decimal in (None, ".", ","), "decimal", self.decimal, "a point or a comma")
        known = self.quoting in (None, *get_args(Quoting))
        _require(known, "quoting", self.quoting, "double, backslash or none")
        _require(isinstance(self.header, bool | None), "header", self.header, "True or False")
        lines = self.skip_lines
        counted = lines is None or (isinstance(lines, int) and lines >= 0)
        _require(counted, "skip_lines", lines, "a whole number, 0 or more")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            _require(False, "encoding", self.encoding, "one such as utf-16 or cp1252")

    @property
    def named(self) -> list[str]:
        names = (self.label, self.prediction, self.group, *self.ids, *(self.features or ()))
        return [name for name in names if name]


class Column(NamedTuple):
    name: str
    # An index is never a feature: the file itself says so. "other" holds neither rows nor values.
    kind: Literal["number", "list", "text", "index", "other"]
    head: np.ndarray = np.empty(0)  # the first numbers, or one of the texts


def find(table: Sequence[Column], wanted: str | None, name: str) -> int | None:
    """The position of the column of this name, in any letter case."""
    found = [] if wanted is None else matches(table, wanted)
    if len(found) > 1:
        raise InputError(f"{name} has {len(found)} columns named {wanted!r}. Rename all but one.")
    return found[0] if found else None


def matches(table: Sequence[Column], pattern: str) -> list[int]:
    exact = [at for at, column in enumerate(table) if column.name == pattern]
    loose = pattern.strip().casefold()
    return exact or [
        at for at, column in enumerate(table) if fnmatchcase(column.name.strip().casefold(), loose)
    ]


def is_index(column: Column) -> bool:
    return column.kind == "index" or bool(_INDEX_NAME.fullmatch(column.name.lower()))


def looks_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(as_words(name)))


def as_words(name: str) -> str:
    """userId is user_id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def listed(table: Sequence[Column]) -> str:
    names = [repr(column.name[:40]) for column in table]
    return ", ".join(names if len(names) <= 8 else [*names[:4], "…", *names[-3:]])


def missing_column(name: str, table: Sequence[Column], columns: Columns, what: str) -> InputError:
    held = f" It has {listed(table)}." if any(column.name for column in table) else ""
    return InputError(
        f"{name} has no column {getattr(columns, what)!r}.{held} Check --{what}-column, or give "
        f"the {what}s in a file of their own, with a flag such as --legacy-{what}s."
    )


def no_table(name: str) -> InputError:
    return InputError(
        f"{name} holds no table that can be read. Save rows of numbers, one row per line."
    )


def _require(holds: bool, field: str, value: object, wanted: str) -> None:
    if not holds:
        raise InputError(f"`{field}` is {value!r}. Give {wanted}.")
