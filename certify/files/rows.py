"""A sample: rows in one or more shards, with their classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Floats
from certify.base.labels import Labels
from certify.files.shards import Shard
from certify.files.values import float_type, require_loadable


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that stay where they are until they are read. They are checked as they are read."""

    name: str
    shards: tuple[Shard, ...]
    labels: Labels | None = None
    predictions: Labels | None = None  # the frozen classifier's
    features: tuple[str, ...] = ()  # the columns' names, if it is a table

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
            if first < last:
                rows[order[first:last]] = shard.take(ascending[first:last] - start)
            start += shard.count
        return rows

    def _allocate(self, count: int) -> Floats:
        require_loadable(self.name, 8 * count * self.width)
        dtype = np.result_type(*{float_type(shard.dtype) for shard in self.shards})
        return np.empty((count, self.width), dtype)
