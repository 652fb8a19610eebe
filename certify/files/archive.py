"""A model's .npz file, opened without trusting it."""

import os

import numpy as np

from certify.base.errors import InputError, as_path
from certify.files.array_tables import NpzTable
from certify.files.columns import Columns
from certify.files.opening import read_column
from certify.files.rows import Rows
from certify.files.table import LABEL_FILE, SourceRead, first_bytes


class Archive:
    """The arrays of an .npz file, by key. No file stays open between uses."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)
        if not (start := first_bytes(self.path)).startswith(b"PK"):
            raise InputError(
                f"{path} is {_kind_of(start)}, not an .npz archive. "
                "Write it with numpy.savez(path, key=array, ...)."
            )
        self._table = NpzTable(self.path, str(path), LABEL_FILE, Columns())
        self.keys = self._table.names

    def array(self, key: str) -> np.ndarray:
        """The whole array, as it was saved."""
        return self._table.array(self.keys[self._position(key)])

    def sample(
        self,
        key: str,
        width: int | None,
        labels: str | None = None,
        predictions: str | None = None,
        groups: str | None = None,
    ) -> Rows:
        """The rows under `key`, streamed, with the columns under the other keys."""
        shard = self._table.with_features([self._position(key)], width)
        beside = {
            f"{what}s": read_column(self._table, name, what, shard.count)
            for what, name in (("label", labels), ("prediction", predictions), ("group", groups))
            if name is not None
        }
        read = SourceRead(self.path.name, "npz", shard.count, (key,), labels, predictions, groups)
        return Rows(key, (shard,), read=(read,), **beside)

    def _position(self, key: str) -> int:
        if key not in self.keys:
            raise InputError(f"{self.path} has no `{key}`. Save it with that key.")
        return self.keys.index(key)


def _kind_of(start: bytes) -> str:
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return "a single .npy array"
    if start.startswith(b"\x80"):
        return "a pickle, which is never loaded"
    return "a text file" if start.isascii() and b"\0" not in start else "corrupt or of another kind"
