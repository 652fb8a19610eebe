"""Fitting G(s) = C·(1 − s²)^(α/2) above a sample's tail.

In terms of the depth x = −½·ln(1 − s²), ln G is the straight line ln C − α·x.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.record.paper import Tail

_PLOTTED = 25
_RANKS = 256
_LEAST_ALPHA = 0.1  # r²/λ − 2 is negative for a class made of two distant points
GREATEST_LOG_CONSTANT = 690.0
_SLOPES = np.geomspace(1, 1 / 128, 64)
_SHIFTS = (0, 1, 2, 4, 8)  # in standard deviations


class Band(NamedTuple):
    """Points that G must clear: at `s`, the `share` of rows so far out is at most `upper`."""

    s: Floats
    share: Floats
    upper: Floats

    @property
    def depth(self) -> Floats:
        return -np.log1p(-(self.s**2)) / 2

    def log_constant(self, alpha: float, *, observed: bool = False) -> float:
        """The least ln C ≥ 0 that keeps G above the band, or above the `observed` shares."""
        with np.errstate(divide="ignore"):
            heights = np.log(self.share if observed else self.upper)
        return float(np.max(heights + alpha * self.depth, initial=0.0))


class Fit(NamedTuple):
    """G about a centre that lies `shift` behind the sample's mean, with radius 1 + shift."""

    area: float
    shift: float
    alpha: float
    log_constant: float
    band: Band


def effective_dimension(variance: float, rows: int) -> float:
    """1/variance − 2. N rows have about N² pairs, and can show no more dimensions than that."""
    return max(1 / max(variance, 1 / (rows**2 + 2)) - 2, _LEAST_ALPHA)


def outer_ranks(rows: int, most: int) -> Integers:
    """Up to `most` ranks from 1 to `rows`, spaced evenly in their logarithms."""
    return np.unique(np.geomspace(1, rows, most).round().astype(int))


def tail_band(s: Floats, eta: float) -> Band:
    """The pointwise Clopper–Pearson band above a sample of values in (−1, 1), outermost first."""
    ranks, upper = _upper_limits(len(s), eta)
    values = np.sort(s)[::-1][ranks - 1]
    beyond = values > 0
    return Band(values[beyond], ranks[beyond] / len(s), upper[beyond])


def with_overhang(band: Band, s: Floats, eta: float) -> Band:
    """The band, carried past the last row.

    The rows say nothing of the mass beyond them but that it is below 1 − η^(1/N). G must stay
    above that for as long again as the outermost √N rows reach beyond the next one, on average.
    """
    if not len(band.s):
        return band
    outermost = np.sort(np.maximum(s, 0))[-math.isqrt(len(s)) - 1 :]
    depth = -np.log1p(-(outermost**2)) / 2
    reach = depth[-1] + float((depth[1:] - depth[0]).mean())
    edge = min(math.sqrt(-math.expm1(-2 * reach)), math.nextafter(1, 0))
    point = (edge, 0.0, -math.expm1(math.log(eta) / len(s)))
    return Band(*(np.append(first, rest) for first, rest in zip(point, band, strict=True)))


def closest_fit(s: Floats, eta: float) -> Fit:
    """The G that clears the band of a centred sample and encloses the least area beyond its mean.

    Moving the centre back straightens ln G over the sample, which suits a heavy tail. G never
    curves down faster than a uniform ball of the sample's variance would.
    """
    fits = (_fit_about(s, steps * float(s.std()), eta) for steps in _SHIFTS)
    return min(fits, key=lambda fit: fit.area)


def _fit_about(centred: Floats, shift: float, eta: float) -> Fit:
    s = (centred + shift) / (1 + shift)
    band = with_overhang(tail_band(s, eta), s, eta)
    depth = band.depth
    # One direction's variance is seen directly, so the limit only guards against tied scores.
    greatest = effective_dimension(float(s.var(ddof=1)), len(s) ** 2)
    if greatest * depth.max(initial=0) > GREATEST_LOG_CONSTANT:
        greatest = GREATEST_LOG_CONSTANT / depth.max()
    alphas = greatest * _SLOPES[:, None]
    constants = (np.log(band.upper) + alphas * depth).max(axis=1, initial=0, keepdims=True)
    grid = np.linspace(0, np.clip(2 * centred.max(), 0, 1), 64, endpoint=False)
    areas = fitted_tail((grid + shift) / (1 + shift), constants, alphas).sum(axis=1)
    best = int(np.argmin(areas))
    return Fit(float(areas[best]), shift, float(alphas[best, 0]), float(constants[best, 0]), band)


def fitted_tail(s: Floats, log_constant: Floats | float, alpha: Floats | float) -> Floats:
    return np.exp(np.minimum(log_constant + alpha * np.log1p(-(s**2)) / 2, 0))


def plotted(
    side: Literal["legacy", "new"],
    direction: Literal["widest", "deployed"],
    band: Band,
    constant: float,
    alpha: float,
) -> Tail:
    """A few of the band's points, from the centre outward, with G at each."""
    count = len(band.s)
    at = np.linspace(count - 1, 0, min(count, _PLOTTED)).round().astype(int)
    s, empirical, upper = (tuple(part[at].tolist()) for part in band)
    fitted = tuple(fitted_tail(band.s[at], math.log(constant), alpha).tolist())
    return Tail(side=side, direction=direction, s=s, empirical=empirical, band=upper, fitted=fitted)


@lru_cache(maxsize=16)
def _upper_limits(rows: int, eta: float) -> tuple[Integers, Floats]:
    from scipy.special import betainccinv

    ranks = outer_ranks(rows - 1, _RANKS)
    return ranks, betainccinv(ranks + 1, rows - ranks, eta)
