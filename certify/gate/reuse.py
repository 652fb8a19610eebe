"""Which legacy rows already chose something, and so cannot simply vouch for it.

Rows are known here only by their fingerprints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.matching import occurs_in, same_members
from certify.record.fit import Calibration


class Lineage(NamedTuple):
    """The rows behind one patch."""

    examples: Integers  # those that may also be legacy traffic, as an error patch's are
    set_aside: Integers  # they shaped its score
    stored: Integers  # the rest of the rows that `fit` split
    stored_chose_theta: bool
    calibration: Calibration | None  # present if its guarantee holds for the stack at hand


@dataclass(frozen=True)
class Reuse:
    repeats: Flags  # rows that may count against a bound, never for it
    thresholds: int = 0  # how many of the patches' θ were chosen on these rows
    calibration: Calibration | None = None


def find_reuse(histories: Sequence[Lineage], prints: Integers, *, independent: bool) -> Reuse:
    """How the rows with these fingerprints relate to a stack of patches."""
    repeats, thresholds, calibration = np.zeros(len(prints), bool), 0, None
    for history in histories:
        seen = [history.examples]
        if same_members(prints, history.stored):
            thresholds += history.stored_chose_theta
            calibration = history.calibration
        elif not independent:
            seen.append(history.set_aside)
            # Both ways are sound. A bound that holds at any θ is the cheaper for many rows.
            if history.stored_chose_theta and occurs_in(prints, history.stored).mean() > 0.25:
                thresholds += 1
            elif history.stored_chose_theta:
                seen.append(history.stored)
        if not independent:
            repeats |= occurs_in(prints, np.concatenate(seen))
    return Reuse(repeats, thresholds, calibration)
