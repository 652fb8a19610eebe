"""Rehearsals of the real task, on which `--kernel auto` compares feature spaces."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers

LEAST_CLASSES = 3
_LEAST_CLASS_ROWS = 4
_MOST_CLASSES = 160
_MOST_SHOTS = 20
_TEST_ROWS = 30  # of one class
_EPISODES = 60  # at least; few classes each play several times
_FOLDS = 4
_LEFT_OUT = 400  # the most support rows that are used


class Trial(NamedTuple):
    """Rows in three roles that do not overlap, and E episodes among the P `players`.

    `taught` and `tested` are P × E: the players that form an episode's support, and those on which
    its recall is measured.
    """

    training: Floats  # for the origin, scaling, whitening and bandwidth
    traffic: Floats  # for θ
    players: Floats
    taught: Flags
    tested: Flags


def legacy_trials(
    reference: Floats, labels: Integers, shots: int, rng: np.random.Generator
) -> list[Trial]:
    """Legacy classes play the new one. A trial's playing classes have no row in its other roles.

    Empty if too few classes have enough rows.
    """
    names, counts = np.unique(labels, return_counts=True)
    classes = rng.permutation(names[counts >= _LEAST_CLASS_ROWS])[:_MOST_CLASSES]
    if len(classes) < LEAST_CLASSES:
        return []
    repeats = -(-_EPISODES // len(classes))
    shots = min(shots, _MOST_SHOTS)
    trials = []
    for playing in np.array_split(classes, min(_FOLDS, len(classes))):
        members = [np.flatnonzero(labels == name)[: shots + _TEST_ROWS] for name in playing]
        owners = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
        own = owners[:, None] == np.tile(np.arange(len(members)), repeats)
        ranks = np.where(own, rng.random(own.shape), 2).argsort(axis=0).argsort(axis=0)
        taught = ranks < np.minimum(shots, own.sum(axis=0) // 2)
        rest, players = reference[~np.isin(labels, playing)], reference[np.concatenate(members)]
        trials.append(Trial(rest[::2], rest[1::2], players, taught, own & ~taught))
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
    halves = reference[::2], reference[1::2]
    return [Trial(a, b, support[chosen], taught, tested) for a, b in (halves, halves[::-1])]
