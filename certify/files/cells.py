"""The columns beside the features, over all the files of a sample: ids, texts and predictions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files.columns import Column, as_words, find, listed, matches
from certify.files.keys import Keys, repeated_share
from certify.files.table import Table
from certify.files.values import joined_labels, require_real_labels

if TYPE_CHECKING:
    import pyarrow as pa

_UNIT_NAME = re.compile(
    r"(.*[ _.-])?(id|uuid)|(user|customer|client|account|author|speaker|patient|subject|session"
    r"|conversation|thread|ticket|document|device)([ _.-]?(id|name|key))?"
)


class SourceRead(NamedTuple):
    """What was read of one file, frame or array, and what was not."""

    name: str  # from the given folder down; "" for what is in memory
    format: str  # "" for a file that was passed over
    rows: int = 0
    features: tuple[str, ...] = ()
    label: str | None = None
    prediction: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # the other columns
    left_out: tuple[str, ...] = ()  # in words


@dataclass(frozen=True, eq=False)
class Cells:
    """Picklable, and holds no open file. Each method makes one pass, in bounded memory."""

    name: str
    count: int
    tables: tuple[Table, ...] = ()
    read: tuple[SourceRead, ...] = ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Those that every file has, without the features."""
        if not self.tables:
            return ()
        shared = set.intersection(*({c.name for c in table.columns} for table in self.tables))
        shared -= {name for source in self.read for name in source.features}
        return tuple(
            column
            for column in self.tables[0].columns
            if column.name in shared and column.kind not in ("list", "other")
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.kind == "text")

    def find(self, pattern: str) -> tuple[str, ...]:
        """The names that match, in any letter case."""
        return tuple(self.columns[at].name for at in matches(self.columns, pattern))

    def batches(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        """These columns as they are stored, at most 65,536 rows at a time."""
        import pyarrow as pa

        for table, wanted in self._located(names):
            count = 0
            for arrays in table.cells(wanted):
                count += len(arrays[0])
                yield pa.RecordBatch.from_arrays(arrays, list(names))
            if count != table.count:
                raise InputError(
                    f"{table.name} has {count:,} values in {', '.join(names)} for "
                    f"{table.count:,} rows. Give one per row."
                )

    def texts(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        """The same as text that is alike in every format; a missing value is ""."""
        import pyarrow as pa

        from certify.files.arrow_values import as_texts

        for batch in self.batches(names):
            pairs = zip(batch.columns, names, strict=True)
            texts = [as_texts(array, f"Column {name!r} of {self.name}") for array, name in pairs]
            yield pa.RecordBatch.from_arrays(texts, list(names))

    def keys(self, name: str) -> Iterator[Keys]:
        for table, (at,) in self._located([name]):
            yield from table.key_runs(at)

    def labels(self, name: str) -> Labels:
        parts = [table.labels(at) for table, (at,) in self._located([name])]
        labels = joined_labels(parts, f"column {name!r} of {self.name}")
        require_real_labels(labels, f"Column {name!r} of {self.name}")
        return labels

    def take(self, indices: ArrayLike, names: Sequence[str]) -> dict[str, list[str]]:
        """These columns in these rows, in the order given, as text for a person to read."""
        from certify.files.arrow_values import as_shown

        wanted = np.asarray(indices, np.int64)
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < self.count:
            raise IndexError(f"{self.name} has {self.count} rows")
        order = np.argsort(wanted)
        ascending, start = wanted[order], 0
        taken = {name: np.full(len(wanted), "", object) for name in names}
        for batch in self.batches(list(taken)) if taken and len(wanted) else ():
            first, last = np.searchsorted(ascending, [start, start + len(batch)])
            if first < last:
                for texts, array in zip(taken.values(), batch.columns, strict=True):
                    texts[order[first:last]] = as_shown(array, ascending[first:last] - start)
            start += len(batch)
            if last == len(wanted):
                break
        return {name: texts.tolist() for name, texts in taken.items()}

    def repeated_ids(self) -> dict[str, float]:
        """For each column of ids that repeats, the share of rows with an earlier row's value."""
        named = {name for source in self.read for name in source.ids}
        ignored = {name for source in self.read for name in source.ignored}
        shares = {
            column.name: repeated_share(self.keys(column.name), self.count)
            for column in self.columns
            if self.names.count(column.name) == 1
            and (column.name in named or (column.name in ignored and _names_a_unit(column)))
        }
        return {name: share for name, share in shares.items() if share}

    def _located(self, names: Sequence[str]) -> list[tuple[Table, list[int]]]:
        if not self.tables:
            raise InputError(f"{self.name} is an array, so it has no column {names[0]!r}.")
        return [(table, [_position(table, name) for name in names]) for table in self.tables]


def _names_a_unit(column: Column) -> bool:
    """A frame's index, which starts again in each shard, does not."""
    return bool(_UNIT_NAME.fullmatch(as_words(column.name)))


def _position(table: Table, name: str) -> int:
    if (at := find(table.columns, name, table.name)) is None:
        raise InputError(f"{table.name} has no column {name!r}. It has {listed(table.columns)}.")
    return at
