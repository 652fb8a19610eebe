"""Tables whose columns have types: Parquet and Arrow files, and frames in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from certify.base.errors import InputError
from certify.files import values
from certify.files.arrow_values import as_arrow, describe, field_of, translated
from certify.files.columns import HEAD_ROWS, Column, Columns
from certify.files.encoder import Encoder
from certify.files.table import HeldTable, Table

_BUFFER_BYTES = 2**16
_MANY_PAGES = 32  # each column of a Parquet file that is read takes a large buffer
EMBEDDING = "embedding"  # the column that `embed` adds
ENCODER, EMBEDDED = b"certify.encoder", b"certify.embedded"  # and its keys in the metadata


class Embedded(msgspec.Struct):
    rows: int
    truncated: int
    messages: tuple[str, ...]
    numbers: tuple[str, ...]  # columns that are kept as they were typed


class _TypedTable(Table):
    """Its rows lie in groups, and a column of records gives a further column for each key."""

    _groups: list[int]  # their lengths

    def _batches(self, tops: list[int], rows: int, first: int) -> Iterable[Sequence[pa.Array]]:
        """These ascending top-level columns, from the group `first` on."""
        raise NotImplementedError

    def _describe(self, heads: Iterable[tuple[str, pa.Array]], index: Sequence[Any]) -> None:
        found = [describe(name, head, (at,)) for at, (name, head) in enumerate(heads)]
        tops = (Column(top.name, "index") if top.name in index else top for top, *_ in found)
        self.columns = (*tops, *(inner for each in found for inner in each[1:]))

    def _describe_file(self, schema: pa.Schema, head: pa.RecordBatch | None) -> None:
        heads = head.columns if head else [pa.nulls(0, field.type) for field in schema]
        self._describe(zip(schema.names, heads, strict=True), _index_of(schema))

    def _describe_embedding(self, schema: pa.Schema) -> None:
        """What `embed` noted. Its columns keep the kinds that they had in a file without types."""
        stated = schema.metadata or {}
        if ENCODER not in stated or EMBEDDING not in self.names:
            return
        self.encoder = Encoder.from_json(stated[ENCODER], self.name)
        with translated(self.name, "Embed its texts again."):
            made = msgspec.json.decode(stated.get(EMBEDDED, b""), type=Embedded)
        self.messages = made.messages if set(made.messages) <= set(self.names) else ()
        self.truncated = made.truncated * (made.rows == self.count)
        self.columns = tuple(
            Column(c.name, "number", path=c.path) if c.name in made.numbers else c
            for c in self.columns
        )

    def stored(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        paths = [self.columns[at].path or (at,) for at in wanted]
        tops = sorted({path[0] for path in paths})
        first = int(np.searchsorted(np.cumsum(self._groups), start, "right"))
        skip = start - sum(self._groups[:first])
        for batch in self._batches(tops, rows, first):
            by_place = dict(zip(tops, batch, strict=True))
            arrays = [field_of(by_place[top], keys) for top, *keys in paths]
            for at in range(skip, len(batch[0]), rows):
                yield [array.slice(at, rows) for array in arrays]
            skip = max(0, skip - len(batch[0]))


class ParquetTable(_TypedTable):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._groups = [group.num_rows for group in groups]
            schema = file.schema_arrow
            self._describe_file(schema, next(file.iter_batches(HEAD_ROWS), None))
        if len(set(schema.names)) < len(schema) or min(self._groups, default=0) < 0:
            raise InputError(f"{name} is corrupt, or repeats a column's name. Save it again.")
        self.count, self.stride = sum(self._groups), max([2, *self._groups])
        self._describe_embedding(schema)

    def with_features(self, features: Sequence[int], width: int | None) -> Table:
        table = super().with_features(features, width)
        table.costly = len(features) > _MANY_PAGES
        return table

    def _batches(self, tops: list[int], rows: int, first: int) -> Iterable[Sequence[pa.Array]]:
        names = [self.columns[at].name for at in tops]
        with self._open() as file:
            # One group at a time: a reader of them all keeps the pages that it has passed.
            for group in range(first, len(self._groups)):
                for batch in file.iter_batches(rows, [group], names, use_threads=False):
                    yield batch.select(names).columns

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        # An open file, as pyarrow would take some paths for the address of a server.
        with translated(self.name), pa.OSFile(bytes(self._path)) as file:
            yield parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )


class ArrowTable(_TypedTable):
    """Arrow's file format, which is Feather, and its stream format. A batch is read whole."""

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open([]) as reader:
            self._describe_file(reader.schema, next(filter(len, _checked(reader)), None))
        with self._open([0] if self.columns else []) as reader:
            self._groups = [len(batch) for batch in _checked(reader)]
        self.count = sum(self._groups)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            self.stride = max([2, *self._groups])

    def _batches(self, tops: list[int], rows: int, first: int) -> Iterable[Sequence[pa.Array]]:
        with self._open(tops) as reader:
            yield from (batch.columns for batch in _checked(reader, first))

    @contextmanager
    def _open(self, fields: list[int]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        with translated(self.name), pa.OSFile(bytes(self._path)) as file:
            is_file = file.read_at(6, 0) == b"ARROW1"
            file.seek(0)
            yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)


