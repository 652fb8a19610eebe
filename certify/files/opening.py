"""Opening the samples that users bring: arrays, frames, files, folders and patterns."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.base import limits
from certify.base.errors import InputError, Paths, as_path
from certify.files import values
from certify.files.array_tables import ArrayTable, NpzTable
from certify.files.columns import (
    CLASS_COLUMNS,
    LABEL_NAME,
    NAMED,
    Choice,
    Column,
    Columns,
    as_words,
    group_column,
    listed,
    matches,
    missing_column,
    no_table,
)
from certify.files.copies import require_no_copy
from certify.files.keys import as_keys, collect_keys
from certify.files.rows import Missed, Rows
from certify.files.sources import PathName, find_files, open_table
from certify.files.table import LABEL_FILE, HeldTable, JoinedTable, SourceRead, Table, first_bytes
from certify.files.values import is_number

if TYPE_CHECKING:
    from certify.files.encoder import Encoder

_AS_A_PATH = re.compile(r"[!-~]*[/\\*][!-~]*|.*[/\\]\S*\*\S*|.*\S\.[a-z]{2,11}")
_NO_COLUMNS = Columns()
_Opened = list[tuple[SourceRead, Table | None]]  # no table where there is nothing to read


def open_rows(
    sources: object,
    role: str,
    *,
    width: int | None = None,
    labels: object = None,
    predictions: object = None,
    groups: object = None,
    columns: Columns = _NO_COLUMNS,
) -> Rows:
    """Open an array, a frame, or one or more files, folders or glob patterns.

    `role` names the sample in messages and is its key in an .npz. `labels`, `predictions` and
    `groups` are arrays or files with one entry per row over all shards; they replace those in the
    shards. A "log" of known `width` may have any other columns, without their being named.

    >>> open_rows(np.eye(3), "legacy", labels=["b", "a", "b"]).labels.names
    ('a', 'b')
    """
    given = dict(zip(NAMED, (labels, predictions, groups), strict=True))
    given = {what: source for what, source in given.items() if source is not None}
    if isinstance(sources, Rows):
        rows = replace(sources, name=role)
    elif (opened := _open_tables(sources, role, columns, ordered=bool(given))) is not None:
        rows = _from_tables(opened, role, width, columns, set(NAMED) - set(given))
    else:
        shard = HeldTable(values.as_matrix(sources, role, width), role)
        read = (SourceRead("", shard.format, shard.count),)
        rows = Rows(role, (shard,), read=read, cells=JoinedTable(role, shard.count, (), read))
    for what, source in given.items():
        rows = _with_column(rows, what, source, columns)
    return rows


def open_cells(sources: object, role: str, columns: Columns = _NO_COLUMNS) -> JoinedTable:
    """Open the same sources for their columns alone. They need have no features."""
    if (opened := _open_tables(sources, role, columns, ordered=False)) is None:
        return open_rows(sources, role).cells or JoinedTable(role, 0)
    tables = [table for _, table in opened if table]
    for table in tables:
        columns.ids_in(table.columns, table.name)  # refuses a misspelt one
    read = [source for source, _ in opened]
    return JoinedTable(role, sum(table.count for table in tables), tables, read)


def for_several_reads(sources: Any, role: str) -> Any:
    """The same sources, with a frame opened once: an Arrow stream is empty the second time."""
    if not _are_paths(sources) and (messages := values.as_messages(sources)):
        sources = {"text": messages}
    if not values.is_frame(sources):
        return sources
    from certify.files.arrow_tables import FrameTable

    return FrameTable(sources, role)


def embedded_like(encoder: "Encoder | None", columns: Columns, **more: Any) -> Columns:
    """The columns for a job's further rows, whose texts get the encoder of the first."""
    if encoder is None and not more:
        return columns
    from certify.files.encoder import Embedding

    embedding = replace(columns.embedding or Embedding(), **more)
    if encoder and not embedding.encoder:
        embedding = replace(embedding, encoder=encoder).named(columns.encoder)
    return replace(columns, embedding=embedding)


