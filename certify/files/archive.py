"""An .npz file, opened without trusting it."""

import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.base.paths import as_path
from certify.files import npy, values
from certify.files.cells import SourceRead
from certify.files.keys import as_keys, collect_keys, numpy_keys
from certify.files.rows import Rows
from certify.files.shards import HeldShard, Shard, block_rows, first_bytes

MAGIC = b"PK"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,  # encrypted, or compressed in an unknown way
    ValueError,
)


class Archive:
    """The arrays of an .npz file, by key. No file stays open between uses."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)
        self._location = self.path.absolute()
        start = first_bytes(self.path)
        if not start.startswith(MAGIC):
            raise InputError(
                f"{path} is {_kind_of(start)}, not an .npz archive. "
                "Write it with numpy.savez(path, key=array, ...)."
            )
        with self._open() as archive:
            members = archive.namelist()
        for member in members:
            if not member.endswith(".npy"):
                raise InputError(
                    f"{path} is a zip file that holds {member!r}, which is no numpy array. "
                    "Write it with numpy.savez(path, key=array, ...)."
                )
        self.keys = tuple(member.removesuffix(".npy") for member in members)
        for key, times in Counter(self.keys).items():
            if times > 1:
                raise InputError(f"{path} repeats the key {key!r}. Save it with each key once.")

    def name(self, key: str) -> str:
        """What messages call this array."""
        return f"`{key}` in {self.path}"

    def headers(self) -> dict[str, npy.Header]:
        """What each array claims to be. Only those that are then read must be plain and whole."""
        with self._open() as archive:
            return {
                key: npy.any_header(archive.open(f"{key}.npy"), self.name(key)) for key in self.keys
            }

    def array(self, key: str) -> np.ndarray:
        """The whole array, as it was saved."""
        with self.member(key) as (file, header):
            return npy.read_array(file, header, self.name(key))

    def column(self, key: str) -> Iterator[np.ndarray]:
        """An array of one value per row, in 1-D runs."""
        with self.member(key) as (file, header):
            yield from npy.read_column(file, header, self.name(key))

    def labels(self, key: str, count: int | None = None) -> Labels:
        labels = values.collect_labels(self.column(key), self.name(key))
        return values.as_labels(labels, self.name(key), count)

    def shard(self, key: str, width: int | None) -> Shard:
        name = self.name(key)
        with self.member(key) as (file, header):
            values.require_numbers(header.dtype, name)
            shape = values.row_shape(header.shape, name, width)
            if header.fortran:  # its first row ends where the member does
                whole = f"{name} (in Fortran order; numpy.ascontiguousarray lets it be streamed)"
                return HeldShard.of(npy.read_array(file, header, whole).reshape(shape), name)
        return _MemberShard(name, *shape, header.dtype, self, key)

    def sample(
        self,
        key: str,
        width: int | None,
        labels: str | None = None,
        predictions: str | None = None,
        groups: str | None = None,
    ) -> Rows:
        """The rows under `key`, streamed, with the columns under the other keys."""
        shard = self.shard(key, width)
        keys = None
        if groups is not None:
            name = self.name(groups)
            runs = (numpy_keys(run, name) for run in self.column(groups))
            keys = as_keys(collect_keys(runs, name), name, shard.count)
        read = SourceRead(self.path.name, "npz", shard.count, (key,), labels, predictions, groups)
        return Rows(
            key,
            (shard,),
            labels=None if labels is None else self.labels(labels, shard.count),
            predictions=None if predictions is None else self.labels(predictions, shard.count),
            groups=keys,
            read=(read,),
        )

    @contextmanager
    def member(self, key: str) -> Iterator[tuple[IO[bytes], npy.Header]]:
        """The array's header, and its stream. Reading to the end checks the CRC."""
        with self._open() as archive:
            if f"{key}.npy" not in archive.namelist():
                raise InputError(f"{self.path} has no `{key}`. Save it with that key.")
            entry = archive.getinfo(f"{key}.npy")
            with archive.open(entry) as file:
                yield file, npy.read_header(file, entry.file_size, self.name(key))

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._location) as archive:
                yield archive
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{self.path} is truncated or corrupt ({error}). Save or copy it again."
            ) from error


@dataclass(frozen=True, eq=False)
class _MemberShard(Shard):
    archive: Archive
    key: str

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        step = block_rows(self.width)
        with self.archive.member(self.key) as (file, _):
            for first in range(start, stop, step):
                size = min(step, stop - first) * self.width
                yield npy.read_values(file, self.dtype, size, self.name).reshape(-1, self.width)


def _kind_of(start: bytes) -> str:
    if start.startswith(npy.MAGIC):
        return "a single .npy array"
    if start.startswith(b"\x80"):
        return "a pickle, which is never loaded"
    return "a text file" if start.isascii() and b"\0" not in start else "corrupt or of another kind"
