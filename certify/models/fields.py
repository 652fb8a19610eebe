"""The keys of a model, whether it comes from a file or from arrays in memory."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files.archive import Archive
from certify.files.keys import Keys, as_keys
from certify.files.opening import open_rows
from certify.files.rows import Rows
from certify.files.values import as_labels, as_number, as_text

# In lower case these name something else: c is the centre, and a could be A or α.
_AMBIGUOUS = {"c_x", "c_y", "a_x", "a_y"}


class Fields:
    """Typed access to the `known` keys, in any letter case. Other keys give `warnings`."""

    def __init__(self, source: Archive | Mapping[str, Any], known: Collection[str]) -> None:
        self._source = source
        self._stored_as: dict[str, str] = {}
        self.warnings: list[str] = []
        by_fold = {key.casefold(): key for key in known}
        for stored in source.keys if isinstance(source, Archive) else source:
            fold = stored.strip().casefold()
            if fold in by_fold and (fold not in _AMBIGUOUS or stored[0].isupper()):
                self._add(by_fold[fold], stored)
            elif close := difflib.get_close_matches(fold, by_fold, n=1, cutoff=0.8):
                raise InputError(
                    f"The key `{stored}` looks like a misspelling of `{by_fold[close[0]]}`. "
                    "Rename it, or remove it."
                )
            else:
                self.warnings.append(f"The key `{stored}` is not one that certify reads.")

    def _add(self, key: str, stored: str) -> None:
        if key in self._stored_as:
            raise InputError(
                f"The keys `{self._stored_as[key]}` and `{stored}` both mean `{key}`. Keep one."
            )
        self._stored_as[key] = stored

    def __contains__(self, key: str) -> bool:
        return key in self._stored_as

    def array(self, key: str) -> Any:
        stored = self._stored_as[key]
        if isinstance(self._source, Archive):
            return self._source.array(stored)
        return self._source[stored]

    def number(self, key: str) -> float | None:
        return as_number(self.array(key), key) if key in self else None

    def positive(self, key: str, *, zero: bool = False) -> float | None:
        value = self.number(key)
        if value is not None and (value < 0 or (value == 0 and not zero)):
            least = "0 or more" if zero else "above 0"
            raise InputError(f"`{key}` is {value:g}. Give a number that is {least}.")
        return value

    def text(self, key: str) -> str | None:
        return as_text(self.array(key), key) if key in self else None

    def choice(self, key: str, options: Collection[str]) -> str | None:
        text = self.text(key)
        if text is None:
            return None
        if (name := text.strip().casefold()) not in options:
            raise InputError(f"`{key}` is {text!r}. Give one of: {', '.join(options)}.")
        return name

    def labels(self, key: str, count: int | None = None) -> Labels | None:
        return as_labels(self.array(key), key, count) if key in self else None

    def groups(self, key: str, count: int) -> Keys | None:
        return as_keys(self.array(key), key, count) if key in self else None

    def sample(self, key: str, width: int) -> Rows | None:
        """The rows under `key`, with their other columns. A file's are streamed."""
        if key not in self:
            return None
        beside = {
            column: self._stored_as[f"{key}_{column}"]
            for column in ("labels", "predictions", "groups")
            if f"{key}_{column}" in self
        }
        if isinstance(self._source, Archive):
            return self._source.sample(self._stored_as[key], width, **beside)
        columns = {column: self._source[stored] for column, stored in beside.items()}
        return open_rows(self.array(key), key, width=width, **columns)
