"""The mass reading of the assumptions, estimated from rows (docs/proofs/estimates.md).

G(s) = C·(1 − s²)^(α/2) is fitted above a sample's tail. In terms of the depth x = −½·ln(1 − s²),
ln G is the straight line ln C − α·x.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers
from certify.base.text import rounded_down
from certify.paper.cloud import Cloud, along_widest, enclosing_radius_lower, halves
from certify.rates.search import rates_reaching
from certify.record.paper import Direction, Tail
from certify.record.parts import ClassParameters, Parameter

SideName = Literal["legacy", "new"]
_PLOTTED = 25
_RANKS = 256
_LEAST_ALPHA = 0.1  # r²/λ − 2 is negative for a class made of two distant points
GREATEST_LOG_CONSTANT = 690.0
_SLOPES = np.geomspace(1, 1 / 128, 64)
_SHIFTS = (0, 1, 2, 4, 8)  # in standard deviations
_BAND_SHARE = 0.2  # of η, for each point of the deployed direction's band
_ROWS_FOR_ALPHA = 4
_OVERFLOW = "The kernel overflows between these rows. Scale them down."
_DENSITY = Parameter(value=1.0, source="fixed", note="The mass reading makes A equal to 1.")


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


def band_with_overhang(s: Floats, eta: float) -> Band:
    """The band, carried past the last row.

    The rows say nothing of the mass beyond them but that it is below 1 − η^(1/N). G must stay
    above that for as long again as the outermost √N rows reach beyond the next one, on average.
    """
    band = tail_band(s, eta)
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
    band = band_with_overhang(s, eta)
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


def _plotted(
    side: SideName,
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
    ranks = outer_ranks(rows - 1, _RANKS)
    return ranks, 1 - rates_reaching(rows - ranks, rows, eta)


def unknown(note: str) -> Parameter:
    return Parameter(value=None, source="estimated", note=note)


def all_unknown(note: str) -> ClassParameters:
    nothing = unknown(note)
    return ClassParameters(C=nothing, alpha=nothing, A=nothing, r=nothing, c=nothing)


def read_mass(
    name: SideName,
    cloud: Cloud,
    rows: int,
    scores: Floats | str,
    eta: float,
    rng: np.random.Generator,
) -> tuple[ClassParameters, Direction | None, tuple[Tail, ...]]:
    """Estimate the parameters from the first `rows` of a cloud that is centred on them.

    `scores` are the corrector's, of those rows and perhaps more. The caller then ensures that the
    rows did not make the corrector, and that there are at least 4. Otherwise it gives the reason
    in their place, and neither C nor the tails are estimated.
    """
    if not cloud.finite:
        return all_unknown(_OVERFLOW), None, ()
    centre = centre_distance(cloud, rows, eta)
    if cloud.squares[:rows].max() <= cloud.noise:
        cause = "There is one row" if rows == 1 else f"The {rows:,} rows are one point"
        note = f"{cause}, so the class's width is unknown. It takes rows that differ."
        return replace(all_unknown(note), A=_DENSITY, c=centre), None, ()
    reach = 0.0 if isinstance(scores, str) else float(np.abs(scores - scores.mean()).max())
    r, radius = _radius(cloud, rows, eta, reach)
    folds = _held_out(cloud, rows, r, rng) if rows >= _ROWS_FOR_ALPHA else []
    if isinstance(scores, str):
        alpha = unknown(f"It takes at least {_ROWS_FOR_ALPHA} rows that differ to estimate α.")
        if pooled := _pooled(folds):
            alpha = _alpha(pooled, rows, eta)[1]
        known = ClassParameters(C=unknown(scores), alpha=alpha, A=_DENSITY, r=radius, c=centre)
        return known, None, ()

    sign = 1 if name == "legacy" else -1  # towards the scores that are failures
    towards, level = sign * (scores - scores.mean()) / r, _BAND_SHARE * eta
    exponent, alpha = _alpha([*_pooled(folds), towards], rows, eta)
    bands = [tail_band(side * s, eta) for fold in folds for s in fold.T for side in (1, -1)]
    constant = _constant([*bands, band_with_overhang(towards, level)], exponent)
    fit = closest_fit(towards, level)
    direction = Direction(
        C=math.exp(fit.log_constant),
        alpha=fit.alpha,
        r=r * (1 + fit.shift),
        centre=float(scores.mean()) - sign * fit.shift * r,
        rows=len(scores),
    )
    tails = [_plotted(name, "deployed", fit.band, direction.C, direction.alpha)]
    if bands and constant.value:
        widest = max(bands, key=lambda band: band.log_constant(exponent))
        tails.insert(0, _plotted(name, "widest", widest, constant.value, exponent))
    parameters = ClassParameters(C=constant, alpha=alpha, A=_DENSITY, r=radius, c=centre)
    return parameters, direction, tuple(tail for tail in tails if tail.s)


def _held_out(cloud: Cloud, rows: int, radius: float, rng: np.random.Generator) -> list[Floats]:
    """Each half of the rows along the other half's widest directions, in units of the radius."""
    first, second = halves(rows)
    return [along_widest(cloud, *pair, rng) / radius for pair in ((first, second), (second, first))]


