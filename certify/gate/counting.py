"""Counting rows so that neither rounding nor a repeat ever helps a bound."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.record.observed import Tally


class Outcomes(NamedTuple):
    """For each row: whether it succeeds beyond doubt, whether it may, and if it is a repeat."""

    sure: Flags
    possible: Flags
    repeats: Flags

    def select(self, rows: Flags) -> "Outcomes":
        return Outcomes(*(flags[rows] for flags in self))

    def counts(self) -> Tally:
        return Tally(**{name: int(np.count_nonzero(rows)) for name, rows in self._tallies()})

    def counts_by(self, codes: Integers, size: int) -> list[Tally]:
        """The counts of each of `size` classes."""
        totals = {
            name: np.bincount(codes[rows], minlength=size).tolist()
            for name, rows in self._tallies()
        }
        return [Tally(**{name: totals[name][code] for name in totals}) for code in range(size)]

    def _tallies(self) -> Iterator[tuple[str, Flags]]:
        yield "successes", self.sure & ~self.repeats
        yield "trials", ~(self.sure & self.repeats)
        yield "upper_successes", self.possible
        yield "upper_trials", self.possible | ~self.repeats
