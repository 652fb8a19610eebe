"""Random Fourier features, which approximate the Gaussian kernel (docs/proofs/maps.md)."""

import math
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.roundoff import Rounded, norms_above, roundoff, underflow
from certify.scoring.space import Step

_COS_OPERATIONS = 16  # numpy's cos is good to 4 ulps; this allows 8


@dataclass(frozen=True, eq=False)
class Waves(Step):
    """p ↦ √(2/M)·cos(p + offsets), for M phases p."""

    offsets: Floats

    def apply(self, rows: Rounded) -> Rounded:
        count = len(self.offsets)
        offsets = self.offsets.astype(rows.values.dtype)
        phases = rows.values + offsets
        moved = rows.error + roundoff(phases, 2) * norms_above(phases)
        moved += np.abs(self.offsets - offsets).sum()
        values = np.cos(phases, out=phases)
        height = math.sqrt(2 / count)
        values *= height
        each = roundoff(values, _COS_OPERATIONS + 4) + underflow(values)
        return Rounded(values, height * moved + math.sqrt(2) * each)
