"""Closed forms for volumes, and for bounds on them (docs/proofs/volume.md). Logs are natural."""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.domain import log_ball_volume
from certify.scoring.kernels import Gaussian, Kernel, Laplacian, Polynomial

Radial = Gaussian | Laplacian
_NODES = 4096
_QUADRATURE_SLACK = 1 + 1e-4  # above the error of `_spread`, on the side of a larger volume
_NARROWEST = 1e-6  # a mean kernel value below this is beyond the quadrature


class Envelope(NamedTuple):
    """V(ξ, ρ) ≤ exp(log_volume)·(ρ/r)^beta, for every centre ξ and every ρ ≤ r."""

    log_volume: float
    beta: float


def log_cap_share(width: int, sine: Floats | float) -> Floats:
    """The log share of the sphere in ℝⁿ, n ≥ 2, within an acute angle of this sine of one pole."""
    from scipy.special import betainc, betaln, hyp2f1

    a, square = (width - 1) / 2, np.square(np.atleast_1d(sine))
    share = betainc(a, 0.5, square)
    small = share < 1e-280
    with np.errstate(divide="ignore"):
        logs = np.log(share)
        x = square[small]
        series = np.log(hyp2f1(0.5, a, a + 1, x))
        logs[small] = a * np.log(x) - math.log(a) - betaln(a, 0.5) + series
    return logs - math.log(2)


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
