"""The corrector's score: the one code path behind `fires`, the certificate and the exports.

The error bounds are derived in docs/proofs/corrector.md. Results have a column per new class.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.graph import Graph
from certify.scoring.roundoff import (
    Rounded,
    blocks,
    in_single_precision,
    norms_above,
    roundoff,
    shifted,
    underflow,
)
from certify.scoring.space import Affine, Space, nodes_through, through

_BLOCK_ENTRIES = 2**20
_LEAST_SIGNAL = 100  # D must be this many times its own error
_SECOND_ORDER = 1.05  # covers products of errors, and the rounding of the bound itself


class TaughtWeights(NamedTuple):
    """m further rows, and (k + m) × classes weights of either sign: the support's, then theirs."""

    rows: Floats
    weights: Floats


class Corrector:
    """score(x) = ⟨w, φ(x) − o⟩/‖w‖, with o the mean of φ(origin) and w = mean φ(support) − o.

    `groups` numbers the new class of each support row from 0; each class has its own w.
    `centre` is one row whose φ is o, and spares the origin's rows. A `taught` corrector has
    no origin, and its score is ⟨w, φ(x)⟩ itself, with w the weighted sum of φ over its rows.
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
        taught: TaughtWeights | None = None,
    ) -> None:
        self.space = space
        self.support = support.astype(np.float64)
        self.origin = self.support[:0] if origin is None else origin.astype(np.float64)
        self.groups = np.zeros(len(support), np.int32) if groups is None else groups
        self.centre = None if centre is None else centre.astype(np.float64)
        self.taught = taught
        origin = self.origin if self.centre is None else self.centre
        with np.errstate(all="ignore"):
            kind = ExplicitProjection if space.explicit else KernelProjection
            self.projection: ExplicitProjection | KernelProjection = kind(self, origin)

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

    @cached_property
    def level(self) -> float:
        """The examples' mean score, which is D unless it is taught. The least, among classes."""
        if self.taught is None:
            return self.mean_norm
        own = self.enclose(self.support)[0][np.arange(self.shots), self.groups]
        return float((np.bincount(self.groups, own) / np.bincount(self.groups)).min())

    def straighten(self, scores: Floats | float) -> Floats:
        """The scale on which a class's scores are roughly normal, as taught scores are already."""
        scores = np.asarray(scores)
        return scores if self.taught else self.space.kernel.straighten(scores)

    def unstraighten(self, level: float) -> float:
        return level if self.taught else float(self.space.kernel.unstraighten(np.array(level)))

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
        step = max(32, _BLOCK_ENTRIES // self.projection.widest)
        with np.errstate(all="ignore"):  # an overflow shows as a bound that is not finite
            for at in blocks(len(rows), step):
                block = (
                    in_single_precision(rows[at])
                    if single
                    else Rounded.exact(rows[at].astype(np.float64, copy=False))
                )
                scores[at], error[at] = self.projection.enclose(block)
            return scores, _SECOND_ORDER * (error + roundoff(scores, 4) * np.abs(scores))


def exact_twin(corrector: Corrector) -> Corrector | None:
    """The corrector with the exact kernel in place of its explicit map.

    None if it has no such map, or if the exact corrector overflows or has no direction.
    """
    if (before := corrector.space.before) is None:
        return None
    try:
        rows = corrector.support, corrector.origin, corrector.groups
        return Corrector(Space(corrector.space.kernel, before), *rows, taught=corrector.taught)
    except InputError:
        return None


class ExplicitProjection:
    """Where φ(x) can be written down, the score is one dot product."""

    def __init__(self, corrector: Corrector, origin: Floats) -> None:
        steps, support, taught = corrector.space.pipeline, corrector.support, corrector.taught
        rows = support if taught is None else np.concatenate([support, taught.rows])
        examples = through(steps, Rounded.exact(rows))
        width = examples.values.shape[1]
        centre: Floats = np.zeros(width)
        rest, origin_error = centre, 0.0
        if len(origin):
            # o is kept as centre + rest, so that data far from zero keeps its digits.
            reference = through(steps, Rounded.exact(origin))
            centre = reference.values.mean(axis=0)
            rest, origin_error = _mean_from(reference, centre)
        if taught is None:
            groups = corrector.groups
            means = [
                _mean_from(examples.take(groups == g), centre) for g in range(groups.max() + 1)
            ]
        else:
            means = [_weighted_sum(examples, weights) for weights in taught.weights.T]
        w = np.stack([mean for mean, _ in means]) - rest
        self.mean_norm = np.linalg.norm(w, axis=1)
        self.mean_norm_error = np.array([error for _, error in means]) + origin_error
        self.mean_norm_error += roundoff(w, width + 4) * norms_above(w)
        self.mean_norm_error += np.sqrt(width * underflow(w))
        _require_direction(self.mean_norm, self.mean_norm_error)

        divisor = self.mean_norm if taught is None else np.ones(len(w))
        direction = (w / divisor[:, None]).T
        turn = 2 * self.mean_norm_error / divisor
        turn += roundoff(w, width + 4) * (self.mean_norm / divisor)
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

    def nodes(self, graph: Graph, rows: str) -> str:
        mapped = nodes_through(self.steps, graph, rows)
        # The shift and the offset together stand for the origin, so they share its error.
        root, half = math.sqrt(len(self.shift)), self.offset_error / 2
        shift_slack = (half / self.length).min() / root
        near = graph.op("Sub", mapped, graph.operand("shift", self.shift, shift_slack))
        weights = graph.constant("weights", self.weights, self.weights_error / root)
        offset = graph.operand("offset", self.offset, half)
        return graph.op("Sub", graph.op("MatMul", near, weights), offset)


class KernelProjection:
    """Elsewhere the score is a weighted sum of κ(x, z) over the anchors z."""

    def __init__(self, corrector: Corrector, origin: Floats) -> None:
        support, taught = corrector.support, corrector.taught
        rows, self.weights = taught or (origin, _mean_weights(corrector.groups, len(origin)))
        self.steps, self.kernel = corrector.space.pipeline, corrector.space.kernel
        self.anchors = through(self.steps, Rounded.exact(np.concatenate([support, rows])))
        count = len(self.weights)
        self.widest = max(count, support.shape[1])

        step = max(1, _BLOCK_ENTRIES // self.widest)
        found = [self._sums(self.anchors.take(at)) for at in blocks(count, step)]
        sums, errors = (np.concatenate(parts) for parts in zip(*found, strict=True))
        errors = np.abs(self.weights) * (errors + roundoff(sums, count + 2) * np.abs(sums))
        sums = self.weights * sums
        first = count - len(origin)
        self.offset, self.offset_error = -sums[first:].sum(axis=0), errors[first:].sum(axis=0)
        self.mean_norm = np.sqrt(np.maximum(sums.sum(axis=0), underflow(sums)))
        self.mean_norm_error = (errors.sum(axis=0) + underflow(sums)) / self.mean_norm
        self.mean_norm_error += roundoff(sums, 2) * self.mean_norm
        # A taught score is not divided by D, so D may be as rough as it likes.
        _require_direction(self.mean_norm, self.mean_norm_error * (taught is None))
        self.divisor, self.divisor_error = self.mean_norm, self.mean_norm_error
        if taught is not None:
            self.divisor, self.divisor_error = np.ones_like(self.offset), np.zeros_like(self.offset)

    def enclose(self, rows: Rounded) -> tuple[Floats, Floats]:
        sums, error = self._sums(through(self.steps, rows))
        scores = (sums - self.offset) / self.divisor
        error += self.offset_error + np.abs(scores) * self.divisor_error
        return scores, error / (self.divisor - self.divisor_error)

    def nodes(self, graph: Graph, rows: str) -> str:
        values = self.kernel.nodes(graph, nodes_through(self.steps, graph, rows), self.anchors)
        sums = graph.op("MatMul", values, graph.constant("weights", self.weights))
        offset = graph.operand("offset", self.offset, self.offset_error)
        divisor = graph.operand("mean_norm", self.divisor, self.divisor_error)
        return graph.op("Div", graph.op("Sub", sums, offset), divisor)

    def _sums(self, rows: Rounded) -> tuple[Floats, Floats]:
        """⟨w, φ(x)⟩ for embedded rows, and its error."""
        values, relative, absolute = self.kernel.enclose(rows, self.anchors)
        weights = self.weights.astype(values.dtype)
        sums = (values @ weights).astype(np.float64)
        # The last term is for a weight that underflows in this precision.
        magnitudes = np.abs(weights) + underflow(values) / roundoff(values, 1) * (self.weights != 0)
        sizes = np.abs(values, out=values) @ magnitudes.astype(values.dtype)
        relative = relative + roundoff(values, len(weights) + 2)
        lost = len(weights) * underflow(values)
        error = (sizes + lost) * relative[:, None] + lost
        return sums, error + np.outer(absolute, np.abs(self.weights).sum(axis=0))


def _mean_weights(groups: Integers, origin_rows: int) -> Floats:
    """1/k on each of a class's k examples, and −1/m on each of the origin's m rows."""
    own = groups[:, None] == np.arange(groups.max() + 1)
    rest = np.full((origin_rows, own.shape[1]), -1 / max(origin_rows, 1))
    return np.concatenate([own / own.sum(axis=0), rest])


def _weighted_sum(rows: Rounded, weights: Floats) -> tuple[Floats, float]:
    """The sum of weight·row, and its error."""
    each = rows.error + roundoff(weights, len(weights) + 1) * norms_above(rows.values)
    lost = rows.values.size * underflow(weights)
    return weights @ rows.values, float(np.abs(weights) @ each) + lost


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
