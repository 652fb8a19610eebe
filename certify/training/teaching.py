"""Learning from answers: a weight for each example and answer, and the next rows to ask about.

The weights are a ridge regression in the patch's own feature space. Its targets are 1 for the
examples and each yes, and 0 for each no and for centres of the legacy rows. Nothing here is a
bound. The constants were chosen on even-numbered classes; reports/teaching.py uses the odd ones.
"""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.record.fit import Taught
from certify.scoring.episodes import thinned
from certify.scoring.space import Space
from certify.training.lesson import NO, Lesson

_NOISE = 0.1  # of a row's target, as a share of the examples' squared distance from the anchors
_CENTRE_NOISE = 0.02  # a centre stands for several rows
_NEAR_CENTRES, _FAR_CENTRES = 256, 96
_MOST_EXAMPLES = 1_000  # the others get no weight
_CLEAR, _MOST_GUESSED = 0.5, 100  # a guessed row scores above this, and above every no of its class
_MOST_RECORDED = 32
_SIBLING = 0.5  # the target of another new class's row, so that a row between two still fires
_TILT = 0.1  # how far the choice among new classes moves a score that they share
_ROUNDS = 12
_PROBE_EVERY = 10
_BLOCK_ROWS = 2_048


class Weighed(NamedTuple):
    """Each score of a row that has a weight is the one that it gets when it is left out."""

    record: Taught
    taught: Floats  # the answered rows, and then the guessed ones
    centres: Floats
    weights: Floats  # of the support and then of those two, with a column for each class
    wanted: Floats  # the scores of the examples and of each yes
    rejected: Floats  # of each no
    sample: Floats  # of the lesson's sample
    served: Floats  # the sample's scores for each class, with no row left out


