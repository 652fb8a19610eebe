"""The orders of a log: shuffles that know nothing of any row's true class.

Sheets and models depend on them, so they must never change.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.base.matching import occurs_in
from certify.base.mixing import scrambled
from certify.files.cells import Cells
from certify.files.keys import MISSING

_RUN = 2**18
_ROW_SALT, _GROUP_SALT = np.uint64(0x6A09E667F3BCC908), np.uint64(0xBB67AE8584CAA73B)
_PARTS = 32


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


def row_order(cells: Cells, ids: Sequence[str], count: int) -> Order:
    """Of the first `count` rows: by the first of `ids` that tells them apart, or by number."""
    for name in ids:
        places = _hashed(cells.keys(name), _ROW_SALT, cells.count)[:count]
        if all(np.diff(np.sort(places[rows])).all() for rows in _parts(places)):
            return Order(count, "id", places, (name,))
        del places
    return Order(count)


def group_order(cells: Cells, name: str, count: int, *, named: bool) -> Order:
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


def text_keys(cells: Cells, names: Sequence[str]) -> Integers:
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
