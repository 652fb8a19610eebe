"""Parquet and Arrow files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from certify.base.errors import InputError
from certify.files.arrow_values import describe_all, translated
from certify.files.columns import HEAD_ROWS, Columns
from certify.files.table import Table

_BUFFER_BYTES = 2**16


class ParquetTable(Table):
    paged = True

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._groups = [group.num_rows for group in groups]
            schema = file.schema_arrow
            self.columns = describe_all(schema, next(file.iter_batches(HEAD_ROWS), None))
        if len(set(schema.names)) < len(schema) or min(self._groups, default=0) < 0:
            raise InputError(f"{name} is corrupt, or repeats a column's name. Save it again.")
        self.count, self.stride = sum(self._groups), max(self._groups, default=1)

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        names = [self.columns[at].name for at in wanted]
        first, skip = _locate(self._groups, start)
        with self._open() as file:
            # One group at a time: a reader of them all keeps the pages that it has passed.
            batches = (
                batch.select(names)
                for group in range(first, len(self._groups))
                for batch in file.iter_batches(rows, [group], names, use_threads=False)
            )
            yield from sliced(batches, rows, skip)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        # An open file, as pyarrow would take some paths for the address of a server.
        with translated(self.name), pa.OSFile(bytes(self._path)) as file:
            yield parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )


class ArrowTable(Table):
    """Arrow's file format, which is Feather, and its stream format. A batch is read whole."""

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open([]) as reader:
            self.columns = describe_all(reader.schema, next(filter(len, _stored(reader)), None))
            seekable = isinstance(reader, pa.ipc.RecordBatchFileReader)
        with self._open([0] if self.columns else []) as reader:
            self._groups = [len(batch) for batch in _stored(reader)]
        self.count = sum(self._groups)
        self.stride = max(self._groups, default=1) if seekable else None

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        first, skip = _locate(self._groups, start)
        order = np.argsort(np.argsort(wanted)).tolist()
        with self._open(sorted(wanted)) as reader:
            yield from sliced((each.select(order) for each in _stored(reader, first)), rows, skip)

    @contextmanager
    def _open(self, fields: list[int]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        with translated(self.name), pa.OSFile(bytes(self._path)) as file:
            is_file = file.read_at(6, 0) == b"ARROW1"
            file.seek(0)
            yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)


def _stored(reader: Any, first: int = 0) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        reader = map(reader.get_batch, range(first, reader.num_record_batches))
    for batch in reader:
        batch.validate(full=True)  # the reader takes the file's offsets on trust
        yield batch


def _locate(lengths: Sequence[int], row: int) -> tuple[int, int]:
    """The group that holds this row, and the row's place in it."""
    group = int(np.searchsorted(np.cumsum(lengths), row, "right"))
    return group, row - sum(lengths[:group])


def sliced(batches: Iterable[pa.RecordBatch], rows: int, skip: int) -> Iterator[list[pa.Array]]:
    """The columns of at most `rows` rows at a time, without the first `skip`."""
    for batch in batches:
        for start in range(skip, len(batch), rows):
            yield batch.slice(start, rows).columns
        skip = max(0, skip - len(batch))
