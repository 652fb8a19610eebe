"""Many correctors for one class at once, each with that class taken out of the origin."""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.roundoff import Rounded, norms_above, roundoff, shifted
from certify.scoring.space import through

_BLOCK_ENTRIES = 2**21


class Episodes(NamedTuple):
    """One row for each episode."""

    scores: Floats  # of every row of the class; never above the exact score
    left_out: Floats  # of each support row, under the corrector built from the others
    anchor: Floats  # the score that retains the wanted share of the other classes
    mean_norm: Floats
    spread: Floats  # the support's root mean square distance from its mean, in feature space


class Stage:
    """What all episodes share: the real corrector's space and origin, and a sample of traffic.

    The codes number the classes of the origin's and the traffic's rows, with −1 for unknown.
    """

    def __init__(
        self, corrector: Corrector, origin_codes: Integers, traffic: Floats, traffic_codes: Integers
    ) -> None:
        self.space, self.kernel = corrector.space, corrector.space.inner
        self.origin_codes, self.traffic_codes = origin_codes, traffic_codes
        self.count = len(corrector.origin)
        self.centre: Floats | None = None
        if self.count:
            if self.space.explicit:  # moving every row changes no score, and keeps digits
                self.centre = self.space.embed(corrector.origin).mean(axis=0)
            self.origin = self._embed(corrector.origin)
            self.whole = _mean_row(self.origin) if self.space.explicit else self.origin
            self.origin_means, self.origin_error = self._toward_origin(self.origin)
        self.traffic = self._embed(traffic)
        if self.space.explicit:
            self.scale = float(np.abs(self.traffic.values).max()) or 1.0
            self.quick_traffic = (self.traffic.values.T / self.scale).astype(np.float32, "C")
        else:
            self.traffic_means = self._toward_origin(self.traffic)[0]

    def play(
        self, rows: Floats, code: int | None, supports: Integers, weights: Floats, level: float
    ) -> Episodes:
        """Episode e has the support rows[supports[e]], with these weights, which sum to 1.

        `code` is the rows' class, or None for the new one. `level` is the anchor's retention.
        """
        pool, own = int(supports.max()) + 1, self._own_origin(code)
        points = self._embed(rows)
        if len(own):
            points = _joined(points, _taken(self.origin, own))
        basis_at = np.r_[:pool, len(rows) : len(rows) + len(own)]
        basis = _taken(points, basis_at)
        gram, gram_error = self._gram(points, basis)
        means, means_error = self._toward_origin(points)

        # The origin without this class is `whole`·(the full origin) − Σ `removed`·φ(own rows).
        whole = self.count / (self.count - len(own)) if self.count else 0.0
        removed = np.r_[np.zeros(pool), np.full(len(own), whole / max(1, self.count))]
        full_square = self.origin_means.mean() if self.count else 0.0
        along = whole * means - gram @ removed  # ⟨φ(x), o⟩
        square = whole * (whole * full_square - means[basis_at] @ removed)
        square -= along[basis_at] @ removed  # ‖o‖²
        centred = (gram[:, :pool] - along[:, None] - along[:pool] + square)[: len(rows)]

        mix = np.zeros((len(supports), len(basis_at)))
        np.put_along_axis(mix, supports, weights, axis=1)
        products = mix[:, :pool] @ centred.T  # ⟨w, φ(x) − o⟩
        inside = np.take_along_axis(products, supports, axis=1)
        own_squares = centred.diagonal()[supports]
        squares = (inside @ weights)[:, None]
        norms = np.sqrt(squares)
        rest = np.sqrt(squares - 2 * weights * inside + weights**2 * own_squares)

        error = max(gram_error, means_error, self.origin_error if self.count else 0.0)
        error *= 2 * (2 * whole + 1) ** 2
        scores = products / norms
        scores -= 2 * error * (1 + np.abs(scores) / norms) / norms
        offsets = mix[:, :pool] @ along[:pool] - square  # ⟨w, o⟩
        heights = self._heights(basis, mix + removed, whole, code, level)
        return Episodes(
            scores=np.where((squares > 4 * error) & np.isfinite(scores), scores, -np.inf),
            left_out=np.nan_to_num((inside - weights * own_squares) / rest, posinf=0, neginf=0),
            anchor=(heights - offsets) / norms[:, 0],
            mean_norm=norms[:, 0],
            spread=np.sqrt(np.maximum(own_squares @ weights - squares[:, 0], 0)),
        )

    def _heights(
        self, basis: Rounded, mix: Floats, whole: float, code: int | None, level: float
    ) -> Floats:
        """The `level` quantile of ⟨w, φ(x)⟩ over the other classes' traffic, for each w."""
        if self.space.explicit:  # the full origin is at zero
            directions = (mix @ basis.values / self.scale).astype(np.float32)
            products, unit = directions @ self.quick_traffic, self.scale * self.scale
        else:
            gram = self.kernel.enclose(self.traffic, basis).values
            products, unit = mix @ gram.T - whole * self.traffic_means, 1.0
        others = self.traffic_codes != code
        products = products[:, others] if others.any() else products
        rank = min(math.ceil(level * (products.shape[1] + 1)), products.shape[1])
        return np.partition(products, rank - 1, axis=1)[:, rank - 1].astype(np.float64) * unit

    def _own_origin(self, code: int | None) -> Integers:
        own = np.flatnonzero(self.origin_codes == code)
        return own if 2 * len(own) <= self.count else own[:0]

    def _embed(self, rows: Floats) -> Rounded:
        points = through(self.space.pipeline, Rounded.exact(rows.astype(np.float64, copy=False)))
        return points if self.centre is None else shifted(points, self.centre)[0]

    def _gram(self, points: Rounded, basis: Rounded) -> tuple[Floats, float]:
        """Kernel values, and a bound on the error of each and of any average of them."""
        values, relative, absolute = self.kernel.enclose(points, basis)
        summing = roundoff(values, 2 * (self.count + values.shape[1] + 8))
        largest = np.abs(values).max(axis=1)
        return values, float(((relative + summing) * largest + absolute).max())

    def _toward_origin(self, points: Rounded) -> tuple[Floats, float]:
        """⟨φ(x), the full origin⟩ for each point, and a bound on the error."""
        means, error = np.zeros(len(points.values)), 0.0
        if self.count:
            step = max(32, _BLOCK_ENTRIES // len(self.whole.values))
            for start in range(0, len(means), step):
                at = slice(start, start + step)
                values, block_error = self._gram(_taken(points, at), self.whole)
                means[at], error = values.mean(axis=1), max(error, block_error)
        return means, error


def _mean_row(rows: Rounded) -> Rounded:
    summing = roundoff(rows.values, len(rows.values) + 1) * norms_above(rows.values).max()
    return Rounded(rows.values.mean(axis=0)[None], np.array([rows.error.max() + summing]))


def _taken(rows: Rounded, at: Integers | slice) -> Rounded:
    return Rounded(rows.values[at], rows.error[at])


def _joined(first: Rounded, second: Rounded) -> Rounded:
    return Rounded(np.vstack([first.values, second.values]), np.r_[first.error, second.error])
