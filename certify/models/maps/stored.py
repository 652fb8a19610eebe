"""A map's arrays, as a model stores them."""

from typing import Any

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.files.values import as_rows
from certify.models.fields import Fields

_REMEDY = "Keep the map's keys as `fit` wrote them, or run `fit` again."


class Stored:
    """Reads checked float64 copies, and collects them in `arrays`."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self.arrays: dict[str, Any] = {}

    def read(self, key: str, *shape: int | None) -> Floats:
        """The array under `key`. None in `shape` stands for any size that a map may have."""
        self._require(key)
        value = self.fields.array(key)
        array, found = as_rows(value, key), np.shape(value)
        fits = len(found) == len(shape) and all(
            size > 0 and wanted in (None, size) for size, wanted in zip(found, shape, strict=True)
        )
        if not fits:
            wanted = " × ".join("M" if size is None else str(size) for size in shape)
            raise InputError(f"`{key}` has shape {found}, but should be {wanted}. {_REMEDY}")
        if None in shape:
            require_features(f"The size of `{key}`", found[shape.index(None)])
        self.arrays[key] = array.reshape(found).astype(np.float64)
        return self.arrays[key]

    def positive(self, key: str) -> float:
        self._require(key)
        self.arrays[key] = self.fields.positive(key)
        return self.arrays[key]

    def _require(self, key: str) -> None:
        if key not in self.fields:
            raise InputError(f"The model lacks `{key}`. {_REMEDY}")


def require_features(what: str, count: int) -> int:
    if count < 1:
        raise InputError(f"{what} is {count}. Give a whole number that is 1 or more.")
    limits.require_at_most(what, count, limits.MAP_FEATURES, "Use fewer features.")
    return count