def stated_encoder(*samples: Any) -> "Encoder | None":
    """That of the first sample that `embed` wrote. No other kind of file is opened."""
    for sample in samples:
        tables = [sample] if isinstance(sample, Table) else []
        paths = [sample] if isinstance(sample, str | os.PathLike) else sample
        for found in find_files(paths, ordered=False) if _are_paths(paths) else ():
            if found.path.suffix.lower() == ".parquet" and not (found.passed_over or tables):
                tables.append(open_table(found.path, str(found.path), "log", _NO_COLUMNS))
        if tables and tables[0].encoder:
            return tables[0].encoder
    return None


def _are_paths(sources: Any) -> bool:
    """A list of strings holds messages, unless half of them exist or are written as paths are."""
    if not isinstance(sources, list | tuple) or not sources:
        return False
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        return False
    alike = [
        not isinstance(each, str) or os.path.lexists(each) or _AS_A_PATH.fullmatch(each[-200:])
        for each in sources[:100]
    ]
    return isinstance(sources, Paths) or 2 * sum(map(bool, alike)) >= len(alike)


def read_column(table: Table, name: str, what: str, count: int) -> Any:
    """A table's labels, predictions or groups, for `count` rows."""
    called = table.column_name(name)
    if what == "group":
        return as_keys(collect_keys(table.keys(name), called), called, count)
    return values.as_labels(table.labels(name), called, count)


def require_groups(columns: Columns, *samples: Rows | None) -> None:
    """A named column of groups must be in use. Arrays and a model's stored rows have no columns."""
    is_named = columns.group not in (None, *columns.optional)
    if is_named and all(each.groups is None for each in samples if each):
        raise InputError(
            f"--group-column names {columns.group!r}, but no file or frame with that column was "
            "given, and the rows have no groups. Give such files as --legacy and --new, or fit "
            "with --group-column so that the model stores the groups."
        )


def require_same_columns(*samples: Rows | None) -> None:
    """For all the samples of one command: features in one order, and no flag that names nothing."""
    opened = [sample for sample in samples if sample]
    orders = {sample.features: sample.shards[0].name for sample in opened}
    for (first, first_name), (names, name) in combinations(orders.items(), 2):
        require_column_order(names, name, first, first_name)
    # A model's stored rows have no cells. The model keeps their names, if they had any.
    for unnamed in (each for each in opened if each.cells and len(each.features) < each.width):
        for sample in opened:
            require_numbered_order(sample, unnamed.shards[0].name)
    for what, column, message in (each for sample in opened for each in sample.missed):
        used = [getattr(source, what) for sample in opened for source in sample.read]
        if not matches([Column(name, "text") for name in used if name is not None], column):
            raise InputError(message)


def require_column_order(
    names: Iterable[object], name: str, expected: Iterable[str], source: str
) -> None:
    found, wanted = ([str(text).casefold() for text in each] for each in (names, expected))
    if found != wanted and set(found) == set(wanted):
        raise InputError(
            f"{name} has its columns in another order than {source}. Put them in one order, or "
            "list them in order with --feature-column."
        )


def require_numbered_order(sample: Rows, unnamed: str) -> None:
    """Beside features without names, e10 may not stand before e2 unless a flag says so."""
    found = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in sample.features]
    numbers = [int(each[2]) for each in found if each]
    if sample.listed or len(numbers) < len(found) or len({each[1] for each in found if each}) > 1:
        return
    for at in np.flatnonzero(np.diff(numbers) < 0)[:1]:
        raise InputError(
            f"{sample.shards[0].name} has {sample.features[at]!r} before "
            f"{sample.features[at + 1]!r}, and {unnamed} has no names to match them by. Put the "
            "columns in the order of their numbers; or, if theirs is right, pass "
            "--feature-column '*'."
        )


