"""Which legacy rows the episodes use. Labels and counts decide it, never a score."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.labels import Labels
from certify.files.copies import originals, sketches
from certify.files.fingerprints import fingerprints

TEST_ROWS = 20  # a class takes part if it has this many rows besides a support
_MOST_ROWS, _MOST_VALUES = 24_000, 15_000_000
_MOST_CLASSES, _ENOUGH_CLASSES = 400, 200
_FEWEST_READ, _MOST_READ = 40, 500  # rows to read from a class, besides a support


class Labelled(NamedTuple):
    """Legacy rows, and their codes in the model's legacy labels."""

    rows: Floats
    codes: Integers


def allowance(classes: int, shots: int, width: int) -> tuple[int, int]:
    """How many of that many classes to read, and the most rows from each."""
    budget = min(_MOST_ROWS, _MOST_VALUES // width)
    even = budget // max(1, min(classes, _ENOUGH_CLASSES))
    each = min(max(even, shots + _FEWEST_READ), shots + _MOST_READ)
    return min(classes, _MOST_CLASSES, budget // each), each


def choose_rows(labels: Labels, shots: int, width: int, seed: int) -> Integers:
    """Sorted indices of random rows from random classes, among those that are large enough."""
    rng = np.random.default_rng([seed, 0x7A])
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    large = np.flatnonzero(counts >= shots + TEST_ROWS)
    classes, each = allowance(len(large), shots, width)
    picks = [np.empty(0, np.intp)]
    for code in sorted(rng.choice(large, classes, replace=False).tolist()):
        members = np.flatnonzero(labels.codes == code)  # sorting all the labels takes more memory
        picks.append(rng.choice(members, min(each, len(members)), replace=False))
    return np.sort(np.concatenate(picks))


def by_class(codes: Integers) -> dict[int, Integers]:
    """The positions of each code."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts)[1:], strict=True))


def identities(rows: Floats, radius: float | None) -> Integers:
    """Equal for copies. With a `radius`, a row that was encoded again or rounded is one too."""
    return fingerprints(rows) if radius is None else originals(sketches(rows), radius)


def distinct(names: Integers) -> tuple[Integers, Integers]:
    """Where each different row first occurs, in order, and how often it occurs."""
    _, firsts, copies = np.unique(names, return_index=True, return_counts=True)
    return np.sort(firsts), copies[np.argsort(firsts)]
