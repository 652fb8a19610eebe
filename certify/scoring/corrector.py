"""The corrector's score: the one code path behind both `fires` and the certificate."""

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.projection import BLOCK_ENTRIES, ExplicitProjection, KernelProjection
from certify.scoring.roundoff import Rounded, in_single_precision, roundoff
from certify.scoring.space import Space

_SECOND_ORDER = 1.05  # covers products of errors, and the rounding of the bound itself


class Corrector:
    """score(x) = ⟨w, φ(x) − o⟩/‖w‖, with o the mean of φ(origin) and w = mean φ(support) − o.

    `groups` numbers the new class of each support row from 0; each class has its own w.
    `centre` is one row whose φ is o, and spares the origin's rows.
    The caller ensures that all rows are finite, two-dimensional and equally wide.

    >>> from certify.scoring.kernels import Linear
    >>> Corrector(Space(Linear()), np.array([[3.0, 4.0]])).score(np.array([[5.0, 0.0]]))
    array([3.])
    """

    def __init__(
        self,
        space: Space,
        support: Floats,
        origin: Floats | None = None,
        groups: Integers | None = None,
        centre: Floats | None = None,
    ) -> None:
        self.space = space
        self.support = support.astype(np.float64)
        self.origin = self.support[:0] if origin is None else origin.astype(np.float64)
        self.groups = np.zeros(len(support), np.int32) if groups is None else groups
        self.centre = None if centre is None else centre.astype(np.float64)
        rows = (self.support, self.groups, self.origin if self.centre is None else self.centre)
        with np.errstate(all="ignore"):
            self.projection = (
                ExplicitProjection(space.pipeline, *rows)
                if space.explicit
                else KernelProjection(space.pipeline, space.kernel, *rows)
            )

    @property
    def shots(self) -> int:
        return len(self.support)

    @property
    def width(self) -> int:
        return self.support.shape[1]

    @property
    def classes(self) -> int:
        return len(self.projection.mean_norm)

    @property
    def mean_norm(self) -> float:
        """D, the least of them where there are several classes."""
        return float(self.projection.mean_norm.min())

    @property
    def mean_norm_error(self) -> float:
        """A bound on the rounding error of D."""
        return _SECOND_ORDER * float(self.projection.mean_norm_error.max())

    def score(self, rows: Floats) -> Floats:
        """The score of each row in float64: the highest, where there are several classes."""
        return self.enclose(rows)[0].max(axis=1)

    def enclose(self, rows: Floats) -> tuple[Floats, Floats]:
        """N × classes float64 scores, and a bound on each one's distance from the exact score."""
        scores, error = self._enclose(rows, single=False)
        if not (np.isfinite(scores).all() and np.isfinite(error).all()):
            raise InputError(
                f"The kernel overflows on rows with values up to {np.abs(rows).max():.3g}. "
                "Remove such rows, scale the rows down, or lower gamma or degree."
            )
        return scores, error

    def bracket(self, rows: Floats) -> tuple[Floats, Floats]:
        """N × classes ends between which lie the exact score and any machine's `score`."""
        scores, error = self.enclose(rows)
        return scores - 2 * error, scores + 2 * error

    def bracket_near(
        self, rows: Floats, theta: float, margin: float = 0.0
    ) -> tuple[Floats, Floats]:
        """N such ends for the highest score, in float32 except where they come near θ."""
        scores, error = self._enclose(rows, single=True)
        with np.errstate(invalid="ignore"):
            low, high = (scores - 2 * error).max(axis=1), (scores + 2 * error).max(axis=1)
            unsure = ~(
                np.isfinite(high - low) & ((low >= theta + margin) | (high < theta - margin))
            )
        if unsure.any():
            low[unsure], high[unsure] = (end.max(axis=1) for end in self.bracket(rows[unsure]))
        return low, high

    def _enclose(self, rows: Floats, *, single: bool) -> tuple[Floats, Floats]:
        scores, error = np.empty((2, len(rows), self.classes))
        step = max(32, BLOCK_ENTRIES // self.projection.widest)
        with np.errstate(all="ignore"):  # an overflow shows as a bound that is not finite
            for start in range(0, len(rows), step):
                at = slice(start, start + step)
                block = (
                    in_single_precision(rows[at])
                    if single
                    else Rounded.exact(rows[at].astype(np.float64, copy=False))
                )
                scores[at], error[at] = self.projection.enclose(block)
            return scores, _SECOND_ORDER * (error + roundoff(scores, 4) * np.abs(scores))