class FrameTable(_TypedTable):
    """pandas, a dict of columns, or anything that speaks Arrow, such as polars and DuckDB.

    pandas is converted only as it is read, since it allows columns that Arrow does not.
    """

    format = "frame"

    def __init__(self, frame: Any, name: str) -> None:
        self.name, self._pandas = name, frame if values.is_pandas(frame) else None
        with translated(name, "Give a table whose columns are of one length, and one type each."):
            if self._pandas is not None:
                levels = [each for each in frame.index.names if each not in (None, *frame.columns)]
                named = [*frame.items(), *((k, frame.index.get_level_values(k)) for k in levels)]
                named, index = [(str(k), each.array) for k, each in named], [*map(str, levels)]
            else:
                if isinstance(frame, Mapping):
                    frame = {str(key): _as_column(column) for key, column in frame.items()}
                frame = pa.table(frame)
                named = list(zip(frame.column_names, frame.columns, strict=True))
                index = list(_index_of(frame.schema))
            self._arrays = [array for _, array in named]
            self._describe(((key, as_arrow(array[:HEAD_ROWS])) for key, array in named), index)
        self.count, self._groups = len(frame), [len(frame)]
        if self._pandas is None:
            self._describe_embedding(frame.schema)

    def _batches(self, tops: list[int], rows: int, first: int) -> Iterable[Sequence[pa.Array]]:
        for start in range(0, self.count, rows):
            yield [as_arrow(self._arrays[at][start : start + rows]) for at in tops]

    def with_features(self, features: Sequence[int], width: int | None) -> Table:
        """Held as an array, so that a cluster is sent blocks and never the whole frame."""
        if self._pandas is not None and self.count and not self.columns[features[0]].is_nested:
            chosen = self._pandas.iloc[:, list(features)]
            if not isinstance(chosen.iloc[0, 0], str | dict):  # lists as text, or Spark's
                return HeldTable(values.as_matrix(chosen, self.name, width), self.name)
        table = super().with_features(features, width)
        values.require_loadable(self.name, table.dtype.itemsize * table.count * table.width)
        rows, every = np.empty((table.count, table.width), table.dtype), np.arange(table.count)
        table.fill(rows, every, every)
        return HeldTable(rows, self.name)


def _index_of(schema: pa.Schema) -> Sequence[Any]:
    described = schema.pandas_metadata
    return described.get("index_columns", ()) if isinstance(described, dict) else ()


def _checked(reader: Any, first: int = 0) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        reader = map(reader.get_batch, range(first, reader.num_record_batches))
    for batch in reader:
        batch.validate(full=True)  # the reader takes the file's offsets on trust
        yield batch


def _as_column(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(column.ravel(), int(np.prod(column.shape[1:])))
    return column
