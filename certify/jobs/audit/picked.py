"""Rows that were picked by their score: a sheet of them, and why they cannot show recall."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certify.base.arrays import occurs_in
from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.fingerprints import fingerprints
from certify.files.log import Entry, open_log
from certify.files.opening import open_cells
from certify.files.rows import Rows
from certify.files.sheet import BY_SCORE, NO_LOG, TIE, Sheet, column_name, sheet_header, sheet_line
from certify.jobs.audit.changes import class_names
from certify.models.model import Model, columns_for

_PICKED = (
    "were picked by their score, so they are no sample of their class, and would certify a recall "
    "that is not there. Give --new rows that were found without the patch, or show its gain from "
    "these labels with `certify audit`."
)


def suspects_sheet(model: Model, legacy: Any, rows: Sequence[int], columns: Columns) -> Sheet:
    """Without the `legacy` file that `rows` are numbered in, the sheet has no text to show."""
    entries = [Entry(row, {}, None, NO_LOG, "") for row in rows]
    names, winners, header = class_names([model])[0], np.zeros(len(rows), int), sheet_header(())
    columns = columns_for([model], columns)
    log = None if legacy is None else open_log(legacy, columns, width=model.corrector.width)
    source = model.provenance
    if log and log.rows and not (source and log.count == source.stored.sum()):
        at = np.array(rows, np.int64)
        entries, header = log.entries(at), sheet_header([*log.columns.ids, *log.columns.shown])
        winners = model.corrector.enclose(log.rows.take(at))[0].argmax(axis=1)
    elif len(names) > 1:
        names = (" or ".join(names),)
    pairs = zip(entries, winners, strict=True)
    return Sheet(header, [sheet_line(entry, None, names[at], BY_SCORE) for entry, at in pairs])


def require_not_picked(source: Any, columns: Columns) -> None:
    """Refuse a sheet, or a table that was joined to one, as rows of the new class."""
    try:
        cells = None if isinstance(source, Sheet) else open_cells(source, "new", columns)
    except InputError:
        return  # reading its rows says what is wrong with it
    if cells is not None:
        names = {column_name(name): name for name in cells.names}
        if names.keys() >= {"candidate", "discovery"}:
            raise InputError(
                "The new rows come from `discover`, which picked them for being alike, so they are "
                "no sample of their class. Give them as --support, and run `certify audit`."
            )
        head = next(cells.texts([names["tie"]]), None) if "tie" in names else None
        tied = head is not None and any(map(TIE.fullmatch, head[0][:100].to_pylist()))
        if not tied and not names.keys() >= {"row", "proposed"}:
            return
    raise InputError(f"The new rows come from a sheet of `sample` or --suspects. They {_PICKED}")


def require_not_suspects(
    model: Model, new: Rows | None, legacy: Rows | None, suspects: Sequence[int]
) -> None:
    """Refuse new rows that were all taken from among the suspects of the legacy rows."""
    if new is None or legacy is None or not 0 < new.count <= len(suspects):
        return
    source = model.provenance
    if source and tuple(suspects) == source.record.suspects:
        known = source.fingerprints[np.isin(source.rows, suspects)]
    else:
        known = fingerprints(legacy.take([row for row in suspects if row < legacy.count]))
    if occurs_in(fingerprints(new.load()), known).all():
        raise InputError(f"The new rows are all among the legacy rows' suspects. They {_PICKED}")
