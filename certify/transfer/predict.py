"""A guess at recall from the support alone. A poor guess loosens the bound but cannot break it.

The constants of `predict_fitted` were chosen on the even-numbered intents of two data sets, and
reports/transfer.py reports on the odd ones. A margin is the mean score's height above a threshold,
in standard deviations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats

_MEAN_PRIOR, _VARIANCE_PRIOR = 1, 6  # a typical class counts as this many examples
# A few examples overstate a wide margin, so the guess rises slowly, and past 3 hardly at all.
_MARGINS, _PROBITS = (-12, 1, 3, 6), (-8, 0.45, 1.25, 1.3)
# A θ for gain lies above the anchor by about this share of the margin beyond a narrow one.
_RAISED, _NARROW = 0.3, 0.5
_FALL, _SAFE = 1.3, 4.0  # for each deviation higher still, once the margin left is below this
_LOWEST = -8.0


class Forecast(NamedTuple):
    """For each episode: its class's expected scores, and the θ that retention would set."""

    mean: Floats
    deviation: Floats
    anchor: Floats


def outlook(left_out: Floats, anchor: Floats, mean: float, variance: float) -> Forecast:
    """Shrink episodes × k leave-one-out scores toward a typical class's mean and variance."""
    shots = left_out.shape[1]
    if shots == 1:  # nothing is left to score the one example with
        centre, spread = np.full((2, len(anchor)), [[mean], [variance]])
    else:
        centre = (left_out.sum(axis=1) + _MEAN_PRIOR * mean) / (shots + _MEAN_PRIOR)
        squares = shots * left_out.var(axis=1) + _VARIANCE_PRIOR * variance
        spread = squares / (shots - 1 + _VARIANCE_PRIOR)
    return Forecast(centre[:, None], np.sqrt(spread)[:, None], anchor[:, None])


def predict_fitted(view: Forecast, theta: Floats) -> Floats:
    """Recall in probits at episodes × T thresholds. It is finite, and never rises with θ.

    Guessing low above the θ that `fit` would choose leaves most of the error budget to that θ.
    """
    with np.errstate(all="ignore"):
        margin = (view.mean - view.anchor) / view.deviation
        above = (theta - view.anchor) / view.deviation
        excess = above - np.maximum(_RAISED * np.maximum(margin - _NARROW, 0), margin - _SAFE)
        z = np.interp(margin, _MARGINS, _PROBITS)
        return np.fmax(z - _FALL * np.maximum(excess, 0), _LOWEST)


def predict_anywhere(view: Forecast, theta: Floats) -> Floats:
    """The same, but steeper: for a θ that may lie far from the anchor, or for easy classes.

    Every certificate of format 1 is recounted with it, so it never changes.
    """
    with np.errstate(all="ignore"):
        above = (theta - view.anchor) / view.deviation
        excess = np.maximum(above - 0.1, 0)
        margin = (view.mean - view.anchor) / view.deviation - (above + excess) / 2
        penalty = np.clip(np.minimum(excess, 5 - margin), 0, 1.5)
        z = 1.1 * np.minimum(margin, 2.3) + np.clip(0.15 * (margin - 3.5), 0, 0.5) - penalty
    return np.fmax(z, _LOWEST)


Predictor = Callable[[Forecast, Floats], Floats]
