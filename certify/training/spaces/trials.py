"""Rehearsals of the real task, on which `--kernel auto` compares feature spaces."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers

_LEAST_CLASSES, _ENOUGH_CLASSES, _MOST_PLAYING = 3, 16, 32
_LEAST_CLASS_ROWS = 4
_MOST_SHOTS = 20
_TEST_ROWS = 30  # of one class
_EPISODES = 60  # at least; few classes each play several times
_FOLDS = 4
_MOST_ROWS = 3_600  # for training and traffic together
_LEFT_OUT = 400  # the most support rows that are used


class Trial(NamedTuple):
    """Rows in three roles that do not overlap, and E episodes among the P `players`.

    `taught` and `tested` are P × E: the players that form an episode's support, and those on which
    its recall is measured.
    """

    training: Floats  # for the origin, scaling, whitening, bandwidth and centres
    labels: Integers | None  # of the training rows
    traffic: Floats  # for θ
    players: Floats
    taught: Flags
    tested: Flags


def legacy_trials(
    reference: Floats, labels: Integers, shots: int, rng: np.random.Generator
) -> list[Trial]:
    """Legacy classes play the new one, a quarter at a time, until enough have played.

    A trial's playing classes have no row in its other roles. Empty if too few have enough rows.
    """
    names, counts = np.unique(labels, return_counts=True)
    classes = rng.permutation(names[counts >= _LEAST_CLASS_ROWS])[: _FOLDS * _MOST_PLAYING]
    if len(classes) < _LEAST_CLASSES:
        return []
    folds = np.array_split(classes, min(_FOLDS, len(classes)))
    folds = folds[: -(-_ENOUGH_CLASSES // len(folds[0]))]
    repeats = -(-_EPISODES // sum(map(len, folds)))
    shots = min(shots, _MOST_SHOTS)
    trials = []
    for playing in folds:
        members = [np.flatnonzero(labels == name)[: shots + _TEST_ROWS] for name in playing]
        owners = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
        own = owners[:, None] == np.tile(np.arange(len(members)), repeats)
        ranks = np.where(own, rng.random(own.shape), 2).argsort(axis=0).argsort(axis=0)
        taught = ranks < np.minimum(shots, own.sum(axis=0) // 2)
        rest = np.flatnonzero(~np.isin(labels, playing))[:_MOST_ROWS]
        roles = reference[rest[::2]], labels[rest[::2]], reference[rest[1::2]]
        trials.append(Trial(*roles, reference[np.concatenate(members)], taught, own & ~taught))
    return trials


def support_trials(
    reference: Floats, support: Floats, groups: Integers, rng: np.random.Generator
) -> list[Trial]:
    """Each support row is left out in turn. Empty if no class has two examples."""
    chosen = rng.permutation(len(support))[:_LEFT_OUT]
    chosen = chosen[np.bincount(groups[chosen])[groups[chosen]] > 1]
    if not len(chosen):
        return []
    tested = np.eye(len(chosen), dtype=bool)
    taught = (groups[chosen, None] == groups[chosen]) & ~tested
    rest = reference[:_MOST_ROWS]
    return [Trial(rest[::2], None, rest[1::2], support[chosen], taught, tested)]
