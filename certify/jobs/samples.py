"""The rows that a job judges: those that it was given, or else the models' own.

Rows that were picked by their score cannot show recall, and are refused as new rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import occurs_in
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.classes import require_same_classes
from certify.files.columns import Columns
from certify.files.copies import fingerprints
from certify.files.opening import (
    for_several_reads,
    open_cells,
    open_rows,
    require_column_order,
    require_groups,
    require_same_columns,
)
from certify.files.rows import Rows, digest_groups, digest_labels
from certify.files.sheet import TIE, Sheet, column_name
from certify.files.table import SourceRead
from certify.models.model import Model, columns_for
from certify.record.parts import Source

_PICKED = (
    "were picked by their score, so they are no sample of their class, and would certify a recall "
    "that is not there. Give --new rows that were found without the patch, or show its gain from "
    "these labels with `certify audit`."
)


class Given(NamedTuple):
    """One sample as the caller gave it. Each part is an array, a path or None."""

    rows: Any = None
    labels: Any = None
    predictions: Any = None
    groups: Any = None

    def keys(self, role: str) -> list[str]:
        """The names of the arguments that were given."""
        parts = (part for part, value in self._asdict().items() if value is not None)
        return [role if part == "rows" else f"{role}_{part}" for part in parts]


class Samples(NamedTuple):
    legacy: Rows | None
    new: tuple[Rows | None, ...]  # for each patch


def open_samples(
    models: Sequence[Model],
    legacy: Given,
    new: Given,
    columns: Columns,
    workers: Workers | None = None,
) -> Samples:
    """A stack takes one set of new rows for each patch, and its last patch's legacy rows."""
    columns = columns_for(models, columns, workers)
    each = zip(models, _for_each_patch(new, len(models)), strict=True)
    held_out = tuple(_opened(model, "new", given, columns) for model, given in each)
    traffic = _opened(models[-1], "legacy", legacy, columns)
    if traffic is not None and any(model.when_predicted for model in models):
        _require_outcomes(traffic)
        own = [name for model in models for name in (model.when_predicted, model.target) if name]
        require_same_classes(traffic.labels, traffic.predictions, own, columns.classes)
    require_same_columns(traffic, *held_out)
    require_groups(columns, traffic, *held_out)
    return Samples(traffic, held_out)


def replaced_keys(models: Sequence[Model], legacy: Given, new: Given) -> tuple[str, ...]:
    """The arguments that took the place of, or relabelled, rows that a model holds."""
    return (
        *(legacy.keys("legacy") if models[-1].legacy else ()),
        *(new.keys("new") if any(model.new for model in models) else ()),
    )


def column_digests(sample: Rows, role: str) -> dict[str, str]:
    columns = {
        "labels": sample.labels,
        "predictions": sample.predictions if role == "legacy" else None,
    }
    digests = {
        f"{role}_{name}": digest_labels(column) for name, column in columns.items() if column
    }
    return (
        digests
        if sample.groups is None
        else digests | {f"{role}_groups": digest_groups(sample.groups)}
    )


def sources_read(samples: Samples, legacy: Given, new: Given) -> dict[str, tuple[Source, ...]]:
    """What was read of each file and frame that was given. A plain array is taken whole."""
    found = {}
    for role, given, each in (("legacy", legacy, [samples.legacy]), ("new", new, samples.new)):
        reads = [read for rows in each if rows for read in rows.read if read.format != "array"]
        if given.keys(role) and reads:
            found[role] = tuple(map(_source, reads))
    return found


def _source(read: SourceRead) -> Source:
    short = read._replace(features=_abridged(read.features), ignored=_abridged(read.ignored))
    return Source(**short._asdict())


def _abridged(names: tuple[str, ...]) -> tuple[str, ...]:
    return names if len(names) <= 12 else (*names[:3], f"… {len(names) - 6:,} more …", *names[-3:])


def _for_each_patch(new: Given, patches: int) -> list[Given]:
    if patches == 1:
        return [new]
    parts = [[None] * patches if part is None else part for part in new]
    if not all(isinstance(part, list | tuple) and len(part) == patches for part in parts):
        raise InputError(
            f"The stack has {patches} patches. Give --new once for each, in their order, "
            "or not at all; likewise --new-labels and --new-groups."
        )
    return [Given(*own) for own in zip(*parts, strict=True)]


def _opened(model: Model, role: str, given: Given, columns: Columns) -> Rows | None:
    beside = given._asdict()
    source = getattr(model, role) if (rows := beside.pop("rows")) is None else rows
    if source is None and given.keys(role):
        raise InputError(
            f"There are labels or groups for {role} rows, but no such rows. Give --{role} too."
        )
    if source is None:
        return None
    if role == "new" and rows is not None:
        source = for_several_reads(rows, role)
        require_not_picked(source, columns)
    sample = open_rows(source, role, width=model.corrector.width, columns=columns, **beside)
    require_column_order(sample.features, sample.shards[0].name, model.feature_names, "the model")
    return sample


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


def _require_outcomes(legacy: Rows) -> None:
    if legacy.count and (legacy.labels is None or legacy.predictions is None):
        raise InputError(
            "An error patch is judged by the rows that it fixes and breaks. Give each legacy "
            "row's true label (--legacy-labels) and the frozen classifier's prediction "
            "(--legacy-predictions)."
        )
