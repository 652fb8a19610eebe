"""What every reader gives: named columns, of which some are the features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from certify.base.labels import Labels
from certify.files.choice import ChosenColumns, choose
from certify.files.columns import Column, Columns
from certify.files.keys import Keys, arrow_keys, collect_keys
from certify.files.shards import Shard
from certify.files.values import LABELS_AT_ONCE, collect_labels

if TYPE_CHECKING:
    import pyarrow as pa

LABEL_FILE = "labels"  # the role of a file that holds one column, and no features


class Table(ABC):
    """One file or frame. It is picklable, and holds no open file.

    A file's reader is made as `Reader(path, name, role, columns)`. It sets `name`, `columns` and
    `count`, and defines `batches`. The rest serves any table.
    """

    name: str  # what messages call it
    columns: tuple[Column, ...]
    count: int
    format = ""
    stride: int | None = None  # the longest run of rows that must be read from its start
    left_out: tuple[str, ...] = ()  # what it holds beside its rows, in words
    paged = False  # whether each column that is read takes a large buffer
    _constants: Mapping[int, str] = {}

    @abstractmethod
    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence["pa.Array"]]:
        """These distinct columns, from row `start` on and about `rows` at a time.

        `start` is 0 unless there is a `stride`. A format without types parses them if `numbers`.
        """

    @property
    def is_empty(self) -> bool:
        return not self.count

    def choose(self, role: str, width: int | None, columns: Columns) -> ChosenColumns:
        return choose(self.columns, columns, self.name, width, log=role == "log")

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        from certify.files.table_shard import TableShard

        return TableShard.open(self, tuple(features), width)

    def add_constants(self, values: Mapping[str, str]) -> None:
        """Add the columns that a partition's path holds. They are never features."""
        own = {column.name for column in self.columns}
        added = [name for name in values if name not in own]
        self._constants = dict(enumerate(map(values.__getitem__, added), len(self.columns)))
        self.columns += tuple(Column(name, "index") for name in added)

    def cells(self, wanted: Sequence[int]) -> Iterator[list["pa.Array"]]:
        """Any columns, the constant ones too, in batches of modest length."""
        import pyarrow as pa

        stored = list(dict.fromkeys(at for at in wanted if at not in self._constants))
        for batch in self.batches(stored, LABELS_AT_ONCE) if stored else [[]]:
            arrays, length = (
                dict(zip(stored, batch, strict=True)),
                len(batch[0]) if stored else self.count,
            )
            for start in range(0, length, LABELS_AT_ONCE):
                size = min(LABELS_AT_ONCE, length - start)
                yield [
                    arrays[at].slice(start, size)
                    if at in arrays
                    else pa.repeat(self._constants[at], size)
                    for at in wanted
                ]

    def labels(self, at: int) -> Labels:
        from certify.files.arrow_values import label_values

        name = self.column_name(at)
        return collect_labels((label_values(cells, name) for (cells,) in self.cells([at])), name)

    def key_runs(self, at: int) -> Iterator[Keys]:
        return (arrow_keys(cells, self.column_name(at)) for (cells,) in self.cells([at]))

    def keys(self, at: int) -> np.ndarray:
        return collect_keys(self.key_runs(at), self.column_name(at))

    def column_name(self, at: int) -> str:
        alone = len(self.columns) == 1
        return self.name if alone else f"column {self.columns[at].name!r} of {self.name}"
