"""The names that users give to columns, the roles that names leave in no doubt, and the features.

An id, a class or a time never silently becomes a feature.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from certify.base.errors import InputError

if TYPE_CHECKING:
    from certify.files.encoder import Embedding

Quoting = Literal["double", "backslash", "none"]
HEAD_ROWS = 100
NAMED = ("label", "prediction", "group")  # the columns that give a value to each row
CLASS_COLUMNS = ("label", "class", "intent", "category", "y")  # used unasked, where one is there
LABEL_NAME = re.compile(
    r"y|(.*[ _.-])?(labels?|class(es)?|targets?|category|intents?|pred|predicted|predictions?)"
    r"|y_(true|hat)"
)
TRUTH_NAME = re.compile(r"(.+_)?(gold|true|truth|expected|actual|correct|human|manual)(_.+)?")
TEXT_NAME = re.compile(
    r"(.*[ _.-])?(text|message|query|utterance|prompt|question|sentence|content|body)s?"
)
_THE_MESSAGE = re.compile(r"(text|message|utterance)s?")
_ID_NAME = re.compile(r"(.*[ _.-])?(id|idx|index|uuid|key)|row([ _.]?(id|n\w*))?|level_\d+|#")
_INDEX_NAME = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")
_NUMBERS_BESIDE_A_LIST = 16  # up to this many are taken for notes on the rows
_SERIES = 8  # so many names that differ only in a number are an embedding
_FAR_LARGER = 1e5
_ALIKE = 0.75  # as msg_id and message_id are, but not user_id and order_id
_TIME_NAME = re.compile(r"(.*[ _.-])?(time|timestamp|ts|date|datetime|epoch)|.+ed[ _]at")
# The widest unit first. Rows of one user's two sessions are not independent.
_UNITS = (
    "account",
    "user|customer|client|author|speaker|patient|subject|member|visitor|caller|sender|person",
    "device",
    "session",
    "conversation|conv|thread|chat|dialog|dialogue|ticket",
)
# Without "id", the other words often name a category: the client is "web", the speaker "agent".
_ALONE = "account|user|customer|author|patient|session|conversation|thread"
_UNIT_NAME = re.compile(
    f"(.+_)?({'|'.join(_UNITS)}|usr|cust|org|organi[sz]ation|tenant|company|owner|reviewer|buyer"
    "|student|player|from|email|phone|ip|handle|login|doc|document|case|group)"
    "(_?(name|key|hash|code|address|u?u?id|no|nr|number|ref))?"
)
_CODE_NAME = re.compile(r".*(?<!pa)id|.+_(no|nr|number|ref)")
# An address, or a code with four digits or more, that is no date, time, version or amount.
_UNIT_VALUE = re.compile(
    r"\S+@\S+|\d+(\.\d+){3}|(?!v?\d{1,4}[-/:.]|\W?[\d,.]+\D{0,3}$)([^\s\d]*\d){4}\S*"
)
_CATEGORY_NAME = re.compile(
    "(.+_)?(label|class|intent|category|target|split|lang(uage)?|locale|country|region|model"
    "|version|turn|date|day|week|month|score|confidence|prob(a|ability)?)s?(_(id|name|code|number))?"
)
_PREDICTED = "predicted|predictions?|preds?"
_CLASS = "label|class|intent|category|topic|answer"
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Column(NamedTuple):
    name: str
    # An index is never a feature: the file itself says so. "other" holds neither rows nor values.
    kind: Literal["number", "list", "text", "index", "other"]
    head: np.ndarray = np.empty(0)  # the first numbers or texts
    path: tuple[Any, ...] = ()  # where its reader finds it, and then the keys inside a record

    @property
    def is_nested(self) -> bool:
        """Such as `old.name`. It is a feature only if it is named in full."""
        return len(self.path) > 1

    @property
    def is_index(self) -> bool:
        return self.kind == "index" or bool(_INDEX_NAME.fullmatch(self.name.lower()))

    @property
    def is_whole(self) -> bool:
        return np.array_equal(self.head, np.round(self.head), equal_nan=True)

    @property
    def is_prose(self) -> bool:
        texts = self.head.tolist() if self.kind == "text" else []
        return 2 * sum(map(is_sentence, texts)) > len(texts)


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns. `ids` and `features` may be patterns, such as "emb_*".

    Without `features`, they are the table's one column of lists, or else all its other columns.
    `group` names the unit that was drawn independently, such as a user. Without it, a column such
    as `user_id` is used, unless `independent` states that each row is a draw of its own.
    A table without features has its `texts`, or its one column of messages, embedded by `encoder`.
    Each of `classes` is a class of its own as it is spelt, and no way of writing another.
    A file may lack the names that are `optional`, as those from `[tool.certify]` are.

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
    texts: tuple[str, ...] = ()
    encoder: str | None = None
    embedding: "Embedding | None" = field(default=None, repr=False, compare=False)  # a job's own
    optional: frozenset[str] = frozenset()
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    quoting: Quoting | None = None
    header: bool | None = None
    skip_lines: int | None = None

    def __post_init__(self) -> None:
        for key in ("ids", "features", "classes", "texts"):  # or else each letter would be a name
            if isinstance(getattr(self, key), str):
                object.__setattr__(self, key, (getattr(self, key),))
        if isinstance(self.encoder, os.PathLike):
            object.__setattr__(self, "encoder", os.fspath(self.encoder))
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
        return [name for name in (*names, *self.texts) if name]

    def held_by(self, table: Sequence[Column]) -> "Columns":
        """Without the optional names that this table lacks."""
        lacking = {name for name in self.optional if not matches(table, name)}
        gone: dict[str, Any] = {what: None for what in NAMED if getattr(self, what) in lacking}
        if self.features and lacking.issuperset(self.features):
            gone["features"] = None
        return replace(self, **gone)

    def given(self, **keywords: Any) -> "Columns":
        """With those of a call's keywords that have a value."""
        return replace(self, **{key: value for key, value in keywords.items() if value})

    def ignoring(self, name: str) -> "Columns":
        return replace(self, ids=(*self.ids, name))

    def roles_in(self, table: Sequence[Column], name: str) -> dict[str, str]:
        """Named columns that a table lacks are passed over: one set of names serves many files."""
        found = {what: find(table, getattr(self, what), name) for what in NAMED}
        return {what: table[at].name for what, at in found.items() if at is not None}

    def ids_in(self, table: Sequence[Column], name: str) -> tuple[str, ...]:
        """An id that a table lacks is passed over too, unless it looks like a misspelling."""
        found = {pattern: matches(table, pattern) for pattern in self.ids}
        for pattern in (each for each in found if not (found[each] or each in self.optional)):
            taken = {at for each in self.named for at in matches(table, each)}
            spare = {as_words(c.name): c.name for at, c in enumerate(table) if at not in taken}
            for close in get_close_matches(as_words(pattern), spare, 1, _ALIKE):
                raise InputError(
                    f"{name} has no column {pattern!r}, but has {spare[close]!r}. Mend the name; "
                    f"or, if both are right, add --id-column {spare[close]!r}."
                )
        return tuple(table[at].name for at in sorted(set().union(*found.values())))


