"""One trial, played in every space. Its figures are estimates: nothing certified rests on them.

The plain kernels share one matrix of inner products, and skip the rounding bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.models.maps import rivals
from certify.models.space_keys import space_of
from certify.scoring.kernels import Gaussian, Kernel, Linear, Polynomial
from certify.scoring.roundoff import Rounded, squared_norms
from certify.scoring.space import through
from certify.training.spaces.bandwidth import default_gamma
from certify.training.spaces.centres import rival_arrays
from certify.training.spaces.trials import Trial
from certify.training.spaces.whitening import preparation_arrays

_ORIGIN_ROWS = 200
_GEOMETRY_ROWS = 300
_LEAST_BUDGET = 2  # rows of the traffic; a smaller share cannot be told from none


class Setting(NamedTuple):
    kernel: str
    narrowing: float  # γ as a multiple of the default
    scale: bool
    whiten: bool
    mapped: bool

    @property
    def takes_origin(self) -> bool:
        """Only where a mean can stand for its rows, so that a patch never holds a legacy row."""
        return self.mapped or self.kernel == "linear"

    @property
    def name(self) -> str:
        kernel = self.kernel + (f" γ×{self.narrowing:g}" if self.narrowing != 1 else "")
        # `contrast` always whitens a little.
        whitened = ", fully whitened" if self.kernel == "contrast" else ", whitened"
        return kernel + ", scaled" * self.scale + whitened * self.whiten


class Rehearsal:
    def __init__(self, trial: Trial, *, scale: bool, whiten: bool) -> None:
        arrays = preparation_arrays(trial.training, scale=scale, whiten=whiten)
        prepare = space_of(arrays | {"kernel": "linear"}, trial.training.shape[1]).embed
        self._trial, self._training = trial, prepare(trial.training)
        self._rows = prepare(np.concatenate([trial.players, trial.traffic]))
        self._teachers = np.flatnonzero(trial.taught.any(axis=1))
        self._weights = trial.taught[self._teachers] / trial.taught.sum(axis=0)
        self._sampled = slice(len(trial.players), len(trial.players) + _GEOMETRY_ROWS)
        origin = self._training[:_ORIGIN_ROWS]
        self._gammas = {name: default_gamma(name, origin) for name in ("gaussian", "polynomial")}
        self._pairs = _Pairs(self._rows, np.concatenate([self._rows[self._teachers], origin]))
        self._sample = _Pairs(self._rows[self._sampled], self._rows[self._sampled])

    def figures(self, setting: Setting, retention: float) -> list[float]:
        """Recall, quasi-orthogonality, separability and effective dimension; NaN on failure."""
        play = self._among_rivals if setting.kernel in rivals.KERNELS else self._from_origin
        scores, sample = play(setting)
        return [self._recall(scores, retention), *_geometry(sample)]

    def _from_origin(self, setting: Setting) -> tuple[Floats, Floats]:
        """Each row's score in each episode, up to scale and shift, and the sample's Gram matrix."""
        gamma = setting.narrowing * (self._gammas.get(setting.kernel) or math.nan)
        kernels = (Linear(), Gaussian(gamma), Polynomial(2, gamma))
        kernel = next(kernel for kernel in kernels if kernel.name == setting.kernel)
        teachers, origin = np.hsplit(self._pairs.gram(kernel), [len(self._teachers)])
        shift = origin.mean(axis=1)[:, None] if setting.takes_origin else 0
        return teachers @ self._weights - shift, self._sample.gram(kernel)

    def _among_rivals(self, setting: Setting) -> tuple[Floats, Floats]:
        arrays = rival_arrays(
            setting.kernel, self._training, self._trial.labels, whitened=setting.whiten
        )
        space = space_of(arrays, self._rows.shape[1])
        # Past the sphere every value is near 1, so single precision will do.
        places = through(space.steps[:-1], Rounded.exact(self._rows)).values.astype(np.float32)
        points, gram = space.steps[-1].apply(Rounded.exact(places)).values, space.inner.gram
        sample = points[self._sampled].astype(np.float64)
        return gram(points, points[self._teachers]) @ self._weights, gram(sample, sample)

    def _recall(self, scores: Floats, retention: float) -> float:
        """A tested row counts 1/(1 + c²) if θ must spend c retention budgets to catch it.

        That smooths recall, so that small samples do not tie, and it reads only the scores' order.
        """
        tested = self._trial.tested
        if not np.isfinite(scores).all():
            return math.nan
        own, traffic = np.split(scores, [len(tested)])
        budget = max((1 - retention) * len(traffic), min(_LEAST_BUDGET, len(traffic) / 100))
        costs = [
            (len(others) - np.searchsorted(others, mine[chosen])) / budget
            for others, mine, chosen in zip(np.sort(traffic.T), own.T, tested.T, strict=True)
        ]
        return float(np.mean([np.mean(1 / (1 + cost**2)) for cost in costs]))


class _Pairs:
    def __init__(self, rows: Floats, anchors: Floats) -> None:
        centre = anchors.mean(axis=0)  # so that rows far from zero keep their distances
        near, others = rows - centre, anchors - centre
        self._centred = near @ others.T, squared_norms(near)[:, None], squared_norms(others)
        self._shifts = (near @ centre)[:, None], anchors @ centre
        self._squares = squared_norms(rows)[:, None], squared_norms(anchors)

    def gram(self, kernel: Kernel) -> Floats:
        if not isinstance(kernel, Polynomial):  # the only one whose ranking feels a shift
            return kernel.of_products(*self._centred)
        return kernel.of_products(sum(self._shifts, self._centred[0]), *self._squares)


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
