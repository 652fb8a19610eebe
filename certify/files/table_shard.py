"""The features in a table: one column of lists, or a column for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from certify.base import limits
from certify.base.errors import InputError
from certify.files.arrow_values import as_numbers, is_spark_vector, is_text, plain, translated
from certify.files.shards import Shard, block_rows
from certify.files.table import Table
from certify.files.values import row_shape

_LIST_PUNCTUATION = r"np\.\w+\(|[\[\](){},]"
_MANY_PAGES = 32


@dataclass(frozen=True, eq=False)
class TableShard(Shard):
    table: Table
    features: tuple[int, ...]

    @classmethod
    def open(cls, table: Table, features: tuple[int, ...], width: int | None) -> "TableShard":
        first = next(_feature_runs(table, features, 1), np.empty((0, width or len(features))))
        shape = row_shape((table.count, first.shape[1]), table.name, width)
        return cls(table.name, *shape, first.dtype, table, features)

    @property
    def stride(self) -> int:
        return self.table.stride or self.count

    @property
    def costly(self) -> bool:
        return self.table.paged and len(self.features) > _MANY_PAGES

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
    for batch in table.batches(features, rows, start, numbers=not lists):
        if not len(batch[0]):
            continue
        with translated(table.name, "Save each row's features in full, as numbers."):
            run = _from_lists(batch[0], table.name, start, width) if lists else _side_by_side(batch)
        start, width = start + len(run), run.shape[1]
        yield run


def _side_by_side(arrays: Sequence[pa.Array]) -> np.ndarray:
    if {array.type for array in arrays} in ({pa.float32()}, {pa.float64()}):
        batch = pa.RecordBatch.from_arrays(list(arrays), [""] * len(arrays))
        return batch.to_tensor(null_to_nan=True).to_numpy()
    return np.stack([as_numbers(array) for array in arrays], axis=1)


def _from_lists(stored: pa.Array, name: str, start: int, width: int | None) -> np.ndarray:
    from pyarrow import compute

    array = plain(stored)
    if is_spark_vector(array.type):
        return _from_spark(array, name, start, width)
    if is_text(array.type):
        spaced = compute.replace_substring_regex(array, _LIST_PUNCTUATION, " ")
        array = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(spaced))
    values, lengths = _flattened(array)
    rows = values.reshape(len(array), _one_width(lengths, name, start, width))
    return _in_logical_order(rows, stored.type, name)


def _flattened(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in nested lists, and how many each row has."""
    from pyarrow import compute

    ends = np.arange(len(array) + 1)  # of each row, among the items of this level
    while hasattr(array, "flatten"):
        lengths = compute.list_value_length(array).fill_null(0).to_numpy()
        ends = np.concatenate([[0], np.cumsum(lengths)])[ends]
        array = array.flatten()
    return as_numbers(array), np.diff(ends)


def _one_width(lengths: np.ndarray, name: str, start: int, width: int | None) -> int:
    width = width or int(lengths[0])
    if len(odd := np.flatnonzero((lengths != width) | (lengths <= 0))):
        others = f", but the rows before it have {width:,}" if width else ""
        raise InputError(
            f"{name} has {lengths[odd[0]]:,} features in row {start + odd[0]} (counting from 0)"
            f"{others}. Mend or remove such rows."
        )
    return width


def _in_logical_order(rows: np.ndarray, kind: pa.DataType, name: str) -> np.ndarray:
    """A tensor may be stored with its axes permuted."""
    order = list(getattr(kind, "permutation", None) or ())
    if order == sorted(order):
        return rows
    if np.argsort(order).tolist() != order:
        raise InputError(
            f"{name} holds tensors with the permutation {order}, which Arrow's writers and its "
            "specification take in opposite senses. Save them from numpy.ascontiguousarray(X)."
        )
    tensors = rows.reshape(len(rows), *kind.shape).transpose(0, *(axis + 1 for axis in order))
    return tensors.reshape(rows.shape)


def _from_spark(vectors: pa.StructArray, name: str, start: int, width: int | None) -> np.ndarray:
    """Spark ML's vectors: of type 1 are dense, and of type 0 are `size` zeros but at `indices`."""
    fields = dict(zip((field.name for field in vectors.type), vectors.flatten(), strict=True))
    sparse = as_numbers(fields["type"]) == 0
    values, lengths = _flattened(fields["values"])
    sizes = np.where(sparse, np.nan_to_num(as_numbers(fields["size"])), lengths).astype(np.int64)
    width = _one_width(sizes, name, start, width)
    if not sparse.any():
        return values.reshape(len(vectors), width)
    limits.require_at_most(f"The width of {name}", width, limits.FEATURES, "Give fewer features.")
    indices, counts = _flattened(fields["indices"].filter(sparse))
    if not np.array_equal(counts, lengths[sparse]) or not np.isin(indices, range(width)).all():
        raise InputError(f"{name} has a sparse vector with wrong indices. Save it again.")
    owners = np.repeat(np.arange(len(vectors)), lengths)
    rows, scattered = np.zeros((len(vectors), width), values.dtype), sparse[owners]
    rows[~sparse] = values[~scattered].reshape(-1, width)
    rows[owners[scattered], indices.astype(np.int64)] = values[scattered]
    return rows
