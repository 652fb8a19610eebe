"""The order of a log: a shuffle that looks neither at a row's content nor at any model.

Sheets and models depend on it, so it must never change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    name: str = "number"  # what was hashed; or "id", or "group"
    hashed: Integers | None = None  # each row's place, unless its number gives it
    repeating: tuple[str, ...] = ()  # the id columns that turned out not to be unique

    def places(self, rows: Integers) -> Integers:
        return _by_number(rows) if self.hashed is None else self.hashed[rows]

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


def read_order(cells: Cells, ids: Sequence[str], group: str | None) -> Order:
    """By group; or else by the first of `ids` that tells every row apart; or else by number."""
    if group is not None:
        order = Order(cells.count, "group", _hashed(cells, group, _GROUP_SALT))
        if (blank := order.at(group_places(np.array([MISSING])))).any():
            raise InputError(
                f"Column {group!r} of the log has no group in row {blank.argmax()} (counting from "
                "0). Give every row one; a row that stands alone can have a group of its own."
            )
        return order
    for position, name in enumerate(ids):
        places = _hashed(cells, name, _ROW_SALT)
        if all(np.diff(np.sort(places[rows])).all() for rows in _parts(places)):
            return Order(cells.count, "id", places, tuple(ids[:position]))
        del places
    return Order(cells.count, repeating=tuple(ids))


def _by_number(rows: Integers) -> Integers:
    return scrambled(rows.astype(np.uint64) ^ _ROW_SALT)


def _hashed(cells: Cells, name: str, salt: np.uint64) -> Integers:
    places, start = np.empty(cells.count, np.uint64), 0
    for run in cells.keys(name):
        places[start : start + len(run)] = scrambled(run ^ salt)
        start += len(run)
    return places


def _parts(places: Integers) -> Iterator[Integers]:
    """The rows in parts that keep equal places together, as sorting them all takes much memory."""
    parts = places.astype(np.uint8)
    parts %= _PARTS
    return filter(len, (np.flatnonzero(parts == part) for part in range(_PARTS)))
