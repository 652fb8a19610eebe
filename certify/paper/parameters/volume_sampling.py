"""The volume of {x in the domain: distance(x) ≤ r}, by adaptive importance sampling.

Weights are carried as logarithms, so a volume of 1e-100 is no harder than a volume of 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.paper.parameters.domain import Domain, directions, lengths, log_ball_volume

Distance = Callable[[Floats], Floats]
SIGMAS = 3.3  # error bars are this many standard errors wide on each side: 99.9%
LEAST_EFFECTIVE = 100  # a standard error from fewer effective points is not to be trusted
_ROUNDS, _BATCHES = 12, 16
_SHARES = (0.75, 0.1, 0.15)  # the fitted cloud; its mirror image, for even kernels; the domain
_OTHER_LOBE = 5.0  # a point this much likelier under the mirror image is not fitted to
_SHAPED_WIDTH = 64  # a covariance in more dimensions is mostly noise
_LEVELS = np.array([0.1, 0.02, 0.05, 0.25, 0.5, 0.75, 0.9])  # shares of V; the first fixes α


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class _Cloud:
    """pole + t·u @ shape, with u a uniform direction and ln t logistic. |det shape| is 1."""

    pole: Floats
    shape: Floats | None
    location: float
    scale: float

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        radii = np.exp(rng.logistic(self.location, self.scale, (count, 1)))
        steps = radii * directions(count, len(self.pole), rng)
        return self.pole + (steps if self.shape is None else steps @ self.shape)

    def steps(self, points: Floats) -> Floats:
        near = points - self.pole
        return near if self.shape is None else near @ np.linalg.inv(self.shape)

    def log_density(self, points: Floats) -> Floats:
        width, logs = len(self.pole), np.log(lengths(self.steps(points)))
        z = np.abs(logs - self.location) / self.scale
        radial = -z - 2 * np.log1p(np.exp(-z)) - math.log(self.scale)
        return radial - width * logs - math.log(width) - log_ball_volume(width)

    def refitted(self, points: Floats, log_weights: Floats) -> "_Cloud":
        """Move towards these points, by as much as their effective number justifies."""
        width = len(self.pole)
        ceiling = np.sort(log_weights)[-math.isqrt(len(points))]  # so that no one point decides
        weights = _normalised(np.minimum(log_weights, ceiling))
        effective = 1 / (weights @ weights)
        move = effective / (effective + width) * (weights @ (points - self.pole))
        cloud = replace(self, pole=self.pole + move)
        if width <= _SHAPED_WIDTH:
            steps = cloud.steps(points) / math.exp(self.location)
            moments = (steps.T * weights) @ steps
            trust = effective / (effective + width**2 / 2)
            blend = trust * moments + (1 - trust) * np.trace(moments) / width * np.eye(width)
            root = np.linalg.cholesky(blend).T
            root /= np.exp(np.log(np.diag(root)).mean())
            cloud = replace(cloud, shape=root if self.shape is None else root @ self.shape)
        logs = np.log(lengths(cloud.steps(points)))
        location = float(weights @ logs)
        spread = math.sqrt(weights @ (logs - location) ** 2)
        return replace(cloud, location=location, scale=max(0.7 * spread, 1 / width))


@dataclass(frozen=True, eq=False)
class Hits:
    """The points that fell in the set, out of `trials`. The weights' sum over `trials` is V."""

    points: Floats
    distances: Floats
    log_weights: Floats
    trials: int

    @property
    def weights(self) -> Floats:
        return _normalised(self.log_weights)

    def log_volume(self) -> Interval:
        weights = self.weights
        value = float(self.log_weights.max() - math.log(weights.max() * self.trials))
        error = SIGMAS * math.sqrt(max(0.0, float(weights @ weights) - 1 / self.trials))
        return Interval(value, value + math.log1p(-error), value + math.log1p(error))

    def shares(self, inside: Flags) -> tuple[Floats, Floats]:
        """The share of V in each of some subsets (sets × hits flags), and its error bar."""
        weights = self.weights
        shares = inside @ weights
        return shares, SIGMAS * np.sqrt((inside - shares[:, None]) ** 2 @ weights**2)

    def growth(self, radius: float) -> tuple[Interval, Interval] | None:
        """C and α of V(c, ρ) ≤ C·(ρ/r)^α·V(c, r), down to the ρ that leaves 2% of the volume.

        α is the slope from r to the ρ that leaves a tenth; C is then the least that serves.
        """
        order = np.argsort(self.distances)
        radii = self.distances[order][np.searchsorted(np.cumsum(self.weights[order]), _LEVELS)]
        shares, errors = self.shares(self.distances <= radii[:, None])
        if not (radii.min() > 0 and radii[0] < radius and errors[0] < shares[0]):
            return None
        depths = np.log(radius / radii)
        sides = np.array([0, -1, 1])
        alphas = np.maximum(0, -np.log(shares[0] - sides * errors[0]) / depths[0])
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = (shares + sides[:, None] * errors) * np.exp(alphas[:, None] * depths)
        constants = np.fmax(1, ratios.max(axis=1))
        if not np.isfinite(constants).all():
            return None
        return Interval(*constants.tolist()), Interval(*alphas.tolist())


