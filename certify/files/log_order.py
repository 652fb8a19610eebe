"""The orders of a log, and how a log whose start taught a model is known again.

An order is a shuffle that knows nothing of any row's true class. Sheets and models depend on the
orders, so they must never change.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Flags, Floats, Integers, occurs_in, scrambled
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.copies import KnownRows, copy_radius, sketches
from certify.files.keys import MISSING
from certify.files.rows import Rows, map_blocks
from certify.files.table import Table

_RUN = 2**18
_ROW_SALT, _GROUP_SALT = np.uint64(0x6A09E667F3BCC908), np.uint64(0xBB67AE8584CAA73B)
_PARTS = 32
_WITNESSES, _MOST_COMPARED = 64, 20_000
_ENOUGH = 4  # different rows, each at its old place
_NEAR = 2.0**-6  # a row encoded again, or rounded, moves this share of the rows' spread
_ROUGHLY = 0.25  # coarse rounding moves it further, and then most rows must be at their places
_APART = 0.15  # of the distance between witnesses: rows of whole numbers were not rounded


@dataclass(frozen=True, eq=False)
class Order:
    """Rows stand in the order of their places. The rows of a group share one place."""

    count: int
    name: str = "number"  # what was hashed; or "id", "content" or "group"
    hashed: Integers | None = None  # each row's place, unless its number gives it
    columns: tuple[str, ...] = ()  # those that were hashed
    salt: str = ""  # in hexadecimal

    def places(self, rows: Integers) -> Integers:
        places = _by_number(rows) if self.hashed is None else self.hashed[rows]
        if not self.salt:
            return places
        return scrambled(places ^ scrambled(np.array([int(self.salt, 16)], np.uint64)))

    def salted(self, salt: str) -> "Order":
        """A shuffle of its own for each salt."""
        return replace(self, salt=salt)

    def runs(self, among: Flags | None = None) -> Iterator[Integers]:
        """The numbers of the rows, or of those flagged, a modest run at a time."""
        for start in range(0, self.count, _RUN):
            rows = np.arange(start, min(start + _RUN, self.count))
            yield rows if among is None else rows[among[start : start + _RUN]]

    def first(self, count: int, among: Flags | None = None) -> Integers:
        """The first `count` rows, or flagged rows, in order."""
        best: Integers = np.empty(0, np.int64)
        for run in self.runs(among):
            best = np.concatenate([best, run])
            if len(best) > count:
                best = best[np.argpartition(self.places(best), count)[:count]]
        return best[np.argsort(self.places(best), kind="stable")]

    def through(self, place: int) -> Flags:
        """The rows at this place or before it."""
        return np.concatenate([self.places(run) <= np.uint64(place) for run in self.runs()])

    def at(self, places: Integers) -> Flags:
        """The rows at any of these places."""
        return np.concatenate([occurs_in(self.places(run), places) for run in self.runs()])

    def drawn(self) -> Flags:
        """The rows that count as independent draws: all, or a random one of each group."""
        flags = np.full(self.count, self.name != "group")
        for rows in _parts(self.hashed) if self.name == "group" and self.hashed is not None else ():
            rows = rows[np.argsort(self.places(rows))]
            groups, keys = self.places(rows), _by_number(rows)
            starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
            least = np.minimum.reduceat(keys, starts)
            flags[rows] = keys == np.repeat(least, np.diff(starts, append=len(rows)))
        return flags


def group_places(keys: Integers) -> Integers:
    """The places of the groups whose names have these keys."""
    return scrambled(keys ^ _GROUP_SALT)


def row_order(cells: Table, ids: Sequence[str], count: int) -> Order:
    """Of the first `count` rows: by the first of `ids` that tells them apart, or by number."""
    for name in ids:
        places = _hashed(cells.keys(name), _ROW_SALT, cells.count)[:count]
        if all(np.diff(np.sort(places[rows])).all() for rows in _parts(places)):
            return Order(count, "id", places, (name,))
        del places
    return Order(count)


def group_order(cells: Table, name: str, count: int, *, named: bool) -> Order:
    """In a column that nobody `named`, a row without a value is a group of its own."""
    places = _hashed(cells.keys(name), _GROUP_SALT, cells.count)[:count]
    blank = np.flatnonzero(places == group_places(np.array([MISSING])))
    if named and len(blank):
        raise InputError(
            f"Column {name!r} of the log has no group in row {blank[0]} (counting from 0). Give "
            "every row one; a row that stands alone can have a group of its own."
        )
    places[blank] = _by_number(blank)
    return Order(count, "group", places, (name,))


def text_keys(cells: Table, names: Sequence[str]) -> Integers:
    """Equal for the rows that agree in these columns."""
    keys = _hashed(cells.keys(names[0]), _ROW_SALT, cells.count)
    for name in names[1:]:
        keys = scrambled(keys) ^ _hashed(cells.keys(name), _ROW_SALT, cells.count)
    return keys


def content_order(keys: Integers, columns: Sequence[str]) -> Order:
    """By what a row holds, and by how many rows before it hold the same.

    Each row gets a place of its own, which it keeps wherever other rows are put.
    """
    places = scrambled(keys)
    for rows in _parts(places):
        rows = rows[np.argsort(places[rows], kind="stable")]
        own = places[rows]
        before = np.arange(len(rows)) - np.searchsorted(own, own)
        places[rows] = scrambled(own + before.astype(np.uint64))
    return Order(len(keys), "content", places, tuple(columns))


def _by_number(rows: Integers) -> Integers:
    return scrambled(rows.astype(np.uint64) ^ _ROW_SALT)


def _hashed(runs: Iterable[Integers], salt: np.uint64, count: int) -> Integers:
    places, start = np.empty(count, np.uint64), 0
    for run in runs:
        places[start : start + len(run)] = scrambled(run ^ salt)
        start += len(run)
    return places


def _parts(places: Integers) -> Iterator[Integers]:
    """The rows in parts that keep equal places together, as sorting them all takes much memory."""
    parts = places.astype(np.uint8)
    parts %= _PARTS
    return filter(len, (np.flatnonzero(parts == part) for part in range(_PARTS)))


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
    return bool(here.mean() > 0.05 and np.mean((copies > np.asarray(old_copies))[here]) < 0.1)


def _copies_in_block(witnesses: Witnesses, start: int, rows: Floats) -> Integers:
    return witnesses.count(sketches(rows))
