"""Assumption 1 for one ball: its volume, and how fast that of smaller balls falls.

Without a closed form, the volume comes from adaptive importance sampling. Weights are carried as
logarithms, so a volume of 1e-100 is no harder than a volume of 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.base.errors import InputError
from certify.paper.domain import Domain, directions, lengths, log_ball_volume
from certify.paper.volume_balls import FeatureBall
from certify.record.parts import Parameter

Distance = Callable[[Floats], Floats]
SIGMAS = 3.3  # error bars are this many standard errors wide on each side: 99.9%
LEAST_EFFECTIVE = 100  # a standard error from fewer effective points is not to be trusted
_ROUNDS, _BATCHES = 12, 16
_SHARES = (0.75, 0.1, 0.15)  # the fitted cloud; its mirror image, for even kernels; the domain
_OTHER_LOBE = 5.0  # a point this much likelier under the mirror image is not fitted to
_SHAPED_WIDTH = 64  # a covariance in more dimensions is mostly noise
_LEVELS = np.array([0.1, 0.02, 0.05, 0.25, 0.5, 0.75, 0.9])  # shares of V; the first fixes α
_PRODUCTS = 4e10  # the work allowed for Monte Carlo, in multiplications
_LEAST_TRIALS, _MOST_TRIALS = 4096, 131_072
_LOG_LARGEST = 700.0
_ANCHORS, _AXES, _CAP_POINTS = 256, 4, 4096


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


class Growth(NamedTuple):
    """`note` says how the volume was found, or why it was not."""

    log_volume: Interval | None
    note: str
    C: Parameter
    alpha: Parameter
    C_star: Parameter
    beta: Parameter

    @classmethod
    def unknown(cls, note: str, linear_width: int | None = None) -> "Growth":
        if linear_width is not None:
            return cls(None, note, *(_exact(1), _exact(linear_width)) * 2)
        return cls(None, note, *[Parameter(value=None, source="estimated", note=note)] * 4)


def growth_of(
    ball: FeatureBall, rows: Floats, cost: float | None, rng: np.random.Generator
) -> Growth:
    """In closed form, or else by Monte Carlo if the `cost` of one point is given."""
    if ball.alpha is not None:
        volume = Interval(ball.log_low, ball.log_low, ball.log_low)
        growth = Growth.unknown("in closed form, at this r")
        growth = growth._replace(log_volume=volume, C=_exact(1), alpha=_exact(ball.alpha))
    elif cost is None:
        growth = Growth.unknown("the volume takes Monte Carlo; run with --reading volume")
    elif _PRODUCTS / cost < _LEAST_TRIALS:
        growth = Growth.unknown("there are too many features for Monte Carlo")
    else:
        try:
            growth = _by_monte_carlo(ball, rows, int(min(_MOST_TRIALS, _PRODUCTS / cost)), rng)
        except InputError:  # a user's own kernel or map need not be defined away from their rows
            growth = Growth.unknown("φ is undefined on part of the domain; state a smaller one")
    if ball.envelope is None:
        return growth
    constant = _constant(ball.envelope.log_volume, growth)
    return growth._replace(C_star=constant, beta=_exact(ball.envelope.beta))


def _by_monte_carlo(
    ball: FeatureBall, rows: Floats, trials: int, rng: np.random.Generator
) -> Growth:
    assert ball.domain is not None
    candidates = np.vstack([rows.mean(axis=0), rows[:256]])
    candidates = candidates[candidates.any(axis=1)]  # zero has no direction
    start = candidates[np.argmin(ball.centre.distances(candidates))]
    hits = measure(ball.centre.distances, ball.radius, ball.domain, start, trials, rng)
    if hits is None:
        return Growth.unknown(f"Monte Carlo did not settle in {rows.shape[1]:,} dimensions")
    growth = Growth.unknown("nearly all of the volume lies at one distance from the centre")
    if found := hits.growth(ball.radius):
        growth = growth._replace(C=_estimated(found[0]), alpha=_estimated(found[1]))
    if ball.envelope is None and (found := _widest_caps(ball, hits, rng)):
        note = "fitted to the caps along the widest directions"
        growth = growth._replace(C_star=_estimated(found[0], note), beta=_estimated(found[1], note))
    return growth._replace(log_volume=hits.log_volume(), note="by importance sampling")


def _widest_caps(
    ball: FeatureBall, hits: Hits, rng: np.random.Generator
) -> tuple[Interval, Interval] | None:
    """C* and β where no envelope is known: the caps' volumes are all that the proofs use."""
    centre, step = ball.centre, -(-len(hits.points) // _CAP_POINTS)
    anchors = hits.points[rng.choice(len(hits.points), _ANCHORS, p=hits.weights)]
    hits = Hits(hits.points[::step], hits.distances[::step], hits.log_weights[::step], hits.trials)
    others = centre.space.embed(anchors)

    def centred(points: Floats) -> Floats:
        embedded = centre.space.embed(points)
        gram = centre.space.inner.gram(embedded, others) - centre.products(others)
        return (gram - centre.products(embedded)[:, None] + centre.length**2) / ball.radius**2

    gram = centred(anchors)
    if not np.isfinite(gram).all():
        return None
    values, vectors = np.linalg.eigh(gram)
    widest = np.flatnonzero(values > 1e-9 * values[-1])[-_AXES:]
    axes = vectors[:, widest] / np.sqrt(values[widest])
    blocks = np.array_split(hits.points, -(-len(hits.points) // _ANCHORS))
    heights = np.concatenate([centred(block) @ axes for block in blocks]).T
    beta = float(np.clip(1 / (heights**2 @ hits.weights).max() - 2, 0.5, hits.points.shape[1]))
    heights = np.vstack([heights, -heights])
    levels = np.linspace(0, min(heights.max(), 0.999), 24)
    shares, errors = hits.shares(
        (heights[:, None] >= levels[:, None]).reshape(-1, heights.shape[1])
    )
    tails = np.tile((1 - levels**2) ** (beta / 2), len(heights))
    ends = [float(np.max((shares + side * errors) / tails, initial=1)) for side in (0, -1, 1)]
    return (Interval(*ends), Interval(beta, beta, beta)) if math.isfinite(ends[2]) else None


def _constant(log_envelope: float, growth: Growth) -> Parameter:
    """C* = envelope/V: proved to serve for every centre, though a smaller one may serve too."""
    if growth.log_volume is None:
        return Parameter(value=None, source="estimated", note=growth.note)
    value, high, low = (max(0.0, log_envelope - end) for end in growth.log_volume)
    if high > _LOG_LARGEST:
        note = f"about 10^{value / math.log(10):.0f}, beyond the range of a float"
        return Parameter(value=None, source="estimated", note=note)
    if high == 0:
        return _exact(1)
    ends = Interval(math.exp(value), math.exp(low), math.exp(high))
    return _estimated(ends, "serves for every centre; a smaller one may serve too")


def _exact(value: float) -> Parameter:
    return Parameter(value=float(value), source="exact")


def _estimated(ends: Interval, note: str | None = None) -> Parameter:
    return Parameter(value=ends.value, source="estimated", low=ends.low, high=ends.high, note=note)
