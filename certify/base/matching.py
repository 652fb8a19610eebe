"""Finding equal fingerprints, or other 64-bit keys."""

import numpy as np

from certify.base.arrays import Flags, Integers


def occurs_in(prints: Integers, known: Integers) -> Flags:
    """As numpy.isin, but without its several copies of a long `prints`."""
    if not len(known):
        return np.zeros(len(prints), bool)
    ordered = np.sort(known)
    runs = np.array_split(prints, len(prints) // 2**20 + 1)
    return np.concatenate([ordered[np.searchsorted(ordered[:-1], run)] == run for run in runs])


def repeats_earlier(prints: Integers) -> Flags:
    repeats = np.ones(len(prints), bool)
    repeats[np.unique(prints, return_index=True)[1]] = False
    return repeats


def same_members(prints: Integers, others: Integers) -> bool:
    """Whether one is the other in another order."""
    return len(prints) == len(others) and np.array_equal(np.sort(prints), np.sort(others))