def _pooled(folds: list[Floats]) -> list[Floats]:
    """Both halves along the widest direction, both along the next, and so on."""
    return [
        np.concatenate([fold[:, rank] for fold in folds if rank < fold.shape[1]])
        for rank in range(max((fold.shape[1] for fold in folds), default=0))
    ]


def _radius(cloud: Cloud, rows: int, eta: float, at_least: float) -> tuple[float, Parameter]:
    """The greatest distance from a row to the mean of the others."""
    runner_up, farthest = np.sqrt(np.sort(cloud.squares[:rows])[-2:]).tolist()
    leaving_out = rows / (rows - 1)
    value = leaving_out * max(farthest, at_least)
    return value, Parameter(
        value=value,
        source="estimated",
        low=min(value, enclosing_radius_lower(cloud, slice(0, rows))),
        high=value + leaving_out * (farthest - runner_up) * (1 - eta) / eta,  # Robson–Whitlock
        note=f"The farthest of {rows:,} rows. It covers about "
        f"{rounded_down(100 * eta ** (1 / rows), 1)}% of the class or more, perhaps not all.",
    )


def _alpha(samples: list[Floats], rows: int, eta: float) -> tuple[float, Parameter]:
    """r²/λ − 2 for the sample of greatest variance λ, with a normal interval on ln λ."""
    squares = max((s**2 for s in samples), key=np.mean)
    count, mean = len(squares), float(squares.mean())
    variance = mean * count / (count - 1)
    scatter = float((squares / mean).std(ddof=1)) if mean else 0.0
    factor = math.exp(_normal_quantile(eta) * scatter / math.sqrt(count))
    value = effective_dimension(variance, rows)
    return value, Parameter(
        value=value,
        source="estimated",
        low=effective_dimension(variance * factor, rows),
        high=effective_dimension(variance / factor, rows),
        note=f"The effective dimension, along the widest direction that {rows:,} rows reveal.",
    )


def _constant(bands: list[Band], alpha: float) -> Parameter:
    log_value = max(band.log_constant(alpha) for band in bands)
    if log_value > GREATEST_LOG_CONSTANT:
        return unknown(
            f"A few rows lie so far out that C would be 1e{log_value / math.log(10):.0f}. "
            "Look for outliers among them."
        )
    low = math.exp(max(band.log_constant(alpha, observed=True) for band in bands))
    value = math.exp(log_value)
    return Parameter(value=value, source="estimated", low=min(low, value), high=value)


def centre_distance(cloud: Cloud, rows: int, eta: float) -> Parameter:
    """The distance from the origin to the class's mean; `high` also covers the rows' own mean."""
    if not cloud.finite:
        return unknown(_OVERFLOW)
    if rows == 1:
        return Parameter(value=math.sqrt(cloud.offset), source="estimated", note="From one row.")
    inflation = float(cloud.squares[:rows].sum()) / (rows * (rows - 1))
    value, plain = math.sqrt(max(cloud.offset - inflation, 0)), math.sqrt(cloud.offset)
    outward = cloud.outward[:rows] / plain if cloud.offset > cloud.noise else np.zeros(rows)
    error = _normal_quantile(eta) * float(outward.std(ddof=1)) / math.sqrt(rows)
    return Parameter(value=value, source="estimated", low=max(value - error, 0), high=plain + error)


def _normal_quantile(eta: float) -> float:
    return -NormalDist().inv_cdf(eta / 2)
