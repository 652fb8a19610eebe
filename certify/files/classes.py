"""The names of classes: which texts are one name, and what a typed label means."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

import numpy as np

from certify.base.arrays import Labels
from certify.base.errors import InputError
from certify.files.table import Table
from certify.files.values import NOT_A_VALUE, joined_labels, label_text

NEITHER = "(neither)"  # as a label: both the current and the proposed answer are wrong
NO_ANSWER = "(no answer)"  # an empty answer, as from a call that failed
BLANK = {"", "?", "-", "skip", "skipped", "unsure", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_WRAPPING = " \t\r\n\"'`*_~()[]{}“”„‘’«»「」"
_ENDING = ".!?,;:。"
_NUMERAL = re.compile(r"([-+]?)0*(\d+)(?:\.(\d*?)0*)?", re.ASCII)


@lru_cache(2**16)
def plain_form(name: str) -> str:
    """What is left of a name without its letter case, spacing, quotation marks and full stop.

    >>> [plain_form(name) for name in ('"Card arrival."', "**card_arrival**", "07.50", "A-", "1-2")]
    ['cardarrival', 'cardarrival', '7.5', 'a-', '1-2']
    """
    text = unicodedata.normalize("NFKC", name).casefold()
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    text = text.lstrip(_WRAPPING).rstrip(_WRAPPING + _ENDING) or text
    if number := _NUMERAL.fullmatch(text):
        return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}".rstrip(".")
    text = re.sub(r"(?<=\D)[\s_-]+(?=.)|(?<=\d)[\s_-]+(?=\D)", "", text)
    return {"true": "1", "false": "0"}.get(text, text)


def is_numeral(name: str) -> bool:
    return bool(_NUMERAL.fullmatch(name))


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """The names of each plain form, in the order in which they come."""
    found = defaultdict(list)
    for name in dict.fromkeys(names):
        found[plain_form(name)].append(name)
    return dict(found)


def two_spellings(first: str, second: str) -> InputError:
    return InputError(
        f"{first[:80]!r} and {second[:80]!r} look like one class, spelt in two ways, and a change "
        "of spelling is neither a fix nor a break. Spell each class in one way; if they are two "
        "classes, give each as --known-class."
    )


def require_one_spelling(names: Iterable[str], declared: Sequence[str]) -> None:
    for alike in spellings(names).values():
        if len(alike) > 1 and not set(alike) <= set(declared):
            raise two_spellings(*alike[:2])


def require_same_classes(
    labels: Labels | None, predictions: Labels | None, own: Sequence[str], declared: Sequence[str]
) -> None:
    """An error patch's `own` classes, the labels and the predictions are compared as text."""
    truths, answers = (column.names if column else () for column in (labels, predictions))
    require_one_spelling([*own, *spellings_among([*truths, *answers], own)], declared)
    if labels and predictions and "*" not in declared:
        shared = set(truths) & set(answers)  # without any, even the patch's classes are strange
        known, counts = {*answers, *declared, *(own if shared else ())}, class_counts(labels)
        strange = Counter({name: count for name, count in counts.items() if name not in known})
        if 2 * strange.total() > counts.total():
            raise InputError(
                f"Most legacy labels match no prediction, such as {strange.most_common()[0][0]!r}. "
                "Spell both in one way, and leave out the rows that have no label; or give each "
                "true class that is never predicted as --known-class."
            )


def spellings_among(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    forms = set(map(plain_form, wanted))
    return sorted(name for name in names if plain_form(name) in forms)


def answer_column(cells: Table, name: str, *, verbatim: bool = False) -> Labels:
    """A column of classes, in which a cell may be empty, in the narrowest codes that hold it.

    3.0 is the class 3, unless the column is read `verbatim`, or spells one number in two ways.
    """
    column = joined_labels(cells.coded(name), f"column {name!r} of {cells.name}")
    bare = {text.strip() for text in column.names}
    verbatim = verbatim or len(set(map(label_text, bare))) < len(bare)
    names = {text: text if verbatim else label_text(text) for text in bare}
    names |= dict.fromkeys(("", *NOT_A_VALUE), NO_ANSWER)
    return renamed(column, {text: names[text.strip()] for text in column.names})


def renamed(column: Labels, names: Mapping[str, str]) -> Labels:
    now = tuple(names.get(name, name) for name in column.names)
    return joined_labels([Labels(column.codes, now)], "the log")


def class_counts(column: Labels | None) -> Counter[str]:
    """How many rows each class has. An empty answer is no class."""
    counts: Counter[str] = Counter()
    for start in range(0, len(column or ()), 2**20):  # bincount widens what it counts
        assert column is not None
        found = np.bincount(column.codes[start : start + 2**20], minlength=len(column.names))
        counts.update(dict(zip(column.names, found.tolist(), strict=True)))
    del counts[NO_ANSWER]
    return +counts


class Classes:
    """The known classes.

    An `unsure` name is a current answer that may only be another class's spelling, and `doubted`
    holds each (current, proposed) that may therefore be no change at all.
    """

    def __init__(
        self,
        names: Iterable[str],
        unsure: Iterable[str] = (),
        doubted: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.names, self.unsure, self.doubted = set(names), set(unsure), set(doubted)
        self._by_form = spellings(sorted(self.names))
        self._meant: dict[str, str | None] = {}

    def is_sure(self, name: str | None) -> bool:
        return name in self.names and name not in self.unsure

    def spelt(self, text: str) -> str | None:
        """The one known class that this text is a spelling of.

        >>> Classes(["card_arrival", "007"]).spelt("Card arrival"), Classes(["007"]).spelt("7")
        ('card_arrival', '007')
        """
        alike = [text] if text in self.names else self._by_form.get(plain_form(text), [])
        return alike[0] if len(alike) == 1 else None

    def meant(self, label: str | None, place: str) -> str | None:
        """A known class, another one, or None for no answer. A likely slip is refused."""
        if label is not None and label not in self._meant:
            known = NEITHER if label == NEITHER else self.spelt(label)
            self._meant[label] = known or self._unknown(label, place)
        return None if label is None else self._meant[label]

    def _unknown(self, label: str, place: str) -> str | None:
        form = plain_form(label)
        if label.casefold() in BLANK:
            return None
        if form == plain_form(NEITHER):
            return NEITHER
        if re.search(r"[\udc80-\udcff\ufffd]|\?\?|\w\?\w", label):
            raise InputError(
                f"The label on {place} has lost letters, as it does when it is not in UTF-8. Save "
                "the sheet as CSV UTF-8."
            )
        if form in ("yes", "no", "y", "n"):
            raise InputError(f"The label on {place} is {label!r}. Write that under `correct`.")
        for near in get_close_matches(form, self._by_form, cutoff=0.6, n=5):
            if _is_slip(form, near):
                raise InputError(
                    f"The label {label!r} on {place} looks like a misspelling of "
                    f"{self._by_form[near][0]!r}. Mend it; if it is a class of its own, give it as "
                    "--known-class."
                )
        return label_text(label)


def _is_slip(typed: str, known: str) -> bool:
    """A letter or two apart. Numbered classes are that near without any slip."""
    if typed != known and re.sub(r"-?\d+", "0", typed) == re.sub(r"-?\d+", "0", known):
        return False
    if sorted(typed) == sorted(known) and len(known) > 2:
        return True
    steps = SequenceMatcher(None, typed, known, autojunk=False).get_opcodes()
    edits = sum(max(b - a, d - c) for kind, a, b, c, d in steps if kind != "equal")
    return edits <= (0 if len(known) < 3 else 1 if len(known) < 6 else 2)
