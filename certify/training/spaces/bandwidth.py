"""The default γ, which makes each kernel indifferent to the rows' unit."""

import math

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.roundoff import squared_norms

MEDIAN_ROWS = 300


def default_gamma(kernel: str, rows: Floats, norm: str | None = None) -> float | None:
    """1 over the median of d² (Gaussian), d (Laplacian) or ‖x‖² (polynomial), zeros left out.

    The rows are float64, in random order. None if they give no scale.
    """
    from scipy.spatial.distance import pdist

    if kernel == "polynomial":
        sizes = squared_norms(rows[:MEDIAN_ROWS])
    elif kernel == "gaussian":
        sizes = pdist(rows[:MEDIAN_ROWS], "sqeuclidean")
    else:
        sizes = pdist(rows[:MEDIAN_ROWS], "cityblock" if norm == "l1" else "euclidean")
    gamma = 1 / float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
    return gamma if 0 < gamma < math.inf else None
