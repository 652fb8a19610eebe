"""The rows and labels in a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from certify.base import limits
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.base.progress import progress
from certify.files import dialect, tables
from certify.files.columns import LABEL_NAME, Column, Columns, choose, find, is_index, listed
from certify.files.rows import Rows
from certify.files.shards import Shard, block_rows
from certify.files.tables import ParquetTable, Table, TextTable
from certify.files.values import (
    LABELS_AT_ONCE,
    as_labels,
    collect_labels,
    float_type,
    label_text,
    row_shape,
)

_LIST_PUNCTUATION = r"np\.\w+\(|[\[\](){},]"


def open_table(path: Path, name: str, columns: Columns, *, parquet: bool) -> Table:
    if parquet:
        return ParquetTable(path, name)
    named = [columns.label, columns.prediction, *columns.ids, *(columns.features or ())]
    layout = dialect.read_dialect(tables.read_head(path, name), name, list(filter(None, named)))
    return TextTable(path, name, layout)


def table_rows(table: Table, role: str, width: int | None, columns: Columns) -> Rows:
    features, classes = choose(table.columns, columns, table.name, width)
    first = next(_feature_runs(table, features, 1), np.empty((0, width or len(features))))
    count = _count_rows(table, features) if isinstance(table, TextTable) else table.count or 0
    shape = row_shape((count, first.shape[1]), table.name, width)
    shard = _TableShard(table.name, *shape, first.dtype, table, features)
    labels, predictions = (None if at is None else _labels(table, at, count) for at in classes)
    names = tuple(table.columns[at].name for at in features)
    return Rows(role, (shard,), labels, predictions, names)


def table_labels(
    path: Path, name: str, count: int, column: str | None, flag: str, *, parquet: bool
) -> Labels:
    """A file of labels: its only column beside an index, or the one named."""
    table = ParquetTable(path, name) if parquet else _text_labels(path, name)
    at = find(table.columns, column, name)
    if at is None:
        candidates = [at for at, each in enumerate(table.columns) if not is_index(each)]
        if len(candidates) != 1:
            raise InputError(
                f"{name} has the columns {listed(table.columns)}. Name one with {flag}."
            )
        at = candidates[0]
    labels = _labels(table, at, None)
    if not parquet and len(table.columns) == 1:
        labels = _without_header(labels, name, count)
    return as_labels(labels, name, count)


@dataclass(frozen=True, eq=False)
class _TableShard(Shard):
    table: Table
    features: tuple[int, ...]

    @property
    def stride(self) -> int:
        return self.table.stride or self.count

    @property
    def costly(self) -> bool:
        return isinstance(self.table, ParquetTable) and len(self.features) > 32  # a page for each

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        runs = _feature_runs(self.table, self.features, block_rows(self.width), start, self.width)
        while start < stop and (run := next(runs, None)) is not None:
            yield run[: stop - start]
            start += len(run)


def _feature_runs(
    table: Table, features: Sequence[int], rows: int, start: int = 0, width: int | None = None
) -> Iterator[np.ndarray]:
    lists = any(table.columns[at].kind == "list" for at in features)
    if lists and len(features) > 1:
        raise InputError(
            f"The features of {table.name} include a list, which must be their only column. "
            "Name it alone with --feature-column."
        )
    numbers, others = ((), features) if lists else (features, ())
    for batch in (each for each in table.batches(numbers, others, rows, start) if len(each)):
        with tables.translated(table.name, "Save each row's features in full, as numbers."):
            run = _from_lists(batch[0], table.name, start, width) if lists else _side_by_side(batch)
        start, width = start + len(run), run.shape[1]
        yield run


def _side_by_side(batch: pa.RecordBatch) -> np.ndarray:
    if set(batch.schema.types) in ({pa.float32()}, {pa.float64()}):
        return batch.to_tensor(null_to_nan=True).to_numpy()
    return np.stack([_numbers(column) for column in batch.columns], axis=1)


def _numbers(array: pa.Array) -> np.ndarray:
    """Floats, with NaN for the missing ones."""
    array = tables.plain(array)
    if tables.is_text(array.type) or pa.types.is_decimal(array.type) or array.null_count:
        array = array.cast(pa.float64(), safe=False)
    numbers = array.to_numpy(zero_copy_only=False)
    return numbers.astype(float_type(numbers.dtype), copy=False)


def _from_lists(array: pa.Array, name: str, start: int, width: int | None) -> np.ndarray:
    from pyarrow import compute

    count, array = len(array), tables.plain(array)
    if tables.is_text(array.type):
        spaced = compute.replace_substring_regex(array.cast(pa.string()), _LIST_PUNCTUATION, " ")
        array = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(spaced))
    ends = np.arange(count + 1)  # of each row, among the items of this level
    while hasattr(array, "flatten"):
        lengths = compute.list_value_length(array).fill_null(0).to_numpy()
        ends = np.concatenate([[0], np.cumsum(lengths)])[ends]
        array = array.flatten()
    lengths = np.diff(ends)
    width = width or int(lengths[0])
    if len(odd := np.flatnonzero((lengths != width) | (lengths == 0))):
        others = f", but the rows before it have {width:,}" if width else ""
        raise InputError(
            f"{name} has {lengths[odd[0]]:,} features in row {start + odd[0]} (counting from 0)"
            f"{others}. Mend or remove such rows."
        )
    return _numbers(array).reshape(count, width)


def _count_rows(table: TextTable, features: Sequence[int]) -> int:
    """The rows of a text file, less the rows of empty cells that spreadsheets leave at its end."""
    lists = table.columns[features[0]].kind == "list"
    numbers = () if lists else features
    others = sorted(set(range(len(table.columns))) - set(numbers))
    count = position = 0
    with progress(f"Counting {table.name}", table.likely_count) as advance:
        for batch in table.batches(numbers, others, 0):
            filled = np.zeros(len(batch), bool)
            for column in batch.columns:
                if column.null_count:
                    filled |= column.is_valid().to_numpy(zero_copy_only=False)
                else:
                    filled |= [cell.as_py() != "" for cell in column]
                if filled.all():
                    break
            count = position + int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else count
            position += len(batch)
            advance(len(batch))
    return count


def _labels(table: Table, at: int, count: int | None) -> Labels:
    name = table.name
    if len(table.columns) > 1:
        name = f"column {table.columns[at].name!r} of {name}"
    limits.require_at_most(
        f"The number of labels in {name}", table.count or 0, limits.SAMPLE_ROWS, "Give one per row."
    )

    def runs() -> Iterator[np.ndarray]:
        left = limits.SAMPLE_ROWS if count is None else count
        for batch in table.batches((), [at], LABELS_AT_ONCE):
            column = tables.plain(batch[0])[:left]
            left -= len(column)
            if pa.types.is_nested(column.type):
                raise InputError(f"{name} holds lists or records. Give one label per row.")
            with tables.translated(name, "Save the labels as text or integers."):
                coded = column.dictionary_encode(null_encoding="encode")
                known = np.array([label_text(item) for item in coded.dictionary.to_pylist()], str)
                yield known[coded.indices.to_numpy()]

    return as_labels(collect_labels(runs(), name), name, count)


def _text_labels(path: Path, name: str) -> TextTable:
    """Several columns need a header. Whether one column has a header shows in its length."""
    head = tables.read_head(path, name)
    separator, records = dialect.split(head, dialect.SEPARATORS.replace(" ", ""))
    if len({len(record.cells) for record in records}) != 1:  # some labels contain a comma
        separator, records = dialect.split(head, "")
    header, skip = records[0] if records and len(records[0].cells) > 1 else (["0"], 0)
    columns = tuple(Column(text, "text" if text else "index") for text in header)
    return TextTable(path, name, dialect.Dialect(separator, ".", skip, columns, 2**10))


def _without_header(labels: Labels, name: str, count: int) -> Labels:
    if not len(labels):
        return labels
    first, rest = labels.codes[0], labels.codes[1:]
    text = labels.names[first]
    alone = not (rest == first).any()
    if alone and (LABEL_NAME.fullmatch(text.lower()) or len(rest) == count):
        others = labels.names[:first] + labels.names[first + 1 :]
        if not (dialect.is_number(text) and all(map(dialect.is_number, others))):
            return Labels(rest - (rest > first), others)
    if len(rest) == count:
        raise InputError(
            f"{name} has {count + 1:,} lines for {count:,} rows, and the first, {text!r}, may be "
            "a header or a label. Remove the extra line, or name the column 'label'."
        )
    return labels
