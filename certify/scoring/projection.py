"""⟨w, φ(x) − o⟩/D with its rounding error, for an explicit φ and for a kernel.

The error bounds are derived in docs/proofs/corrector.md. Results have a column per new class.
"""

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.kernels import Kernel
from certify.scoring.roundoff import Rounded, norms_above, roundoff, shifted, underflow
from certify.scoring.space import Affine, Step, through

BLOCK_ENTRIES = 2**20
_LEAST_SIGNAL = 100  # D must be this many times its own error


class ExplicitProjection:
    """Where φ(x) can be written down, the score is one dot product."""

    def __init__(
        self, steps: tuple[Step, ...], support: Floats, groups: Integers, origin: Floats
    ) -> None:
        examples = through(steps, Rounded.exact(support))
        width = examples.values.shape[1]
        centre: Floats = np.zeros(width)
        rest, origin_error = centre, 0.0
        if len(origin):
            # o is kept as centre + rest, so that data far from zero keeps its digits.
            reference = through(steps, Rounded.exact(origin))
            centre = reference.values.mean(axis=0)
            rest, origin_error = _mean_from(reference, centre)
        means = [
            _mean_from(Rounded(*(part[groups == group] for part in examples)), centre)
            for group in range(groups.max() + 1)
        ]
        w = np.stack([mean for mean, _ in means]) - rest
        self.mean_norm = np.linalg.norm(w, axis=1)
        self.mean_norm_error = np.array([error for _, error in means]) + origin_error
        self.mean_norm_error += roundoff(w, width + 4) * norms_above(w)
        self.mean_norm_error += np.sqrt(width * underflow(w))
        _require_direction(self.mean_norm, self.mean_norm_error)

        direction = (w / self.mean_norm[:, None]).T
        turn = 2 * self.mean_norm_error / self.mean_norm + roundoff(w, width + 4)
        stretch, shift, offset = 1.0, centre, rest
        last = steps[-1] if steps else None
        self.steps, self.weights = steps, direction
        if isinstance(last, Affine) and last.matrix.ndim == 2:
            # Folding the last matrix into the direction makes it free at scoring time.
            self.steps, self.weights = steps[:-1], last.matrix @ direction
            stretch, shift, offset = last.stretch, last.shift, centre + rest
        self.shift, self.offset = shift, offset @ direction
        self.length = norms_above(self.weights.T)
        self.weights_error = stretch * turn
        self.offset_error = origin_error + (np.linalg.norm(offset) + origin_error) * turn
        self.widest = max(support.shape[1], width, len(shift))

    def enclose(self, rows: Rounded) -> tuple[Floats, Floats]:
        (near, moved), lengths = shifted(through(self.steps, rows), self.shift)
        scores = near @ self.weights.astype(near.dtype) - self.offset
        lost = near.shape[1] * underflow(near)
        per_length = roundoff(near, near.shape[1] + 2) * self.length + self.weights_error + lost
        error = np.outer(lengths + moved, per_length) + np.outer(moved, self.length)
        return scores, error + self.offset_error + lost


class KernelProjection:
    """Elsewhere the score is a weighted sum of κ(x, z) over the support and origin rows z."""

    def __init__(
        self,
        steps: tuple[Step, ...],
        kernel: Kernel,
        support: Floats,
        groups: Integers,
        origin: Floats,
    ) -> None:
        self.steps, self.kernel = steps, kernel
        self.anchors = through(steps, Rounded.exact(np.concatenate([support, origin])))
        shots, count = len(support), len(self.anchors.values)
        self.weights = np.zeros((count, groups.max() + 1))
        self.weights[np.arange(shots), groups] = 1 / np.bincount(groups)[groups]
        self.weights[shots:] = -1 / max(len(origin), 1)
        self.widest = max(count, support.shape[1])

        step = max(1, BLOCK_ENTRIES // self.widest)
        blocks = [
            self._sums(Rounded(*(part[start : start + step] for part in self.anchors)))
            for start in range(0, count, step)
        ]
        sums, errors = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        errors = np.abs(self.weights) * (errors + roundoff(sums, count + 2) * np.abs(sums))
        sums = self.weights * sums
        self.offset, self.offset_error = -sums[shots:].sum(axis=0), errors[shots:].sum(axis=0)
        self.mean_norm = np.sqrt(np.maximum(sums.sum(axis=0), underflow(sums)))
        self.mean_norm_error = (errors.sum(axis=0) + underflow(sums)) / self.mean_norm
        self.mean_norm_error += roundoff(sums, 2) * self.mean_norm
        _require_direction(self.mean_norm, self.mean_norm_error)

    def enclose(self, rows: Rounded) -> tuple[Floats, Floats]:
        sums, error = self._sums(through(self.steps, rows))
        scores = (sums - self.offset) / self.mean_norm
        error += self.offset_error + np.abs(scores) * self.mean_norm_error
        return scores, error / (self.mean_norm - self.mean_norm_error)

    def _sums(self, rows: Rounded) -> tuple[Floats, Floats]:
        """⟨w, φ(x)⟩ for embedded rows, and its error."""
        values, relative, absolute = self.kernel.enclose(rows, self.anchors)
        weights = self.weights.astype(values.dtype)
        sums = (values @ weights).astype(np.float64)
        sizes = np.abs(values, out=values) @ np.abs(weights)
        relative = relative + roundoff(values, len(weights) + 2)
        lost = len(weights) * underflow(values)
        error = (sizes + lost) * relative[:, None] + lost
        return sums, error + np.outer(absolute, np.abs(self.weights).sum(axis=0))


def _mean_from(rows: Rounded, centre: Floats) -> tuple[Floats, float]:
    """The mean of rows − centre, and its error."""
    (near, error), lengths = shifted(rows, centre)
    return near.mean(axis=0), float(error.mean() + roundoff(near, len(near) + 1) * lengths.mean())


def _require_direction(mean_norm: Floats, error: Floats) -> None:
    if not np.isfinite(mean_norm).all():
        raise InputError(
            "The kernel overflows on the support and origin rows. "
            "Scale the rows down, or lower gamma or degree."
        )
    if not (mean_norm > _LEAST_SIGNAL * error).all():
        raise InputError(
            "The mean of the support is the origin, to within rounding, so the corrector has no "
            "direction. Check that support and origin differ, and that the bandwidth and the "
            "scale of the rows suit each other."
        )
