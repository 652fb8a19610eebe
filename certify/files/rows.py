"""A sample: rows in one or more shards, with their classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Floats
from certify.base.errors import InputError, ZeroRowError
from certify.base.labels import Labels
from certify.files.cells import Cells, SourceRead
from certify.files.keys import Keys
from certify.files.shards import Shard
from certify.files.values import float_type, require_loadable


class Missed(NamedTuple):
    """A named column that a file may lack only if another file of the command has it."""

    what: str  # "label", "prediction" or "group"
    column: str
    message: str


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that stay where they are until they are read. They are checked as they are read."""

    name: str
    shards: tuple[Shard, ...]
    labels: Labels | None = None
    predictions: Labels | None = None  # the frozen classifier's
    features: tuple[str, ...] = ()  # the columns' names, if it is a table
    groups: Keys | None = None  # rows with one key were not drawn independently
    read: tuple[SourceRead, ...] = ()
    cells: Cells | None = None  # the other columns; a model's stored rows have none
    missed: tuple[Missed, ...] = ()
    found_group: str | None = None  # the column that gave the groups, if nobody named it

    @property
    def count(self) -> int:
        return sum(shard.count for shard in self.shards)

    @property
    def width(self) -> int:
        return self.shards[0].width

    def load(self) -> Floats:
        """All the rows."""
        rows, start = self._allocate(self.count), 0
        for shard in self.shards:
            for block in shard.blocks(0, shard.count):
                rows[start : start + len(block)] = block
                start += len(block)
        return rows

    def take(self, indices: ArrayLike) -> Floats:
        """The rows at these indices, in the order given, in at most one pass."""
        wanted = np.asarray(indices, np.int64)
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < self.count:
            raise IndexError(f"{self.name} has {self.count} rows")
        rows, start = self._allocate(len(wanted)), 0
        order = np.argsort(wanted)
        ascending = wanted[order]
        for shard in self.shards:
            first, last = np.searchsorted(ascending, [start, start + shard.count])
            places, own = order[first:last], ascending[first:last] - start
            if 4 * len(own) > shard.count:  # too many to hold twice
                shard.take_into(rows, places, own)
            elif len(own):
                rows[places] = shard.take(own)
            start += shard.count
        return rows

    def repeated_ids(self) -> dict[str, float]:
        """For each column of ids that repeats, the share of rows with an earlier row's value."""
        return self.cells.repeated_ids() if self.cells else {}

    def _allocate(self, count: int) -> Floats:
        require_loadable(self.name, 8 * count * self.width)
        dtype = np.result_type(*{float_type(shard.dtype) for shard in self.shards})
        return np.empty((count, self.width), dtype)


@contextmanager
def naming_zero_rows(*samples: Rows | None) -> Iterator[None]:
    """Say which row of which file the cosine kernel met, at no cost unless it meets one."""
    try:
        yield
    except ZeroRowError as error:
        for shard in (shard for sample in samples if sample for shard in sample.shards):
            start = 0
            for block in shard.blocks(0, shard.count):
                if not (filled := block.any(axis=1)).all():
                    raise InputError(
                        f"Row {start + filled.argmin()} (counting from 0) of {shard.name} is all "
                        "zeros, so it has no direction and the cosine kernel is undefined there. "
                        "Remove such rows, or use another kernel."
                    ) from error
                start += len(block)
        raise