def _open_tables(sources: Any, role: str, columns: Columns, *, ordered: bool) -> _Opened | None:
    """None if the source is an array."""
    if isinstance(frame := for_several_reads(sources, role), Table):
        return [(SourceRead("", frame.format, frame.count), frame)]
    paths = sources if isinstance(sources, list | tuple) else [sources]
    if not (isinstance(sources, str) or _are_paths(paths)):
        return None
    opened: _Opened = []
    for found in find_files(paths, ordered=ordered):
        if found.passed_over:
            left_out = (f"the whole file: {found.passed_over}",)
            opened.append((SourceRead(found.shown, "", left_out=left_out), None))
            continue
        table = open_table(found.path, f"{role} file {found.path}", role, columns)
        if found.listed and getattr(table, "is_model", False):
            raise InputError(
                f"{found.path} is a model, among the files of the {role} rows. Move it elsewhere."
            )
        table.add_constants(found.partition if table.columns else {})
        source = SourceRead(found.shown, table.format, table.count, left_out=table.left_out)
        opened.append((source, table))
    tables = [table for _, table in opened if table]
    count = sum(table.count for table in tables)
    limits.require_at_most(
        f"The number of {role} rows", count, limits.SAMPLE_ROWS, "Give a random subset."
    )
    # An empty shard's columns are often of no type, or are not there at all.
    kept = {table for table in tables if not table.is_empty}
    kept = kept or set([table for table in tables if table.columns][:1])
    if not kept:
        raise no_table(tables[0].name)
    return [(source, table if table in kept else None) for source, table in opened]


def _from_tables(
    opened: _Opened, role: str, width: int | None, columns: Columns, wanted: set[str]
) -> Rows:
    parts, read = [], []
    for source, table in opened:
        if table:
            parts.append(_from_table(table, source, role, width, columns, wanted))
            source, width = parts[-1].read[0], parts[-1].width
            columns = embedded_like(parts[-1].encoder, columns)
        read.append(source)
    require_same_columns(*(replace(part, missed=()) for part in parts))
    shards = tuple(part.shards[0] for part in parts)
    require_no_copy(shards)
    tables = [table for _, table in opened if table]
    return replace(
        parts[0],
        shards=shards,
        read=tuple(read),
        cells=JoinedTable(role, sum(shard.count for shard in shards), tables, read),
        missed=tuple(each for part in parts for each in part.missed),
        **{f"{what}s": _joined(parts, what, role) for what in NAMED},
    )


def _rows_of(table: Table, choice: Choice, width: int | None, columns: Columns) -> Table:
    """The one place where a table gets its rows of numbers."""
    if choice.features and not table.encoder:
        return table.with_features(choice.features, width)
    from certify.files.encoder import Embedding
    from certify.files.texts import of_embedded, of_messages

    embedding = columns.embedding or Embedding()
    if choice.features:
        return of_embedded(embedding, table, choice.features, columns.encoder, width)
    return of_messages(embedding, table, choice.messages, columns.encoder, width)


def _from_table(
    table: Table,
    source: SourceRead,
    role: str,
    width: int | None,
    columns: Columns,
    wanted: set[str],
) -> Rows:
    columns = columns.held_by(table.columns)
    grouped = role != "log" and "group" in wanted and not columns.independent
    unit = _obvious_group(table, columns, used=grouped)
    if unit:
        columns = replace(columns, group=unit) if grouped else columns.ignoring(unit)
    choice, of_arrays = table.choose(role, width, columns), isinstance(table, ArrayTable)
    shard, missed = _rows_of(table, choice, width, columns), []
    for what in (what for what in NAMED if what in wanted):
        if (column := getattr(columns, what)) is None or table.find(column):
            continue
        error = missing_column(table.name, table.columns, columns, what)
        # Support and new rows often lack the column that the legacy rows have, and the reverse
        # holds for arrays. Then some other sample of the command must have it.
        if role not in ("support", "new") and not of_arrays:
            raise error
        if what == "group" or of_arrays:
            missed.append(Missed(what, column, str(error)))
    named = {what: name for what, name in choice.named.items() if what in wanted}
    if shard.encoder and role != "log" and "label" in wanted and columns.label is None:
        named |= _obvious_label(table, role, {*named.values(), *choice.ids})
    features = tuple(table.columns[at].name for at in choice.features)
    used = {*features, *named.values(), *choice.ids, *choice.messages}
    source = source._replace(
        rows=shard.count,
        features=tuple(filter(None, features)),
        ids=choice.ids,
        ignored=tuple(
            each.name or "(no name)"
            for each in table.columns
            if each.name not in used and not each.is_nested
        ),
        **named,  # type: ignore[arg-type]
    )
    return Rows(
        role,
        (shard,),
        features=() if of_arrays else features,
        listed=columns.features is not None,
        read=(source,),
        cells=JoinedTable(role, shard.count),
        missed=tuple(missed),
        found_group=unit if grouped else None,
        **{f"{what}s": read_column(table, name, what, shard.count) for what, name in named.items()},
    )


