"""A guess at recall from the support alone. A poor guess loosens the bound but cannot break it.

The constants were chosen on half of CLINC150's intents; reports/transfer.py uses the other half.
"""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats

_MEAN_PRIOR, _VARIANCE_PRIOR = 1, 6  # a typical class counts as this many examples
# A margin is the mean score's height above θ, in standard deviations.
_SLOPE, _PLATEAU = 1.1, 2.3  # past this margin, outliers decide recall
_RISE_FROM, _RISE_SLOPE, _RISE = 3.5, 0.15, 0.5  # until it is very wide
_LEEWAY = 0.1  # a θ this little above the anchor may be the same but for sampling
_PENALTY, _SAFE = 1.5, 5.0  # the most taken off for a higher θ, and the margin that needs none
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


def predict(view: Forecast, theta: Floats) -> Floats:
    """Recall in probits at episodes × T thresholds. It is finite, and never rises with θ.

    Guessing low away from the anchor leaves most of the error budget to thresholds near it.
    """
    with np.errstate(all="ignore"):
        margin = (view.mean - view.anchor) / view.deviation
        above = (theta - view.anchor) / view.deviation
        excess = np.maximum(above - _LEEWAY, 0)
        margin = margin - (above + excess) / 2
        penalty = np.clip(np.minimum(excess, _SAFE - margin), 0, _PENALTY)
        rise = np.clip(_RISE_SLOPE * (margin - _RISE_FROM), 0, _RISE)
        z = _SLOPE * np.minimum(margin, _PLATEAU) + rise - penalty
    return np.fmax(z, _LOWEST)
