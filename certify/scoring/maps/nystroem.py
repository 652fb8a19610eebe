"""The Nyström map: kernel values at a few landmarks, then a matrix (docs/proofs/maps.md)."""

import math
from dataclasses import dataclass

from certify.base.arrays import Floats
from certify.scoring.kernels import Kernel
from certify.scoring.roundoff import Rounded, norms_above
from certify.scoring.space import Step


@dataclass(frozen=True, eq=False)
class KernelFeatures(Step):
    """x ↦ κ(x, z) for each landmark z."""

    kernel: Kernel
    landmarks: Floats

    def apply(self, rows: Rounded) -> Rounded:
        values, relative, absolute = self.kernel.enclose(rows, Rounded.exact(self.landmarks))
        error = relative * norms_above(values) + absolute * math.sqrt(len(self.landmarks))
        return Rounded(values, error)
