"""A table's messages as rows. Each is embedded once, and is known by its text ever after."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.base.workers import progress
from certify.files.encoder import Cache, Embedding, Encoder, announce, encode, text_key
from certify.files.table import Table, block_rows
from certify.files.values import row_shape

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # see reports/texts.md
KEY = np.dtype("V16")
_TEXTS_AT_ONCE = 512  # between saves, and in one task on Dask
_KEYS_AT_ONCE = 2**16


class Messages(Table):
    """The rows of a table's `messages`: from the cache, or else the table's own features."""

    encoder: Encoder
    local, dtype = True, np.dtype(np.float32)
    _own: Table | None = None

    def __init__(
        self,
        table: Table,
        messages: Sequence[str],
        encoder: Encoder,
        examples: Mapping[bytes, Floats],
    ) -> None:
        self.name, self.count, self.width = table.name, table.count, encoder.width
        self.messages, self.encoder, self._table = tuple(messages), encoder, table
        self._examples = examples
        self.text_keys, self.empty, start = np.empty(self.count * bool(messages), KEY), 0, 0
        for texts in self._texts() if messages else ():
            keys = np.frombuffer(b"".join(map(text_key, texts)), KEY)
            self.text_keys[start : (start := start + len(texts))] = keys
            self.empty += sum(not text.strip() for text in texts)
        # Their rows differ in the last digits from machine to machine.
        self.digest = hashlib.sha256(self.text_keys.tobytes()).hexdigest() if messages else None

    @cached_property
    def _cache(self) -> Cache:
        return Cache(self.encoder.name, self.encoder.revision)

    def read_from(self, own: Table) -> None:
        """Take the rows that the table has, and leave the cache alone."""
        self._own, self.width, self.dtype = own, own.width, own.dtype
        self.truncated = self._table.truncated

    def embed(self, embedding: Embedding) -> None:
        """Fill the cache with the texts that it lacks, and count those that were truncated."""
        if (truncated := self._truncated_in_cache()) is None:
            self._fill_cache(embedding)
            truncated = self._truncated_in_cache()
        self.truncated = truncated or 0  # if rows have gone again, reading them says so

    def _truncated_in_cache(self) -> int | None:
        """None if it lacks a text. The keys tell that, so the texts need not be read again."""
        truncated = 0
        for at in range(0, self.count, _KEYS_AT_ONCE):
            times = Counter(self.text_keys[at : at + _KEYS_AT_ONCE].tolist())
            if len(held := self._cache.truncated(times)) < len(times):
                return None
            truncated += sum(times[key] for key, cut in held.items() if cut)
        return truncated

    def _fill_cache(self, embedding: Embedding) -> None:
        waiting, encoder = deque[list[tuple[bytes, int]]](), self.encoder
        with progress(f"Embedding {self.name}", self.count) as advance:
            pieces = self._missing(waiting, advance)
            if (first := next(pieces, None)) is None:  # another run has just embedded them
                return
            if embedding.workers.dask:
                announce(encoder.name, encoder.revision, remote=True)
            for encoded in embedding.run(partial(encode, encoder), chain([first], pieces)):
                keys, times = zip(*waiting.popleft(), strict=True)
                self._cache.add(keys, encoded)
                advance(sum(times))

    def _missing(
        self, waiting: deque[list[tuple[bytes, int]]], advance: Callable[[int], None]
    ) -> Iterator[list[str]]:
        """Texts of like length, which need little padding. Their keys and counts are `waiting`."""
        start = 0
        for texts in self._texts():
            keys = self.text_keys[start : (start := start + len(texts))].tolist()
            held, times = self._cache.truncated(keys), Counter(keys)
            advance(sum(map(times.__getitem__, held)))
            lacking = {key: text for key, text in zip(keys, texts, strict=True) if key not in held}
            order = sorted(lacking, key=lambda key: len(lacking[key]))
            for at in range(0, len(order), _TEXTS_AT_ONCE):
                some = order[at : at + _TEXTS_AT_ONCE]
                waiting.append([(key, times[key]) for key in some])
                yield [lacking[key] for key in some]

    def _texts(self) -> Iterator[list[str]]:
        """Several columns, such as a subject and a body, are the lines of one message."""
        from certify.files.arrow_values import as_shown

        for batch in self._table.batches(self.messages):
            columns = map(as_shown, batch.columns)
            yield ["\n".join(parts) for parts in zip(*columns, strict=True)]

    def runs(self, start: int, stop: int) -> Iterator[Floats]:
        step = block_rows(self.width)
        spans = (self.text_keys[at : min(at + step, stop)] for at in range(start, stop, step))
        cached = (self._cache.rows(keys.tolist(), self.width) for keys in spans)
        for rows in self._own.runs(start, stop) if self._own else cached:
            yield self._with_examples(rows, self.text_keys[start : (start := start + len(rows))])

    def fill(self, target: Floats, places: Integers, indices: Integers) -> None:
        if self._own:
            return super().fill(target, places, indices)
        for at in range(0, len(indices), step := block_rows(self.width)):
            keys = self.text_keys[indices[at : at + step]]
            rows = self._cache.rows(keys.tolist(), self.width)
            target[places[at : at + step]] = self._with_examples(rows, keys)
        return None

    def _with_examples(self, rows: Floats, keys: np.ndarray) -> Floats:
        own = {at: self._examples[k] for at, k in enumerate(keys.tolist()) if k in self._examples}
        if own:
            rows = rows.copy()
            rows[list(own)] = list(own.values())
        return rows


def of_messages(
    embedding: Embedding, table: Table, messages: Sequence[str], name: str | None, width: int | None
) -> Messages:
    known = embedding.named(name).encoder
    if known is None and width is not None:
        if not table.count:  # its embeddings, if any, have no type to be known by
            raise InputError(f"{table.name} has no rows. Give a file that has some.")
        raise InputError(
            f"{table.name} holds messages (in {messages[0]!r}), but the model or the other "
            "rows come from an encoder that is not known. Name that sentence-transformers "
            "model with --encoder; or add the embeddings, and name them with --feature-column."
        )
    found = embedding.identified(*(known.name, known.revision) if known else (DEFAULT_ENCODER, ""))
    (known or found).require_same(found)
    row_shape((table.count, found.width), f"{table.name}, embedded by {found.name},", width)
    rows = Messages(table, messages, found, embedding.examples)
    rows.embed(embedding)
    return rows


def of_embedded(
    embedding: Embedding, table: Table, features: Sequence[int], name: str | None, width: int | None
) -> Messages:
    """A table that `embed` wrote, which needs no encoder here."""
    assert table.encoder is not None
    known = embedding.encoder or replace(embedding, encoder=table.encoder).named(name).encoder
    if known and not known.is_same(table.encoder):
        raise InputError(
            f"{table.name} was embedded by {table.encoder}, which is not the encoder of the "
            f"model or the other rows, {known}. Give its texts, or embed them with that one."
        )
    rows = Messages(table, table.messages, table.encoder, embedding.examples)
    rows.read_from(table.with_features(features, width))
    return rows
