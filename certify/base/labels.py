"""A column of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.base.arrays import Flags, Integers


@dataclass(frozen=True, eq=False)
class Labels:
    """One class per row: that of row i is names[codes[i]]. The names are sorted."""

    codes: NDArray[np.int32]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def at(self, rows: int | Integers) -> Any:
        """The name of this row's class, or an array of those of these rows."""
        codes = self.codes[rows]
        return np.array(self.names, object)[codes] if codes.ndim else self.names[codes]


def has_label(labels: Labels, name: str | None) -> Flags:
    return labels.codes == (labels.names.index(name) if name in labels.names else -1)


def select_labels(column: Labels | None, chosen: Flags | Integers | slice) -> Labels | None:
    return None if column is None else Labels(column.codes[chosen], column.names)
