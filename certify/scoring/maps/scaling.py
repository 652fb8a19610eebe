"""Per-feature scaling (docs/proofs/maps.md)."""

import numpy as np

from certify.scoring.roundoff import Rounded, norms_above, roundoff, underflow
from certify.scoring.space import Affine


class Scale(Affine):
    """x ↦ (x − shift)·factors, with a bound that stays tight when the features' units differ."""

    def apply(self, rows: Rounded) -> Rounded:
        shift = self.shift.astype(rows.values.dtype)
        near = rows.values - shift
        values = (near * self.matrix).astype(near.dtype, copy=False)
        error = self.stretch * rows.error + np.abs(self.matrix * (self.shift - shift)).sum()
        error += roundoff(values, 4) * norms_above(values)
        return Rounded(values, error + len(shift) * underflow(values) * (2 + self.stretch))
