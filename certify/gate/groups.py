"""Rows that come in groups, of which only the groups are independent (docs/proofs/groups.md)."""

import numpy as np

from certify.base.arrays import Integers, scrambled


def one_per_group(keys: Integers, *, first: bool = False) -> Integers:
    """The sorted positions of one row from each group: a random one, or else the `first`.

    A hash of the group's key picks the row, so no score and no seed has a say.

    >>> len(one_per_group(np.array([7, 7, 7, 8, 9, 9], np.uint64)))
    3
    """
    order = np.argsort(keys, kind="stable")
    groups, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    # Twice, so that the pick owes nothing to any other use of the hash.
    picks = 0 if first else (scrambled(scrambled(groups)) % sizes.astype(np.uint64)).astype(int)
    return np.sort(order[starts + picks])
