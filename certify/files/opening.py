"""Opening the samples that users bring: arrays, files, folders and patterns."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files import archive, npy
from certify.files.columns import Columns
from certify.files.frames import frame_rows
from certify.files.rows import Rows
from certify.files.shards import HeldShard, first_bytes, reading
from certify.files.values import as_labels, as_matrix

_BINARY = {".npy": npy.MAGIC, ".npz": archive.MAGIC, ".parquet": b"PAR1"}
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_NO_COLUMNS = Columns()


def open_rows(
    sources: object,
    role: str,
    *,
    width: int | None = None,
    labels: object = None,
    predictions: object = None,
    columns: Columns = _NO_COLUMNS,
) -> Rows:
    """Open an array, a DataFrame, or one or more files, folders or glob patterns.

    `role` names the sample in messages and is its key in an .npz. `labels` and `predictions` are
    arrays or files with one entry per row over all shards; they replace those in the shards.

    >>> open_rows(np.eye(3), "legacy", labels=["b", "a", "b"]).labels.names
    ('a', 'b')
    """
    paths = _paths(sources)
    if isinstance(sources, Rows):
        parts = [sources]
    elif hasattr(sources, "iloc") and hasattr(sources, "columns"):
        parts = [frame_rows(sources, role, width, columns)]
    elif paths is None:
        parts = [Rows(role, (HeldShard.of(as_matrix(sources, role, width), role),))]
    else:
        parts = []
        for path in _files(paths, ordered=labels is not None or predictions is not None):
            parts.append(_open_file(path, role, width, columns, labels is None))
            width = parts[-1].width if parts[-1].count else width
        parts = [part for part in parts if part.count] or parts[:1]
        require_same_columns(*parts)
    count = sum(part.count for part in parts)
    limits.require_at_most(
        f"The number of {role} rows", count, limits.SAMPLE_ROWS, "Give a random subset."
    )
    return Rows(
        role,
        tuple(shard for part in parts for shard in part.shards),
        _classes(labels, parts, role, "labels", columns.label),
        _classes(predictions, parts, role, "predictions", columns.prediction),
        parts[0].features,
    )


def require_same_columns(*samples: Rows | None) -> None:
    """Refuse tables that have the same columns of features in different orders."""
    orders = {sample.features: sample.shards[0].name for sample in samples if sample}
    for (first, first_name), (names, name) in combinations(orders.items(), 2):
        require_column_order(names, name, first, first_name)


def require_column_order(
    names: Iterable[object], name: str, expected: Iterable[str], source: str
) -> None:
    found, wanted = ([str(text).casefold() for text in each] for each in (names, expected))
    if found != wanted and set(found) == set(wanted):
        raise InputError(
            f"{name} has its columns in another order than {source}. Put them in one order, or "
            "list them in order with --feature-column."
        )


def _paths(sources: Any) -> list[Path] | None:
    items = sources if isinstance(sources, list | tuple) else [sources]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [Path(item) for item in items]
    return None


def _files(paths: Sequence[Path], *, ordered: bool) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        files = _expand(path)
        if ordered and files != sorted(files, key=_with_padded_numbers):
            raise InputError(
                f"The files of {path} sort differently by name and by number (10 before 2), so "
                "the labels could meet the wrong rows. Give the files one by one, in order."
            )
        for file in files:
            first_bytes(file)
            if (place := os.path.realpath(file)) in found:
                raise InputError(
                    f"{file} is given twice, so its rows would count twice. Give each file once."
                )
            found[place] = file
    return list(found.values())


def _with_padded_numbers(path: Path) -> Path:
    return Path(re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _expand(path: Path) -> list[Path]:
    """The files that a path stands for, in the order of their names."""
    if os.path.isdir(path):
        with reading(path):
            files = [
                file
                for file in path.rglob("*")
                if file.name.lower().endswith((*_BINARY, *_TEXT))
                and not any(part[0] in "._" for part in file.relative_to(path).parts)
                and not file.is_dir()
            ]
    elif os.path.lexists(path) or not set(str(path)) & set("*?["):
        return [path]
    else:
        files = [Path(match) for match in glob.glob(str(path), recursive=True)]
    if not files:
        raise InputError(f"{path} matches no .npy, .npz, Parquet, CSV or TSV file. Check the path.")
    return sorted(files)


def _format(path: Path) -> str:
    start = first_bytes(path)
    if path.name.lower().endswith(_TEXT) and not start.startswith((npy.MAGIC, b"PK\3\4")):
        return "text"
    for suffix, magic in _BINARY.items():
        if start.startswith(magic):
            return suffix
    if path.suffix.lower() in _BINARY:
        raise InputError(
            f"{path} does not start as a {path.suffix} file does: it is corrupt, or of another "
            "kind. Save it again, or give it the suffix of its format."
        )
    raise InputError(
        f"{path} is of no known format. Save it as .npy, .npz, .parquet, .csv, .tsv or .txt."
    )


def _open_file(path: Path, role: str, width: int | None, columns: Columns, labelled: bool) -> Rows:
    kind = _format(path)
    if kind == ".npy":
        return Rows(role, (npy.NpyShard.open(path, f"{role} file {path}", width),))
    if kind == ".npz":
        arrays = archive.Archive(path)
        key = _rows_key(arrays, role)
        # `y` belongs to `X`, or to the only rows there are; not to one role among several.
        shared = ["y"] if key == "X" or len(_tables(arrays)) == 1 else []
        labels = _first_key(arrays, columns.label, f"{key}_labels", f"{role}_labels", *shared)
        predictions = _first_key(arrays, columns.prediction, f"{key}_predictions")
        return arrays.sample(key, width, labels if labelled else None, predictions)
    from certify.files.table_rows import open_table, table_rows

    table = open_table(path, f"{role} file {path}", columns, parquet=kind == ".parquet")
    return table_rows(table, role, width, columns)


def _first_key(arrays: archive.Archive, *keys: str | None) -> str | None:
    return next((key for key in keys if key in arrays.keys), None)


def _tables(arrays: archive.Archive) -> list[str]:
    """The keys that could be rows."""
    others = [key for key in arrays.keys if key != "y"]
    return others if len(others) == 1 else [key for key in others if len(arrays.shape(key)) > 1]


def _rows_key(arrays: archive.Archive, role: str) -> str:
    if key := _first_key(arrays, role, "X"):
        return key
    keys = arrays.keys
    tables = _tables(arrays)
    if len(tables) != 1 or tables[0] in ("support", "origin", "legacy", "new"):
        raise InputError(
            f"{arrays.path} holds {', '.join(keys[:10]) or 'nothing'}, so it is not clear which "
            f"are the {role} rows. Save them under the key `{role}` or `X`."
        )
    return tables[0]


def _classes(
    given: object, parts: Sequence[Rows], role: str, what: str, column: str | None
) -> Labels | None:
    """The labels or the predictions: those given, or else those that the shards hold."""
    count = sum(part.count for part in parts)
    if isinstance(given, str | os.PathLike):
        return _read_labels(Path(given), f"{role}_{what}", count, column)
    if given is not None:
        return as_labels(given, f"{role}_{what}", count)
    held = [getattr(part, what) for part in parts]
    if all(labels is None for labels in held):
        # Support and new rows often lack the column that the legacy rows have.
        if column is not None and parts[0].features and role not in ("support", "new"):
            raise InputError(
                f"{parts[0].shards[0].name} has no column {column!r}. Check {_flag(what)}."
            )
        return None
    if None in held:
        raise InputError(
            f"{parts[held.index(None)].shards[0].name} has no {what}, but other shards have. "
            "Give them in every shard, or in none."
        )
    names = sorted({name for labels in held for name in labels.names})
    limits.require_at_most(
        f"The number of classes in {role}", len(names), limits.CLASSES, "Give classes, not ids."
    )
    code = {name: index for index, name in enumerate(names)}
    codes = [np.array([code[n] for n in each.names], np.int32)[each.codes] for each in held]
    return Labels(np.concatenate(codes), tuple(names))


def _read_labels(path: Path, key: str, count: int, column: str | None) -> Labels:
    kind, name = _format(path), f"{key} file {path}"
    if kind == ".npy":
        with reading(name), path.open("rb") as file:
            header = npy.read_header(file, path.stat().st_size, name)
            return as_labels(npy.read_labels(file, header, name), name, count)
    if kind == ".npz":
        arrays = archive.Archive(path)
        others = arrays.keys if len(arrays.keys) == 1 else ["y"] if key.endswith("labels") else []
        return arrays.labels(_first_key(arrays, column, key, *others) or key, count)
    from certify.files.table_rows import table_labels

    return table_labels(path, name, count, column, _flag(key), parquet=kind == ".parquet")


def _flag(what: str) -> str:
    return "--label-column" if what.endswith("labels") else "--prediction-column"
