"""Uniform distributions within the unit ball. The half-ball and the cap point along axis 0."""

import math

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.domain import log_ball_volume

_SHARES = {"ball": 1.0, "half-ball": 0.5, "cap": 0.25}  # of the ball's volume
DISTRIBUTIONS = (*_SHARES, "cube")


def log_volume(distribution: str, n: int) -> float:
    if distribution == "cube":
        return n * math.log(2 / math.sqrt(n))
    return log_ball_volume(n) + math.log(_SHARES[distribution])


def ball_quantile(n: int, share: float) -> float:
    """The height below which lies this share of the unit ball."""
    from scipy.special import betaincinv

    return 2 * float(betaincinv((n + 1) / 2, (n + 1) / 2, share)) - 1


def coordinates(distribution: str, n: int, shots: int) -> int:
    """How many coordinates `draw` gives each point."""
    return n if distribution == "cube" else min(n, shots + 3)


def draw(
    distribution: str, n: int, shots: int, tests: int, episodes: int, rng: np.random.Generator
) -> Floats:
    """episodes × (shots + tests) × coordinates independent points, each episode in its own basis.

    Exact for: coordinates 0 and 1, every length, and every inner product with one of the first
    `shots` points. Inner products between two test points are not. Needs n ≥ 3.
    """
    size = (episodes, shots + tests)
    if distribution == "cube":
        return rng.uniform(-(n**-0.5), n**-0.5, (*size, n))
    points = rng.standard_normal((*size, coordinates(distribution, n, shots)))
    if points.shape[2] < n:
        _fold_unseen_axes(points, n, shots, rng)
    heights = _heights(n, _SHARES[distribution], math.prod(size), rng).reshape(size)
    points[..., 0] = 0
    # A normal vector over the root of its squared length plus χ²₂ is uniform in the ball.
    squares = np.einsum("epi,epi->ep", points, points) + rng.exponential(2, size)
    points *= np.sqrt((1 - heights**2) / squares)[..., None]
    points[..., 0] = heights
    return points


def _fold_unseen_axes(points: Floats, n: int, shots: int, rng: np.random.Generator) -> None:
    """Bartlett's decomposition: what the earlier examples do not span becomes one χ coordinate."""
    episodes, count, width = points.shape
    own = np.minimum(np.arange(count), shots) + 2
    points *= np.arange(width) < own[:, None]
    points[:, np.arange(count), own] = np.sqrt(rng.chisquare(n - own, (episodes, count)))


def _heights(n: int, share: float, count: int, rng: np.random.Generator) -> Floats:
    """The first coordinate of a uniform point in the top `share` of the ball, by rejection."""
    floor, found = ball_quantile(n, 1 - share), np.empty(0)
    while len(found) < count:
        heights = 2 * rng.beta((n + 1) / 2, (n + 1) / 2, count - len(found)) - 1
        heights = heights if share == 1 else np.abs(heights)
        found = np.concatenate([found, heights[heights >= floor]])
    return found
