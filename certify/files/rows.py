"""A sample: rows in one or more shards, with their classes; and the one pass that digests them."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from blake3 import blake3
from numpy.typing import ArrayLike

from certify.base.arrays import Floats, Integers, Labels
from certify.base.errors import InputError, ZeroRowError
from certify.base.workers import Workers, progress
from certify.files.columns import looks_like_id, may_be_unit, names_unit
from certify.files.keys import Keys, are_many, repeated_share, varies
from certify.files.table import (
    HeldTable,
    JoinedTable,
    SourceRead,
    Table,
    block_rows,
    digested_rows,
    in_order,
    located,
    spans,
)
from certify.files.values import float_type, require_loadable

if TYPE_CHECKING:
    from certify.files.encoder import Encoder

HELD_VALUES = 2**24  # a view of more stays on disk, so that no job holds two copies
Result = TypeVar("Result")
_BLOCKS_PER_REMOTE_TASK = 32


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
        # One value throughout, such as the id of a project, only says where the file is from.
        shares = {
            name: repeated_share(cells.keys(name), self.count)
            for name in single
            if names_unit(name) or varies(cells.keys(name))
        }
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


def map_blocks(
    sample: Rows, function: Callable[[int, Floats], Result], workers: Workers
) -> tuple[list[Result], tuple[str, ...]]:
    """`function(start, rows)` for each block in row order, and each shard's digest.

    `start` counts rows over all shards. The function must leave the rows unchanged, and on Dask
    it must be picklable. Neither the blocks nor the digests depend on the format or the workers.
    """
    # Once it has freed a large array, glibc keeps the blocks' memory rather than fault it in anew.
    np.empty(2**24, np.uint8)
    results: list[Result] = []
    hashes = [_start_digest(shard.count, shard.width) for shard in sample.shards]
    remote, abandoned = workers.dask is not None, Event()
    with progress(f"Reading {sample.name}", sample.count) as advance, naming_zero_rows(sample):

        def go_on(count: int) -> bool:
            """A thread that reads a long part shows its progress, and stops on another's error."""
            advance(count)
            return not abandoned.is_set()

        process = partial(_process, function, None if remote else go_on)
        try:
            for number, count, blocks in workers.map(process, _parts(sample, remote=remote)):
                results += (result for result, _ in blocks)
                hashes[number].update(b"".join(digest for _, digest in blocks))
                advance(count if remote else 0)
        finally:
            abandoned.set()
    pairs = zip(sample.shards, hashes, strict=True)
    return results, tuple(shard.digest or state.hexdigest() for shard, state in pairs)


def digest_rows(rows: np.ndarray) -> str:
    """The SHA-256 of the shape and of the BLAKE3 of every 2 MB, for N × n finite rows."""
    state = _start_digest(*rows.shape)
    state.update(_digest_block(rows))
    return state.hexdigest()


def digest_labels(labels: Labels) -> str:
    state = hashlib.sha256(json.dumps(labels.names).encode())
    state.update(np.ascontiguousarray(labels.codes, "<i4").data)
    return state.hexdigest()


def digest_groups(keys: Keys) -> str:
    return hashlib.sha256(np.ascontiguousarray(keys, "<u8").data).hexdigest()


class _Part(NamedTuple):
    """Some blocks of a shard, to be read by whoever processes them."""

    number: int  # of the shard
    position: int  # of its first row in the sample
    shard: Table
    rows: range


def _parts(sample: Rows, *, remote: bool) -> Iterator[_Part]:
    position = 0
    for number, shard in enumerate(sample.shards):
        block = block_rows(shard.width)
        local = min(max(shard.count // block // 32, 4), 16)  # longer tasks, once there are plenty
        step = block * (_BLOCKS_PER_REMOTE_TASK if remote else local)
        step *= max(1, math.ceil(shard.stride / step))
        pieces = ((shard, span) for span in spans(0, shard.count, step))
        # A cluster can't see this process's arrays, and threads can't share out a lone stream.
        stream = shard.stride > 1 and (len(sample.shards) == 1 or shard.costly)
        if shard.local if remote else stream:
            blocks = shard.blocks(0, shard.count)
            pieces = ((HeldTable(rows, shard.name), range(len(rows))) for rows in blocks)
        for piece, span in pieces:
            yield _Part(number, position, piece, span)
            position += len(span)


def _process(
    function: Callable[[int, Floats], Result], go_on: Callable[[int], bool] | None, part: _Part
) -> tuple[int, int, list[tuple[Result, bytes]]]:
    blocks, position = [], part.position
    for rows in part.shard.blocks(part.rows.start, part.rows.stop):
        digest = _digest_block(rows)
        blocks.append((function(position, rows), digest))
        position += len(rows)
        if go_on and not go_on(len(rows)):
            break
    return part.number, len(part.rows), blocks


def _start_digest(count: int, width: int) -> "hashlib._Hash":
    return hashlib.sha256(f"rows {count} {width}\n".encode())


def _digest_block(rows: np.ndarray) -> bytes:
    step = digested_rows(max(1, rows.shape[1]))
    return b"".join(_blake3(rows[start : start + step]) for start in range(0, len(rows), step))


def _blake3(rows: np.ndarray) -> bytes:
    """Of the values as little-endian float32 if that holds them all, else as float64."""
    with np.errstate(all="ignore"):
        single = np.ascontiguousarray(rows, "<f4")
    exact = np.can_cast(rows.dtype, np.float32) or np.array_equal(single, rows)
    values = single if exact else np.ascontiguousarray(rows, "<f8")
    return blake3(values.reshape(-1).view(np.uint8).data).digest()  # SHA-256 is slower than scoring
