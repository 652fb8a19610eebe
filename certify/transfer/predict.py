"""A guess at recall from the support alone. A poor guess loosens the bound but cannot break it.

The constants were chosen on the even-numbered intents of two data sets, and reports/transfer.py
reports on the odd ones. A margin is the mean score's height above a threshold, in standard
deviations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats

_MEAN_PRIOR, _VARIANCE_PRIOR = 1, 6  # a typical class counts as this many examples
# A few examples overstate a wide margin, so the guess rises slowly, and past 3 hardly at all.
_MARGINS, _PROBITS = (-12, 1, 3, 6), (-8, 0.45, 1.25, 1.3)
_FALL, _SLACK = 1.3, 0.3  # for each deviation above the anchor, past a share of a wide margin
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


def predict(view: Forecast, theta: Floats, wide: float = 3.0) -> Floats:
    """Recall in probits at episodes × T thresholds. It is finite, and never rises with θ.

    Guessing low away from the anchor leaves most of the error budget to thresholds near it. The
    part of a margin that is beyond `wide` moves those thresholds up.
    """
    with np.errstate(all="ignore"):
        margin = (view.mean - view.anchor) / view.deviation
        above = (theta - view.anchor) / view.deviation - _SLACK * np.maximum(margin - wide, 0)
        z = np.interp(margin, _MARGINS, _PROBITS) - _FALL * np.maximum(above, 0)
    return np.fmax(z, _LOWEST)


def predict_for_gain(view: Forecast, theta: Floats) -> Floats:
    """A θ that is placed for gain lies higher as the margin grows, even a narrow one."""
    return predict(view, theta, wide=0.5)


def predict_in_format_1(view: Forecast, theta: Floats) -> Floats:
    """Stored certificates are recounted with it, so it never changes."""
    with np.errstate(all="ignore"):
        above = (theta - view.anchor) / view.deviation
        excess = np.maximum(above - 0.1, 0)
        margin = (view.mean - view.anchor) / view.deviation - (above + excess) / 2
        penalty = np.clip(np.minimum(excess, 5 - margin), 0, 1.5)
        z = 1.1 * np.minimum(margin, 2.3) + np.clip(0.15 * (margin - 3.5), 0, 0.5) - penalty
    return np.fmax(z, _LOWEST)


Predictor = Callable[[Forecast, Floats], Floats]
