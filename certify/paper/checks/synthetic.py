"""Draws from a uniform ball, which meets the cap condition with C = A = 1 and α its dimension."""

import math

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.episodes import Pool


def ball_pool(
    rows: int, alpha: float, radius: float, distance: float, rng: np.random.Generator
) -> Pool:
    """Rows of a ball in ⌈α⌉ dimensions, at this distance from the origin.

    They are drawn in a basis that follows them (Bartlett's), so the dimension costs nothing.
    """
    dimension = float(math.ceil(alpha))
    width = int(min(dimension, rows + 1))
    points = np.tril(rng.standard_normal((rows, width)))
    opening = np.arange(width - 1)  # row i opens axis i + 1; axis 0 points away from the origin
    points[opening, opening + 1] = np.sqrt(rng.chisquare(dimension - 1 - opening))
    lengths = radius * rng.random(rows) ** (1 / dimension)
    points *= (lengths / np.linalg.norm(points, axis=1))[:, None]
    return Pool(points @ points.T, distance * points[:, 0], distance**2)


def ball_projections(rows: int, alpha: float, radius: float, rng: np.random.Generator) -> Floats:
    """One coordinate of the rows of such a ball, about its centre."""
    shape = (math.ceil(alpha) + 1) / 2
    return radius * (2 * rng.beta(shape, shape, rows) - 1)
