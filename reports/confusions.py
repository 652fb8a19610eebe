"""The episodes in which audit.py mends a classifier that takes one intent for another."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from certify.training.sample_size import rows_to_pass

REPORTED, FEWEST_MISTAKES = 10, 20


class Traffic(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray

    def take(self, at: np.ndarray) -> "Traffic":
        return Traffic(*(column[at] for column in self))


class Confusion(NamedTuple):
    target: int
    confused: int
    support: np.ndarray
    log: Traffic
    unseen: Traffic


class Outcome(NamedTuple):
    fixed: int
    broken: int
    unseen: int


def confusions(rows: np.ndarray, labels: np.ndarray, per_class: int) -> Iterator[Confusion]:
    """Each frequent confusion of one classifier after another."""
    for seed in count(100):
        rng = np.random.default_rng(seed)
        own = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
        train = np.concatenate([each[:per_class] for each in own])
        rest = rng.permutation(np.concatenate([each[per_class:] for each in own]))
        classifier = LogisticRegression(C=10).fit(rows[train], labels[train])
        traffic = Traffic(rows[rest], labels[rest], classifier.predict(rows[rest]))
        pairs, sizes = np.unique(np.c_[traffic[1:]], axis=0, return_counts=True)
        for target, confused in pairs[sizes >= FEWEST_MISTAKES].tolist():
            if target != confused and target % 2:
                mistakes = (traffic.labels == target) & (traffic.predictions == confused)
                reported = np.flatnonzero(mistakes)[:REPORTED]
                others = rng.permutation(np.delete(np.arange(len(rest)), reported))
                log, unseen = map(traffic.take, np.split(others, [2 * len(others) // 3]))
                yield Confusion(target, confused, traffic.rows[reported], log, unseen)


def judged(case: Confusion, fires: np.ndarray) -> Outcome:
    _, labels, old = case.unseen
    was_right, is_right = old == labels, np.where(fires, case.target, old) == labels
    fixed, broken = (is_right & ~was_right).sum(), (was_right & ~is_right).sum()
    return Outcome(int(fixed), int(broken), len(labels))


def rows_wanted(seen: Outcome) -> float:
    """For an 80% chance to pass, were the unseen rows' rates true; half a row is added to each."""
    changed = seen.fixed + seen.broken + 1
    needed = rows_to_pass((seen.fixed + 0.5) / changed, 0.5, Fraction(19, 400), 0.8)
    return np.inf if needed is None else needed * seen.unseen / changed
