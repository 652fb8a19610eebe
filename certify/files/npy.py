"""The .npy format, read in parts. Nothing is unpickled, and no header is taken at its word."""

import io
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from certify.base import limits
from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.files import values
from certify.files.shards import Shard, block_rows, reading

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 2**14
_PIECE_BYTES = 2**22


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def read_header(file: IO[bytes], length: int, name: str) -> Header:
    """Read the header of an array stored in `length` bytes, and stop at its first value."""
    header = any_header(file, name)
    values.require_plain(header.dtype, name)
    claimed, held = header.size * header.dtype.itemsize, length - header.offset
    if claimed != held or not header.dtype.itemsize:
        cause = "truncated or damaged" if claimed >= held else "damaged, or several arrays in a row"
        raise InputError(
            f"{name} is {cause}: its header claims shape {header.shape} in {claimed:,} bytes, but "
            f"it holds {held:,}. Save it again as one array, or copy it again."
        )
    return header


def any_header(file: IO[bytes], name: str) -> Header:
    """What the header claims. It never seeks, after which zipfile would not check a CRC."""
    magic = file.read(len(MAGIC) + 2)
    old = magic.endswith(b"\1\0")
    size = file.read(2 if old else 4)
    start = io.BytesIO(
        magic + size + file.read(min(int.from_bytes(size, "little"), _LONGEST_HEADER))
    )
    try:
        npy_format.read_magic(start)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(start)
        if not dtype.hasobject:
            np.broadcast_to(np.empty((), bool), shape)  # refuses what no array's shape can be
    except Exception as error:  # numpy evaluates the header, which can fail in any way
        raise InputError(
            f"{name} has a damaged array header. Save it again with numpy, or copy it again."
        ) from error
    return Header(shape, fortran and len(shape) > 1, dtype, start.tell())


def read_values(file: IO[bytes], dtype: np.dtype[Any], count: int, name: str) -> np.ndarray:
    """The next `count` values."""
    raw = np.empty(count * dtype.itemsize, np.uint8)
    for start in range(0, len(raw), _PIECE_BYTES):
        _fill(file, raw[start : start + _PIECE_BYTES], name)
    if dtype.kind == "U" and count and raw.view(dtype.byteorder + "u4").max() > sys.maxunicode:
        raise InputError(f"{name} holds damaged text. Save it again.")
    return raw != 0 if dtype.kind == "b" else raw.view(dtype)


def read_array(file: IO[bytes], header: Header, name: str) -> np.ndarray:
    values.require_loadable(name, header.size * max(header.dtype.itemsize, 8))
    flat = read_values(file, header.dtype, header.size, name)
    return flat.reshape(header.shape, order="F" if header.fortran else "C")


def read_column(file: IO[bytes], header: Header, name: str) -> Iterator[np.ndarray]:
    """An array of one value per row, in 1-D runs."""
    values.require_label_shape(header.shape, name)
    limits.require_at_most(
        f"The number of labels in {name}", header.size, limits.SAMPLE_ROWS, "Give one per row."
    )
    step = max(1, min(values.LABELS_AT_ONCE, _PIECE_BYTES // header.dtype.itemsize))
    counts = (min(step, header.size - start) for start in range(0, header.size, step))
    return (read_values(file, header.dtype, count, name) for count in counts)


@dataclass(frozen=True, eq=False)
class NpyShard(Shard):
    """Read, not mapped: the pages of a mapped file count towards the process's memory."""

    path: Path
    header: Header
    stride = 1

    @classmethod
    def open(cls, path: Path, name: str, width: int | None) -> "NpyShard":
        with reading(name), path.open("rb") as file:
            header = read_header(file, path.stat().st_size, name)
        values.require_numbers(header.dtype, name)
        shape = values.row_shape(header.shape, name, width)
        return cls(name, *shape, header.dtype, path.absolute(), header)

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        step = block_rows(self.width)
        with reading(self.name), self.path.open("rb", buffering=0) as file:
            for first in range(start, stop, step):
                count = min(step, stop - first)
                if self.header.fortran:
                    columns = self._gather(file, first + self.count * np.arange(self.width), count)
                    yield columns.reshape(*self.header.shape[:0:-1], count).T.reshape(count, -1)
                else:
                    yield self._gather(
                        file, np.array([first * self.width]), count * self.width
                    ).reshape(count, -1)

    def take(self, indices: Integers) -> Floats:
        if self.header.fortran or len(indices) * 2048 > self.count * self.width:
            return super().take(indices)  # a seek costs as much as reading some 2,000 values
        with reading(self.name), self.path.open("rb", buffering=0) as file:
            return self.checked(self._gather(file, indices * self.width, self.width))

    def _gather(self, file: IO[bytes], starts: Integers, length: int) -> np.ndarray:
        """`length` values from each of these positions in the array."""
        raw = np.empty((len(starts), length * self.dtype.itemsize), np.uint8)
        for start, piece in zip(starts.tolist(), raw, strict=True):
            file.seek(self.header.offset + start * self.dtype.itemsize)
            _fill(file, piece, self.name)
        return raw != 0 if self.dtype.kind == "b" else raw.view(self.dtype)


def _fill(file: Any, target: np.ndarray, name: str) -> None:
    while len(target):
        filled = file.readinto(target)
        if not filled:
            raise InputError(f"{name} is truncated. Save or copy it again.")
        target = target[filled:]
