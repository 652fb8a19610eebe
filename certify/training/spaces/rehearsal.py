"""One trial, played with every kernel. Its figures are estimates, defined in docs/correctors.md.

The kernels share one matrix of inner products and skip the rounding bounds: nothing certified
rests on these numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.models.space_keys import PARAMETERS, space_of
from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.roundoff import squared_norms
from certify.training.spaces.bandwidth import default_gamma
from certify.training.spaces.trials import Trial
from certify.training.spaces.whitening import preparation_arrays

_ORIGIN_ROWS = 300
_GEOMETRY_ROWS = 300


class Setting(NamedTuple):
    kernel: str
    narrowing: float  # γ as a multiple of the default
    scale: bool
    whiten: bool

    @property
    def name(self) -> str:
        kernel = self.kernel + (f" γ×{self.narrowing:g}" if self.narrowing != 1 else "")
        return kernel + ", scaled" * self.scale + ", whitened" * self.whiten


class Rehearsal:
    def __init__(self, trial: Trial, *, scale: bool, whiten: bool) -> None:
        arrays = preparation_arrays(trial.training, scale=scale, whiten=whiten)
        space = space_of(arrays | {"kernel": "linear"}, trial.training.shape[1])
        origin, traffic, players = map(
            space.embed, (trial.training[:_ORIGIN_ROWS], trial.traffic, trial.players)
        )
        self._gammas = {kernel: default_gamma(kernel, origin) for kernel in PARAMETERS}
        teachers = trial.taught.any(axis=1)
        self._weights = trial.taught[teachers] / trial.taught.sum(axis=0)
        self._tested = trial.tested
        self._pairs = _Pairs(
            np.concatenate([players, traffic]), np.concatenate([players[teachers], origin])
        )
        self._sample = _Pairs(traffic[:_GEOMETRY_ROWS], traffic[:_GEOMETRY_ROWS])

    def figures(self, setting: Setting, retention: float) -> list[float]:
        """Recall, quasi-orthogonality, separability and effective dimension; NaN on failure."""
        gamma = setting.narrowing * (self._gammas.get(setting.kernel) or math.nan)
        gram, teachers = self._pairs.gram(setting.kernel, gamma), len(self._weights)
        scores = gram[:, :teachers] @ self._weights - gram[:, teachers:].mean(axis=1, keepdims=True)
        own, traffic = np.split(scores, [len(self._tested)])
        margins = own - np.quantile(traffic, retention, axis=0)
        recall = _smoothed_share_above_zero(margins, self._tested)
        return [recall, *_geometry(self._sample.gram(setting.kernel, gamma))]


class _Pairs:
    def __init__(self, rows: Floats, anchors: Floats) -> None:
        centre = anchors.mean(axis=0)  # so that rows far from zero keep their distances
        near, others = rows - centre, anchors - centre
        self._centred = near @ others.T, squared_norms(near)[:, None], squared_norms(others)
        products = self._centred[0] + (near @ centre)[:, None] + anchors @ centre
        self._plain = products, squared_norms(rows)[:, None], squared_norms(anchors)

    def gram(self, name: str, gamma: float) -> Floats:
        if name in ("cosine", "polynomial"):  # the others' correctors ignore a shift
            return (Cosine() if name == "cosine" else Polynomial(2, gamma)).of_products(
                *self._plain
            )
        kernel = {"gaussian": Gaussian(gamma), "laplacian": Laplacian(gamma)}.get(name, Linear())
        return kernel.of_products(*self._centred)


def _smoothed_share_above_zero(margins: Floats, tested: Flags) -> float:
    """A kernel estimate of P(margin > 0): ten examples that all pass do not tie at 1."""
    from scipy.special import ndtr

    values = margins[tested]
    width = values.std() * len(values) ** (-1 / 3)
    shares = np.zeros(margins.shape)
    shares[tested] = ndtr(values / width) if width != 0 else values > 0
    return float((shares.sum(axis=0) / tested.sum(axis=0)).mean())


def _geometry(gram: Floats) -> list[float]:
    """Quasi-orthogonality, separability and effective dimension, about the rows' own mean."""
    gram = gram - gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    squares, others = gram.diagonal(), ~np.eye(len(gram), dtype=bool)
    lengths = np.sqrt(np.maximum(squares, np.finfo(float).eps * squares.max()))
    cosines = (gram / np.outer(lengths, lengths))[others]
    separable = np.where(others, gram, -np.inf).max(axis=1) < squares
    dimension = squares.mean() ** 2 / np.square(gram[others]).mean()
    return [1 - np.minimum(np.abs(cosines), 1).mean(), separable.mean(), dimension]