def weigh(
    space: Space, support: Floats, codes: Integers, lesson: Lesson, centres: Floats, *, guess: bool
) -> Weighed:
    """`codes` number the examples' classes from 0, and `centres` are means of legacy rows.

    With `guess`, rows of the log that clearly belong to a class join its examples unasked.
    """
    count = codes.max() + 1
    each = (np.flatnonzero(codes == code) for code in range(count))
    examples = np.concatenate([thinned(own, _MOST_EXAMPLES // count) for own in each])
    classes = np.concatenate([codes[examples], lesson.classes])
    points = space.embed(np.concatenate([support[examples], lesson.rows, centres]))
    known, gram = len(classes), space.inner.gram(points, points)
    near = _telling(gram, known, np.flatnonzero(classes != NO))
    points = points[np.r_[:known, known + near]]
    log = space.embed(lesson.sample) if len(lesson.sample) else points[:0]

    def regress(guessed: Integers, guesses: Integers) -> tuple[_Fit, Floats]:
        anchors = np.insert(points, known, log[guessed], axis=0)
        own = np.r_[classes, guesses]
        fit = _regression(space.inner.gram(anchors, anchors), own, count, flat=space.explicit)
        blocks = np.split(log, range(_BLOCK_ROWS, len(log), _BLOCK_ROWS)) if len(log) else []
        sums = (space.inner.gram(block, anchors) @ fit.weights for block in blocks)
        return fit, np.vstack([fit.weights[:0], *sums])

    guessed = np.empty(0, np.int64)
    fit, scores = regress(guessed, guessed)
    noes, bars = fit.left_out[:known][classes == NO], np.full(count, _CLEAR - fit.intercept)
    np.maximum.at(bars, noes.argmax(axis=1), noes.max(axis=1))  # each for the class that it is like
    bar = bars[scores.argmax(axis=1)]
    lags = scores.max(axis=1, keepdims=True) - scores
    contested = np.sum(lags < _CLEAR * fit.lead, axis=1) > 1  # by two classes
    clear = np.flatnonzero((scores.max(axis=1) > bar) & lesson.unasked & ~contested)
    if guess and len(guessed := thinned(clear, _MOST_GUESSED)):
        fit, scores = regress(guessed, scores[guessed].argmax(axis=1))
    sample = scores.max(axis=1)
    sample[guessed] = fit.left_out[known : known + len(guessed)].max(axis=1)
    found, left_out = fit.weights, fit.left_out[:known].max(axis=1)
    weights = np.zeros((len(support), count))
    weights[examples] = found[: len(examples)]
    shown = tuple(thinned(left_out[: len(examples)], _MOST_RECORDED).round(3).tolist())
    no = int(np.sum(classes == NO))
    return Weighed(
        Taught(confirmed=len(lesson.rows) - no, rejected=no, guessed=len(guessed), left_out=shown),
        np.concatenate([lesson.rows, lesson.sample[guessed]]),
        centres[near],
        np.concatenate([weights, found[len(examples) :]]),
        left_out[classes != NO],
        left_out[classes == NO],
        sample,
        scores,
    )


class _Fit(NamedTuple):
    weights: Floats
    left_out: Floats
    intercept: float  # one for all classes; it is no part of the scores, since θ takes its place
    lead: float = 1 - _SIBLING  # by which a typical row's own class is to win


def _regression(gram: Floats, classes: Integers, count: int, *, flat: bool) -> _Fit:
    """The rows have these `classes`, and the centres come after them.

    Several classes share one score, unless left-out rows fare better with a score for each. They
    do where a flat score would have to face two ways.
    """
    members = np.zeros((len(gram), count), bool)
    members[: len(classes)] = classes[:, None] == np.arange(count)
    wanted = members.sum(axis=1, keepdims=True) > 0
    apart = _ridge(gram, members, len(classes), flat=flat)
    if count == 1:
        return apart

    def loss(fit: _Fit) -> float:
        scores = fit.left_out.max(axis=1, keepdims=True) + fit.intercept
        return np.square(np.where(wanted, 1 - scores, scores).clip(0)).sum()

    shared = _tilted(_ridge(gram, wanted, len(classes), flat=flat), gram, members)
    return min(shared, apart, key=loss)


def _tilted(shared: _Fit, gram: Floats, members: Flags) -> _Fit:
    """A column for each class. Only the classes' own rows say which wins, and no class says more.

    Otherwise the answers, which come from the edge of the commoner class, would crowd out the rest.
    """
    at, sizes = members.any(axis=1), members.sum(axis=0)
    own, targets = gram[np.ix_(at, at)], members[at] - 1 / len(sizes)
    spread = max(own.diagonal().mean() - own.mean(), 1e-9 * gram.diagonal().max())
    inverse = np.linalg.inv(own + np.diag(spread * members[at] @ sizes / sizes.mean()))
    weights = np.zeros(members.shape)
    weights[at] = inverse @ targets
    left_out = gram @ weights
    left_out[at] = targets - weights[at] / inverse.diagonal()[:, None]
    return _Fit(
        shared.weights + _TILT * weights,
        shared.left_out + _TILT * left_out,
        shared.intercept,
        _TILT,
    )


def _ridge(gram: Floats, members: Flags, known: int, *, flat: bool) -> _Fit:
    """A score for each column of `members`. The rows after the `known` ones are centres.

    A `flat` score cannot be 0 on all legacy rows, nor 1 on a whole class. So it gets an intercept,
    and a row that is beyond its target has no say.
    """
    targets = np.where(members, 1, _SIBLING * members.any(axis=1, keepdims=True))
    squares = gram.diagonal() - 2 * gram.mean(axis=1) + gram.mean()
    scale = max(squares[targets.any(axis=1)].mean(), 1e-9 * gram.diagonal().max())
    noise = scale * np.where(np.arange(len(gram)) < known, _NOISE, _CENTRE_NOISE)
    active, flat = np.ones(targets.shape, bool), flat and not members.all()
    for _ in range(_ROUNDS if flat else 1):
        plain, pull, precision = np.zeros((3, *targets.shape))
        for at in np.unique(active, axis=1).T:
            inverse = np.linalg.inv(gram[np.ix_(at, at)] + np.diag(noise[at]))
            own = np.ix_(at, (active == at[:, None]).all(axis=0))
            plain[own] = inverse @ targets[own]
            pull[own], precision[own] = inverse.sum(axis=1)[:, None], inverse.diagonal()[:, None]
        intercept = plain.sum() / pull.sum() if flat else 0.0
        weights = plain - intercept * pull
        scores = gram @ weights
        misses = weights / np.where(active, precision, 1)
        left_out = np.where(active, targets - intercept - misses, scores)
        short = (scores + intercept - targets) * np.where(members, 1, -1) < 0
        if np.array_equal(short, active) or not (short & members).any(axis=0).all():
            break
        active = short
    return _Fit(weights, left_out, intercept)


def _telling(gram: Floats, known: int, wanted: Integers) -> Integers:
    """Of the rows after the `known` ones: those most like a wanted row, and a few of the rest."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    cosines = gram[known:, wanted] / lengths[known:, None] / lengths[wanted]
    order = np.argsort(-cosines.max(axis=1), kind="stable")
    return np.sort(np.r_[order[:_NEAR_CENTRES], thinned(order[_NEAR_CENTRES:], _FAR_CENTRES)])


def asking_order(margins: Floats) -> Integers:
    """The rows by what their answers would teach, given how far above θ each one scores.

    The nearest come first. Every tenth is taken from all that fire, since a class that the legacy
    rows lack may score far above θ, and nothing else would show it.

    >>> asking_order(np.array([-3.0, 0.5, 9.0, -0.1])).tolist()
    [3, 1, 0, 2]
    """
    turns = np.abs(margins).argsort(kind="stable").argsort().astype(float)
    probes = np.random.default_rng(0).permutation(np.flatnonzero(margins >= 0))
    probes = probes[turns[probes] >= _PROBE_EVERY]
    early = (_PROBE_EVERY - 1) * np.arange(1, len(probes) + 1) - 0.5
    turns[probes] = np.minimum(turns[probes], early)
    return turns.argsort(kind="stable")
