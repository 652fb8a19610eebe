"""A shard: the rows of one file or array, read a block at a time."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.files.values import as_floats, float_type, require_finite


def digested_rows(width: int) -> int:
    """The rows hashed together: 2 MB of float32. Digests depend on it, so it must never change."""
    return max(1, 2**19 // width)


def block_rows(width: int) -> int:
    """The rows read and scored together. Fewer cost more calls, and more fall out of the cache."""
    return 2 * digested_rows(width)


@dataclass(frozen=True, eq=False)
class Shard(ABC):
    """Picklable, and holds no open file. Blocks start at the same rows in every format."""

    name: str
    count: int
    width: int
    dtype: np.dtype[Any]

    @property
    def stride(self) -> int:
        """The most rows that may have to be read in order to reach one of them."""
        return self.count

    @property
    def costly(self) -> bool:
        """Whether reading it takes so much memory that only one such shard is read at a time."""
        return False

    @abstractmethod
    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Rows start to stop as they are stored, in 2-D runs of any modest length."""

    def blocks(self, start: int, stop: int) -> Iterator[Floats]:
        """The same rows as floats, in blocks, checked to be finite."""
        for run in regrouped(self.runs(start, stop), block_rows(self.width)):
            rows = as_floats(run)
            require_finite(rows, self.name, start)
            start += len(rows)
            if start > stop:
                break
            yield rows
        if start != stop:
            raise InputError(f"{self.name} changed while it was read. Run again once it is whole.")

    def take(self, indices: Integers) -> Floats:
        """The rows at these ascending indices."""
        taken = np.empty((len(indices), self.width), float_type(self.dtype))
        self.take_into(taken, np.arange(len(indices)), indices)
        return taken

    def take_into(self, target: Floats, places: Integers, indices: Integers) -> None:
        """The same, put at these places in one pass over all the rows, with no copy between."""
        start = 0
        for rows in self.blocks(0, self.count):
            first, last = np.searchsorted(indices, [start, start + len(rows)])
            target[places[first:last]] = rows[indices[first:last] - start]
            start += len(rows)

    def checked(self, taken: np.ndarray) -> Floats:
        """Rows picked from this shard, as floats. A bad one is reported as a full pass would."""
        rows = as_floats(taken)
        if not np.isfinite(rows).all():
            for _ in self.blocks(0, self.count):
                pass
            require_finite(rows, self.name)
        return rows


@dataclass(frozen=True, eq=False)
class HeldShard(Shard):
    rows: np.ndarray
    stride = 1

    @classmethod
    def of(cls, rows: np.ndarray, name: str) -> "HeldShard":
        return cls(name, len(rows), rows.shape[1], rows.dtype, rows)

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        yield self.rows[start:stop]

    def take(self, indices: Integers) -> Floats:
        return self.checked(self.rows[indices])


def regrouped(runs: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows in runs of `size`, and then the rest."""
    waiting: list[np.ndarray] = []
    missing = size
    for run in runs:
        while len(run):
            waiting.append(run[:missing])
            run, missing = run[missing:], missing - len(waiting[-1])
            if not missing:
                yield waiting[0] if len(waiting) == 1 else np.concatenate(waiting)
                waiting, missing = [], size
    if waiting:
        yield np.concatenate(waiting)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn the system's refusal to read a file into ours."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror or error}. Check the path and the file."
        ) from error


def first_bytes(path: Path) -> bytes:
    """The start of a file, which must be a regular one and not empty."""
    with reading(path):
        if "\0" in str(path) or not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path} is not a regular file. Give the name of a saved file.")
        with path.open("rb") as file:
            start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Save or copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return start
