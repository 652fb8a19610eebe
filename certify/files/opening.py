"""Opening the samples that users bring: arrays, frames, files, folders and patterns."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.base.paths import as_path
from certify.files.array_tables import ArrayTable
from certify.files.cells import Cells, SourceRead
from certify.files.columns import (
    NAMED,
    Column,
    Columns,
    is_index,
    matches,
    missing_column,
    no_table,
)
from certify.files.formats import format_of
from certify.files.keys import as_keys
from certify.files.label_files import open_label_file
from certify.files.obvious import group_column
from certify.files.rows import Missed, Rows
from certify.files.shards import HeldShard
from certify.files.sources import find_files
from certify.files.table import Table
from certify.files.twins import require_no_copy
from certify.files.values import as_labels, as_matrix, is_frame, joined_labels, require_real_labels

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
        shard = HeldShard.of(as_matrix(sources, role, width), role)
        read = (SourceRead("", "array", shard.count),)
        rows = Rows(role, (shard,), read=read, cells=Cells(role, shard.count, (), read))
    for what, source in given.items():
        rows = _with_column(rows, what, source, columns)
    return rows


def open_cells(sources: object, role: str, columns: Columns = _NO_COLUMNS) -> Cells:
    """Open the same sources for their columns alone. They need have no features."""
    if (opened := _open_tables(sources, role, columns, ordered=False)) is None:
        return open_rows(sources, role).cells or Cells(role, 0)
    tables = tuple(table for _, table in opened if table)
    read = tuple(source for source, _ in opened)
    return Cells(role, sum(table.count for table in tables), tables, read)


def for_several_reads(sources: Any, role: str) -> Any:
    """The same sources, with a frame opened once: an Arrow stream is empty the second time."""
    if not is_frame(sources):
        return sources
    from certify.files.frames import open_frame

    return open_frame(sources, role)


def require_groups(columns: Columns, *samples: Rows | None) -> None:
    """A named column of groups must be in use. Arrays and a model's stored rows have no columns."""
    if columns.group is not None and all(each.groups is None for each in samples if each):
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


def _open_tables(sources: Any, role: str, columns: Columns, *, ordered: bool) -> _Opened | None:
    """None if the source is an array."""
    if isinstance(frame := for_several_reads(sources, role), Table):
        return [(SourceRead("", frame.format, frame.count), frame)]
    paths = sources if isinstance(sources, list | tuple) else [sources]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    opened: _Opened = []
    for found in find_files(paths, ordered=ordered):
        if found.passed_over:
            left_out = (f"the whole file: {found.passed_over}",)
            opened.append((SourceRead(found.shown, "", left_out=left_out), None))
            continue
        table = format_of(found.path).open(found.path, f"{role} file {found.path}", role, columns)
        if found.listed and getattr(table, "is_model", False):
            raise InputError(
                f"{found.path} is a model, among the files of the {role} rows. Move it elsewhere."
            )
        table.add_constants(found.partition if table.columns else {})
        source = SourceRead(found.shown, table.format, table.count, left_out=table.left_out)
        opened.append((source, table))
    tables = [table for _, table in opened if table]
    limits.require_at_most(
        f"The number of {role} rows",
        sum(table.count for table in tables),
        limits.SAMPLE_ROWS,
        "Give a random subset.",
    )
    # An empty shard's columns are often of no type, or are not there at all.
    kept = [table for table in tables if not table.is_empty]
    kept = kept or [table for table in tables if table.columns][:1]
    if not kept:
        raise no_table(tables[0].name)
    read = set(kept)
    return [(source, table if table in read else None) for source, table in opened]


def _from_tables(
    opened: _Opened, role: str, width: int | None, columns: Columns, wanted: set[str]
) -> Rows:
    parts, read = [], []
    for source, table in opened:
        if table:
            parts.append(_from_table(table, source, role, width, columns, wanted))
            source, width = parts[-1].read[0], parts[-1].width
        read.append(source)
    require_same_columns(*(replace(part, missed=()) for part in parts))
    shards = tuple(part.shards[0] for part in parts)
    require_no_copy(shards)
    tables = tuple(table for _, table in opened if table)
    return Rows(
        role,
        shards,
        features=parts[0].features,
        found_group=parts[0].found_group,
        read=tuple(read),
        cells=Cells(role, sum(shard.count for shard in shards), tables, tuple(read)),
        missed=tuple(each for part in parts for each in part.missed),
        **{f"{what}s": _joined(parts, what, role) for what in NAMED},
    )


