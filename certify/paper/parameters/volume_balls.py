"""For each kernel, a ball of feature space that holds some rows, and what is known of its volume.

The centre is ours to choose, so it is chosen to give a closed form where that is possible.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters import volume_forms as forms
from certify.paper.parameters.domain import Ball, Domain, lengths, log_ball_volume
from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.space import Space

_BLOCK = 512
_RESOLVED = 1e-6  # a radius below this share of ‖φ‖ is lost when kernel values cancel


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
    envelope: forms.Envelope | None = None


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
    return FeatureBall(centre, radius, None, volume, volume, width, forms.Envelope(volume, width))


def _radial(space: Space, kernel: forms.Radial, rows: Floats, stated: Domain | None) -> FeatureBall:
    """The least ball whose preimage is the ball of the kernel's norm about the rows' mean."""
    mean, width, taxicab = _mean(rows), rows.shape[1], forms.is_taxicab(kernel)
    reach = float((np.abs(rows - mean).sum(axis=1) if taxicab else lengths(rows - mean)).max())
    decay = float(forms.exponent(kernel, reach))
    centre, radius = Centre(space, mean, math.exp(-decay)), math.sqrt(-math.expm1(-2 * decay))
    domain = stated or Ball(reach, mean)
    if not (radius > 1e-150 and reach < 1e150):
        return FeatureBall(centre, 0.0 if radius < 1 else math.inf, domain)
    volume, room = forms.log_level_volume(kernel, width, reach), _room(domain, mean)
    envelope = forms.radial_envelope(kernel, width, radius, domain.log_volume(width))
    if room >= reach:
        alpha = forms.radial_power(kernel, width)
        return FeatureBall(centre, radius, domain, volume, volume, alpha, envelope)
    low = forms.log_level_volume(kernel, width, room) if room > 0 else -math.inf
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
    envelope = forms.cone_envelope(width, radius, domain.reach(width))
    if isinstance(domain, Ball) or radius == 1:
        volume = domain.log_volume(width) if radius == 1 else envelope.log_volume
        return FeatureBall(centre, radius, domain, volume, volume, width - 1, envelope)
    room = _room(domain, np.zeros(width))
    low = forms.cone_envelope(width, radius, room).log_volume if room > 0 else -math.inf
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
    stretch = forms.polynomial_stretch(kernel, float(lengths(mean[None])[0]) + room)
    inner = min(room, ball.radius / stretch) if stretch > 0 else 0.0
    envelope = forms.polynomial_envelope(kernel, width, ball.radius)
    low = log_ball_volume(width, inner) if inner > 0 else -math.inf
    high = min(ball.log_high, envelope.log_volume if envelope else math.inf)
    return replace(ball, log_low=low, log_high=high, envelope=envelope)


def _mean(rows: Floats) -> Floats:
    """Exact for equal rows."""
    return rows[0] + (rows - rows[0]).mean(axis=0)


def _room(domain: Domain, point: Floats) -> float:
    return float(domain.clearance(point[None])[0])