def _obvious_group(table: Table, columns: Columns, *, used: bool) -> str | None:
    """In a chat's log, `user` may be what the user said."""
    taken = {*columns.roles_in(table.columns, table.name).values(), *(columns.features or ())}
    plain = (c for c in table.columns if c.kind not in ("list", "other") and not c.is_prose)
    try:
        return None if columns.group else group_column(c.name for c in plain if c.name not in taken)
    except InputError:
        if used:
            raise
        return None


def _obvious_label(table: Table, role: str, taken: set[str]) -> dict[str, str]:
    """Beside messages, one complete column of such a name holds their classes."""
    usual = ("label",) if role in ("support", "new") else CLASS_COLUMNS
    with suppress(InputError, ValueError):
        (name,) = (name for name in table.names if as_words(name) in usual and name not in taken)
        read_column(table, name, "label", table.count)
        return {"label": name}
    return {}


def _joined(parts: Sequence[Rows], what: str, role: str) -> Any:
    held = [getattr(part, f"{what}s") for part in parts]
    lacking = [part for part, column in zip(parts, held, strict=True) if column is None]
    if len(held) == 1 or len(lacking) == len(held):
        return held[0]
    if lacking:
        raise InputError(
            f"{lacking[0].shards[0].name} has no {what}s, but other shards have. Give them in "
            "every shard, or in none."
        )
    return np.concatenate(held) if what == "group" else values.collect_labels(held, role)


def _with_column(rows: Rows, what: str, source: object, columns: Columns) -> Rows:
    """The rows with labels, predictions or groups from an array or from a file of their own."""
    key, read = f"{rows.name}_{what}s", rows.read
    if isinstance(source, str | os.PathLike):
        table, name = _open_column(source, key, what, rows.count, columns)
        column = read_column(table, name, what, rows.count)
        others = tuple(each for each in table.names if each and each != name)
        named: dict[str, Any] = {what: name, "ignored": others, "left_out": table.left_out}
        read += (SourceRead(as_path(source).name, table.format, rows.count, **named),)
    elif what == "group":
        column = as_keys(source, key, rows.count)
    else:
        values.require_real_labels(column := values.as_labels(source, key, rows.count), key)
    return replace(rows, read=read, **{f"{what}s": column})


def _open_column(
    source: PathName, key: str, what: str, count: int, columns: Columns
) -> tuple[Table, str]:
    """A file of its own, and its column: the one that is named, or its only one beside an index."""
    path, own = as_path(source), Columns(encoding=columns.encoding, quoting=columns.quoting)
    table = open_table(path, f"{key} file {path}", LABEL_FILE, own)
    if table.format == "text" and len(table.columns) == 1 and _has_header(table, count):
        table = open_table(path, table.name, LABEL_FILE, replace(own, header=True))
    usual = [key, *["y"] * (what == "label")] if isinstance(table, ArrayTable) else []
    for name in filter(None, [getattr(columns, what), *usual]):
        if table.find(name):
            return table, table.names[table.position(name)]
    candidates = [each.name for each in table.columns if not each.is_index]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name} has the columns {listed(table.columns)}. Name one with --{what}-column."
        )
    return table, candidates[0]


def _has_header(table: Table, count: int) -> bool:
    """A header stands once, and is either the one line too many or a name such as `label`."""
    first = next(table.texts(table.names))[0][0].as_py() if table.count else ""
    if table.count != count + 1 and not LABEL_NAME.fullmatch(first.lower()):
        return False
    times, numbers = 0, True
    for batch in table.texts(table.names):
        texts = batch[0].to_pylist()
        times += texts.count(first)
        numbers = numbers and all(map(is_number, set(texts)))
    if table.count == count + 1 and (times > 1 or numbers):
        raise InputError(
            f"{table.name} has {count + 1:,} lines for {count:,} rows, and the first, {first!r}, "
            "may be a header or a label. Remove the extra line, or name the column 'label'."
        )
    return times == 1 and not numbers


class Archive:
    """The arrays of a model's .npz file, by key. No file stays open between uses."""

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
