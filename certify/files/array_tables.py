"""Files of named arrays as tables: one is the rows, and those with a value per row are columns."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files import npy
from certify.files.archive import Archive
from certify.files.choice import ChosenColumns
from certify.files.columns import NAMED, Column, Columns, find, matches, missing_column
from certify.files.keys import Keys, numpy_keys
from certify.files.shards import Shard, reading, regrouped
from certify.files.table import LABEL_FILE, Table
from certify.files.values import collect_labels

if TYPE_CHECKING:
    import pyarrow as pa

_MODEL_ROWS = ("support", "origin", "legacy", "new")


class ArrayTable(Table):
    """A subclass gives each array's shape and type to `_describe`, and reads it in `values`."""

    rows_key: str | None = None
    is_model = False

    @abstractmethod
    def values(self, at: int) -> Iterator[np.ndarray]:
        """An array of one value per row, in 1-D runs."""

    def _describe(
        self, arrays: Mapping[str, tuple[tuple[int, ...], str]], role: str, columns: Columns
    ) -> None:
        """`arrays` gives each key's shape, and its kind as numpy's letter."""
        others = [key for key in arrays if key != "y" and arrays[key][1] != "O"]
        self._matrices = others if len(others) == 1 else [k for k in others if arrays[k][0][1:]]
        named = columns.features if len(columns.features or ()) == 1 else ()
        if role != LABEL_FILE:
            self.rows_key = next(
                (key for key in (*(named or ()), role, "X") if key in arrays), None
            )
            if len(self._matrices) == 1 and self._matrices[0] not in _MODEL_ROWS:
                self.rows_key = self.rows_key or self._matrices[0]
        lengths = {
            key: math.prod(shape)
            for key, (shape, _) in arrays.items()
            if sum(length != 1 for length in shape) <= 1
        }
        if self.rows_key is None:
            self.count = max(Counter(lengths.values()).items(), key=_most, default=(0, 0))[0]
        else:
            shape = arrays[self.rows_key][0]
            self.count = shape[0] if shape[1:] else min(1, math.prod(shape))
        self.columns = tuple(
            Column(key, "list")
            if key == self.rows_key
            else Column(key, "other")
            if lengths.get(key) != self.count or kind in "OV"
            else Column(key, "number" if kind in "biuf" else "text")
            for key, (_, kind) in arrays.items()
        )

    @property
    def is_empty(self) -> bool:
        return not self.columns or (self.rows_key is not None and not self.count)

    def choose(self, role: str, width: int | None, columns: Columns) -> ChosenColumns:
        keys, key = [column.name for column in self.columns], self.rows_key
        if key is None:
            raise InputError(
                f"{self.name} holds {', '.join(keys[:10]) or 'nothing'}, so it is not clear which "
                f"are the {role} rows. Save them under the key `{role}` or `X`, as plain numbers, "
                "or name their key with --feature-column."
            )
        named: dict[str, int | None] = {}
        for what in NAMED:
            usual = [f"{key}_{what}s", f"{role}_{what}s"]
            # `y` belongs to `X`, or to the only rows there are; not to one role among several.
            usual += ["y"] if what == "label" and (key == "X" or len(self._matrices) == 1) else []
            at = find(self.columns, getattr(columns, what), self.name)
            named[what] = (
                next((keys.index(k) for k in usual if k in keys), None) if at is None else at
            )
        ids = {at for pattern in columns.ids for at in matches(self.columns, pattern)}
        spare = {at for at, each in enumerate(self.columns) if each.kind in ("number", "text")}
        if role not in ("support", "new") and spare - ids - set(named.values()):
            for what, at in named.items():
                if at is None and getattr(columns, what) is not None:
                    raise missing_column(self.name, self.columns, columns, what)
        return ChosenColumns((keys.index(key),), named, tuple(sorted(ids - {keys.index(key)})))

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence["pa.Array"]]:
        from certify.files.arrow_values import from_numpy

        for runs in zip(*(regrouped(self.values(at), rows) for at in wanted), strict=True):
            yield [from_numpy(run.astype(run.dtype.newbyteorder("="), copy=False)) for run in runs]

    def labels(self, at: int) -> Labels:
        if at in self._constants:
            return super().labels(at)
        return collect_labels(self.values(at), self.column_name(at))

    def key_runs(self, at: int) -> Iterator[Keys]:
        if at in self._constants:
            return super().key_runs(at)
        return (numpy_keys(run, self.column_name(at)) for run in self.values(at))


def _most(length_and_times: tuple[int, int]) -> tuple[bool, int]:
    return length_and_times[0] > 1, length_and_times[1]  # single values are seldom a column


class NpyTable(ArrayTable):
    """One array, without a name."""

    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with reading(name), path.open("rb") as file:
            header = npy.read_header(file, path.stat().st_size, name)
        self._describe({"": (header.shape, header.dtype.kind)}, role, columns)

    def choose(self, role: str, width: int | None, columns: Columns) -> ChosenColumns:
        named = {what: find(self.columns[1:], getattr(columns, what), self.name) for what in NAMED}
        return ChosenColumns(
            (0,), {what: at if at is None else at + 1 for what, at in named.items()}, ()
        )

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        return npy.NpyShard.open(self._path, self.name, width)

    def values(self, at: int) -> Iterator[np.ndarray]:
        with reading(self.name), self._path.open("rb") as file:
            header = npy.read_header(file, self._path.stat().st_size, self.name)
            yield from npy.read_column(file, header, self.name)


class NpzTable(ArrayTable):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._archive = name, Archive(path)
        headers = self._archive.headers()
        self._describe({k: (h.shape, h.dtype.kind) for k, h in headers.items()}, role, columns)
        keys = {key.casefold() for key in headers}
        self.is_model = "support" in keys and bool(keys & {"kernel", "theta", "fit_record"})

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        return self._archive.shard(self.columns[features[0]].name, width)

    def values(self, at: int) -> Iterator[np.ndarray]:
        return self._archive.column(self.columns[at].name)

    def column_name(self, at: int) -> str:
        return self._archive.name(self.columns[at].name)