class Choice(NamedTuple):
    features: tuple[int, ...]  # their positions; there are none if it holds messages instead
    named: dict[str, str]  # the table's names for the label, the prediction and the group
    ids: tuple[str, ...]
    messages: tuple[str, ...] = ()  # the columns that hold them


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


def group_column(names: Iterable[str]) -> str | None:
    """The column of the widest unit that holds several rows, such as the user.

    >>> group_column(["text", "session_id", "userId", "user_agent"])
    'userId'
    """
    names = list(names)
    for unit in _UNITS:
        forms = (
            f"({unit})_?(id|uuid|guid)" + "|uid" * unit.startswith("user"),
            f"(.+_)?({unit})_?(id|uuid|guid|key|hash)",
            f"(?=({_ALONE}))({unit})(_?(name|email|no|number))?",
        )
        remedy = "--group-column, or pass --independent-rows if each row is a draw of its own"
        if found := _first(names, forms, "say which rows belong together", remedy):
            return found
    return None


def may_be_unit(column: Column) -> bool:
    """Whether its name or its values suggest users or the like, if it has many values."""
    if names_category(column.name):
        return False
    texts = column.head.tolist() if column.kind == "text" else []
    coded = 2 * sum(bool(_UNIT_VALUE.fullmatch(text)) for text in texts) > len(texts)
    return coded or names_unit(column.name) or bool(_CODE_NAME.fullmatch(as_words(column.name)))


def names_unit(name: str) -> bool:
    return bool(_UNIT_NAME.fullmatch(as_words(name)))


def names_category(name: str) -> bool:
    """Whether independent rows share its values too, as they do a class, a language or a score."""
    return names_classes(name) or bool(_CATEGORY_NAME.fullmatch(as_words(name)))


def names_classes(name: str) -> bool:
    words = as_words(name).removesuffix("_id")
    return bool(LABEL_NAME.fullmatch(words) or TRUTH_NAME.fullmatch(words))


def prediction_column(names: Iterable[str]) -> str | None:
    """The column of the classifier's own answers.

    >>> prediction_column(["text", "Predicted Intent", "predicted_score"])
    'Predicted Intent'
    """
    whose = "(y|model|classifier|current|old|baseline)"
    forms = (
        f"({whose}_?)?(({_PREDICTED})(_?({_CLASS})(_name)?)?|({_CLASS})_?({_PREDICTED}))|y_?hat"
        f"|(model|classifier)_?({_CLASS}|output)",
        f"({_PREDICTED})_?({_CLASS})_?(id|idx|index)",
    )
    return _first(list(names), forms, "hold the classifier's answers", "--prediction-column")


