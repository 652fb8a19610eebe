"""Rows as points of the feature space, known only by their inner products."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Laplacian
from certify.scoring.roundoff import Rounded, squared_norms

Rows = slice | Integers
_HELD_ENTRIES = 2_500_000  # coordinates of one class that are held at once
_BLOCK_ENTRIES = 2**19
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
    def gram(self, rows: Rows) -> Floats:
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

    def gram(self, rows: Rows) -> Floats:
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

    def gram(self, rows: Rows) -> Floats:
        return self._gram[rows][:, rows]

    def project(self, rows: slice, basis: slice, weights: Floats) -> Floats:
        return self._gram[rows, basis] @ weights


class Frame:
    """A corrector's feature space, seen from its origin o."""

    def __init__(self, corrector: Corrector) -> None:
        self._corrector, self._space = corrector, corrector.space
        self.dimension = self._space.embed(corrector.support[:1]).shape[1]
        self._widest = max(self.dimension, corrector.width)
        kernel = self._space.inner
        self._l1 = isinstance(kernel, Laplacian) and kernel.norm == "l1"

    @property
    def scorable(self) -> int:
        """How many rows of a class are scored, to stay quick and small."""
        corrector = self._corrector
        operations = len(self._space.steps) * corrector.width * self.dimension
        if not self._space.explicit:
            anchors = corrector.shots + len(corrector.origin)
            operations += anchors * self.dimension * (_L1_SLOWDOWN if self._l1 else 1)
        rows = min(_SCORING_OPERATIONS // max(operations, 1), _SCORED_ENTRIES // self._widest)
        return max(rows, _LEAST_SCORED_ROWS)

    @property
    def capacity(self) -> int:
        """How many rows a cloud may have, to stay quick and small."""
        rows = _HELD_ENTRIES // self._widest
        if not self._space.explicit:
            rows = min(rows // 2, _GRAM_ROWS)  # a kernel makes copies of its rows
        if self._l1:
            rows = min(rows, math.isqrt(_L1_GRAM_OPERATIONS // self.dimension))
        return max(rows, _LEAST_ROWS)

    def cloud(self, rows: Floats, centred_on: int) -> Cloud:
        """The cloud of these rows, about the mean of the first `centred_on`."""
        with np.errstate(all="ignore"):  # an overflow shows in `Cloud.finite`
            points = self._embed(rows)
            if self._space.explicit:
                points -= self._origin
                return Coordinates(points, centred_on, self._origin_square)
            return Products(self._about_origin(points, points), centred_on, self._noise(points))

    def products(self, rows: Floats, others: Floats) -> Floats:
        """⟨φ(x) − o, φ(y) − o⟩ for each x in `rows` and y in `others`."""
        left, right = self._embed(rows), self._embed(others)
        if self._space.explicit:
            return (left - self._origin) @ (right - self._origin).T
        return self._about_origin(left, right)

    def _noise(self, points: Floats) -> float:
        kernel, few = self._space.inner, Rounded.exact(points[:_NOISE_ROWS])
        values, relative, absolute = kernel.enclose(few, few)
        stated = float((relative * np.abs(values).max(axis=1) + absolute).max())
        longest = max(float(kernel.diagonal(points).max()), self._origin_square)
        return max(_GRAM_NOISE * longest, 4 * stated)  # a squared length is made of four values

    def _about_origin(self, left: Floats, right: Floats) -> Floats:
        gram = self._space.inner.gram(left, right)
        if len(self._origin):
            along = self._along(left, self._origin)
            gram -= along[:, None] - self._origin_square
            gram -= along if right is left else self._along(right, self._origin)
        return gram

    def _blocks(self, rows: Floats, width: int) -> list[Floats]:
        step = max(16, _BLOCK_ENTRIES // width)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def _embed(self, rows: Floats) -> Floats:
        points, done = np.empty((len(rows), self.dimension)), 0
        for block in self._blocks(rows, self._widest):
            points[done : done + len(block)] = self._space.embed(block)
            done += len(block)
        return points

    def _along(self, points: Floats, others: Floats) -> Floats:
        """The mean of κ(x, z) over the z in `others`, for each x."""
        blocks = self._blocks(others, max(len(points), self.dimension))
        sums = [self._space.inner.gram(points, block).sum(axis=1) for block in blocks]
        return np.sum(sums, axis=0) / len(others)

    @cached_property
    def _origin(self) -> Floats:
        """o itself where φ is explicit, and otherwise the embedded rows that define it."""
        rows = self._corrector.origin
        if not self._space.explicit:
            return self._embed(rows)
        total = np.zeros(self.dimension)
        for block in self._blocks(rows, self._widest):
            total += self._space.embed(block).sum(axis=0)
        return total / max(len(rows), 1)

    @cached_property
    def _origin_square(self) -> float:
        """‖o‖². For a kernel it is ⟨φ̄, o⟩ − ⟨w, o⟩, which spares the origin's own Gram matrix."""
        corrector, origin = self._corrector, self._origin
        if self._space.explicit:
            return float(origin @ origin)
        if not len(origin):
            return 0.0
        support = self._embed(corrector.support)
        with_origin = self._along(support, origin)
        w_first = self._along(support[:1], support)[0] - with_origin[0]
        w_origin = w_first - corrector.mean_norm * corrector.score(corrector.support[:1])[0]
        return float(with_origin.mean() - w_origin)
