"""From a class's episodes to how far each one's prediction overshot its recall."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.stage import Played
from certify.transfer import conformal
from certify.transfer.predict import Forecast, Predictor, outlook

_TIES = 8  # values of the tie-breaker when there are many thresholds, so that limits can be shared


@dataclass(frozen=True, eq=False)
class Credited:
    """A class's episodes, and what each row adds to the hits if it fires, or to the misses."""

    episodes: Played
    credit: Integers
    blame: Integers

    def moments(self) -> tuple[float, float]:
        """The mean and variance of the scores outside the support."""
        scores = self.episodes.scores[self.credit > 0].reshape(len(self.credit), -1)
        scores = np.where(np.isfinite(scores), scores, 0)
        return scores.mean(), scores.var(axis=1).mean()


def median_recall(played: list[Credited]) -> float:
    """Over all episodes, each at its own anchor."""
    fires = (one.episodes.scores > one.episodes.anchor[:, None] for one in played)
    pairs = zip(fires, played, strict=True)
    return float(np.median([np.average(hit, 1, one.credit) for hit, one in pairs]))


def class_errors(
    played: list[Credited],
    moments: Floats,
    calibrated: bool,
    predict: Predictor,
    rng: np.random.Generator,
) -> Floats:
    """Classes × episodes errors: at each episode's own θ if `calibrated`, else at the worst θ."""
    gamma = conformal.detection(len(played))
    counted = []
    for at, one in enumerate(played):
        typical = np.median(np.delete(moments, at, axis=0), axis=0)
        view = outlook(one.episodes.left_out, one.episodes.anchor, *typical)
        counted.append((_at_anchor if calibrated else _at_every_threshold)(one, view, predict))
    predictions, hits, misses = (np.hstack(part) for part in zip(*counted, strict=True))
    widths = [part[0].shape[1] for part in counted]
    ties = np.repeat(1 - rng.random((len(hits), len(played))), widths, axis=1)  # one an episode
    if calibrated:
        limits = conformal.rate_limits(hits, misses, ties, gamma)
    else:
        limits = _shared_limits(hits, misses, ties, gamma)
    starts = np.cumsum([0, *widths[:-1]])
    return np.maximum.reduceat(conformal.errors_upper(predictions, limits), starts, axis=1).T


def _at_anchor(
    one: Credited, view: Forecast, predict: Predictor
) -> tuple[Floats, Integers, Integers]:
    fires = one.episodes.scores > view.anchor
    hits, misses = (one.credit * fires).sum(axis=1), (one.blame * ~fires).sum(axis=1)
    return predict(view, view.anchor), hits[:, None], misses[:, None]


def _at_every_threshold(
    one: Credited, view: Forecast, predict: Predictor
) -> tuple[Floats, Integers, Integers]:
    """The counts change only at the scores, and the prediction is highest just above each."""
    order = np.argsort(one.episodes.scores, axis=1)
    scores, credit, blame = (
        np.pad(np.take_along_axis(part, order, axis=1), ((0, 0), (1, 0)))
        for part in (one.episodes.scores, one.credit, one.blame)
    )
    scores[:, 0] = -np.inf
    lost = credit.cumsum(axis=1)
    return predict(view, scores), lost[:, -1:] - lost, blame.cumsum(axis=1)


def _shared_limits(hits: Integers, misses: Integers, ties: Floats, gamma: Fraction) -> Floats:
    """`rate_limits` with each tie rounded up, which can only lower a limit."""
    columns = hits, misses, np.ceil(ties * _TIES).astype(np.int64)
    shape = [column.max() + 1 for column in columns]
    cases, where = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
    hit, missed, tie = np.unravel_index(cases, shape)
    return conformal.rate_limits(hit, missed, tie / _TIES, gamma)[where].reshape(hits.shape)
