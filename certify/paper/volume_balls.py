"""For each kernel, a ball of feature space that holds some rows, and what is known of its volume.

The centre is ours to choose, so it is chosen to give a closed form where that is possible. Logs are
natural. Proofs: docs/proofs/volume.md.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.paper.domain import Ball, Domain, lengths, log_ball_volume
from certify.scoring.kernels import Cosine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from certify.scoring.space import Space

Radial = Gaussian | Laplacian
_NODES, _CAP_NODES = 4096, 32
_QUADRATURE_SLACK = 1 + 1e-4  # above the error of `_spread`, on the side of a larger volume
_NARROWEST = 1e-6  # a mean kernel value below this is beyond the quadrature
_BLOCK = 512
_RESOLVED = 1e-6  # a radius below this share of ‖φ‖ is lost when kernel values cancel


class Envelope(NamedTuple):
    """V(ξ, ρ) ≤ exp(log_volume)·(ρ/r)^beta, for every centre ξ and every ρ ≤ r."""

    log_volume: float
    beta: float


def log_cap_share(width: int, sine: Floats | float) -> Floats:
    """The log share of the sphere in ℝⁿ, n ≥ 2, within an acute angle of this sine of one pole.

    It integrates sinⁿ⁻² t by Gauss–Legendre, over the angles at which that is not negligible.
    """
    nodes, weights = np.polynomial.legendre.leggauss(_CAP_NODES)
    sines = np.atleast_1d(sine)
    top, bottom = np.arcsin(sines), np.arcsin(sines * math.exp(-36 / (width - 1)))
    angles = bottom[:, None] + (top - bottom)[:, None] * (nodes + 1) / 2
    mean = (np.sin(angles) / sines[:, None]) ** (width - 2) @ weights / 2
    whole = math.log(math.pi) / 2 + math.lgamma((width - 1) / 2) - math.lgamma(width / 2)
    return (width - 2) * np.log(sines) + np.log(mean * (top - bottom)) - whole


def is_taxicab(kernel: Kernel) -> bool:
    return isinstance(kernel, Laplacian) and kernel.norm == "l1"


def exponent(kernel: Radial, distance: Floats | float) -> Floats:
    """−ln κ at this distance, in the kernel's own norm."""
    return kernel.gamma * (
        np.square(distance) if isinstance(kernel, Gaussian) else np.abs(distance)
    )


def radial_power(kernel: Radial, width: int) -> int:
    """Feature distance goes as ‖x−y‖ for the Gaussian kernel, and as its root for the Laplacian."""
    return width if isinstance(kernel, Gaussian) else 2 * width


def log_level_volume(kernel: Radial, width: int, distance: float) -> float:
    """The log volume of the points within this distance of one point, in the kernel's norm."""
    if is_taxicab(kernel):
        return width * math.log(2 * distance) - math.lgamma(width + 1)
    return log_ball_volume(width, distance)


def radial_envelope(kernel: Radial, width: int, radius: float, log_domain: float) -> Envelope:
    """By rearrangement: of all sets of one volume, a ball has the greatest mean kernel value."""
    distances, weights = _unit_distances(kernel, width)

    def spread(log_size: float) -> float:
        """1 − mean κ on a ball of this size, which no ρ² that covers the ball's volume is below."""
        with np.errstate(over="ignore"):
            decay = exponent(kernel, np.exp(log_size) * distances)
        return float(-np.expm1(-decay) @ weights) / _QUADRATURE_SLACK ** (1 / width)

    unit, beta = log_level_volume(kernel, width, 1.0), radial_power(kernel, width)
    low, high = -700.0, (log_domain - unit) / width
    if radius**2 < 1 - _NARROWEST:
        for _ in range(48):
            middle = (low + high) / 2
            low, high = (middle, high) if spread(middle) < radius**2 else (low, middle)
    stretch = math.log(radius) - math.log(spread(high)) / 2
    return Envelope(unit + width * high + beta * stretch, beta)


@lru_cache(maxsize=4)
def _unit_distances(kernel: Radial, width: int) -> tuple[Floats, Floats]:
    """Nodes and weights for the distance between two points of the unit ball.

    For the taxicab norm, the distance between one point and the centre.
    """
    if is_taxicab(kernel):
        depth = (np.arange(_NODES) + 0.5) * (30 / _NODES)
        logs, log_weights = -depth / width, -depth
    else:
        logs = math.log(2) - (np.arange(_NODES) + 0.5) * ((math.log(2) + 30 / width) / _NODES)
        overlap = log_cap_share(width + 2, np.sqrt(1 - np.exp(2 * logs) / 4))
        log_weights = width * logs + overlap
    weights = np.exp(log_weights - log_weights.max())
    return np.exp(logs), weights / weights.sum()


