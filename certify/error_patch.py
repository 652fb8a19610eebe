"""How `fit` builds a patch for a family of errors, from the rows that it sets aside."""

from certify.arrays import Flags, Floats
from certify.corrector import Corrector


def choose_theta(corrector: Corrector, rows: Floats, fixes: Flags, breaks: Flags) -> float:
    """θ for rows on which firing `fixes` an error, or `breaks` a right answer."""
    return corrector.mean_norm / 2