def as_words(name: str) -> str:
    """userId, User-ID and "user id" are all user_id."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()
    return "_".join(re.findall(r"[^\W_]+|#", split))


def _first(names: list[str], forms: Iterable[str], what: str, remedy: str) -> str | None:
    """The one name of the first form that any name has."""
    words = [as_words(name) for name in names]
    for form in map(re.compile, forms):
        found = [name for name, each in zip(names, words, strict=True) if form.fullmatch(each)]
        if len(found) > 1:
            raise InputError(
                f"The columns {found[0]!r} and {found[1]!r} could each {what}. Name one with "
                f"{remedy}."
            )
        if found:
            return found[0]
    return None


def of_texts(name: str, texts: Iterable[str]) -> Column:
    return Column(name, "text", np.array([text[:200] for text in texts if text], object))


def is_sentence(text: str) -> bool:
    """Whether it has more words than a name or a class usually has."""
    return sum(word[0].isalpha() for word in text.split()) > 3


def looks_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(as_words(name)))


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


def choose(
    table: Sequence[Column], columns: Columns, name: str, width: int | None, *, log: bool
) -> Choice:
    """The features are those named, or else the one column of lists, or else all the rest."""
    named, ids = columns.roles_in(table, name), columns.ids_in(table, name)
    taken = {*ids, *named.values()}
    free = [
        at
        for at, column in enumerate(table)
        if column.name not in taken and not column.is_index
        if not column.is_nested or column.name in (columns.features or ())
    ]
    lists = [at for at in free if table[at].kind == "list"]
    numbers = [at for at in free if table[at].kind == "number"]
    if columns.features is not None:
        features = _named_features(table, columns.features, set(free), name)
    elif len(lists) > 1 or (lists and len(numbers) > _NUMBERS_BESIDE_A_LIST):
        raise InputError(
            f"The features of {name} could be the lists in {table[lists[0]].name!r}, or "
            f"others of {listed(table)}. Name them with --feature-column."
        )
    else:
        features = lists or (_of_width(table, numbers, width) if log else [])
        said = [at for each in columns.texts for at in matches(table, each)]
        said = [at for at in said if table[at].name not in taken]
        bare = not features and _has_no_rows([table[at] for at in numbers], columns, width, said)
        if bare and (messages := _messages(table, said, free, name)):
            return Choice((), named, ids, messages)
        features = features or [at for at in free if not (log and at in said)]
        _require_unmistakable([table[at] for at in features], name, width)
    if not features:
        raise InputError(f"{name} has no column of features among {listed(table)}. Add them.")
    return Choice(tuple(features), named, ids)


def _has_no_rows(
    numbers: Sequence[Column], columns: Columns, width: int | None, said: Sequence[int]
) -> bool:
    """Whether the numbers beside a message can only be ids, times and scores."""
    if len(numbers) == width or (columns.embedding and columns.embedding.encoder):
        return len(numbers) != width
    return (sum(_in_series(numbers)) if said else len(numbers)) < _SERIES


def _messages(
    table: Sequence[Column], said: Sequence[int], free: Sequence[int], name: str
) -> tuple[str, ...]:
    if said:
        return tuple(dict.fromkeys(table[at].name for at in said))
    texts = [c for at, c in enumerate(table) if c.kind == "text" and (at in free or c.is_nested)]
    texts = [c for c in texts if not _is_id_or_class(c)]
    called = [c.name for c in texts if TEXT_NAME.fullmatch(as_words(c.name))]
    if len(called) == 1 and _THE_MESSAGE.fullmatch(as_words(called[0])):
        return (called[0],)
    found = [c.name for c in texts if c.name in called or c.is_prose]
    if len(found) > 1:
        raise InputError(
            f"The message in {name} could be {found[0]!r} or {found[1]!r}. Name it with "
            "--text-column; give that flag for each, to embed them together."
        )
    return tuple(found)


def _named_features(
    table: Sequence[Column], patterns: Sequence[str], free: set[int], name: str
) -> list[int]:
    features: list[int] = []
    for pattern in patterns:
        found = [at for at in matches(table, pattern) if at in free]
        if not found:
            raise InputError(
                f"{name} has no column {pattern!r} for --feature-column. Its columns are "
                f"{listed(table)}; each can have one role."
            )
        features += found
    features = list(dict.fromkeys(features))
    _require_numbers([table[at] for at in features], name)
    if len(features) > 1 and any(table[at].kind == "list" for at in features):
        raise InputError(
            f"The features of {name} include a list, which must be their only column. "
            "Name it alone with --feature-column."
        )
    return features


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
    whole = [len(column.head) > 0 and column.is_whole for column in features]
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
            example = "".join(f", but text such as {text[:40]!r}" for text in column.head[:1])
            raise _doubt(column, name, f"does not hold numbers{example}", numeric=False)


def _doubt(column: Column, name: str, cause: str, *, numeric: bool = True) -> InputError:
    shown = repr(column.name[:80])
    last = "If it is a feature, pass --feature-column '*'."
    if not numeric:
        last = "To embed it, pass --text-column, and leave out any numbered columns likewise."
    return InputError(
        f"Column {shown} of {name} {cause}. Pass --label-column {shown} if it holds the classes, "
        f"or --id-column {shown} to leave it out. {last}"
    )


def _require(holds: bool, field: str, value: object, wanted: str) -> None:
    if not holds:
        raise InputError(f"`{field}` is {value!r}. Give {wanted}.")
