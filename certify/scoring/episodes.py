"""Episodes: many correctors at once, each built from a few rows, from inner products alone.

Rows are ψ = φ(x) − c for some centre c, and e is the weighted mean of a support's ψ. The corrector
then has the direction w = e + (c − o).
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.frame import Frame


class Pool(NamedTuple):
    """Rows of one class: ⟨ψᵢ, ψⱼ⟩, ⟨ψᵢ, c − o⟩ and ‖c − o‖²."""

    gram: Floats
    outward: Floats
    offset: float

    def within(self, supports: Integers) -> "Pool":
        """A pool for each of E supports of k rows: E × k × k and E × k."""
        gram = self.gram[supports[:, :, None], supports[:, None]]
        return Pool(gram, self.outward[supports], self.offset)

    @property
    def lengths(self) -> Floats:
        return np.sqrt(np.maximum(self.gram.diagonal(axis1=-2, axis2=-1), 0))

    def overlap(self, slack: float = 0.0) -> Floats:
        """The greatest |⟨ψᵢ, ψⱼ⟩| with i ≠ j, less what moving c by `slack` could take off it."""
        (i, j), lengths = np.triu_indices(self.gram.shape[-1], 1), self.lengths
        doubt = slack * (lengths[..., i] + lengths[..., j] + slack)
        return (np.abs(self.gram[..., i, j]) - doubt).max(axis=-1, initial=0)


class Episodes:
    """The correctors of E supports. Their k `weights` sum to 1, and are equal unless given."""

    def __init__(self, supports: Pool, weights: Floats | None = None) -> None:
        gram, outward, self._offset = supports
        shots = outward.shape[1]
        self.weights = np.full(shots, 1 / shots) if weights is None else weights
        inside = gram @ self.weights
        self.squared_error = inside @ self.weights  # ‖e‖²
        self.drift = outward @ self.weights  # ⟨e, c − o⟩
        self.mean_norm = np.sqrt(np.maximum(self.squared_error + 2 * self.drift + self._offset, 0))
        self._inside = self.heights(inside, outward)
        self._squares = gram.diagonal(axis1=1, axis2=2) + 2 * outward + self._offset

    def heights(self, products: Floats, outward: Floats | float) -> Floats:
        """D times the scores of E × N rows, from their ⟨e, ψ⟩ and ⟨ψ, c − o⟩. D may be 0."""
        return products + outward + (self.drift + self._offset)[:, None]

    @property
    def left_out(self) -> Floats:
        """E × k: each example's score under the corrector built from the others, or else 0."""
        scores = score_without(self.mean_norm[:, None], self._inside, self._squares, self.weights)
        return np.nan_to_num(scores, posinf=0, neginf=0)

    @property
    def spread(self) -> Floats:
        """The support's root mean square distance from its mean."""
        return np.sqrt(np.maximum(self._squares @ self.weights - self.mean_norm**2, 0))


def score_without(
    D: Floats | float, heights: Floats, squares: Floats, weight: Floats | float
) -> Floats:
    """The score of v = φ(x) − o along w − weight·v, from ⟨w, v⟩ and ‖v‖²."""
    length = np.maximum(D * D - 2 * weight * heights + weight**2 * squares, 1e-12 * D * D)
    return (heights - weight * squares) / np.sqrt(length)


class Played(NamedTuple):
    """One row for each episode."""

    scores: Floats  # of every row of the class; never above the exact score
    left_out: Floats
    anchor: Floats  # the score that retains the wanted share of the other classes
    mean_norm: Floats
    spread: Floats


class Stage:
    """What the episodes of all classes share: a corrector's space and origin, and some traffic.

    The codes number the classes of the traffic's and the origin's rows, with −1 for unknown.
    """

    def __init__(
        self, corrector: Corrector, traffic: Floats, traffic_codes: Integers, origin_codes: Integers
    ) -> None:
        self.frame, self.traffic_codes = Frame(corrector), traffic_codes
        self.origin_codes, self.traffic = origin_codes, self.frame.place(traffic)
        if corrector.space.explicit:  # an anchor needs few digits
            self.scale = float(np.abs(self.traffic.rows.values).max()) or 1.0
            self.quick_traffic = (self.traffic.rows.values.T / self.scale).astype(np.float32, "C")

    def own_origin(self, code: int | None) -> Floats:
        """The class's rows in the origin, unless they are most of it."""
        own = np.flatnonzero(self.origin_codes == code)
        return self.frame.corrector.origin[own if 2 * len(own) <= len(self.origin_codes) else []]


class Cast:
    """One class playing the new one, with its rows taken out of the origin and of the traffic.

    Supports come from the first `drawn` of its `rows`. `code` is None for the new class itself.
    """

    def __init__(self, stage: Stage, rows: Floats, code: int | None, drawn: int) -> None:
        frame, own, count = stage.frame, stage.own_origin(code), len(stage.origin_codes)
        points = frame.place(np.concatenate([own, rows]))
        basis = points.take(slice(len(own) + drawn))
        gram, error = frame.enclose(points, basis)
        # With c the whole origin, c − o is a sum over the rows that are taken out.
        self._shift = np.full(len(own), 1 / max(1, count - len(own)))
        outward = gram[:, : len(own)] @ self._shift
        offset = float(outward[: len(own)] @ self._shift)
        self._pool = Pool(gram[len(own) :, len(own) :], outward[len(own) :], offset)
        self._error = 2 * (1 + self._shift.sum()) ** 2 * error
        others = stage.traffic_codes != code
        self._others = others if others.any() else ~others
        if frame.space.explicit:
            near = (basis.rows.values / stage.scale).astype(np.float32)
            self._factors, self._unit = [near, stage.quick_traffic], stage.scale * stage.scale
        else:
            self._factors, self._unit = [frame.enclose(stage.traffic, basis)[0].T], 1.0

    def play(self, supports: Integers, level: float, weights: Floats | None = None) -> Played:
        """Episode e has the support rows[supports[e]]. `level` is the anchor's retention."""
        pool, error = self._pool, self._error
        episodes = Episodes(pool.within(supports), weights)
        D, mix = episodes.mean_norm[:, None], np.zeros((len(supports), pool.gram.shape[1]))
        np.put_along_axis(mix, supports, episodes.weights, axis=1)
        scores = episodes.heights(mix @ pool.gram.T, pool.outward) / D
        scores -= 2 * error * (1 + np.abs(scores) / D) / D
        directions = np.hstack([np.tile(self._shift, (len(mix), 1)), mix])
        products = reduce(np.matmul, self._factors, directions.astype(self._factors[0].dtype))
        products = np.compress(self._others, products, axis=1)
        rank = min(math.ceil(level * (products.shape[1] + 1)), products.shape[1])
        products.partition(rank - 1, axis=1)
        anchor = episodes.heights(products[:, rank - 1, None].astype(float) * self._unit, 0) / D
        scores = np.where((4 * error < D * D) & np.isfinite(scores), scores, -np.inf)
        return Played(scores, episodes.left_out, anchor[:, 0], D[:, 0], episodes.spread)
