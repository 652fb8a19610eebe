"""The Nyström map: kernel values at a few landmarks, then a matrix (docs/proofs/maps.md)."""

import math
from dataclasses import dataclass

import numpy as np

from certify.arrays import Floats
from certify.maps.stored import Stored
from certify.scoring.kernels import Kernel
from certify.scoring.roundoff import Rounded, norms_above
from certify.scoring.space import Affine, Step

KEYS = ("nystroem_landmarks", "nystroem_matrix")


@dataclass(frozen=True, eq=False)
class KernelFeatures(Step):
    """x ↦ κ(x, z) for each landmark z."""

    kernel: Kernel
    landmarks: Floats

    def apply(self, rows: Rounded) -> Rounded:
        values, relative, absolute = self.kernel.enclose(rows, Rounded.exact(self.landmarks))
        error = relative * norms_above(values) + absolute * math.sqrt(len(self.landmarks))
        return Rounded(values, error)


def read_nystroem(stored: Stored, width: int, kernel: Kernel) -> tuple[tuple[Step, ...], str]:
    landmarks = stored.read("nystroem_landmarks", None, width)
    matrix = stored.read("nystroem_matrix", len(landmarks), None)
    steps = KernelFeatures(kernel, landmarks), Affine(np.zeros(len(landmarks)), matrix)
    return steps, f"Nyström map on {len(landmarks):,} landmarks"
