"""The order of a log: a shuffle that looks neither at a row's content nor at any model.

Sheets and models depend on it, so it must never change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.base.mixing import scrambled
from certify.files.cells import Cells
from certify.files.keys import MISSING

_RUN = 2**19
_ROW_SALT, _GROUP_SALT = np.uint64(0x6A09E667F3BCC908), np.uint64(0xBB67AE8584CAA73B)
_PARTS = 16  # the groups are sorted a part at a time, to save memory


@dataclass(frozen=True, eq=False)
class Order:
    """Rows stand in the order of their places. The rows of a group share one place."""

    count: int
    id_column: str | None = None
    row_keys: Integers | None = None  # from the ids; without them, from the rows' numbers
    group_keys: Integers | None = None
    repeating: tuple[str, ...] = ()  # the id columns that turned out not to be unique

    @property
    def name(self) -> str:
        return "group" if self.group_keys is not None else "id" if self.id_column else "number"

    def keys(self, rows: Integers) -> Integers:
        if self.row_keys is None:
            return scrambled(rows.astype(np.uint64) ^ _ROW_SALT)
        return self.row_keys[rows]

    def places(self, rows: Integers) -> Integers:
        return self.keys(rows) if self.group_keys is None else self.group_keys[rows]

    def runs(self, among: Flags | None = None) -> Iterator[Integers]:
        """The numbers of the rows, or of those flagged, a modest run at a time."""
        for start in range(0, self.count, _RUN):
            stop = min(start + _RUN, self.count)
            yield (
                np.arange(start, stop) if among is None else among[start:stop].nonzero()[0] + start
            )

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
        flags = np.zeros(self.count, bool)
        for run in self.runs():
            flags[run] = self.places(run) <= np.uint64(place)
        return flags

    def drawn(self) -> Flags:
        """The rows that count as independent draws: all, or a random one of each group."""
        if self.group_keys is None:
            return np.ones(self.count, bool)
        flags = np.zeros(self.count, bool)
        parts = self.group_keys.astype(np.uint8) % _PARTS
        for part in range(_PARTS):
            rows = np.flatnonzero(parts == part)
            rows = rows[np.argsort(self.group_keys[rows])]
            groups, keys = self.group_keys[rows], self.keys(rows)
            if len(rows):
                starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
                least = np.minimum.reduceat(keys, starts)
                flags[rows] = keys == np.repeat(least, np.diff(starts, append=len(rows)))
        return flags


def group_places(keys: Integers) -> Integers:
    """The places of the groups whose names have these keys."""
    return scrambled(keys ^ _GROUP_SALT)


def read_order(cells: Cells, ids: Sequence[str], group: str | None) -> Order:
    """By the first of `ids` that tells every row apart, or else by number; by group if any."""
    row_keys = id_column = group_keys = None
    repeating = []
    for name in ids:
        if _unique(keys := _shuffled(cells, name, _ROW_SALT)):
            id_column, row_keys = name, keys
            break
        repeating.append(name)
        del keys
    if group is not None:
        group_keys = _shuffled(cells, group, _GROUP_SALT)
        if len(blank := np.flatnonzero(group_keys == group_places(np.array([MISSING], np.uint64)))):
            raise InputError(
                f"Column {group!r} of the log has no group in row {blank[0]} (counting from 0). "
                "Give every row one; a row that stands alone can have a group of its own."
            )
    return Order(cells.count, id_column, row_keys, group_keys, tuple(repeating))


def _shuffled(cells: Cells, name: str, salt: np.uint64) -> Integers:
    keys, start = np.empty(cells.count, np.uint64), 0
    for run in cells.keys(name):
        keys[start : start + len(run)] = scrambled(run ^ salt)
        start += len(run)
    return keys


def _unique(keys: Integers) -> bool:
    ordered = np.sort(keys)
    return not (ordered[1:] == ordered[:-1]).any()