def measure(
    distance: Distance,
    radius: float,
    domain: Domain,
    start: Floats,
    trials: int,
    rng: np.random.Generator,
) -> Hits | None:
    """Sample the set, given one point `start` in it. None if too few points carry the weight.

    The proposal is fitted on other points than those counted, so the estimate of V is unbiased.
    """

    def sample(cloud: _Cloud, count: int) -> tuple[Floats, Floats, Floats]:
        own, mirrored, uniform = rng.multinomial(count, _SHARES)
        drawn = cloud.draw(own, rng), -cloud.draw(mirrored, rng), domain.draw(uniform, width, rng)
        points = np.concatenate(drawn)
        points = points[domain.contains(points)]
        distances = distance(points) if len(points) else np.empty(0)
        points, distances = points[distances <= radius], distances[distances <= radius]
        flat = np.full(len(points), -domain.log_volume(width))
        parts = np.column_stack([cloud.log_density(points), cloud.log_density(-points), flat])
        return points, distances, -np.logaddexp.reduce(parts + np.log(_SHARES), axis=1)

    width, batch = len(start), trials // _BATCHES
    with np.errstate(all="ignore"):
        cloud = _first_cloud(distance, radius, domain, start, rng)
        for _ in range(_ROUNDS):
            points, _, log_weights = sample(cloud, batch)
            own = cloud.log_density(-points) < cloud.log_density(points) + _OTHER_LOBE
            if own.sum() >= 16:
                cloud = cloud.refitted(points[own], log_weights[own])
        found = zip(*(sample(cloud, batch) for _ in range(_BATCHES)), strict=True)
        points, distances, log_weights = map(np.concatenate, found)
    if len(points) < LEAST_EFFECTIVE or not np.isfinite(log_weights).all():
        return None
    hits = Hits(points, distances, log_weights, batch * _BATCHES)
    return hits if hits.weights @ hits.weights <= 1 / LEAST_EFFECTIVE else None


def _first_cloud(
    distance: Distance, radius: float, domain: Domain, start: Floats, rng: np.random.Generator
) -> _Cloud:
    """Find the set's size by bisection along a few rays from `start`."""
    width = len(start)
    rays = directions(32, width, rng)
    size = math.log(2 * domain.reach(width))
    high = np.full(len(rays), size)
    low = high - 700
    for _ in range(30):
        middle = (low + high) / 2
        points = start + np.exp(middle)[:, None] * rays
        inside = domain.contains(points)
        if inside.any():
            inside[inside] = distance(points[inside]) <= radius
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    opened = low[low > size - 699]  # from the set's edge, some rays leave it at once
    median, far = np.quantile(opened, [0.5, 0.9]) if len(opened) else (size - 2, size - 1)
    return _Cloud(start, None, far - 1 / width, min(1.0, max(far - median, 1 / width)))


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
