"""Pure mathematics on numbers: no samples, files or printing."""

from certify.bounds import lemma, mean_error, printed, sharp, theorem
from certify.bounds.cap import Bound, Cap

__all__ = ["Bound", "Cap", "lemma", "mean_error", "printed", "sharp", "theorem"]
