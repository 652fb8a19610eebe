"""Parts of a sample that stay on disk until they are read, so that no job holds two copies."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.labels import Labels
from certify.files.opening import open_rows
from certify.files.rows import Rows
from certify.files.table import HeldTable, Table

_HELD_VALUES = 2**24


class _Picked(Table):
    def __init__(self, source: Rows, indices: Integers) -> None:
        self.name, self.source, self.indices = source.name, source, indices
        self.count, self.width, self.dtype = len(indices), source.width, source.dtype

    def runs(self, start: int, stop: int) -> Iterator[Floats]:
        wanted, at = self.indices[start:stop], 0
        for block in self.source.blocks():
            first, last = np.searchsorted(wanted, [at, at + len(block)])
            yield block[wanted[first:last] - at]
            at += len(block)


def view(rows: Rows, indices: Integers) -> Rows:
    """The rows at these sorted positions, with their classes and groups."""
    shard: Table = _Picked(rows, indices)
    if len(indices) * rows.width <= _HELD_VALUES:
        shard = HeldTable(rows.take(indices), rows.name)
    return Rows(
        rows.name,
        (shard,),
        labels=rows.labels and Labels(rows.labels.codes[indices], rows.labels.names),
        groups=None if rows.groups is None else rows.groups[indices],
    )


@contextmanager
def quick_to_read(rows: Rows) -> Iterator[Rows]:
    """The same rows, in memory if they are few, and else in a temporary .npy file if need be."""
    if rows.count * rows.width <= _HELD_VALUES:
        yield replace(rows, shards=(HeldTable(rows.load(), rows.name),))
    elif all(shard.stride == 1 for shard in rows.shards):
        yield rows
    else:
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "rows.npy")).open("wb") as file:
                rows.write_npy(file)
            yield replace(rows, shards=open_rows(str(path), rows.name).shards)
