"""Finding equal fingerprints, or other 64-bit keys."""

import numpy as np

from certify.base.arrays import Flags, Integers

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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
