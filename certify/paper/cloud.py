"""Rows as points of the feature space, known only by their inner products, and their spread."""

import math
from abc import ABC, abstractmethod

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.paper.volume_balls import is_taxicab
from certify.scoring.frame import Frame
from certify.scoring.roundoff import Rounded, squared_norms

Selection = slice | Integers
_HELD_ENTRIES = 2_500_000  # coordinates of one class that are held at once
_LEAST_ROWS = 96
_GRAM_ROWS = 900
_NOISE_ROWS = 16
_L1_GRAM_OPERATIONS = 60_000_000
_L1_SLOWDOWN = 10  # l1 distances have no BLAS behind them
_SCORED_ENTRIES = 8_000_000
_SCORING_OPERATIONS = 2_500_000_000
_LEAST_SCORED_ROWS = 300
# Shares of the longest squared length below which a squared length is only rounding error.
_GRAM_NOISE = 1e-12
_COORDINATE_NOISE = 1e-26
DIRECTIONS = 4
_SWEEPS = 8
_FLAT = 1e-8  # a direction with this share of the widest one's variance is rounding error
_OUTER_ROWS = 256
_BALL_STEPS = 150


class Cloud(ABC):
    """The points ψᵢ = φ(xᵢ) − ĉ of one class, with ĉ the mean of its first rows.

    `squares` holds ‖ψᵢ‖², `outward` holds ⟨ψᵢ, ĉ − o⟩, and `offset` is ‖ĉ − o‖². A squared length
    up to `noise` cannot be told from 0.
    """

    squares: Floats
    outward: Floats
    offset: float
    noise: float

    @abstractmethod
    def gram(self, rows: Selection) -> Floats:
        """⟨ψᵢ, ψⱼ⟩ among these rows."""

    @abstractmethod
    def project(self, rows: slice, basis: slice, weights: Floats) -> Floats:
        """⟨ψᵢ, v⟩ for each of `rows`, with a v = Σ weightⱼ·ψⱼ over `basis` for each column."""

    def __len__(self) -> int:
        return len(self.squares)

    @property
    def finite(self) -> bool:
        with np.errstate(over="ignore"):
            return math.isfinite(len(self) * float(self.squares.sum() + self.offset))


class Coordinates(Cloud):
    """From the rows φ(x) − o, which it centres in place."""

    def __init__(self, points: Floats, centred_on: int, origin_square: float = 0.0) -> None:
        centre = points[:centred_on].mean(axis=0)
        points -= centre
        self._points = points
        self.squares, self.outward = squared_norms(points), points @ centre
        self.offset = float(centre @ centre)
        self.noise = _COORDINATE_NOISE * (origin_square + self.offset + float(self.squares.max()))

    def gram(self, rows: Selection) -> Floats:
        points = self._points[rows]
        return points @ points.T

    def project(self, rows: slice, basis: slice, weights: Floats) -> Floats:
        return self._points[rows] @ (weights.T @ self._points[basis]).T


class Products(Cloud):
    """From the matrix ⟨φ(x) − o, φ(y) − o⟩, which it centres in place."""

    def __init__(self, gram: Floats, centred_on: int, noise: float) -> None:
        along = gram[:, :centred_on].mean(axis=1)
        offset = float(along[:centred_on].mean())
        self.outward, self.offset = along - offset, max(offset, 0.0)
        gram -= along[:, None]
        gram -= self.outward
        self._gram, self.squares = gram, np.maximum(gram.diagonal(), 0)
        self.noise = noise

    def gram(self, rows: Selection) -> Floats:
        return self._gram[rows][:, rows]

    def project(self, rows: slice, basis: slice, weights: Floats) -> Floats:
        return self._gram[rows, basis] @ weights


def scorable(frame: Frame) -> int:
    """How many rows of a class are scored, to stay quick and small."""
    corrector, space = frame.corrector, frame.space
    operations = len(space.steps) * corrector.width * frame.dimension
    if not space.explicit:
        anchors = corrector.shots + len(corrector.origin)
        operations += anchors * frame.dimension * (_L1_SLOWDOWN if is_taxicab(space.inner) else 1)
    rows = min(_SCORING_OPERATIONS // max(operations, 1), _SCORED_ENTRIES // frame.widest)
    return max(rows, _LEAST_SCORED_ROWS)


def capacity(frame: Frame) -> int:
    """How many rows a cloud may have, to stay quick and small."""
    rows = _HELD_ENTRIES // frame.widest
    if not frame.space.explicit:
        rows = min(rows // 2, _GRAM_ROWS)  # a kernel makes copies of its rows
    if is_taxicab(frame.space.inner):
        rows = min(rows, math.isqrt(_L1_GRAM_OPERATIONS // frame.dimension))
    return max(rows, _LEAST_ROWS)


def cloud_of(frame: Frame, rows: Floats, centred_on: int) -> Cloud:
    """The cloud of these rows, about the mean of the first `centred_on`."""
    with np.errstate(all="ignore"):  # an overflow shows in `Cloud.finite`
        points, origin_square = frame.place(rows), frame.origin_square[0]
        if frame.space.explicit:
            return Coordinates(points.rows.values, centred_on, origin_square)
        kernel, few = frame.space.inner, Rounded.exact(points.rows.values[:_NOISE_ROWS])
        values, relative, absolute = kernel.enclose(few, few)
        stated = float((relative * np.abs(values).max(axis=1) + absolute).max())
        longest = max(float(kernel.diagonal(points.rows.values).max()), origin_square)
        noise = max(_GRAM_NOISE * longest, 4 * stated)  # a squared length is made of four values
        return Products(frame.enclose(points, points)[0], centred_on, noise)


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
