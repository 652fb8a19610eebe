"""From a class's episodes to how far each one's prediction overshot its recall."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from certify.arrays import Floats, Integers
from certify.bounds import conformal
from certify.transfer.episodes import Episodes
from certify.transfer.predict import Outlook, outlook, predict


@dataclass(frozen=True, eq=False)
class Played:
    """A class's episodes, and what each row adds to the hits if it fires, or to the misses."""

    episodes: Episodes
    credit: Integers
    blame: Integers

    def moments(self) -> tuple[float, float]:
        """The mean and variance of the scores outside the support."""
        scores = self.episodes.scores[self.credit > 0].reshape(len(self.credit), -1)
        scores = np.where(np.isfinite(scores), scores, 0)
        return scores.mean(), scores.var(axis=1).mean()


def class_errors(
    played: list[Played], moments: Floats, calibrated: bool, rng: np.random.Generator
) -> Floats:
    """Classes × episodes errors: at each episode's own θ if `calibrated`, else at the worst θ."""
    gamma = conformal.detection(len(played))
    counted = []
    for at, one in enumerate(played):
        typical = np.median(np.delete(moments, at, axis=0), axis=0)
        view = outlook(one.episodes.left_out, one.episodes.anchor, *typical)
        counted.append((_at_anchor if calibrated else _at_every_threshold)(one, view))
    predictions, hits, misses = (np.hstack(part) for part in zip(*counted, strict=True))
    if calibrated:
        limits = conformal.rate_limits(hits, misses, 1 - rng.random(hits.shape), gamma)
    else:
        limits = _plain_limits(hits, misses, gamma)
    starts = np.cumsum([0] + [part[0].shape[1] for part in counted[:-1]])
    return np.maximum.reduceat(conformal.errors_upper(predictions, limits), starts, axis=1).T


def _at_anchor(one: Played, view: Outlook) -> tuple[Floats, Integers, Integers]:
    fires = one.episodes.scores > view.anchor
    hits, misses = (one.credit * fires).sum(axis=1), (one.blame * ~fires).sum(axis=1)
    return predict(view, view.anchor), hits[:, None], misses[:, None]


def _at_every_threshold(one: Played, view: Outlook) -> tuple[Floats, Integers, Integers]:
    """The counts change only at the scores, and the prediction is highest just above each."""
    order = np.argsort(one.episodes.scores, axis=1)
    scores, credit, blame = (
        np.pad(np.take_along_axis(part, order, axis=1), ((0, 0), (1, 0)))
        for part in (one.episodes.scores, one.credit, one.blame)
    )
    scores[:, 0] = -np.inf
    lost = credit.cumsum(axis=1)
    return predict(view, scores), lost[:, -1:] - lost, blame.cumsum(axis=1)


def _plain_limits(hits: Integers, misses: Integers, gamma: Fraction) -> Floats:
    base = misses.max() + 1
    pairs, where = np.unique(hits * base + misses, return_inverse=True)
    limits = conformal.rate_limits(pairs // base, pairs % base, np.ones(len(pairs)), gamma)
    return limits[where].reshape(hits.shape)
