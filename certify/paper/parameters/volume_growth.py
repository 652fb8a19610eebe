"""Assumption 1 for one ball: its volume, and how fast that of smaller balls falls."""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.paper.parameters.volume_balls import FeatureBall
from certify.paper.parameters.volume_sampling import Hits, Interval, measure
from certify.record.parts import Parameter

_PRODUCTS = 4e10  # the work allowed for Monte Carlo, in multiplications
_LEAST_TRIALS, _MOST_TRIALS = 4096, 131_072
_LOG_LARGEST = 700.0
_ANCHORS, _AXES, _CAP_POINTS = 256, 4, 4096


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
