"""A linear score as one dot product, with the origin, scaling and whitening folded in.

The bounds are derived in docs/proofs/export.md.
"""

import math
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.corrector import Corrector
from certify.scoring.maps.scaling import Scale
from certify.scoring.projection import ExplicitProjection
from certify.scoring.roundoff import norms_above, roundoff
from certify.scoring.space import UnitLength


@dataclass(frozen=True, eq=False)
class Folded:
    """score(x) = x @ weights − offset, with x scaled to length 1 first if `unit_length`.

    There is a column for each class. Another machine's values may differ by the slacks.
    """

    unit_length: bool
    weights: Floats
    offset: Floats
    weights_slack: Floats
    offset_slack: Floats
    factors: Floats
    per_length: Floats

    def error(self, rows: Floats) -> Floats:
        """ρ, N × classes: what the folding adds to the bound on a score's rounding."""
        lengths = np.ones(len(rows)) if self.unit_length else norms_above(rows * self.factors)
        return 3 * (np.outer(lengths, self.per_length) + self.offset_slack)


def fold(corrector: Corrector, theta: float) -> Folded | None:
    """None unless the score is linear in the row, or in the row scaled to length 1."""
    projection, width = corrector.projection, corrector.width
    if not isinstance(projection, ExplicitProjection):
        return None
    start: Floats = np.zeros(width)
    factors: Floats = np.ones(width)
    unit_length = False
    match projection.steps:
        case (Scale() as scale,):
            start, factors = scale.shift, scale.matrix
        case (UnitLength(),):
            unit_length = True
        case (_, *_):
            return None
    weights, shift = factors[:, None] * projection.weights, projection.shift
    reach = norms_above(np.stack([factors * start, shift])).sum()
    per_length = roundoff(weights, width + 4) * norms_above(projection.weights.T)
    per_length += projection.weights_error
    last_sums = roundoff(weights, 4) * (np.abs(projection.offset) + abs(theta))
    return Folded(
        unit_length=unit_length,
        weights=weights,
        offset=start @ weights + shift @ projection.weights + projection.offset,
        weights_slack=np.outer(np.abs(factors), projection.weights_error) / math.sqrt(width),
        offset_slack=projection.offset_error + per_length * reach + last_sums,
        factors=factors,
        per_length=per_length,
    )
