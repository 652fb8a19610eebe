"""A safetensors file, whose tensors are chosen as the arrays of an .npz are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from certify.base.errors import InputError
from certify.files import values
from certify.files.array_tables import ArrayTable
from certify.files.columns import Columns
from certify.files.shards import HeldShard, Shard, block_rows


class SafetensorsTable(ArrayTable):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path = name, path.absolute()
        with self._open() as file:
            self._shapes = {key: tuple(file.get_slice(key).get_shape()) for key in file.keys()}  # noqa: SIM118
        self._describe({key: (shape, "f") for key, shape in self._shapes.items()}, role, columns)

    def shard(self, features: Sequence[int], width: int | None) -> Shard:
        key = self.columns[features[0]].name
        shape = values.row_shape(self._shapes[key], self.name, width)
        if len(self._shapes[key]) == 1 or not shape[0]:
            return HeldShard.of(values.as_matrix(self.read(key), self.name, width), self.name)
        dtype = self.read(key, slice(0, 1)).dtype
        values.require_numbers(dtype, self.name)
        return _TensorShard(self.name, *shape, dtype, self, key)

    def values(self, at: int) -> Iterator[np.ndarray]:
        key = self.columns[at].name
        values.require_label_shape(self._shapes[key], self.column_name(at))
        return values.label_runs(self.read(key), self.column_name(at))

    def read(self, key: str, rows: slice | None = None) -> np.ndarray:
        # Opened for each block, since the pages of a mapped file count towards the memory.
        with self._open() as file:
            array = file.get_tensor(key) if rows is None else file.get_slice(key)[rows]
        return array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safe_open(self._path, "numpy") as file:
                yield file
        except (SafetensorError, OSError, TypeError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot read {self.name}: {error}. Save it again, with floats of 16 bits or more."
            ) from error


@dataclass(frozen=True, eq=False)
class _TensorShard(Shard):
    table: SafetensorsTable
    key: str
    stride = 1

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        step = block_rows(self.width)
        for first in range(start, stop, step):
            rows = self.table.read(self.key, slice(first, min(first + step, stop)))
            yield rows.reshape(-1, self.width)
