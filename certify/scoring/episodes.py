"""Episodes: many correctors at once, each built from a few rows, from inner products alone.

Rows are ψ = φ(x) − c for some centre c, and e is the weighted mean of a support's ψ. The corrector
then has the direction w = e + (c − o). A left-out score is what one of its own rows would score
had it not helped to build the corrector, and is only an estimate. On a stage, legacy classes play
the new one, each taken out of whatever the corrector learned of it.
"""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.frame import Frame, Points
from certify.scoring.rivals import Contrast, Rivals, remoteness_of
from certify.scoring.roundoff import Rounded, in_single_precision
from certify.scoring.space import Space, through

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


def one_class(whole: Corrector, code: int) -> Corrector:
    """The corrector that one class's examples would give alone. `whole` was not taught."""
    if whole.classes == 1:
        return whole
    return Corrector(whole.space, whole.support[whole.groups == code], whole.origin)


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


class Played(NamedTuple):
    """One row for each episode. Scores are straightened, which keeps their order."""

    scores: Floats  # of every row of the class; never above the exact score
    left_out: Floats
    anchor: Floats  # the score that retains the wanted share of the other classes
    mean_norm: Floats
    spread: Floats


class Stage:
    """What the episodes of all classes share: a corrector's space and origin, and some traffic.

    The codes number the classes of the traffic's and the origin's rows, with −1 for unknown.
    `names` spell the codes of the classes that will play, to find them among a space's rivals.
    """

    def __init__(
        self,
        corrector: Corrector,
        traffic: Floats,
        traffic_codes: Integers,
        origin_codes: Integers,
        names: Mapping[int, str],
    ) -> None:
        self.frame, self.traffic_codes = Frame(corrector), traffic_codes
        self.origin_codes, self.names = origin_codes, names
        self.traffic = self.frame.place(traffic)
        self.rivals = None if len(corrector.origin) else remoteness_of(corrector.space)
        values = self.traffic.rows.values
        if self.rivals:
            without = self.rivals.without(in_single_precision(values[:, :-1]), [*names.values()])[0]
            self.remoteness = dict(zip(names, without.T, strict=True))
        if self.rivals or corrector.space.explicit:  # an anchor needs few digits
            self.scale = float(np.abs(values).max()) or 1.0
            self.quick = (values.T / self.scale).astype(np.float32, "C")

    def place(self, rows: Floats, code: int | None) -> tuple[Points, int]:
        """The class's rows in a space where it is no rival. Its origin rows, so many, go first.

        A class that is most of the origin stays in it.
        """
        if self.rivals and code is not None:
            places = through(self.frame.space.pipeline[:-1], Rounded.exact(rows.astype(np.float64)))
            heights, error = self.rivals.without(places, [self.names[code]])
            moved = Rounded(np.hstack([places.values, heights]), np.hypot(places.error, error))
            return Points(moved, np.zeros(len(rows))), 0
        own = np.flatnonzero(self.origin_codes == code)
        own = own if 2 * len(own) <= len(self.origin_codes) else own[:0]
        return self.frame.place(np.concatenate([self.frame.corrector.origin[own], rows])), len(own)

    def with_traffic(self, points: Points, code: int | None) -> tuple[list[Floats], float]:
        """Matrices and a number whose product is ⟨φ(x) − o, φ(y) − o⟩, for y in the traffic."""
        kernel, values = self.frame.space.kernel, points.rows.values
        if self.rivals and isinstance(kernel, Rivals | Contrast):
            products = (values[:, :-1] * self.scale).astype(np.float32) @ self.quick[:-1]
            heights = self.traffic.rows.values[:, -1] if code is None else self.remoteness[code]
            own, heights = values[:, -1:].astype(np.float32), heights.astype(np.float32)
            return [kernel.of_parts(products, own, heights)], 1.0
        if self.frame.space.explicit:
            return [(values / self.scale).astype(np.float32), self.quick], self.scale * self.scale
        return [self.frame.enclose(self.traffic, points)[0].T], 1.0


class Cast:
    """One class playing the new one, out of the origin, the rivals and the traffic.

    Supports come from the first `drawn` of its `rows`. `code` is None for the new class itself.
    """

    def __init__(self, stage: Stage, rows: Floats, code: int | None, drawn: int) -> None:
        points, own = stage.place(rows, code)
        basis = points.take(slice(own + drawn))
        gram, error = stage.frame.enclose(points, basis)
        # With c the whole origin, c − o is a sum over the rows that are taken out.
        self._shift = np.full(own, 1 / max(1, len(stage.origin_codes) - own))
        outward = gram[:, :own] @ self._shift
        self._pool = Pool(gram[own:, own:], outward[own:], float(outward[:own] @ self._shift))
        self._error = 2 * (1 + self._shift.sum()) ** 2 * error
        others = stage.traffic_codes != code
        self._others = others if others.any() else ~others
        self._factors, self._unit = stage.with_traffic(basis, code)
        self._straighten = stage.frame.space.kernel.straighten

    def play(self, supports: Integers, level: float, weights: Floats | None = None) -> Played:
        """Episode e has the support rows[supports[e]]. `level` is the anchor's retention."""
        pool, error = self._pool, self._error
        episodes = Episodes(pool.within(supports), weights)
        D, mix = episodes.mean_norm[:, None], np.zeros((len(supports), pool.gram.shape[1]))
        np.put_along_axis(mix, supports, episodes.weights, axis=1)
        scores = episodes.heights(mix @ pool.gram.T, pool.outward) / D
        scores -= 2 * error * (1 + np.abs(scores) / D) / D
        scores = np.where((4 * error < D * D) & np.isfinite(scores), scores, -np.inf)
        directions = np.hstack([np.tile(self._shift, (len(mix), 1)), mix])
        products = reduce(np.matmul, self._factors, directions.astype(self._factors[0].dtype))
        products = np.compress(self._others, products, axis=1)
        rank = min(math.ceil(level * (products.shape[1] + 1)), products.shape[1])
        products.partition(rank - 1, axis=1)
        anchor = episodes.heights(products[:, rank - 1, None].astype(float) * self._unit, 0) / D
        scores, left_out, anchor = map(self._straighten, (scores, episodes.left_out, anchor[:, 0]))
        return Played(scores, left_out, anchor, D[:, 0], episodes.spread)
