"""The mass reading of the assumptions, estimated from rows. See docs/paper.md."""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.base.text import rounded_down
from certify.paper.parameters import tails
from certify.paper.parameters.cloud import Cloud
from certify.paper.parameters.spread import along_widest, enclosing_radius_lower, halves
from certify.paper.parameters.tails import Band
from certify.record.paper import Direction
from certify.record.parts import ClassParameters, Parameter

_BAND_SHARE = 0.2  # of η, for each point of the deployed direction's band
_ROWS_FOR_ALPHA = 4
_OVERFLOW = "The kernel overflows between these rows. Scale them down."
_DENSITY = Parameter(value=1.0, source="fixed", note="The mass reading makes A equal to 1.")


class MassReading(NamedTuple):
    parameters: ClassParameters
    deployed: Direction | None = None
    widest_band: Band | None = None  # the one that set C
    deployed_band: Band | None = None


def unknown(note: str) -> Parameter:
    return Parameter(value=None, source="estimated", note=note)


def all_unknown(note: str) -> ClassParameters:
    nothing = unknown(note)
    return ClassParameters(C=nothing, alpha=nothing, A=nothing, r=nothing, c=nothing)


def read_mass(
    cloud: Cloud, rows: int, scores: Floats, sign: int, eta: float, rng: np.random.Generator
) -> MassReading:
    """Estimate the parameters from the first `rows` of a cloud that is centred on them.

    `scores` are the corrector's, of those rows and perhaps more. `sign` is 1 if high scores are
    the failures and −1 if low ones are. The caller ensures that the rows did not make the
    corrector, and that there are at least 4.
    """
    if not cloud.finite or cloud.squares[:rows].max() <= cloud.noise:
        return MassReading(sketch_mass(cloud, rows, "", eta, rng))
    towards = sign * (scores - scores.mean())
    radius = _radius(cloud, rows, eta, float(np.abs(towards).max()))
    assert radius.value is not None
    towards /= radius.value
    folds = _held_out(cloud, rows, radius.value, rng)
    alpha = _alpha([*_pooled(folds), towards], rows, eta)
    assert alpha.value is not None
    level = _BAND_SHARE * eta
    deployed = tails.with_overhang(tails.tail_band(towards, level), towards, level)
    bands = [tails.tail_band(side * s, eta) for fold in folds for s in fold.T for side in (1, -1)]
    exponent = alpha.value
    parameters = ClassParameters(
        C=_constant([*bands, deployed], exponent),
        alpha=alpha,
        A=_DENSITY,
        r=radius,
        c=centre_distance(cloud, rows, eta),
    )
    fit = tails.closest_fit(towards, level)
    direction = Direction(
        C=math.exp(fit.log_constant),
        alpha=fit.alpha,
        r=radius.value * (1 + fit.shift),
        centre=float(scores.mean()) - sign * fit.shift * radius.value,
        rows=len(scores),
    )
    widest = max(bands, key=lambda band: band.log_constant(exponent), default=None)
    return MassReading(parameters, direction, widest, fit.band)


def sketch_mass(
    cloud: Cloud, rows: int, lacking: str, eta: float, rng: np.random.Generator
) -> ClassParameters:
    """What can be said without held-out rows: r, α and c, but not C. `lacking` is C's note."""
    if not cloud.finite:
        return all_unknown(_OVERFLOW)
    if cloud.squares[:rows].max() <= cloud.noise:
        cause = "There is one row" if rows == 1 else f"The {rows:,} rows are one point"
        nothing = unknown(f"{cause}, so the class's width is unknown. It takes rows that differ.")
        centre = centre_distance(cloud, rows, eta)
        return ClassParameters(C=nothing, alpha=nothing, A=_DENSITY, r=nothing, c=centre)
    radius = _radius(cloud, rows, eta, 0.0)
    assert radius.value is not None
    alpha = unknown(f"It takes at least {_ROWS_FOR_ALPHA} rows that differ to estimate α.")
    if rows >= _ROWS_FOR_ALPHA and (pooled := _pooled(_held_out(cloud, rows, radius.value, rng))):
        alpha = _alpha(pooled, rows, eta)
    return ClassParameters(
        C=unknown(lacking), alpha=alpha, A=_DENSITY, r=radius, c=centre_distance(cloud, rows, eta)
    )


def _held_out(cloud: Cloud, rows: int, radius: float, rng: np.random.Generator) -> list[Floats]:
    """Each half of the rows along the other half's widest directions, in units of the radius."""
    first, second = halves(rows)
    return [along_widest(cloud, *pair, rng) / radius for pair in ((first, second), (second, first))]


def _pooled(folds: list[Floats]) -> list[Floats]:
    """Both halves along the widest direction, both along the next, and so on."""
    return [
        np.concatenate([fold[:, rank] for fold in folds if rank < fold.shape[1]])
        for rank in range(max(fold.shape[1] for fold in folds))
    ]


def _radius(cloud: Cloud, rows: int, eta: float, at_least: float) -> Parameter:
    """The greatest distance from a row to the mean of the others."""
    runner_up, farthest = np.sqrt(np.sort(cloud.squares[:rows])[-2:]).tolist()
    leaving_out = rows / (rows - 1)
    value = leaving_out * max(farthest, at_least)
    return Parameter(
        value=value,
        source="estimated",
        low=min(value, enclosing_radius_lower(cloud, slice(0, rows))),
        high=value + leaving_out * (farthest - runner_up) * (1 - eta) / eta,  # Robson–Whitlock
        note=f"The farthest of {rows:,} rows. It covers about "
        f"{rounded_down(100 * eta ** (1 / rows), 1)}% of the class or more, perhaps not all.",
    )


def _alpha(samples: list[Floats], rows: int, eta: float) -> Parameter:
    """r²/λ − 2 for the sample of greatest variance λ, with a normal interval on ln λ."""
    squares = max((s**2 for s in samples), key=np.mean)
    count, mean = len(squares), float(squares.mean())
    variance = mean * count / (count - 1)
    scatter = float((squares / mean).std(ddof=1)) if mean else 0.0
    factor = math.exp(_normal_quantile(eta) * scatter / math.sqrt(count))
    return Parameter(
        value=tails.effective_dimension(variance, rows),
        source="estimated",
        low=tails.effective_dimension(variance * factor, rows),
        high=tails.effective_dimension(variance / factor, rows),
        note=f"The effective dimension, along the widest direction that {rows:,} rows reveal.",
    )


def _constant(bands: list[Band], alpha: float) -> Parameter:
    log_value = max(band.log_constant(alpha) for band in bands)
    if log_value > tails.GREATEST_LOG_CONSTANT:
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
    from scipy.special import ndtri

    return -float(ndtri(eta / 2))
