"""One pass over a sample: each block is read, checked, digested and handed to a function."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
from blake3 import blake3

from certify.base.arrays import Floats
from certify.base.labels import Labels
from certify.base.workers import Workers, progress
from certify.files.keys import Keys
from certify.files.rows import Rows, naming_zero_rows
from certify.files.table import HeldTable, Table, block_rows, digested_rows, spans

Result = TypeVar("Result")
_BLOCKS_PER_REMOTE_TASK = 32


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
