"""Parquet, CSV and TSV files, as streams of Arrow batches."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from certify.base.errors import InputError
from certify.files import dialect
from certify.files.columns import HEAD_ROWS, Column

_BUFFER_BYTES = 2**16


class Table(ABC):
    """Picklable, and holds no open file."""

    name: str
    columns: tuple[Column, ...]
    count: int | None = None  # where the file states it
    stride: int | None = None  # the longest run of rows that must be read from its start

    @abstractmethod
    def batches(
        self, numbers: Sequence[int], others: Sequence[int], rows: int, start: int = 0
    ) -> Iterator[pa.RecordBatch]:
        """These columns, in this order, from row `start` on and about `rows` at a time."""


class ParquetTable(Table):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path.absolute()
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._groups = [group.num_rows for group in groups]
            schema = file.schema_arrow
            index = (schema.pandas_metadata or {}).get("index_columns", ())
            head = next(file.iter_batches(HEAD_ROWS), None)
            self.columns = tuple(
                Column(field.name, "index")
                if field.name in index
                else _describe(field.name, head[at] if head else pa.nulls(0, field.type))
                for at, field in enumerate(schema)
            )
        if len(set(schema.names)) < len(schema) or min(self._groups, default=0) < 0:
            raise InputError(f"{name} is corrupt, or repeats a column's name. Save it again.")
        self.count, self.stride = sum(self._groups), max(self._groups, default=1)

    def batches(
        self, numbers: Sequence[int], others: Sequence[int], rows: int, start: int = 0
    ) -> Iterator[pa.RecordBatch]:
        names = [self.columns[at].name for at in (*numbers, *others)]
        first = int(np.searchsorted(np.cumsum(self._groups), start, "right"))
        skip = start - sum(self._groups[:first])
        with self._open() as file:
            # One group at a time: a reader of them all keeps the pages that it has passed.
            for group in range(first, len(self._groups)):
                wanted = list(dict.fromkeys(names))
                for batch in file.iter_batches(rows, [group], wanted, use_threads=False):
                    if skip < len(batch):
                        yield batch.select(names).slice(skip)
                    skip = max(0, skip - len(batch))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        # An open file, as pyarrow would take some paths for the address of a server.
        with translated(self.name, "Save or copy it again."), pa.OSFile(bytes(self._path)) as file:
            yield parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )


class TextTable(Table):
    def __init__(self, path: Path, name: str, layout: dialect.Dialect) -> None:
        self.name, self.columns = name, layout.columns
        self._path, self._layout = path.absolute(), layout
        self.likely_count = path.stat().st_size // layout.row_length

    def batches(
        self, numbers: Sequence[int], others: Sequence[int], rows: int, start: int = 0
    ) -> Iterator[pa.RecordBatch]:
        from pyarrow import csv

        types = {str(at): pa.float64() for at in numbers} | {str(at): pa.string() for at in others}
        read = csv.ReadOptions(
            use_threads=False,
            block_size=max(2**20, 8 * self._layout.row_length),
            skip_rows=self._layout.skip,
            column_names=[str(at) for at in range(len(self.columns))],
        )
        parse = csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True)
        convert = csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=dialect.MISSING,
            decimal_point=self._layout.decimal,
        )
        remedy = "Mend or remove that line; the file must be UTF-8, with one table in it."
        with translated(self.name, remedy, self.columns):
            for batch in csv.open_csv(_stream(self._path), read, parse, convert):
                yield batch.select([str(at) for at in (*numbers, *others)])


def read_head(path: Path, name: str) -> str:
    with translated(name, "Save it as UTF-8 text."), _stream(path) as stream:
        head = io.TextIOWrapper(stream, "utf-8-sig").read(dialect.HEAD_CHARACTERS)
    if "\0" in head:
        raise InputError(f"{name} is binary or UTF-16. Save it as UTF-8 text.")
    return head


def _stream(path: Path) -> pa.NativeFile:
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    return pa.input_stream(pa.OSFile(bytes(path)), compression)


@contextmanager
def translated(name: str, remedy: str, columns: Sequence[Column] = ()) -> Iterator[None]:
    """Turn the library's errors into ours, with the columns' names for its numbers."""

    def named(match: re.Match[str]) -> str:
        return f"In column {columns[int(match[1])].name!r}"

    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = re.sub(r"^In CSV column #(\d+)", named, str(error)).strip()[:200].rstrip(".")
        cause = re.sub(r"got 1:$", "got a line of spaces", cause)
        raise InputError(f"Cannot read {name}: {cause}. {remedy}") from error


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain(array: pa.Array) -> pa.Array:
    """Without dictionary encoding or an extension type."""
    array = getattr(array, "storage", array)
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _describe(name: str, head: pa.Array) -> Column:
    head = plain(head)
    if is_numeric(head.type):
        return Column(name, "number", np.array(head.to_pylist(), float))
    inner = head.type
    while hasattr(inner, "value_type"):
        inner = inner.value_type
    first = head.drop_null()[:1].to_pylist() if is_text(head.type) else []
    listed = is_numeric(inner) or any(map(dialect.is_list, first))
    return Column(name, "list" if listed else "text")
