"""How wide a cloud is: its widest directions, and the least ball that can hold it."""

import math

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.cloud import Cloud

DIRECTIONS = 4
_SWEEPS = 8
_FLAT = 1e-8  # a direction with this share of the widest one's variance is rounding error
_OUTER_ROWS = 256
_BALL_STEPS = 150


def halves(rows: int) -> tuple[slice, slice]:
    return slice(0, rows // 2), slice(rows // 2, rows)


def along_widest(cloud: Cloud, chooser: slice, rows: slice, rng: np.random.Generator) -> Floats:
    """⟨ψᵢ, v⟩ for each of `rows`, with a column for each of the widest unit directions v.

    The directions are a function of the `chooser` rows alone: their weights add up to 0, so the
    cloud's centre drops out. There are none if those rows coincide.
    """
    count = chooser.stop - chooser.start
    weights: Floats = rng.standard_normal((count, min(DIRECTIONS, count)))
    size = float(cloud.squares[chooser].max()) or 1.0
    for _ in range(_SWEEPS):
        image = cloud.project(chooser, chooser, _centred(weights)) / size
        weights = np.linalg.qr(_centred(image)).Q
    weights = _centred(weights)
    squares, turn = np.linalg.eigh(weights.T @ cloud.project(chooser, chooser, weights) / size)
    real = np.flatnonzero(squares > max(_FLAT * squares[-1], count * cloud.noise / size))[::-1]
    return cloud.project(rows, chooser, weights @ turn[:, real] / np.sqrt(squares[real] * size))


def enclosing_radius_lower(cloud: Cloud, rows: slice) -> float:
    """No ball with a smaller radius holds these rows, wherever its centre is.

    For any weights p, Σ pᵢ‖ψᵢ − c‖² ≥ Σ pᵢ‖ψᵢ‖² − ‖Σ pᵢψᵢ‖². Frank–Wolfe steps raise that.
    """
    squares = cloud.squares[rows]
    gram = cloud.gram(rows.start + np.argsort(squares)[-_OUTER_ROWS:])
    outer = gram.diagonal()
    along = gram.mean(axis=1)  # ⟨ψᵢ, m⟩, with m the weighted mean
    mean_square, centre = float(outer.mean()), float(along.mean())
    for _ in range(_BALL_STEPS):
        far = int(np.argmax(outer - 2 * along))
        distance, spread = outer[far] - 2 * along[far] + centre, mean_square - centre
        if distance <= max(spread, cloud.noise):
            break
        step = (1 - max(spread, 0) / distance) / 2
        centre = (1 - step) * ((1 - step) * centre + 2 * step * along[far]) + step**2 * outer[far]
        mean_square += step * (outer[far] - mean_square)
        along += step * (gram[far] - along)
    return math.sqrt(max(mean_square - centre - cloud.noise, 0))


def _centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)
