"""The file of candidates that `discover` writes, as it goes out and as it comes back edited."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Integers
from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.log import Log
from certify.files.opening import open_cells
from certify.files.sheet import Sheet, as_typed, column_name, inert, is_started
from certify.files.sheet_answers import WORDS
from certify.files.table import Table, reading

_OWN = re.compile(r"candidate|label|row|discovery|embedding(_\d+)?")
# Each line has the digest of the file as it was written, by which an edit shows.
_SEAL, _UNSEALED = re.compile(rb"found-[0-9a-f]{12}"), b"found-000000000000"
_NUMBERS_IN_A_CELL = 1_200  # a spreadsheet cuts a cell at 32,767 characters


def found_lines(log: Log, rows: Integers) -> list[dict[str, Any]]:
    """A log of texts is embedded again by `fit`. Any other gives its embeddings."""
    assert log.rows is not None
    roles = log.columns
    names = [*roles.texts, *roles.shown, *roles.ids, *filter(None, [roles.group])]
    cells = log.cells.take(rows, list(dict.fromkeys(names)))
    if roles.group:  # a row of no known group is a group of its own
        pairs = zip(cells[roles.group], rows, strict=True)
        cells[roles.group] = [group.strip() or f"row {row}" for group, row in pairs]
    cells = {"log_" * bool(_OWN.fullmatch(column_name(key))) + key: cells[key] for key in cells}
    cells |= {"row": list(map(str, rows)), "discovery": [_UNSEALED.decode()] * len(rows)}
    if not roles.texts or {name for each in log.rows.read for name in each.features} - {*names}:
        cuts = range(_NUMBERS_IN_A_CELL, log.rows.width, _NUMBERS_IN_A_CELL)
        for at, part in enumerate(np.split(log.rows.take(rows), cuts, axis=1), 1):
            lists = [f"[{', '.join(map(str, row))}]" for row in part]
            cells["embedding" + f"_{at}" * (at > 1)] = lists
    return [dict(zip(cells, line, strict=True)) for line in zip(*cells.values(), strict=True)]


def found_content(lines: list[dict[str, Any]]) -> bytes:
    header = tuple(lines[0]) if lines else ("candidate", "label", "row", "discovery")
    return _sealed(Sheet(header, lines).content())


def require_unedited(path: str | os.PathLike[str]) -> None:
    if is_started(path):
        with reading(path), Path(path).open("rb") as file:
            held = file.read(2**27)
        if held != found_content([]) and not (_SEAL.search(held) and held == _sealed(held)):
            raise InputError(
                f"{path} was edited, or was not written by `discover`, and what it holds would be "
                "lost. Write to a new file."
            )


def _sealed(content: bytes) -> bytes:
    digest = hashlib.sha256(_SEAL.sub(_UNSEALED, content)).hexdigest()
    return _SEAL.sub(f"found-{digest[:12]}".encode(), content)


class Picked(NamedTuple):
    examples: Any  # a frame
    labels: list[str] | None
    note: str


def open_found(source: Any, columns: Columns) -> Table | None:
    """The table, if it is such a file. It need not be written as the user's other files are."""
    for dialect in (Columns(), columns):
        with suppress(InputError):
            table = open_cells(source, "support", dialect)
            if {"candidate", "discovery"} <= set(map(column_name, table.names)):
                break
    else:
        return None
    if len(table.parts) > 1:
        raise InputError("The support is several files from `discover`. Give one.")
    return table.parts[0]


def picked_examples(table: Table, target: object) -> Picked:
    """The lines that the user chose, and their classes."""
    import pyarrow as pa

    cells = table.take(np.arange(table.count), [name for name in table.names if name])
    own = {column_name(key): cells.pop(key) for key in [*cells] if _OWN.fullmatch(column_name(key))}
    parts = [own[key] for key in own if key.startswith("embedding")]
    typed = [as_typed(cell.strip()) for cell in own.get("label", [""] * table.count)]
    # A line is struck out by "no", or by clearing its embedding, or else its message.
    held = (parts or [*cells.values()])[:1]
    lines = [at for at in range(table.count) if all(column[at].strip() for column in held)]
    lines = [at for at in lines if WORDS.get(typed[at].casefold()) is not False]
    chosen = _classes({at: (own["candidate"][at], _name(typed[at], target)) for at in lines})
    frame: dict[str, Any] = {
        name: [_as_logged(column[at]) for at in chosen] for name, column in cells.items()
    }
    if parts:
        frame["embedding"] = [_numbers([part[at] for part in parts]) for at in chosen]
    counts = ", ".join(f"{n} {name}".strip() for name, n in Counter(chosen.values()).items())
    note = (
        f"Of the {table.count} lines from `discover`, the examples are {counts}. They were "
        "picked, so no bound that needs random examples is given."
    )
    return Picked(pa.table(frame), [*chosen.values()] if any(chosen.values()) else None, note)


def _as_logged(cell: str) -> str:
    """Without the guards against formulas, or an audit would not know the example's row."""
    text = re.sub(r"(?<![^;\t\r\n])'", "", cell)
    return text if inert(text) == cell else cell


def _name(cell: str, target: object) -> str:
    agrees = WORDS.get(cell.casefold()) and not cell.isdigit()
    if agrees and target is not None:
        return str(target)
    if agrees or re.fullmatch(r"[xX]|\W+", cell):
        raise InputError(
            f"A line from `discover` has {cell[:40]!r} under `label`, which names no class. Write "
            "the class's name there, or `no` to strike the line out."
        )
    return cell


def _classes(lines: dict[int, tuple[str, str]]) -> dict[int, str]:
    """Only named lines count, but a name on one line of a candidate stands for all of its lines."""
    named = [line for line in lines.values() if line[1]]
    if not named and len(left := {candidate for candidate, _ in lines.values()}) != 1:
        raise InputError(
            f"The file from `discover` holds {len(left)} candidates, and none is named. Delete the "
            "lines that are wrong, and write the class's name under `label` beside those to keep."
        )
    crowded = Counter(candidate for candidate, _ in named)
    by_line = {name for candidate, name in named if crowded[candidate] > 1 or not candidate}
    heads = {candidate: name for candidate, name in named if name not in by_line}
    classes = {at: name or heads.get(candidate, "") for at, (candidate, name) in lines.items()}
    return {at: name for at, name in classes.items() if name or not named}


def _numbers(cells: Sequence[str]) -> list[float]:
    try:
        return [float(number) for cell in cells for number in json.loads(cell)]
    except (ValueError, TypeError):
        raise InputError(
            f"An `embedding` from `discover` was changed, and begins {cells[0][:40]!r}. Delete "
            "that line, or copy it from a new file."
        ) from None
