"""Legacy rows that look like the new class. They push a calibrated θ up, and recall down."""

import numpy as np

from certify.arrays import Floats, Integers
from certify.corrector import Corrector


def find_suspects(corrector: Corrector, scores: Floats) -> Integers:
    """The positions of the legacy scores that look like the new class, highest first."""
    typical = np.median(corrector.score(corrector.support))
    found = np.flatnonzero(scores >= typical)
    return found[np.argsort(-scores[found], kind="stable")]
