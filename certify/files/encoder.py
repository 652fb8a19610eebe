"""An encoder of texts, known by what it does; the cache of what it made; and how a job finds it.

This is the one place where its library is called.
"""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
from blake3 import blake3

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.base.text import printable
from certify.base.workers import Workers

# Models store an encoder's rows for these, so they must never change.
_PROBES = (
    "I lost my card yesterday. Can you block it?",
    "¿Dónde está mi pedido nº 4821? Где мой заказ? 我的订单在哪里",
    " ".join(f"Parcel {number} came late." for number in range(150)),
)
_ALIKE = 1e-4  # of a row's length; other machines and batches differ by about 1e-6
_LOCK = RLock()  # a tokenizer serves one thread at a time
_LOADED: dict[tuple[str, str], tuple[Any, "Encoder"]] = {}
_AT_ONCE = 900  # the oldest SQLite takes 999 values in one statement
_WAIT_SECONDS = 120  # for another run, which holds the lock only while it saves
_TABLES = """
CREATE TABLE IF NOT EXISTS encoder (record TEXT);
CREATE TABLE IF NOT EXISTS rows (key BLOB, truncated INTEGER, row BLOB, UNIQUE (key, truncated));
"""


@dataclass(frozen=True)
class Encoder:
    """`name` is a hub's, with a commit as its `revision`, or a folder's, with its files' digest."""

    name: str
    revision: str
    prompt: str
    max_tokens: int  # 0 if it reads texts of any length
    probes: tuple[tuple[float, ...], ...] = field(repr=False)

    def __str__(self) -> str:
        return self.name + f" (revision {self.revision[:10]})" * bool(self.revision)

    @property
    def width(self) -> int:
        return len(self.probes[0])

    @property
    def stated(self) -> dict[str, Any]:
        """What a server needs to embed texts in the same way."""
        return {key: value for key, value in asdict(self).items() if key != "probes"}

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str | bytes, source: str) -> "Encoder":
        import msgspec

        try:
            found = msgspec.json.decode(text, type=Encoder)
            if found.name and np.shape(found.probes) == (len(_PROBES), found.width):
                return found
        except (msgspec.DecodeError, ValueError, IndexError):
            pass
        raise InputError(f"The record of the encoder in {source} is damaged. Make that file again.")

    def is_same(self, other: "Encoder") -> bool:
        """Names have no say: a folder may be a copy of a hub's model, or be trained further."""
        own, theirs = np.array(self.probes), np.array(other.probes)
        if own.shape != theirs.shape or self.max_tokens != other.max_tokens:
            return False
        gaps, lengths = (np.linalg.norm(each, axis=1) for each in (own - theirs, own))
        return bool((gaps <= _ALIKE * lengths).all())

    def require_same(self, found: "Encoder") -> None:
        if self.is_same(found):
            return
        cause = "has changed" if found.name == self.name else f"is not {self}"
        raise InputError(
            f"The encoder {found.name} {cause}: it gives other rows than those that the model or "
            "the other files were made with. Give a copy of that one as --encoder, or fit and "
            "embed again with this one."
        )


class Encoded(NamedTuple):
    rows: Floats
    truncated: list[bool]


def full_name(name: str) -> str:
    """A folder is named from the root, so that later commands find it from anywhere."""
    if not name.strip():
        raise InputError("--encoder is empty. Give a model's name on the hub, or its folder.")
    if os.path.exists(name) or name.startswith(("/", ".")):
        return os.path.abspath(name)
    return name if "/" in name else f"sentence-transformers/{name}"


def present_revision(name: str, known: str) -> str:
    """A folder can change under its name, and is looked at each time. A commit cannot."""
    marks = (Path(name, file) for file in ("modules.json", "config.json"))
    if not (os.path.isabs(name) and any(map(os.path.exists, marks))):
        return known
    files = (path for path in sorted(Path(name).rglob("*")) if path.is_file())
    seen = {path.relative_to(name): path.stat() for path in files}
    shown = (path for path in seen if not any(part[0] == "." for part in path.parts))
    return _digest(name, tuple((p, seen[p].st_size, seen[p].st_ctime_ns) for p in shown))


@cache
def _digest(folder: str, files: tuple[tuple[Path, int, int], ...]) -> str:
    state = blake3()
    for path, size, _ in files:
        state.update(f"{path.as_posix()} {size}\n".encode(errors="replace"))
        with Path(folder, path).open("rb") as file:
            while piece := file.read(2**22):
                state.update(piece)
    return state.hexdigest(20)