def polynomial_stretch(kernel: Polynomial, reach: float) -> float:
    """The greatest ‖φ(x) − φ(y)‖/‖x − y‖ over points no longer than `reach`."""
    square = np.float64(kernel.gamma) * reach * reach
    base, degree = square + kernel.coef0, kernel.degree
    slope = degree * kernel.gamma * base ** (degree - 2) * (base + (degree - 1) * square)
    return float(np.sqrt(slope))


def polynomial_envelope(kernel: Polynomial, width: int, radius: float) -> Envelope | None:
    """φ has a linear part, which shrinks no distance by more than a fixed factor, if coef0 > 0."""
    if kernel.coef0 == 0 and kernel.degree > 1:
        return None
    constant = (kernel.degree - 1) * math.log(kernel.coef0) if kernel.degree > 1 else 0.0
    log_shrink = (math.log(kernel.degree * kernel.gamma) + constant) / 2
    return Envelope(log_ball_volume(width, radius) - width * log_shrink, width)


def cone_envelope(width: int, radius: float, reach: float) -> Envelope:
    """The cosine kernel, n ≥ 2 and r ≤ 1: a cone of half-angle arcsin r, cut off at `reach`."""
    share = 0.0 if radius >= 1 else float(log_cap_share(width, radius)[0])
    return Envelope(log_ball_volume(width, reach) + share, width - 1)


