"""Estimating what each θ would fix and break, to place θ for gain. Nothing here is a bound.

Scores arrive straightened (`Kernel.straighten`), so that a class's are roughly normal. The
constants were chosen on even-numbered intents; reports/gain.py reports on the odd ones.
"""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.record.fit import Expected
from certify.scoring.episodes import thinned

CAUTIOUS_PREVALENCE = 0.005  # where nothing gives one; a θ for too low a share costs little
_CUTS, _MOST_SCORES = 512, 1_000
_PRIOR_SPREAD, _PRIOR_ROWS = 0.2, 4  # a class's spread, as a share of its lead over traffic
_TAIL_ROWS, _TAIL_SHARE = 16, 1 / 400  # the fewest scores that describe the tail
_FIRST_GUESS = 0.01  # of the prevalence


class FiringCurve(NamedTuple):
    """At each of the rising `cuts`: the share of the wanted rows that fire, and of the others."""

    cuts: Floats
    caught: Floats
    taken: Floats

    def best(self, odds: float) -> float:
        """The cut with the most gain, where there are `odds` wanted rows for each other one."""
        gains = odds * self.caught - self.taken
        best = self.cuts[gains >= gains.max() - 1e-9 * odds]  # a wide gap leaves many
        return float(best[len(best) // 2])

    def with_rejected(self, scores: Floats, among: int) -> "FiringCurve":
        """A log may hold rows that the legacy rows lack. These were unwanted, `among` so many."""
        # Half a row is forgiven, so that one wrong answer does not place θ.
        above = len(scores) - np.searchsorted(np.sort(scores), self.cuts) - 0.5
        return self._replace(taken=np.maximum(self.taken, above / among))

    def at(self, cut: float) -> tuple[float, float]:
        caught, taken = (np.interp(cut, self.cuts, share) for share in (self.caught, self.taken))
        return float(caught), float(taken)

    def expected(self, cut: float, wanted: float, others: float) -> Expected:
        """`wanted` and `others` are those rows' shares of all traffic."""
        caught, taken = self.at(cut)
        fixed, broken = wanted * caught, others * taken
        precision = fixed / (fixed + broken) if fixed else 0.0
        return Expected(recall=caught, precision=precision, gain=fixed - broken)

    def wanted_among(self, scores: Floats, odds: float) -> float:
        """How many of these unlabelled rows are wanted ones: the excess that fires, scaled up."""
        caught, taken = self.at(cut := self.best(odds))
        excess = np.count_nonzero(scores >= cut) - taken * len(scores)
        return max(0.0, float(excess)) / max(caught - taken, 0.2)


def class_curve(examples: list[Floats], legacy: Floats, floor: float) -> FiringCurve:
    """From each new class's left-out scores and held-out legacy scores, for cuts from `floor` up.

    A class's scores follow Student's predictive law, with a weak prior on their spread. Classes
    count as equally common.
    """
    from scipy.special import stdtr

    bulk = float(np.median(legacy))
    top = max(floor, *(scores.max() for scores in examples), np.quantile(legacy, 0.9999))
    cuts = np.linspace(floor, top + 0.25 * (top - bulk), _CUTS)
    caught = np.zeros(_CUTS)
    for scores in examples:
        mean, freedom = scores.mean(), len(scores) - 1 + _PRIOR_ROWS
        squares = (
            np.square(scores - mean).sum() + _PRIOR_ROWS * (_PRIOR_SPREAD * (mean - bulk)) ** 2
        )
        spread = np.sqrt(squares / freedom * (1 + 1 / len(scores)))
        caught += stdtr(freedom, (mean - cuts) / spread) if spread else cuts <= mean
    return FiringCurve(cuts, caught / len(examples), _tail(legacy, cuts))


def error_curve(fixable: Floats, breakable: Floats) -> FiringCurve:
    """From the scores of errors and of right answers, both few, and both smoothed.

    >>> round(error_curve(np.array([3.0, 4, 5]), np.array([-1.0, 0, 1])).best(odds=1), 1)
    2.0
    """
    from scipy.special import ndtr

    spread = np.concatenate([fixable - fixable.mean(), breakable - breakable.mean()]).std()
    spread += 1e-6 * np.ptp(np.concatenate([fixable, breakable])) or 1.0
    cuts = np.linspace(breakable.min(), max(fixable.max(), breakable.max()) + spread, _CUTS)

    def share_above(scores: Floats) -> Floats:
        scores = thinned(np.sort(scores), _MOST_SCORES)
        bandwidth = 1.06 * spread * len(scores) ** -0.2  # the normal reference rule
        return ndtr((scores[:, None] - cuts) / bandwidth).mean(axis=0)

    return FiringCurve(cuts, share_above(fixable), share_above(breakable))


def estimate_prevalence(curve: FiringCurve, log: Floats) -> float:
    """The new classes' share of a log with these scores.

    A short log says little, so one new row is added, among as many as a cautious share implies.
    """
    prevalence = _FIRST_GUESS
    for _ in range(2):
        found = curve.wanted_among(log, prevalence / (1 - prevalence))
        prevalence = min(0.5, (found + 1) / (len(log) + 1 / CAUTIOUS_PREVALENCE))
    return float(f"{prevalence:.2g}")


def _tail(scores: Floats, cuts: Floats) -> Floats:
    """The share above each cut: an exponential tail, averaged with the smoothed scores themselves.

    The first is the steadier, and the second notices a neighbouring class far out.
    """
    from scipy.special import expit

    ordered = np.sort(scores)
    counted = 1 - np.searchsorted(ordered, cuts) / len(scores)
    count = min(max(_TAIL_ROWS, int(_TAIL_SHARE * len(scores))), len(scores) // 2)
    start = ordered[-count - 1]
    if not count or not (scale := (ordered[-count:] - start).mean()):
        return counted
    fitted = count / len(scores) * np.exp(-np.maximum(cuts - start, 0) / scale)
    smoothed = expit(4 * (ordered[-4 * count :, None] - cuts) / scale).sum(axis=0) / len(scores)
    return np.where(cuts > start, fitted + smoothed, counted + np.maximum(counted, smoothed)) / 2
