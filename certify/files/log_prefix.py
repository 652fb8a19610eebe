"""Knowing a log again, so that the rows which taught a model do not vouch for it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Floats, Integers
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.copies import KnownRows, copy_radius, sketches
from certify.files.log_order import Order
from certify.files.rows import Rows

_WITNESSES, _MOST_COMPARED = 64, 20_000
_ENOUGH = 4  # different rows, each at its old place
_NEAR = 2.0**-6  # a row encoded again, or rounded, moves this share of the rows' spread
_ROUGHLY = 0.25  # coarse rounding moves it further, and then most rows must be at their places
_APART = 0.15  # of the distance between witnesses: rows of whole numbers were not rounded


class Witnesses:
    """The sketches of a few rows of a log, by which it is known again."""

    def __init__(self, points: ArrayLike, blur: float = 0.0) -> None:
        """`blur` is how far rounding may have moved a copy."""
        points = np.array(points)
        gaps = (
            np.sqrt(np.square(points[:, None] - points).mean(axis=2)) if blur else np.zeros((1, 1))
        )
        nearest = np.median(np.where(gaps > 0, gaps, gaps.max()).min(axis=1))
        self._known = KnownRows(points, max(copy_radius(points), min(blur, _APART * nearest)))
        self._originals = self._known.find(points)

    def count(self, points: Floats) -> Integers:
        """How many copies each has among these sketches."""
        found = self._known.find(points)
        return np.bincount(found[found >= 0], minlength=len(self._originals))[self._originals]


def count_copies(points: Floats, rows: Rows, blur: float = 0.0) -> Integers:
    """How many copies each of these sketches has among the rows."""
    blocks, _ = map_blocks(rows, partial(_copies_in_block, Witnesses(points, blur)), Workers())
    counts: Integers = np.sum(blocks, axis=0)
    return counts


def rounding_blur(rows: Rows) -> float:
    """Twice what rounding to the spacing of these rows' values does to a sketch."""
    steps = np.diff(np.unique(rows.take(np.arange(min(rows.count, 256)))).astype(np.float64))
    return float(np.median(steps)) * rows.width**0.5 / 6 if len(steps) else 0.0


def prefix_fields(rows: Rows, order: Order, used: Integers) -> dict[str, Any]:
    """The fields of the `Prefix` that reaches the last of the `used` rows in this order."""
    chosen = order.first(_WITNESSES, order.drawn())
    points, blur = sketches(rows.take(chosen)), rounding_blur(rows)
    return {
        "order": order.name,
        "last_key": int(order.places(used).max()),
        "keys": tuple(order.places(chosen).tolist()),
        "sketches": tuple(map(tuple, points.tolist())),
        "copies": tuple(count_copies(points, rows, blur).tolist()),
        "salt": order.salt,
        "columns": order.columns if order.name == "content" else (),
        "blur": blur,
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


def may_be_part(old_copies: ArrayLike, copies: Integers) -> bool:
    """Whether some of that log's rows are here, and hardly any of them more often than there.

    Fresh traffic that repeats itself has some of them more often.
    """
    here = copies > 0
    return bool(here.mean() > 0.05 and np.mean((copies > old_copies)[here]) < 0.1)


def _copies_in_block(witnesses: Witnesses, start: int, rows: Floats) -> Integers:
    return witnesses.count(sketches(rows))