def _from_table(
    table: Table,
    source: SourceRead,
    role: str,
    width: int | None,
    columns: Columns,
    wanted: set[str],
) -> Rows:
    unit = _obvious_group(table, columns, used=role != "log" and "group" in wanted)
    if unit and role != "log" and "group" in wanted and not columns.independent:
        columns = replace(columns, group=unit)
    elif unit:
        columns, unit = replace(columns, ids=(*columns.ids, unit)), None
    choice = table.choose(role, width, columns)
    shard, names = table.shard(choice.features, width), [column.name for column in table.columns]
    found = {what: at for what, at in choice.named.items() if at is not None and what in wanted}
    missed, of_arrays = [], isinstance(table, ArrayTable)
    for what in NAMED:
        column = getattr(columns, what)
        if what not in wanted or column is None or matches(table.columns, column):
            continue
        error = missing_column(table.name, table.columns, columns, what)
        # Support and new rows often lack the column that the legacy rows have, and the reverse
        # holds for arrays. Then some other sample of the command must have it.
        if role not in ("support", "new") and not of_arrays:
            raise error
        if what == "group" or of_arrays:
            missed.append(Missed(what, column, str(error)))
    used = {*choice.features, *found.values(), *choice.ids}
    unnamed = {at for at, each in enumerate(table.columns) if is_index(each) and not each.name}
    source = source._replace(
        rows=shard.count,
        features=tuple(filter(None, (names[at] for at in choice.features))),
        ids=tuple(names[at] for at in choice.ids),
        ignored=tuple(
            "(no name)" if at in unnamed else name
            for at, name in enumerate(names)
            if at not in used
        ),
        **{what: names[at] for what, at in found.items()},  # type: ignore[arg-type]
    )
    return Rows(
        role,
        (shard,),
        features=() if of_arrays else tuple(names[at] for at in choice.features),
        read=(source,),
        missed=tuple(missed),
        found_group=unit,
        **{f"{what}s": _column(table, at, what, shard.count) for what, at in found.items()},
    )


def _obvious_group(table: Table, columns: Columns, *, used: bool) -> str | None:
    named = filter(None, (columns.label, columns.prediction))
    taken = {at for name in named for at in matches(table.columns, name)}
    names = [
        column.name
        for at, column in enumerate(table.columns)
        if at not in taken and column.name not in (columns.features or ())
        if column.kind not in ("list", "other")
    ]
    try:
        return None if columns.group else group_column(names)
    except InputError:
        if used and not columns.independent:
            raise
        return None


def _column(table: Table, at: int, what: str, count: int) -> Any:
    stored = table.keys(at) if what == "group" else table.labels(at)
    return _checked(stored, table.column_name(at), what, count)


def _checked(values: object, name: str, what: str, count: int) -> Any:
    if what == "group":
        return as_keys(values, name, count)
    labels = as_labels(values, name, count)
    require_real_labels(labels, name)
    return labels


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
    return np.concatenate(held) if what == "group" else joined_labels(held, role)


def _with_column(rows: Rows, what: str, source: object, columns: Columns) -> Rows:
    """The rows with labels, predictions or groups from an array or from a file of their own."""
    read = rows.read
    if isinstance(source, str | os.PathLike):
        table, at = open_label_file(source, rows.name, what, rows.count, columns)
        values = _column(table, at, what, rows.count)
        named: dict[str, Any] = {what: table.columns[at].name}
        others = tuple(each.name for each in table.columns[:at] + table.columns[at + 1 :])
        shown = SourceRead(as_path(source).name, table.format, rows.count, **named)
        read += (shown._replace(ignored=tuple(filter(None, others)), left_out=table.left_out),)
    else:
        values = _checked(source, f"{rows.name}_{what}s", what, rows.count)
    return replace(rows, read=read, **{f"{what}s": values})