@dataclass(frozen=True, eq=False)
class Centre:
    """c: `point` itself in an explicit space; otherwise `weight`·φ(`point`), an embedded row."""

    space: Space
    point: Floats
    weight: float = 1.0

    @property
    def length(self) -> float:
        if self.space.explicit:
            return float(lengths(self.point[None])[0])
        return self.weight * float(np.sqrt(self.space.kernel.diagonal(self.point[None])[0]))

    def products(self, embedded: Floats) -> Floats:
        """⟨φ(x), c⟩ for embedded rows."""
        return self.weight * self.space.inner.gram(embedded, self.point[None])[:, 0]

    def distances(self, rows: Floats) -> Floats:
        """‖φ(x) − c‖ for each row."""
        blocks = (self.space.embed(rows[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK))
        return np.concatenate([self._distances(block) for block in blocks])

    def _distances(self, embedded: Floats) -> Floats:
        if self.space.explicit:
            return lengths(embedded - self.point)
        squares = self.space.kernel.diagonal(embedded) - 2 * self.products(embedded)
        return np.sqrt(np.maximum(squares + np.square(self.length), 0))


@dataclass(frozen=True, eq=False)
class FeatureBall:
    """The rows' ball, and natural logs of bounds on its preimage's volume V within `domain`.

    With `alpha`, the two bounds agree, and V(c, ρ) ≤ (ρ/r)^alpha·V. A `domain` of None is all
    of ℝⁿ. A radius that is 0 or not finite leaves the rest unknown.
    """

    centre: Centre
    radius: float
    domain: Domain | None
    log_low: float = -math.inf
    log_high: float = math.inf
    alpha: float | None = None
    envelope: Envelope | None = None


def is_linear(space: Space) -> bool:
    return type(space.kernel) is Linear and not space.steps and not space.mapped


def ball_around(space: Space, rows: Floats, stated: Domain | None) -> FeatureBall:
    """`rows` are float64, and `stated` is in their coordinates."""
    kernel, plain = space.kernel, not space.steps and not space.mapped
    if is_linear(space):
        return _linear(space, rows)
    if plain and isinstance(kernel, Gaussian | Laplacian):
        return _radial(space, kernel, rows, stated)
    if plain and isinstance(kernel, Cosine) and rows.shape[1] > 1:
        return _cone(space, rows, stated)
    ball = _about_the_mean(space, rows, stated)
    if plain and isinstance(kernel, Polynomial) and 0 < ball.radius < math.inf:
        return _with_polynomial_bounds(ball, kernel, rows)
    return ball


def _linear(space: Space, rows: Floats) -> FeatureBall:
    centre, width = Centre(space, _mean(rows)), rows.shape[1]
    radius = float(centre.distances(rows).max())
    if not 0 < radius < math.inf:
        return FeatureBall(centre, radius, None)
    volume = log_ball_volume(width, radius)
    return FeatureBall(centre, radius, None, volume, volume, width, Envelope(volume, width))


def _radial(space: Space, kernel: Radial, rows: Floats, stated: Domain | None) -> FeatureBall:
    """The least ball whose preimage is the ball of the kernel's norm about the rows' mean."""
    mean, width, taxicab = _mean(rows), rows.shape[1], is_taxicab(kernel)
    reach = float((np.abs(rows - mean).sum(axis=1) if taxicab else lengths(rows - mean)).max())
    decay = float(exponent(kernel, reach))
    centre, radius = Centre(space, mean, math.exp(-decay)), math.sqrt(-math.expm1(-2 * decay))
    domain = stated or Ball(reach, mean)
    if not (radius > 1e-150 and reach < 1e150):
        return FeatureBall(centre, 0.0 if radius < 1 else math.inf, domain)
    volume, room = log_level_volume(kernel, width, reach), _room(domain, mean)
    envelope = radial_envelope(kernel, width, radius, domain.log_volume(width))
    if room >= reach:
        alpha = radial_power(kernel, width)
        return FeatureBall(centre, radius, domain, volume, volume, alpha, envelope)
    low = log_level_volume(kernel, width, room) if room > 0 else -math.inf
    high = min(volume, domain.log_volume(width))
    return FeatureBall(centre, radius, domain, low, high, None, envelope)


def _cone(space: Space, rows: Floats, stated: Domain | None) -> FeatureBall:
    """The least ball whose preimage is the rows' cone about their mean direction."""
    units, width = space.embed(rows), rows.shape[1]
    axis = _mean(units)
    axis = axis / (float(lengths(axis[None])[0]) or 1.0)
    cosine = max(0.0, float((units @ axis).min()))
    centre = Centre(space, cosine * axis)
    radius = min(1.0, float(lengths(units - centre.point).max())) if cosine else 1.0
    domain = stated or Ball(float(lengths(rows).max()))
    if radius < 1e-14:
        return FeatureBall(centre, 0.0, domain)
    envelope = cone_envelope(width, radius, domain.reach(width))
    if isinstance(domain, Ball) or radius == 1:
        volume = domain.log_volume(width) if radius == 1 else envelope.log_volume
        return FeatureBall(centre, radius, domain, volume, volume, width - 1, envelope)
    room = _room(domain, np.zeros(width))
    low = cone_envelope(width, radius, room).log_volume if room > 0 else -math.inf
    high = min(envelope.log_volume, domain.log_volume(width))
    return FeatureBall(centre, radius, domain, low, high, None, envelope)


def _about_the_mean(space: Space, rows: Floats, stated: Domain | None) -> FeatureBall:
    mean = _mean(rows)
    centre = Centre(space, _mean(space.embed(rows)))
    radius, reach = float(centre.distances(rows).max()), float(lengths(rows - mean).max())
    domain = stated or Ball(2 * reach, mean)
    if reach == 0 or radius <= _RESOLVED * centre.length:
        return FeatureBall(centre, 0.0, domain)
    return FeatureBall(centre, radius, domain, log_high=domain.log_volume(len(mean)))


def _with_polynomial_bounds(ball: FeatureBall, kernel: Polynomial, rows: Floats) -> FeatureBall:
    assert ball.domain is not None
    mean, width = ball.centre.point, rows.shape[1]
    room = min(_room(ball.domain, mean), float(lengths(rows - mean).max()))
    stretch = polynomial_stretch(kernel, float(lengths(mean[None])[0]) + room)
    inner = min(room, ball.radius / stretch) if stretch > 0 else 0.0
    envelope = polynomial_envelope(kernel, width, ball.radius)
    low = log_ball_volume(width, inner) if inner > 0 else -math.inf
    high = min(ball.log_high, envelope.log_volume if envelope else math.inf)
    return replace(ball, log_low=low, log_high=high, envelope=envelope)


def _mean(rows: Floats) -> Floats:
    """Exact for equal rows."""
    return rows[0] + (rows - rows[0]).mean(axis=0)


def _room(domain: Domain, point: Floats) -> float:
    return float(domain.clearance(point[None])[0])
