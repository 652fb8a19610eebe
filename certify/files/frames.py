"""A frame in memory, whose columns are chosen as those of a file are."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from certify.base.labels import Labels
from certify.files.arrow_tables import sliced
from certify.files.arrow_values import describe, describe_all, from_numpy, translated
from certify.files.columns import HEAD_ROWS, Column
from certify.files.shards import HeldShard, Shard
from certify.files.table import Table
from certify.files.values import as_labels, as_matrix, is_pandas, require_loadable


def open_frame(frame: Any, name: str) -> Table:
    return _PandasFrame(frame, name) if is_pandas(frame) else _ArrowFrame(frame, name)


class _ArrowFrame(Table):
    """Anything that speaks Arrow, such as polars and DuckDB, or a dict of columns."""

    format, stride = "frame", 1

    def __init__(self, frame: Any, name: str) -> None:
        with translated(name, "Give a table whose columns are of one length, and one type each."):
            if isinstance(frame, Mapping):
                frame = {str(key): _as_column(values) for key, values in frame.items()}
            self.name, self._table = name, pa.table(frame)
            heads = self._table[:HEAD_ROWS].combine_chunks().to_batches()
            self.columns = describe_all(self._table.schema, heads[0] if heads else None)
        self.count = len(self._table)

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        return sliced(self._table.select(list(wanted)).to_batches(), rows, start)

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        """Held as an array, so that a cluster is sent blocks and never the whole frame."""
        shard = super().shard(features, width)
        require_loadable(self.name, shard.dtype.itemsize * shard.count * shard.width)
        return HeldShard.of(shard.take(np.arange(shard.count)), self.name)


class _PandasFrame(Table):
    """Not converted, since pandas allows columns that Arrow does not, as of mixed types."""

    format = "frame"

    def __init__(self, frame: Any, name: str) -> None:
        self.name, self._frame, self.count = name, frame, len(frame)
        self._levels = [level for level in frame.index.names if level not in (None, *frame.columns)]
        head = frame.iloc[:HEAD_ROWS]
        self.columns = (
            *(_describe(str(key), column.tolist()) for key, column in head.items()),
            *(Column(str(level), "index") for level in self._levels),
        )

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        columns = [self._column(at) for at in wanted]
        for first in range(start, self.count, rows):
            yield [_whole(from_numpy(column[first : first + rows])) for column in columns]

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        chosen = self._frame.iloc[:, list(features)]
        if self.count and isinstance(chosen.iloc[0, 0], str | dict):  # lists as text, or Spark's
            return _ArrowFrame({"features": chosen.iloc[:, 0]}, self.name).shard([0], width)
        return HeldShard.of(as_matrix(chosen, self.name, width), self.name)

    def labels(self, at: int) -> Labels:
        return as_labels(self._column(at), self.column_name(at))

    def _column(self, at: int) -> Any:
        if (level := at - self._frame.shape[1]) >= 0:
            return self._frame.index.get_level_values(self._levels[level]).array
        return self._frame.iloc[:, at].array


def _whole(array: Any) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _as_column(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), int(np.prod(values.shape[1:])))
    return values


def _describe(name: str, head: list[Any]) -> Column:
    if head and isinstance(head[0], list | tuple | np.ndarray):
        return Column(name, "list")
    if head and isinstance(head[0], str | dict):
        kind = describe(name, from_numpy(np.array(head[:1]))).kind
        return Column(name, kind)
    numbers = [value for value in head if isinstance(value, int | float | np.number)]
    if 2 * len(numbers) < len(head) or any(isinstance(value, str) for value in head):
        return Column(name, "text")
    return Column(name, "number", np.array(numbers, float))
