"""The words that labellers type, and the classes that they mean."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

from certify.base.errors import InputError
from certify.files.values import label_text

NEITHER = "(neither)"  # as a label: both the current and the proposed answer are wrong
_YES = "y yes true t 1 correct right ok ✓ ✔ ✅ ja wahr oui vrai sí si verdadero"
_NO = "n no false f 0 incorrect wrong ✗ ✘ ❌ nein falsch non faux falso"
WORDS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
BLANK = {"", "?", "-", "skip", "skipped", "unsure", "na", "n/a", "#n/a", "<na>", "nan", "null"}


class Classes:
    """The known classes. A label may differ from one in letter case and in spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)
        self._by_form: dict[str, list[str]] = {}
        for name in sorted(self.names):
            self._by_form.setdefault(plain_form(name), []).append(name)
        self._meant: dict[str, str | None] = {}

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
            self._meant[label] = self.spelt(label) or self._unknown(label, place)
        return None if label is None else self._meant[label]

    def _unknown(self, label: str, place: str) -> str | None:
        form, word = plain_form(label), label.casefold()
        if word in BLANK:
            return None
        if word.strip("()") == NEITHER.strip("()"):
            return NEITHER
        if re.search("[\udc80-\udcff\ufffd]", label):
            raise InputError(f"The label on {place} is not in UTF-8. Save the sheet as CSV UTF-8.")
        if word in ("yes", "no", "y", "n"):
            raise InputError(f"The label on {place} is {label!r}. Write that under `correct`.")
        for near in get_close_matches(form, self._by_form, cutoff=0.6, n=5):
            if _is_slip(form, near):
                raise InputError(
                    f"The label {label!r} on {place} looks like a misspelling of "
                    f"{self._by_form[near][0]!r}. Mend it; if it is a class of its own, write "
                    f"{NEITHER} in its place."
                )
        return label_text(label)


def plain_form(name: object) -> str:
    text = unicodedata.normalize("NFKC", label_text(name)).casefold()
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"  # spreadsheets drop the zeros
    return text[:1] + re.sub(r"[\s_-]+", "", text[1:])


def _is_slip(typed: str, known: str) -> bool:
    """A letter or two apart. Numbered classes are that near without any slip."""
    if typed != known and re.sub(r"\d+", "0", typed) == re.sub(r"\d+", "0", known):
        return False
    if sorted(typed) == sorted(known) and len(known) > 2:
        return True
    steps = SequenceMatcher(None, typed, known, autojunk=False).get_opcodes()
    edits = sum(max(b - a, d - c) for kind, a, b, c, d in steps if kind != "equal")
    return edits <= (0 if len(known) < 3 else 1 if len(known) < 6 else 2)
