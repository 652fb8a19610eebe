"""What encoders have made, kept by the digest of each text, and how a job finds its encoder."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.encoder import Encoded, Encoder, announce, described, full_name, present_revision

_AT_ONCE = 900  # the oldest SQLite takes 999 values in one statement
_WAIT_SECONDS = 120  # for another run, which holds the lock only while it saves
_TABLES = """
CREATE TABLE IF NOT EXISTS encoder (record TEXT);
CREATE TABLE IF NOT EXISTS rows (key BLOB, truncated INTEGER, row BLOB, UNIQUE (key, truncated));
"""


def text_key(text: str) -> bytes:
    """Models and certificates rest on these, so the function must never change."""
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


class Cache:
    """One encoder's file in the folder $CERTIFY_CACHE. If that is `off`, it lasts for one run.

    It holds no text.
    """

    def __init__(self, name: str, revision: str) -> None:
        from platformdirs import user_cache_dir

        folder = os.environ.get("CERTIFY_CACHE") or user_cache_dir("certify", appauthor=False)
        if folder.lower() == "off":
            folder = tempfile.mkdtemp(prefix="certify-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        key = text_key(revision if os.path.isabs(name) and revision else f"{name} {revision}")
        self._path = Path(folder, f"{key.hex()}.sqlite").expanduser().absolute()

    def encoder(self) -> Encoder | None:
        with self._open() as database:
            found = database.execute("SELECT record FROM encoder").fetchone()
        return found and Encoder.from_json(found[0], str(self._path))

    def remember(self, encoder: Encoder) -> None:
        with self._open() as database:
            database.execute("INSERT INTO encoder VALUES (?)", [encoder.to_json()])

    def truncated(self, keys: Sequence[bytes]) -> dict[bytes, int]:
        """For each of these texts that it holds, whether the encoder read only its start."""
        return dict(self._select("truncated", keys))

    def rows(self, keys: Sequence[bytes], width: int) -> Floats:
        found = dict(self._select("row", keys))
        content = bytearray().join([found.get(key, b"") for key in keys])
        if len(content) != 4 * width * len(keys):
            raise self._unusable("rows that it held have gone")
        return np.frombuffer(content, "<f4").reshape(len(keys), width)

    def add(self, keys: Iterable[bytes], encoded: Encoded) -> None:
        """If two runs embed one text, both use the row that was saved first."""
        entries = zip(keys, encoded.truncated, map(np.ndarray.tobytes, encoded.rows), strict=True)
        with self._open() as database:
            database.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", entries)

    def _select(self, column: str, keys: Sequence[bytes]) -> Iterator[tuple[bytes, Any]]:
        with self._open() as database:
            for start in range(0, len(keys), _AT_ONCE):
                some = keys[start : start + _AT_ONCE]
                query = f"SELECT key, {column} FROM rows WHERE key IN ({','.join('?' * len(some))})"
                yield from database.execute(query, some).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction. No connection is kept, so threads and forks need no care."""
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, _WAIT_SECONDS)) as database, database:
                database.executescript(_TABLES)
                yield database
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(str(error)) from error

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"Cannot use the cache {self._path}: {cause}. Delete that file, or set CERTIFY_CACHE "
            "to another folder, or to `off`."
        )


@dataclass(frozen=True, eq=False)
class Embedding:
    """How a job's texts become rows: by the encoder that its models or its other rows have.

    A text among the `examples` gets the very row that the model holds, whatever noise there is.
    """

    encoder: Encoder | None = None
    examples: Mapping[bytes, Floats] = field(default_factory=dict)
    workers: Workers = field(default_factory=Workers)

    def named(self, name: str | None) -> "Embedding":
        """With the encoder that --encoder names, which must do what the known one does."""
        if name is None or (self.encoder and full_name(name) == self.encoder.name):
            return self
        found = self.identified(full_name(name), "")
        (self.encoder or found).require_same(found)
        return replace(self, encoder=found)

    def run(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """On one machine the library has threads of its own."""
        return self.workers.map(function, items) if self.workers.dask else map(function, items)

    def identified(self, name: str, revision: str) -> Encoder:
        """From the cache if it can be, and then the library is not even imported."""
        revision = present_revision(name, revision)
        if found := (cache := Cache(name, revision)).encoder():
            return replace(found, name=name)
        if self.workers.dask:
            announce(name, revision, remote=True)
        (found,) = self.run(described, [(name, revision)])
        for each in [cache] + [Cache(name, found.revision)] * (found.revision != revision):
            each.remember(found)
        return found
