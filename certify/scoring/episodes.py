"""Episodes: many correctors at once, each built from a few rows, from inner products alone.

Rows are ψ = φ(x) − c for some centre c, and e is the weighted mean of a support's ψ. The corrector
then has the direction w = e + (c − o). A left-out score is what one of its own rows would score
had it not helped to build the corrector, and is only an estimate.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.space import Space

_MOST_ROWS = 256  # with more, one row's pull is so slight that a sample of them gauges it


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


def thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """At most `most` rows, evenly spaced."""
    return rows[:: max(1, -(-len(rows) // most))]


def gram(space: Space, rows: Floats) -> Floats:
    """⟨φ(x) − c, φ(y) − c⟩ for each pair of rows, with c the mean of their φ."""
    embedded = space.embed(rows)
    if space.explicit:
        embedded = embedded - embedded.mean(axis=0)  # so that data far from zero keeps its digits
    products = space.inner.gram(embedded, embedded)
    means = products.mean(axis=0)
    return products - means - means[:, None] + means.mean()


def support_left_out(corrector: Corrector, most: int = _MOST_ROWS) -> Floats:
    """The scores of up to `most` examples, each under the corrector built from all the others.

    The caller ensures that there is one new class. A lone example keeps its own score, D, and so
    do those of a taught corrector, whose weights cannot be learned again here.
    """
    D, rows = corrector.mean_norm, thinned(corrector.support, most)
    if corrector.shots == 1:
        return np.array([corrector.level])
    if corrector.taught:
        return corrector.score(rows)
    heights = D * corrector.score(rows)
    squares = gram(corrector.space, rows).diagonal() + 2 * heights - D * D  # about o, not the mean
    return score_without(D, heights, squares, 1 / corrector.shots)


def origin_left_out(corrector: Corrector) -> Floats:
    """The same for every origin row. The caller ensures that there are from 2 to a few thousand."""
    D, rows = corrector.mean_norm, corrector.origin
    along, squares = D * corrector.score(rows), gram(corrector.space, rows).diagonal()
    pull = 1 / (len(corrector.origin) - 1)  # without the row o + e, the direction is w + pull·e
    return (1 + pull) * score_without(D, along, squares, -pull)
