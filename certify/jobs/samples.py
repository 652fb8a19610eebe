"""The rows that a job judges: those that it was given, or else the models' own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.blocks import digest_groups, digest_labels
from certify.files.classes import require_same_classes
from certify.files.columns import Columns
from certify.files.opening import (
    for_several_reads,
    open_rows,
    require_column_order,
    require_groups,
    require_same_columns,
)
from certify.files.rows import Rows
from certify.files.table import SourceRead
from certify.jobs.audit.picked import require_not_picked
from certify.models.model import Model, columns_for
from certify.models.stack import require_outcomes
from certify.record.parts import Source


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
        require_outcomes(traffic)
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
