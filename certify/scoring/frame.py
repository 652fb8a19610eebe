"""Inner products of a corrector's feature space, taken about its origin o."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.roundoff import Rounded, blocks, norms_above, roundoff, shifted
from certify.scoring.space import through

_BLOCK_ENTRIES = 2**19


class Points(NamedTuple):
    """Embedded rows, with ⟨φ(x) − o, φ(y) − o⟩ = κ(x, y) − along(x) − along(y).

    Where φ is explicit, `rows` are φ(x) − o and `along` is 0. `error` bounds that of `along`.
    """

    rows: Rounded
    along: Floats
    error: float = 0.0

    def take(self, at: Integers | slice) -> "Points":
        return Points(self.rows.take(at), self.along[at], self.error)


class Frame:
    """The caller ensures that the corrector has one new class, and is not taught."""

    def __init__(self, corrector: Corrector) -> None:
        self.corrector, self.space = corrector, corrector.space
        self.dimension = self.space.embed(corrector.support[:1]).shape[1]
        self.widest = max(self.dimension, corrector.width)

    def place(self, rows: Floats) -> Points:
        embedded = self._embed(rows)
        if not len(self.corrector.origin):
            return Points(embedded, np.zeros(len(rows)))
        if self.space.explicit:  # moving every row changes no score, and keeps digits
            values, moved = embedded
            values -= self._origin.values
            moved += self._origin.error + roundoff(values, 1) * norms_above(values)
            return Points(embedded, np.zeros(len(rows)))
        along, error = self._mean_kernel(embedded, self._origin)
        square, square_error = self.origin_square
        return Points(embedded, along - square / 2, error + square_error)

    def enclose(self, points: Points, others: Points) -> tuple[Floats, float]:
        """⟨φ(x) − o, φ(y) − o⟩ for each pair, and a bound on the error of any average of them."""
        values, error = self._kernel(points.rows, others.rows, len(others.along))
        values -= points.along[:, None]
        values -= others.along
        return values, error + points.error + others.error

    def products(self, rows: Floats, others: Floats) -> Floats:
        return self.enclose(self.place(rows), self.place(others))[0]

    @cached_property
    def origin_square(self) -> tuple[float, float]:
        """‖o‖² and its error. As ⟨φ̄, o⟩ − ⟨w, o⟩ it spares the origin's own Gram matrix."""
        corrector = self.corrector
        if not len(corrector.origin):
            return 0.0, 0.0
        if self.space.explicit:
            return float(np.square(self._origin.values).sum()), 0.0
        support, first = self._embed(corrector.support), self._embed(corrector.support[:1])
        with_origin, error = self._mean_kernel(support, self._origin)
        with_support, support_error = self._mean_kernel(first, support)
        score, score_error = (part.item() for part in corrector.enclose(corrector.support[:1]))
        D, D_error = corrector.mean_norm, corrector.mean_norm_error
        w_origin = with_support[0] - with_origin[0] - D * score
        error = 2 * error + support_error + (D + D_error) * score_error + abs(score) * D_error
        return float(with_origin.mean() - w_origin), error

    @cached_property
    def _origin(self) -> Rounded:
        """o itself where φ is explicit, and otherwise the embedded rows that define it."""
        rows = self.corrector.origin
        if not self.space.explicit:
            return self._embed(rows)
        first, total, error = self.space.embed(rows[:1]), np.zeros(self.dimension), 0.0
        for at in _blocks(len(rows), self.widest):
            (near, moved), lengths = shifted(self._embed(rows[at]), first[0])
            total += near.sum(axis=0)
            error = max(error, (moved + roundoff(near, len(rows) + 1) * lengths).max())
        mean = first + total / len(rows)
        return Rounded(mean, error + roundoff(mean, 1) * norms_above(mean))

    def _embed(self, rows: Floats) -> Rounded:
        values, error = np.empty((len(rows), self.dimension)), np.empty(len(rows))
        for at in _blocks(len(rows), self.widest):
            block = Rounded.exact(rows[at].astype(np.float64, copy=False))
            values[at], error[at] = through(self.space.pipeline, block)
        return Rounded(values, error)

    def _kernel(self, rows: Rounded, others: Rounded, summed: int) -> tuple[Floats, float]:
        values, relative, absolute = self.space.inner.enclose(rows, others)
        largest = np.maximum(values.max(axis=1), -values.min(axis=1))
        error = (relative + roundoff(values, 2 * (summed + 8))) * largest + absolute
        return values, float(error.max())

    def _mean_kernel(self, rows: Rounded, others: Rounded) -> tuple[Floats, float]:
        """The mean of κ(x, z) over the z in `others` for each x, and a bound on the error."""
        count = len(others.values)
        means, error = np.empty(len(rows.values)), 0.0
        for at in _blocks(len(means), count):
            values, own = self._kernel(rows.take(at), others, count)
            means[at], error = values.mean(axis=1), max(error, own)
        return means, error


def _blocks(rows: int, width: int) -> Iterator[slice]:
    return blocks(rows, max(32, _BLOCK_ENTRIES // width))
