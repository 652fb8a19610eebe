"""Names for the array types, and arithmetic that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def from_class_means(rows: Floats, classes: Integers) -> Floats:
    """Each row less the mean of its class. It is exactly 0 in a class of copies."""
    deviations, order = np.empty_like(rows), np.argsort(classes, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        near = rows[members] - rows[members[0]]
        deviations[members] = near - near.mean(axis=0)
    return deviations
