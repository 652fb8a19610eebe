"""The types of arrays, a column of classes, and the arithmetic that packages share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def from_class_means(rows: Floats, classes: Integers) -> Floats:
    """Each row less the mean of its class. It is exactly 0 in a class of copies."""
    deviations, order = np.empty_like(rows), np.argsort(classes, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        near = rows[members] - rows[members[0]]
        deviations[members] = near - near.mean(axis=0)
    return deviations


def scrambled(keys: Integers) -> Integers:
    """SplitMix64: one to one, and with no visible order even for the keys 0, 1, 2, …

    Certificates depend on it, so it must never change.

    >>> hex(scrambled(np.zeros(1, np.uint64))[0])
    '0xe220a8397b1dcdaf'
    """
    mixed = keys.astype(np.uint64) + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


class SortedKeys:
    """A search among many keys misses the cache at each step, so a table of marks comes first."""

    def __init__(self, keys: Integers) -> None:
        self.keys, bits = keys, min(len(keys).bit_length() + 3, 24)
        self._shift, self._marks = np.uint64(64 - bits), np.zeros(2**bits, bool)
        self._marks[self._slots(keys)] = True

    def find(self, wanted: Integers) -> tuple[Integers, Integers]:
        """The positions of the `wanted` keys that are here, and where each of them first stands."""
        marked = np.flatnonzero(self._marks[self._slots(wanted)])
        at = np.searchsorted(self.keys[:-1], wanted[marked])
        here = self.keys[at] == wanted[marked]
        return marked[here], at[here]

    def _slots(self, keys: Integers) -> Integers:
        return (keys.astype(np.uint64, copy=False) * _GOLDEN >> self._shift).view(np.int64)


def occurs_in(prints: Integers, known: Integers) -> Flags:
    """As numpy.isin, but without its several copies of a long `prints`."""
    found, ordered = np.zeros(len(prints), bool), SortedKeys(np.sort(known))
    for start in range(0, len(prints), 2**20):
        found[start + ordered.find(prints[start : start + 2**20])[0]] = True
    return found


def repeats_earlier(prints: Integers) -> Flags:
    repeats = np.ones(len(prints), bool)
    repeats[np.unique(prints, return_index=True)[1]] = False
    return repeats


def same_members(prints: Integers, others: Integers) -> bool:
    """Whether one is the other in another order."""
    return len(prints) == len(others) and np.array_equal(np.sort(prints), np.sort(others))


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
