"""Whether rows look as if they came in small groups, such as several from each user.

This is a heuristic, measured in reports/error_rates.md. It can only add a warning.
"""

import math

import numpy as np

from certify.base.arrays import Floats, Integers, from_class_means
from certify.scoring.roundoff import squared_norms

_FEWEST_ROWS = 16
_PROBES, _NEIGHBOURS, _LARGEST_CLUMP = 128, 48, 32
_LAG = 12


def in_clumps(rows: Floats, classes: Integers | None = None) -> bool:
    """Whether most rows have a few near neighbours, and then a gap. Their order plays no part.

    Among draws of their own, j·log(distance j+1 / distance j) has about the same law for each j.
    A small class is a clump too, so each row is taken from the mean of its class, if known.
    """
    if classes is not None and len(rows) and np.ptp(classes):
        rows = from_class_means(rows, classes)
    if len(rows) < _FEWEST_ROWS or not (near := _centred(rows)).any():
        return False
    probes, squares = near[:: max(1, len(near) // _PROBES)], squared_norms(near)
    distances = squared_norms(probes)[:, None] + squares - 2 * probes @ near.T
    distances[distances < 1e-4 * squares.mean()] = np.inf  # copies have a warning of their own
    count = min(_NEIGHBOURS, len(rows) - 2)
    nearest = np.sort(np.partition(distances, count, axis=1)[:, : count + 1], axis=1)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.diff(np.log(nearest), axis=1), posinf=0)
    scaled = gaps * np.arange(1, count + 1)
    usual = np.median(scaled, axis=1, keepdims=True)
    wide = (scaled > 16 * usual) & (gaps > math.log(1.25)) & (usual > 0)
    return bool(wide[:, : min(_LARGEST_CLUMP, len(rows) // 3)].any(axis=1).mean() > 0.5)


def in_runs(rows: Floats, classes: Integers | None = None) -> bool:
    """Whether consecutive rows are alike, and rows a dozen apart are not.

    In a file that is merely sorted by class, the likeness lasts longer, or ends with the class.
    """
    if len(rows) < _LAG + _FEWEST_ROWS:
        return False
    if classes is not None and (classes[1:] == classes[:-1]).mean() > 0.5 and np.ptp(classes):
        return False
    near = _centred(rows)
    following, later, far = (
        squared_norms(near - np.roll(near, -lag, axis=0)) for lag in (1, _LAG, len(near) // 2)
    )
    brief, lasting = np.sign(later - following).mean(), np.sign(far - later).mean()
    return bool(brief > max(0.55, 3.5 / math.sqrt(len(rows))) and lasting < brief / 2)


def _centred(rows: Floats) -> Floats:
    near = rows - rows[0]
    near = near / (np.abs(near).max() or 1)
    return (near - near.mean(axis=0)).astype(np.float32, copy=False)
