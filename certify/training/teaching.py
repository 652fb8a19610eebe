"""Learning from answers: a weight for each example and answer, and the next rows to ask about.

The weights are a ridge regression in the patch's own feature space. Its targets are 1 for the
examples and each yes, and 0 for each no and for centres of the legacy rows. Nothing here is a
bound. The constants were chosen on even-numbered classes; reports/teaching.py uses the odd ones.
"""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.record.fit import Taught
from certify.scoring.episodes import thinned
from certify.scoring.space import Space
from certify.training.lesson import NO, Lesson

_NOISE = 0.1  # of a row's target, as a share of the examples' squared distance from the anchors
_CENTRE_NOISE = 0.02  # a centre stands for several rows
_NEAR_CENTRES, _FAR_CENTRES = 256, 96
_MOST_EXAMPLES = 1_000  # the others get no weight
_CLEAR, _MOST_GUESSED = 0.5, 100  # a guessed row scores above this, and above every no
_MOST_RECORDED = 32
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

    def regress(guessed: Integers, guesses: Integers) -> tuple[Floats, Floats, Floats]:
        anchors = np.insert(points, known, log[guessed], axis=0)
        found, left_out = _ridge(space.inner.gram(anchors, anchors), np.r_[classes, guesses], count)
        blocks = np.split(log, range(_BLOCK_ROWS, len(log), _BLOCK_ROWS)) if len(log) else []
        scores = np.vstack([found[:0], *(space.inner.gram(b, anchors) @ found for b in blocks)])
        scores[guessed] = left_out[known:]
        return found, left_out[:known].max(axis=1), scores

    guessed = np.empty(0, np.int64)
    found, left_out, scores = regress(guessed, guessed)
    clear = scores.max(axis=1) > left_out[classes == NO].max(initial=_CLEAR)
    if guess and len(guessed := thinned(np.flatnonzero(clear & lesson.unasked), _MOST_GUESSED)):
        found, left_out, scores = regress(guessed, scores[guessed].argmax(axis=1))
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
        scores.max(axis=1),
    )


def _ridge(gram: Floats, classes: Integers, count: int) -> tuple[Floats, Floats]:
    """The weights, and the left-out scores of the rows that have `classes`. Centres come last."""
    known, targets = len(classes), np.zeros((len(gram), count))
    targets[:known] = classes[:, None] == np.arange(count)
    squares = gram.diagonal() - 2 * gram.mean(axis=1) + gram.mean()
    scale = max(squares[targets.any(axis=1)].mean(), 1e-9 * gram.diagonal().max())
    noise = np.where(np.arange(len(gram)) < known, _NOISE, _CENTRE_NOISE)
    inverse = np.linalg.inv(gram + np.diag(scale * noise))
    weights = inverse @ targets
    return weights, (targets - weights / inverse.diagonal()[:, None])[:known]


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