def described(source: tuple[str, str]) -> Encoder:
    """Load the encoder of this name and revision, and see what it does."""
    with _LOCK:
        return _loaded(*source)[1]


def encode(encoder: Encoder, texts: Sequence[str]) -> Encoded:
    with _LOCK:
        model, found = _loaded(encoder.name, encoder.revision)
        encoder.require_same(found)
        most, prompted = found.max_tokens, (found.prompt + text for text in texts)
        # A token takes a byte or more, and a few more mark the ends.
        truncated = [
            0 < most < len(text.encode()) + 8
            and len(model.tokenizer(text, truncation=True, max_length=most + 1)["input_ids"]) > most
            for text in prompted
        ]
        return Encoded(_rows(model, found.prompt, texts), truncated)


def announce(name: str, revision: str, *, remote: bool) -> None:
    """A model's file may name any encoder, so none is fetched or loaded in silence."""
    what = name + f" (revision {revision[:10]})" * bool(revision)
    how = "" if os.path.isabs(name) else ", from the Hugging Face hub if it is not here yet"
    print(printable(f"Loading the encoder {what}{' on Dask' * remote}{how}."), file=sys.stderr)


def _rows(model: Any, prompt: str, texts: Sequence[str]) -> Floats:
    rows = model.encode(list(texts), prompt=prompt or None, show_progress_bar=False)
    return np.asarray(rows, "<f4")


def _loaded(name: str, revision: str) -> tuple[Any, Encoder]:
    if (name, revision) not in _LOADED:
        model, found = _LOADED[name, revision] = _load(name, revision)
        _LOADED[name, found.revision] = model, found
    return _LOADED[name, revision]


def _load(name: str, revision: str) -> tuple[Any, Encoder]:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            "To embed texts, certify needs its `text` extra. Run pip install '.[text]' in its "
            "folder; or give rows that `certify embed` wrote on a machine that has it."
        ) from error
    is_folder = os.path.isabs(name)
    announce(name, revision, remote=False)
    try:
        pinned = None if is_folder else revision or None
        # Half precision would make a row depend on the other texts of its batch.
        model = SentenceTransformer(name, revision=pinned, trust_remote_code=False).float()
        probes = _rows(model, prompt := _prompt(model), _PROBES)
    except MemoryError:
        raise
    except Exception as error:  # the hub, the files and the model's modules each fail in their way
        cause = str(error).strip().split("\n")[0][:300].rstrip(".")
        raise InputError(
            f"Cannot load the encoder {name}: {cause}. Give --encoder the name of a "
            "sentence-transformers model that needs no code of its own, or a folder that holds one."
        ) from error
    most = model.max_seq_length if (model.max_seq_length or 2**31) < 2**31 else 0
    revision = revision or model.model_card_data.base_model_revision or ""
    rounded = tuple(tuple(float(f"{value:.7g}") for value in row) for row in probes.tolist())
    return model, Encoder(name, str(revision), prompt, most, rounded)


def _prompt(model: Any) -> str:
    """Its default. One that marks both queries and documents, as e5 does, never saw a bare text."""
    prompts = model.prompts
    always = prompts.get("document") or prompts.get("passage")
    return prompts.get(model.default_prompt_name or (always and "query")) or ""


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

    def truncated(self, keys: Iterable[bytes]) -> dict[bytes, int]:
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

    def _select(self, column: str, keys: Iterable[bytes]) -> Iterator[tuple[bytes, Any]]:
        ordered = sorted(keys)  # so that each page of the index is read once
        with self._open() as database:
            for start in range(0, len(ordered), _AT_ONCE):
                some = ordered[start : start + _AT_ONCE]
                query = f"SELECT key, {column} FROM rows WHERE key IN ({','.join('?' * len(some))})"
                yield from database.execute(query, some).fetchall()

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """One transaction. No connection is kept, so threads and forks need no care."""
        import sqlite3  # some builds of Python lack it, and rows of numbers need no cache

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
        if found := (own := Cache(name, revision)).encoder():
            return replace(found, name=name)
        if self.workers.dask:
            announce(name, revision, remote=True)
        (found,) = self.run(described, [(name, revision)])
        for each in [own] + [Cache(name, found.revision)] * (found.revision != revision):
            each.remember(found)
        return found
