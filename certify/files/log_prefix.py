"""Knowing a log again, so that the rows which taught a model do not vouch for it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Floats, Integers
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.copies import KnownRows, copy_radius, sketches
from certify.files.log import Log
from certify.files.log_order import Order
from certify.files.rows import Rows

_WITNESSES, _MOST_COMPARED = 64, 20_000
_ENOUGH = 4  # different rows, each at its old place
_NEAR = 2.0**-6  # a row encoded again, or rounded, moves this share of the rows' spread
_ROUGHLY = 0.25  # coarse rounding moves it further, and then most rows must be at their places


class Witnesses:
    """The sketches of a few rows of a log, by which it is known again."""

    def __init__(self, points: ArrayLike) -> None:
        points = np.array(points)
        self._known = KnownRows(points, copy_radius(points))
        self._originals = self._known.find(points)

    def count(self, points: Floats) -> Integers:
        """How many copies each has among these sketches."""
        found = self._known.find(points)
        return np.bincount(found[found >= 0], minlength=len(self._originals))[self._originals]


def count_copies(points: Floats, rows: Rows) -> Integers:
    """How many copies each of these sketches has among the rows."""
    blocks, _ = map_blocks(rows, partial(_copies_in_block, Witnesses(points)), Workers())
    counts: Integers = np.sum(blocks, axis=0)
    return counts


def prefix_fields(log: Log, last_key: int) -> dict[str, Any]:
    """The fields of the `Prefix` that reaches that place in the order."""
    rows, order = log.rows, log.order
    assert rows is not None
    chosen = order.first(_WITNESSES, order.drawn())
    points = sketches(rows.take(chosen))
    return {
        "order": order.name,
        "last_key": last_key,
        "keys": tuple(order.places(chosen).tolist()),
        "sketches": tuple(map(tuple, points.tolist())),
        "copies": tuple(count_copies(points, rows).tolist()),
    }


def is_same_log(old_keys: ArrayLike, old_sketches: ArrayLike, rows: Rows, order: Order) -> bool:
    """Whether rows of an earlier log stand here under their old groups, ids or numbers."""
    keys, stored = np.array(old_keys, np.uint64), np.array(old_sketches)  # in order
    here = np.flatnonzero(order.through(keys[-1]))
    here = here[np.isin(order.places(here), keys)][:_MOST_COMPARED]
    then = stored[np.searchsorted(keys, order.places(here))]
    gaps = np.linalg.norm(sketches(rows.take(here)) - then, axis=1)
    spread = np.median(np.linalg.norm(stored - stored.mean(axis=0), axis=1))
    near, roughly, compared, known = (
        len(np.unique(points, axis=0))
        for points in (then[gaps <= _NEAR * spread], then[gaps <= _ROUGHLY * spread], then, stored)
    )
    return (roughly if 2 * roughly > compared else near) >= min(_ENOUGH, known)


def is_rearranged(old_copies: ArrayLike, copies: Integers) -> bool:
    """Whether that log's rows are here as often as they were there, as fresh traffic's are not."""
    return bool(np.mean(copies == old_copies) >= 0.8)


def _copies_in_block(witnesses: Witnesses, start: int, rows: Floats) -> Integers:
    return witnesses.count(sketches(rows))
