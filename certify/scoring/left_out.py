"""What a corrector's own rows would score had they not helped to build it. Estimates only."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.base.arrays import Floats
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import score_without
from certify.scoring.space import Space

_MOST_ROWS = 256  # with more, one row's pull is so slight that a sample of them gauges it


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

    The caller ensures that there is one new class. A lone example keeps its own score, D.
    """
    D, rows = corrector.mean_norm, thinned(corrector.support, most)
    if corrector.shots == 1:
        return np.array([D])
    heights = D * corrector.score(rows)
    squares = gram(corrector.space, rows).diagonal() + 2 * heights - D * D  # about o, not the mean
    return score_without(D, heights, squares, 1 / corrector.shots)


def origin_left_out(corrector: Corrector) -> Floats:
    """The same for every origin row. The caller ensures that there are from 2 to a few thousand."""
    D, rows = corrector.mean_norm, corrector.origin
    along, squares = D * corrector.score(rows), gram(corrector.space, rows).diagonal()
    pull = 1 / (len(corrector.origin) - 1)  # without the row o + e, the direction is w + pull·e
    return (1 + pull) * score_without(D, along, squares, -pull)
