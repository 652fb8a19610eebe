"""The keys of a model, whether it comes from a file or from arrays in memory."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats, Labels
from certify.base.errors import InputError
from certify.files.opening import Archive
from certify.files.values import as_integer, as_labels, as_number, as_rows, as_text

# In lower case these name something else: c is the centre, and a could be A or α.
_AMBIGUOUS = {"c_x", "c_y", "a_x", "a_y"}
_REMEDY = "Keep the map's keys as `fit` wrote them, or run `fit` again."


class Fields:
    """Typed access to the `known` keys, in any letter case. Other keys give `warnings`.

    `kept` collects the checked arrays of the feature space, as they are saved and digested.
    """

    def __init__(self, source: Archive | Mapping[str, Any], known: Collection[str]) -> None:
        self.source = source
        self.stored_as: dict[str, str] = {}
        self.warnings: list[str] = []
        self.kept: dict[str, Any] = {}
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
        if key in self.stored_as:
            raise InputError(
                f"The keys `{self.stored_as[key]}` and `{stored}` both mean `{key}`. Keep one."
            )
        self.stored_as[key] = stored

    def __contains__(self, key: str) -> bool:
        return key in self.stored_as

    def array(self, key: str) -> Any:
        stored = self.stored_as[key]
        if isinstance(self.source, Archive):
            return self.source.array(stored)
        return self.source[stored]

    def number(self, key: str) -> float | None:
        return as_number(self.array(key), key) if key in self else None

    def positive(self, key: str, *, zero: bool = False) -> float | None:
        value = self.number(key)
        if value is not None and (value < 0 or (value == 0 and not zero)):
            least = "0 or more" if zero else "above 0"
            raise InputError(f"`{key}` is {value:g}. Give a number that is {least}.")
        return value

    def count(self, key: str, most: int, remedy: str) -> int | None:
        if key not in self:
            return None
        return require_count(f"`{key}`", as_integer(self.array(key), key), most, remedy)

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

    def keep(self, key: str, *shape: int | None) -> Floats:
        """A float64 copy of a needed array. None in `shape` is any size that a map may have."""
        self._require(key)
        value = self.array(key)
        array, found = as_rows(value, key), np.shape(value)
        fits = len(found) == len(shape) and all(
            size > 0 and wanted in (None, size) for size, wanted in zip(found, shape, strict=True)
        )
        if not fits:
            wanted = " × ".join("M" if size is None else str(size) for size in shape)
            raise InputError(f"`{key}` has shape {found}, but should be {wanted}. {_REMEDY}")
        if None in shape:
            require_features(f"The size of `{key}`", found[shape.index(None)])
        self.kept[key] = array.reshape(found).astype(np.float64)
        return self.kept[key]

    def keep_positive(self, key: str) -> float:
        self._require(key)
        self.kept[key] = self.positive(key)
        return self.kept[key]

    def _require(self, key: str) -> None:
        if key not in self:
            raise InputError(f"The model lacks `{key}`. {_REMEDY}")


def require_count(what: str, count: int, most: int, remedy: str) -> int:
    if count < 1:
        raise InputError(f"{what} is {count}. Give a whole number that is 1 or more.")
    limits.require_at_most(what, count, most, remedy)
    return count


def require_features(what: str, count: int) -> int:
    return require_count(what, count, limits.MAP_FEATURES, "Use fewer features.")
