"""The columns that are used unasked, because their names leave no doubt what they hold."""

import re
from collections.abc import Iterable

from certify.base.errors import InputError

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
_PREDICTED = "predicted|predictions?|preds?"
_CLASS = "label|class|intent|category|topic|answer"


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
