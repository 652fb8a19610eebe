"""A sample: rows in one or more shards, with their classes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError, ZeroRowError
from certify.base.labels import Labels
from certify.files.columns import looks_like_id, may_be_unit
from certify.files.keys import Keys, are_many, repeated_share
from certify.files.table import HeldTable, JoinedTable, SourceRead, Table, in_order, located
from certify.files.values import float_type, require_loadable

if TYPE_CHECKING:
    from certify.files.encoder import Encoder

HELD_VALUES = 2**24  # a view of more stays on disk, so that no job holds two copies


class Missed(NamedTuple):
    """A named column that a file may lack only if another file of the command has it."""

    what: str  # "label", "prediction" or "group"
    column: str
    message: str


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that stay where they are until they are read. They are checked as they are read."""

    name: str
    shards: tuple[Table, ...]  # each with its features
    labels: Labels | None = None
    predictions: Labels | None = None  # the frozen classifier's
    features: tuple[str, ...] = ()  # the columns' names, if it is a table
    groups: Keys | None = None  # rows with one key were not drawn independently
    read: tuple[SourceRead, ...] = ()
    cells: JoinedTable | None = None  # the other columns; a model's stored rows have none
    missed: tuple[Missed, ...] = ()
    listed: bool = False  # whether a flag named the features, and so their order
    found_group: str | None = None  # the column that gave the groups, if nobody named it

    @property
    def count(self) -> int:
        return sum(shard.count for shard in self.shards)

    @property
    def width(self) -> int:
        return self.shards[0].width

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{float_type(shard.dtype) for shard in self.shards})

    @property
    def encoder(self) -> "Encoder | None":
        return next((shard.encoder for shard in self.shards if shard.encoder), None)

    @property
    def text_digest(self) -> str | None:
        """Rows that were made from texts are known by those."""
        digests = [shard.digest or "" for shard in self.shards]
        return hashlib.sha256("".join(digests).encode()).hexdigest() if all(digests) else None

    @property
    def notes(self) -> list[str]:
        """On the messages that the encoder did not read whole, or had nothing to read in."""
        counts = {
            "are longer than the encoder reads, and were truncated": "truncated",
            "are empty, and were embedded as the empty text": "empty",
        }
        return [
            f"{count:,} of the {self.count:,} {self.name} messages {what}."
            for what, key in counts.items()
            if (count := sum(getattr(shard, key) for shard in self.shards))
        ]

    def blocks(self) -> Iterator[Floats]:
        """All the rows in order, a block at a time."""
        dtype = self.dtype
        for shard in self.shards:
            yield from (block.astype(dtype, copy=False) for block in shard.blocks(0, shard.count))

    def load(self) -> Floats:
        """All the rows."""
        rows, start = self._allocate(self.count), 0
        for block in self.blocks():
            rows[start : start + len(block)] = block
            start += len(block)
        return rows

    def write_npy(self, file: IO[bytes]) -> None:
        """Without a second copy in memory."""
        shape = int(self.count), int(self.width)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block.tobytes() for block in self.blocks())

    def take(self, indices: ArrayLike) -> Floats:
        """The rows at these indices, in the order given, in at most one pass."""
        order, wanted = in_order(indices, self.count)
        rows = self._allocate(len(wanted))
        for shard, some, within in located(wanted, self.shards, lambda shard: shard.count):
            shard.fill(rows, order[some], within)
        return rows

    def repeated_ids(self) -> dict[str, float]:
        """For each column of ids that repeats, the share of rows with an earlier row's value."""
        if (cells := self.cells) is None:
            return {}
        ids = {name for source in self.read for name in source.ids}
        ignored = {name for source in self.read for name in source.ignored}
        single = [
            each.name
            for each in cells.columns
            if cells.names.count(each.name) == 1
            if each.name in ids
            or (each.name in ignored and looks_like_id(each.name))
            or (each.name in ignored and may_be_unit(each) and are_many(cells.keys(each.name)))
        ]
        shares = {name: repeated_share(cells.keys(name), self.count) for name in single}
        return {name: share for name, share in shares.items() if share}

    def _allocate(self, count: int) -> Floats:
        require_loadable(self.name, 8 * count * self.width)
        return np.empty((count, self.width), self.dtype)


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


class _Picked(Table):
    def __init__(self, source: Rows, indices: Integers) -> None:
        self.name, self.source, self.indices = source.name, source, indices
        self.count, self.width, self.dtype = len(indices), source.width, source.dtype

    def runs(self, start: int, stop: int) -> Iterator[Floats]:
        found = located(self.indices[start:stop], self.source.blocks())
        return (block[within] for block, _, within in found)


def view(rows: Rows, indices: Integers) -> Rows:
    """The rows at these sorted positions, with their classes and groups."""
    shard: Table = _Picked(rows, indices)
    if len(indices) * rows.width <= HELD_VALUES:
        shard = HeldTable(rows.take(indices), rows.name)
    return Rows(
        rows.name,
        (shard,),
        labels=rows.labels and Labels(rows.labels.codes[indices], rows.labels.names),
        groups=None if rows.groups is None else rows.groups[indices],
    )
