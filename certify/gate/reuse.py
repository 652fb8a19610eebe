"""Which legacy rows already chose something, and so cannot simply vouch for it.

Rows are known here only by their fingerprints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers, occurs_in, same_members
from certify.record.fit import Calibration

MOST_REUSED = 0.25  # with a greater share, a bound that holds at any θ is the cheaper


class Lineage(NamedTuple):
    """The rows behind one patch."""

    examples: Integers  # those that may also be legacy traffic, as an error patch's are
    set_aside: Integers  # they shaped its score
    stored: Integers  # the rest of the rows that `fit` split
    stored_chose_theta: bool
    calibration: Calibration | None  # present if its guarantee holds for the stack at hand
    stored_copies: Integers = np.empty(0, np.uint64)  # inexact ones that have other fingerprints


@dataclass(frozen=True)
class Reuse:
    repeats: Flags  # rows that may count against a bound, never for it
    thresholds: int = 0  # how many of the patches' θ were chosen on these rows
    calibration: Calibration | None = None


def find_reuse(
    lineages: Sequence[Lineage], prints: Integers, *, independent: bool, stream: bool = False
) -> Reuse:
    """How the rows with these fingerprints relate to a stack of patches.

    In a `stream` of fresh traffic, an input that `fit` saw may grow to any share.
    """
    repeats, thresholds, calibration = np.zeros(len(prints), bool), 0, None
    for lineage in lineages:
        seen = [lineage.examples]
        if same_members(prints, lineage.stored):
            thresholds += lineage.stored_chose_theta
            calibration = lineage.calibration
        elif not independent:
            seen.append(lineage.set_aside)
            stored = np.concatenate([lineage.stored, lineage.stored_copies])
            if lineage.stored_chose_theta and _reused(prints, stored, stream):
                thresholds += 1
            elif lineage.stored_chose_theta:
                seen.append(stored)
        if not independent:
            repeats |= occurs_in(prints, np.concatenate(seen))
    return Reuse(repeats, thresholds, calibration)


def _reused(prints: Integers, stored: Integers, stream: bool) -> bool:
    """Whether many of the rows may have set θ. Either answer leads to a sound bound."""
    shared = prints[occurs_in(prints, stored)]
    count = len(shared)
    if stream:  # a row can have leaked only as often as it was stored
        values, times = np.unique(shared, return_counts=True)
        count = np.minimum(
            times, np.unique(stored[occurs_in(stored, values)], return_counts=True)[1]
        ).sum()
    return bool(count > MOST_REUSED * len(prints))
