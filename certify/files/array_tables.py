"""Files of arrays as tables: one array is the rows, and those with a value per row are columns.

Nothing is unpickled, and no header is taken at its word.
"""

import copy
import io
import lzma
import math
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from certify.base import limits
from certify.base.arrays import Labels
from certify.base.errors import InputError
from certify.files import values
from certify.files.columns import NAMED, Choice, Column, Columns, missing_column
from certify.files.keys import Keys, numpy_keys
from certify.files.table import LABEL_FILE, HeldTable, Table, block_rows, reading, regrouped, spans

if TYPE_CHECKING:
    import pyarrow as pa

_MODEL_ROWS = ("support", "origin", "legacy", "new")
_LONGEST_HEADER = 2**14
_PIECE_BYTES = 2**22
# A RuntimeError is for an archive that is encrypted, or compressed in an unknown way.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False
    offset: int = 0


class ArrayTable(Table):
    """A subclass gives its arrays' headers to `_describe`, and reads them in `_slices`."""

    rows_key: str | None = None
    is_model = False

    def _slices(self, key: str, parts: Iterable[range]) -> Iterator[np.ndarray]:
        """Consecutive parts of an array, along its first axis."""
        raise NotImplementedError

    def _describe(self, headers: Mapping[str, Header], role: str, columns: Columns) -> None:
        self.headers = headers
        plain = [key for key in headers if key != "y" and not headers[key].dtype.hasobject]
        self._matrices = plain if len(plain) == 1 else [k for k in plain if headers[k].shape[1:]]
        keys = [*(columns.features or ())] if len(columns.features or ()) == 1 else []
        keys += [role, "X"]
        if len(self._matrices) == 1 and self._matrices[0] not in _MODEL_ROWS:
            keys += self._matrices
        if role != LABEL_FILE:
            self.rows_key = next((key for key in keys if key in headers), None)
        lengths = {
            key: math.prod(header.shape)
            for key, header in headers.items()
            if sum(length != 1 for length in header.shape) <= 1
        }
        if self.rows_key is None:  # single values are seldom a column
            times = Counter(lengths.values())
            self.count = max(times, key=lambda length: (length > 1, times[length]), default=0)
        else:
            shape = headers[self.rows_key].shape
            self.count = shape[0] if shape[1:] else min(1, math.prod(shape))
        self.columns = tuple(
            Column(key, "list")
            if key == self.rows_key
            else Column(key, "other")
            if lengths.get(key) != self.count or header.dtype.kind in "OV"
            else Column(key, "number" if header.dtype.kind in "biuf" else "text")
            for key, header in headers.items()
        )

    @property
    def is_empty(self) -> bool:
        return not self.columns or (self.rows_key is not None and not self.count)

    def choose(self, role: str, width: int | None, columns: Columns) -> Choice:
        if (key := self.rows_key) is None:
            raise InputError(
                f"{self.name} holds {', '.join(self.names[:10]) or 'nothing'}, so it is not clear "
                f"which are the {role} rows. Save them under the key `{role}` or `X`, as plain "
                "numbers, or name their key with --feature-column."
            )
        named = columns.roles_in(self.columns, self.name)
        for what in NAMED:
            usual = [f"{key}_{what}s", f"{role}_{what}s"]
            # `y` belongs to `X`, or to the only rows there are; not to one role among several.
            usual += ["y"] if what == "label" and (key == "X" or len(self._matrices) == 1) else []
            if what not in named and (found := [k for k in usual if k in self.headers]):
                named[what] = found[0]
        ids = tuple(name for name in columns.ids_in(self.columns, self.name) if name != key)
        spare = {each.name for each in self.columns if each.kind in ("number", "text")}
        if role not in ("support", "new") and spare - {*ids, *named.values()}:
            for what in NAMED:
                if what not in named and getattr(columns, what) is not None:
                    raise missing_column(self.name, self.columns, columns, what)
        return Choice((self.names.index(key),), named, ids)

    def array(self, key: str) -> np.ndarray:
        """The whole array, as it was saved."""
        shape, dtype, *_ = self.headers[key]
        values.require_loadable(self.column_name(key), math.prod(shape) * max(dtype.itemsize, 8))
        (array,) = self._slices(key, [range(shape[0] if shape else 1)])
        return array.reshape(shape)

    def coded(self, name: str) -> Iterator[Labels]:
        """This and `keys` do without pyarrow, which is slow to load."""
        if self.position(name) in self._constants:
            return super().coded(name)
        return (values.coded(run, self.column_name(name)) for run in self._column(name))

    def keys(self, name: str) -> Iterator[Keys]:
        if self.position(name) in self._constants:
            return super().keys(name)
        return (numpy_keys(run, self.column_name(name)) for run in self._column(name))

    def _column(self, name: str) -> Iterator[np.ndarray]:
        key, called = self.names[self.position(name)], self.column_name(name)
        shape, dtype, fortran, _ = self.headers[key]
        values.require_label_shape(shape, called)
        size = math.prod(shape)
        limits.require_at_most(
            f"The number of labels in {called}", size, limits.SAMPLE_ROWS, "Give one per row."
        )
        if fortran or shape[:1] != (size,) or not size:
            return values.label_runs(self.array(key), called)
        step = max(1, min(values.LABELS_AT_ONCE, _PIECE_BYTES // max(1, dtype.itemsize)))
        return (run.reshape(-1) for run in self._slices(key, spans(0, size, step)))

    def stored(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence["pa.Array"]]:
        from certify.files.arrow_values import as_arrow

        columns = (regrouped(self._column(self.names[at]), rows) for at in wanted)
        return ([as_arrow(run) for run in runs] for runs in zip(*columns, strict=True))

    def with_features(self, features: Sequence[int], width: int | None) -> Table:
        key = self.names[features[0]]
        shape, dtype, fortran, _ = self.headers[key]
        values.require_numbers(dtype, name := self.column_name(key))
        count, found = values.row_shape(shape, name, width)
        # In Fortran order, the first row of a stream ends where the stream does.
        if len(shape) < 2 or (fortran and self.stride > 1):
            return HeldTable(values.as_matrix(self.array(key), name, width), name)
        (first,) = self._slices(key, [range(min(1, count))])  # safetensors shows its type only so
        values.require_numbers(first.dtype, name)
        table = copy.copy(self)
        table.name, table.features, table.dtype = name, tuple(features), first.dtype
        table.count, table.width = count, found
        return table

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        key = self.names[self.features[0]]
        for run in self._slices(key, spans(start, stop, block_rows(self.width))):
            yield run.reshape(-1, self.width)


class NpyTable(ArrayTable):
    """One array, without a name."""

    stride = 1

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with reading(name), path.open("rb") as file:
            header = _read_header(file, name)
            _require_whole(header, path.stat().st_size, name)
        self._describe({"": header}, role, columns)

    def _slices(self, key: str, parts: Iterable[range]) -> Iterator[np.ndarray]:
        header = self.headers[key]
        shape, dtype, fortran, offset = header
        path = str(self._path)  # numpy would resolve a Path anew for every block
        # Each part is mapped by itself, since mapped pages count towards the process's memory.
        for span in parts:
            with reading(self.name):
                _require_whole(header, self._path.stat().st_size, self.name)
                if not math.prod(shape):
                    part = np.empty(shape, dtype)
                elif fortran:
                    whole = np.memmap(path, dtype, "r", offset, shape, "F")
                    part = whole[span.start : span.stop]
                else:
                    start = offset + span.start * math.prod(shape[1:]) * dtype.itemsize
                    part = np.memmap(path, dtype, "r", start, (len(span), *shape[1:]))
            yield _sound(np.asarray(part), self.name)


class NpzTable(ArrayTable):
    """Its members are streamed, which `numpy.load` does not do."""

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path, self._shown, headers = name, path.absolute(), path, {}
        with self._open() as archive:
            for member in archive.namelist():
                if (key := member.removesuffix(".npy")) == member:
                    raise InputError(
                        f"{path} is a zip file that holds {member!r}, which is no numpy array. "
                        "Write it with numpy.savez(path, key=array, ...)."
                    )
                if key in headers:
                    raise InputError(f"{path} repeats the key {key!r}. Save it with each key once.")
                header = headers[key] = _read_header(archive.open(member), self.column_name(key))
                if header.dtype.kind not in "OV":  # those are refused only if they are read
                    _require_whole(header, archive.getinfo(member).file_size, self.column_name(key))
        self._describe(headers, role, columns)
        keys = {key.casefold() for key in headers}
        self.is_model = "support" in keys and bool(keys & {"kernel", "theta", "fit_record"})

    def column_name(self, name: str) -> str:
        return f"`{name}` in {self._shown}"

    def _slices(self, key: str, parts: Iterable[range]) -> Iterator[np.ndarray]:
        name = self.column_name(key)
        # It never seeks, after which zipfile would not check the CRC at the end.
        with self._open() as archive, archive.open(f"{key}.npy") as file:
            header = _read_header(file, name)
            _require_whole(header, archive.getinfo(f"{key}.npy").file_size, name)
            for span in parts:
                shape = (len(span), *header.shape[1:])
                raw = np.empty(math.prod(shape) * header.dtype.itemsize, np.uint8)
                for start in range(0, len(raw), _PIECE_BYTES):
                    piece = raw[start : start + _PIECE_BYTES]
                    piece[:] = np.frombuffer(file.read(len(piece)), np.uint8).reshape(len(piece))
                flat = _sound(raw.view(header.dtype), name)
                yield flat.reshape(shape, order="F" if header.fortran else "C")

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InputError:
            raise
        except (*_DAMAGE, KeyError, OverflowError, ValueError) as error:
            raise InputError(
                f"{self._shown} is truncated or corrupt ({error}). Save or copy it again."
            ) from error


class SafetensorsTable(ArrayTable):
    stride = 1

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open() as file:
            keys = file.keys()
            shapes = {key: tuple(file.get_slice(key).get_shape()) for key in keys}
        headers = {key: Header(shape, np.dtype(float)) for key, shape in shapes.items()}
        self._describe(headers, role, columns)

    def _slices(self, key: str, parts: Iterable[range]) -> Iterator[np.ndarray]:
        for span in parts:
            with self._open() as file:  # anew for each part, as it maps the file
                whole = self.headers[key].shape[:1] in ((), (len(span),))
                part = file.get_tensor(key) if whole else file.get_slice(key)[span[0] : span.stop]
            yield part.astype(np.float32) if part.dtype.name == "bfloat16" else part

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self._path, "numpy") as file:
                yield file
        except (SafetensorError, OSError, TypeError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot read {self.name}: {error}. Save it again, with floats of 16 bits or more."
            ) from error


def _read_header(file: IO[bytes], name: str) -> Header:
    """What the header of an .npy claims. The stream is left at its first value."""
    magic = file.read(npy_format.MAGIC_LEN)
    old = magic.endswith(b"\1\0")
    size = file.read(2 if old else 4)
    text = file.read(min(int.from_bytes(size, "little"), _LONGEST_HEADER))
    try:
        npy_format.read_magic(start := io.BytesIO(magic + size + text))
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(start)
        if not dtype.hasobject:
            np.broadcast_to(np.empty((), bool), shape)  # refuses what no array's shape can be
    except Exception as error:  # numpy evaluates the header, which can fail in any way
        raise InputError(
            f"{name} has a damaged array header. Save it again with numpy, or copy it again."
        ) from error
    return Header(shape, dtype, fortran and len(shape) > 1, start.tell())


def _require_whole(header: Header, length: int, name: str) -> None:
    values.require_plain(header.dtype, name)
    claimed, held = math.prod(header.shape) * header.dtype.itemsize, length - header.offset
    if claimed != held or not header.dtype.itemsize:
        cause = "truncated or damaged" if claimed >= held else "damaged, or several arrays in a row"
        raise InputError(
            f"{name} is {cause}: its header claims shape {header.shape} in {claimed:,} bytes, but "
            f"it holds {held:,}. Save it again as one array, or copy it again."
        )


def _sound(array: np.ndarray, name: str) -> np.ndarray:
    """numpy trusts that the bytes of a text or a flag are valid."""
    if array.dtype.kind == "U":
        letters = array.ravel().view(array.dtype.byteorder + "u4")
        if letters.max(initial=0) > sys.maxunicode:
            raise InputError(f"{name} holds damaged text. Save it again.")
    return array.view(np.uint8) != 0 if array.dtype.kind == "b" else array
