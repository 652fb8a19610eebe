"""A table yields batches of named columns. Every file, frame and array is opened as one."""

import copy
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from certify.base import limits
from certify.base.arrays import Floats, Integers, Labels
from certify.base.errors import InputError
from certify.files import values
from certify.files.columns import Choice, Column, Columns, choose, find, listed, matches
from certify.files.keys import Keys, arrow_keys

if TYPE_CHECKING:
    import pyarrow as pa

    from certify.files.encoder import Encoder

Run = TypeVar("Run")
LABEL_FILE = "labels"  # the role of a file that holds one column, and no features


def digested_rows(width: int) -> int:
    """The rows hashed together: 2 MB of float32. Digests depend on it, so it must never change."""
    return max(1, 2**19 // width)


def block_rows(width: int) -> int:
    """The rows read and scored together. Fewer cost more calls, and more fall out of the cache."""
    return 2 * digested_rows(width)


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


class Table:
    """Picklable, and holds no open file. Each method makes one pass, in bounded memory.

    A file's reader is made as `Reader(path, name, role, columns)`. It sets `name`, `columns` and
    `count`, and defines `stored`. A table that makes its rows in another way defines `runs`.
    """

    name: str  # what messages call it
    count: int
    columns: tuple[Column, ...] = ()
    format = ""
    stride = limits.SAMPLE_ROWS  # the most rows that may have to be read to reach one of them
    left_out: tuple[str, ...] = ()  # what it holds beside its rows, in words
    read: tuple[SourceRead, ...] = ()  # of each file, if it joins several
    # These are set by `with_features`.
    features: tuple[int, ...] = ()
    width = 0
    dtype: np.dtype[Any] = np.dtype(float)
    costly = False  # whether its rows take so much memory that one such file is read at a time
    local = False  # whether only this process can read them, and no cluster
    # These are set where its rows were made from texts.
    encoder: "Encoder | None" = None
    messages: tuple[str, ...] = ()  # the columns that were embedded
    text_keys: np.ndarray = np.empty(0, "V16")
    truncated = empty = 0  # counts of messages
    digest: str | None = None  # in place of that of its numbers
    _constants: Mapping[int, str] = {}

    def stored(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence["pa.Array"]]:
        """The distinct columns at these positions, from row `start` on, about `rows` at a time.

        `start` is 0 unless a `stride` is set. A format without types parses them if `numbers`.
        """
        raise NotImplementedError

    @property
    def is_empty(self) -> bool:
        return not self.count

    # Its columns, by name.

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.kind == "text")

    def find(self, pattern: str) -> tuple[str, ...]:
        """The names that match, in any letter case."""
        return tuple(self.columns[at].name for at in matches(self.columns, pattern))

    def position(self, name: str) -> int:
        if (at := find(self.columns, name, self.name)) is None:
            raise InputError(f"{self.name} has no column {name!r}. It has {listed(self.columns)}.")
        return at

    def column_name(self, name: str) -> str:
        return self.name if len(self.columns) == 1 else f"column {name!r} of {self.name}"

    def add_constants(self, constants: Mapping[str, str]) -> None:
        """Add the columns that a partition's path holds. They are never features."""
        added = [name for name in constants if name not in self.names]
        self._constants = dict(enumerate(map(constants.__getitem__, added), len(self.columns)))
        self.columns += tuple(Column(name, "index") for name in added)

    def batches(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        """These columns as they are stored, at most 65,536 rows at a time."""
        import pyarrow as pa

        wanted, most, count = [self.position(name) for name in names], values.LABELS_AT_ONCE, 0
        own = list(dict.fromkeys(at for at in wanted if at not in self._constants))
        for batch in self.stored(own, most) if own else [[]]:
            arrays = dict(zip(own, batch, strict=True))
            length = len(batch[0]) if own else self.count
            for span in spans(0, length, most):
                parts = [
                    arrays[at].slice(span.start, len(span))
                    if at in arrays
                    else pa.repeat(self._constants[at], len(span))
                    for at in wanted
                ]
                yield pa.RecordBatch.from_arrays(parts, list(names))
            count += length
        if count != self.count:
            raise InputError(
                f"{self.name} has {count:,} values in {', '.join(names)} for {self.count:,} rows. "
                "Give one per row."
            )

    def texts(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        """The same as text that is alike in every format; a missing value is ""."""
        import pyarrow as pa

        from certify.files.arrow_values import as_texts

        for batch in self.batches(names):
            texts = map(as_texts, batch.columns, map(self.column_name, names))
            yield pa.RecordBatch.from_arrays(list(texts), list(names))

    def keys(self, name: str) -> Iterator[Keys]:
        return (arrow_keys(batch[0], self.column_name(name)) for batch in self.batches([name]))

    def coded(self, name: str) -> Iterator[Labels]:
        """A column of classes as they are spelt, in parts for `values.joined_labels`."""
        from certify.files.arrow_values import as_coded

        return (as_coded(batch[0], self.column_name(name)) for batch in self.batches([name]))

    def labels(self, name: str) -> Labels:
        labels = values.collect_labels(self.coded(name), self.column_name(name))
        values.require_real_labels(labels, self.column_name(name))
        return labels

    def take(self, indices: ArrayLike, names: Sequence[str]) -> dict[str, list[str]]:
        """These columns in these rows, in the order given, as text for a person to read."""
        from certify.files.arrow_values import as_shown

        order, wanted = in_order(indices, self.count)
        taken = {name: np.full(len(wanted), "", object) for name in names}
        batches = self.batches(list(taken)) if taken and len(wanted) else ()
        for batch, some, within in located(wanted, batches):
            for texts, array in zip(taken.values(), batch.columns, strict=True):
                texts[order[some]] = as_shown(array, within)
            if some.stop == len(wanted):
                break
        return {name: texts.tolist() for name, texts in taken.items()}

    # Its rows of features.

    def choose(self, role: str, width: int | None, columns: Columns) -> Choice:
        return choose(self.columns, columns, self.name, width, log=role == "log")

    def with_features(self, features: Sequence[int], width: int | None) -> "Table":
        """The same table, with the columns at these positions as its rows."""
        table = copy.copy(self)
        table.features = tuple(features)
        first = next(table.runs(0, 1), np.empty((0, width or len(features))))
        _, table.width = values.row_shape((self.count, first.shape[1]), self.name, width)
        table.dtype = first.dtype
        return table

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Rows start to stop as they are stored, in 2-D runs of any modest length."""
        from certify.files.arrow_values import as_matrix

        lists = self.columns[self.features[0]].kind == "list"
        rows = block_rows(self.width) if self.width else 1
        for batch in self.stored(self.features, rows, start, numbers=not lists):
            if len(batch[0]):
                yield as_matrix(batch, self.name, start, self.width, lists=lists)[: stop - start]
            if (start := start + len(batch[0])) >= stop:
                break

    def blocks(self, start: int, stop: int) -> Iterator[Floats]:
        """The same rows as finite floats, in blocks that start at the same rows in every format."""
        for run in regrouped(self.runs(start, stop), block_rows(self.width)):
            rows = values.as_floats(run)
            values.require_finite(rows, self.name, start)
            start += len(rows)
            yield rows
        if start != stop:
            raise InputError(f"{self.name} changed while it was read. Run again once it is whole.")

    def fill(self, target: Floats, places: Integers, indices: Integers) -> None:
        """Put the rows at these ascending indices at these places, in at most one pass."""
        direct = self.stride == 1  # then the other rows need not be looked at
        runs = (self.runs if direct else self.blocks)(0, self.count)
        for run, some, within in located(indices, runs):
            target[places[some]] = rows = values.as_floats(run[within])
            if direct and not np.isfinite(rows).all():
                start = indices[some.start] - within[0]
                values.require_finite(values.as_floats(run), self.name, start)


class HeldTable(Table):
    """Rows in memory, with no other columns."""

    format, stride, local = "array", 1, True

    def __init__(self, rows: np.ndarray, name: str) -> None:
        self.name, self.rows, self.dtype = name, rows, rows.dtype
        self.count, self.width = rows.shape

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        return (self.rows[at.start : at.stop] for at in spans(start, stop, block_rows(self.width)))


class JoinedTable(Table):
    """The files of a sample, one below another: the columns that all have, beside the features."""

    def __init__(
        self, name: str, count: int, parts: Sequence[Table] = (), read: Sequence[SourceRead] = ()
    ) -> None:
        self.name, self.count, self.parts, self.read = name, count, tuple(parts), tuple(read)
        if parts:
            shared = set(parts[0].names).intersection(*(part.names for part in parts))
            shared -= {name for source in read for name in source.features}
            plain = (each for each in parts[0].columns if each.kind not in ("list", "other"))
            self.columns = tuple(each for each in plain if each.name in shared)

    def column_name(self, name: str) -> str:
        return f"Column {name!r} of {self.name}"

    def batches(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        if not self.parts:
            raise InputError(f"{self.name} is an array, so it has no column {names[0]!r}.")
        return (batch for part in self.parts for batch in part.batches(names))


class TurnedTable(JoinedTable):
    """The same columns, with the first `shift` rows moved to the end."""

    def __init__(self, table: JoinedTable, shift: int) -> None:
        super().__init__(table.name, table.count, table.parts, table.read)
        self.shift = shift

    def batches(self, names: Sequence[str]) -> Iterator["pa.RecordBatch"]:
        return _turned(partial(super().batches, names), self.shift)


class TurnedRows(Table):
    """The rows of some shards, likewise. They are only ever read whole."""

    local = True

    def __init__(self, shards: Sequence[Table], shift: int) -> None:
        self.name, self.width, self.encoder = shards[0].name, shards[0].width, shards[0].encoder
        self.count, self.shards, self.shift = sum(each.count for each in shards), shards, shift
        self.dtype = np.result_type(*(values.float_type(each.dtype) for each in shards))
        self.digest = "".join(each.digest or "" for each in shards) or None

    def runs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        return _turned(lambda: (a for s in self.shards for a in s.blocks(0, s.count)), self.shift)


def _turned(read: Callable[[], Iterable[Any]], shift: int) -> Iterator[Any]:
    for is_top in (False, True):
        left = shift
        for run in read():
            if len(part := run[:left] if is_top else run[left:]):
                yield part
            if not (left := max(0, left - len(run))) and is_top:
                return


def in_order(indices: ArrayLike, count: int) -> tuple[Integers, Integers]:
    """The order that sorts these numbers of rows, and the sorted numbers."""
    wanted = np.asarray(indices, np.int64)
    if len(wanted) and not 0 <= wanted.min() <= wanted.max() < count:
        raise IndexError(f"There are {count} rows")
    order = np.argsort(wanted)
    return order, wanted[order]


def located(
    indices: Integers, runs: Iterable[Run], length: Callable[[Any], int] = len
) -> Iterator[tuple[Run, slice, Integers]]:
    """Each run that holds some of these ascending rows, which of them, and their places in it."""
    start = 0
    for run in runs:
        first, last = np.searchsorted(indices, [start, start + length(run)])
        if first < last:
            yield run, slice(first, last), indices[first:last] - start
        start += length(run)


def spans(start: int, stop: int, step: int) -> Iterator[range]:
    return (range(first, min(first + step, stop)) for first in range(start, stop, step))


def regrouped(runs: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows in runs of `size`, and then the rest."""
    waiting: list[np.ndarray] = []
    missing = size
    for run in runs:
        while len(run):
            waiting.append(run[:missing])
            run, missing = run[missing:], missing - len(waiting[-1])
            if not missing:
                yield waiting[0] if len(waiting) == 1 else np.concatenate(waiting)
                waiting, missing = [], size
    if waiting:
        yield np.concatenate(waiting)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn the system's refusal to read a file into ours."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror or error}. Check the path and the file."
        ) from error


def first_bytes(path: Path) -> bytes:
    """The start of a file, which must be a regular one and not empty."""
    with reading(path):
        if "\0" in str(path) or not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path} is not a regular file. Give the name of a saved file.")
        with path.open("rb") as file:
            start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Save or copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return start
