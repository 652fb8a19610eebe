"""A DataFrame as a sample, with its columns chosen as those of a file are."""

from typing import Any

import numpy as np

from certify.files.columns import HEAD_ROWS, Column, Columns, choose
from certify.files.rows import Rows
from certify.files.shards import HeldShard
from certify.files.values import as_labels, as_matrix


def frame_rows(frame: Any, role: str, width: int | None, columns: Columns) -> Rows:
    head = frame.iloc[:HEAD_ROWS]
    table = [_describe(str(name), column.tolist()) for name, column in head.items()]
    features, classes = choose(table, columns, role, width)
    shard = HeldShard.of(as_matrix(frame.iloc[:, list(features)], role, width), role)
    labels, predictions = (
        None if at is None else as_labels(frame.iloc[:, at], f"column {table[at].name!r} of {role}")
        for at in classes
    )
    return Rows(role, (shard,), labels, predictions, tuple(table[at].name for at in features))


def _describe(name: str, head: list[Any]) -> Column:
    if head and isinstance(head[0], list | tuple | np.ndarray):
        return Column(name, "list")
    numbers = [value for value in head if isinstance(value, int | float | np.number)]
    if 2 * len(numbers) < len(head) or any(isinstance(value, str) for value in head):
        return Column(name, "text")
    return Column(name, "number", np.array(numbers, float))
