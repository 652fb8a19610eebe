"""Counting rows so that neither doubt nor a repeat ever helps a bound.

A row is `sure` if it succeeds beyond doubt, and `possible` if it may. A repeat may be a leak or a
draw of its own, so it is counted only where it tells against the bound.
"""

from collections.abc import Iterator

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.record.check import Repairs, Tally


def tally(sure: Flags, possible: Flags, repeats: Flags) -> Tally:
    counted = _counted(sure, possible, repeats)
    return Tally(**{name: int(np.count_nonzero(rows)) for name, rows in counted})


def tally_by(
    codes: Integers, size: int, sure: Flags, possible: Flags, repeats: Flags
) -> list[Tally]:
    """The tally of each of `size` classes."""
    totals = {
        name: np.bincount(codes[rows], minlength=size).tolist()
        for name, rows in _counted(sure, possible, repeats)
    }
    return [Tally(**{name: totals[name][code] for name in totals}) for code in range(size)]


def repairs(fixed: Tally, unbroken: Tally, rows: int) -> Repairs:
    """From two tallies of the same `rows`: of being put right, and of not being put wrong."""
    return Repairs(
        rows=rows,
        fixed=fixed.successes,
        broken=unbroken.trials - unbroken.successes,
        trials=unbroken.trials,
        upper_fixed=fixed.upper_successes,
        upper_broken=unbroken.upper_trials - unbroken.upper_successes,
        upper_trials=fixed.upper_trials,
    )


def _counted(sure: Flags, possible: Flags, repeats: Flags) -> Iterator[tuple[str, Flags]]:
    yield "successes", sure & ~repeats
    yield "trials", ~(sure & repeats)
    yield "upper_successes", possible
    yield "upper_trials", possible | ~repeats
