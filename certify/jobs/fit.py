"""`fit`: its arguments, read and validated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.errors import InputError, require_probability
from certify.files.columns import Columns
from certify.files.log import Log, open_log
from certify.files.opening import (
    for_several_reads,
    open_cells,
    open_rows,
    require_column_order,
    require_same_columns,
)
from certify.files.rows import Rows, naming_zero_rows
from certify.files.sheet_answers import as_sheets
from certify.jobs.audit.picked import require_not_picked
from certify.jobs.settings import require_count, resolve
from certify.models.model import REQUIREMENTS, Model, ModelSource, column_arrays, read_about
from certify.models.stack import load_stack, require_stackable
from certify.training.aims import Aims
from certify.training.doubts import with_samples_seen
from certify.training.fit import train
from certify.training.naming import naming_keys
from certify.training.space import SpaceOptions
from certify.training.teaching import Lesson, read_lesson

_THE_LOGS = ("prediction", "group")  # columns that training rows often lack


def fit(
    support: Any,
    legacy: Any,
    *,
    support_labels: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    kernel: Any = "auto",
    sigma: float | None = None,
    gamma: float | None = None,
    norm: str | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    whiten: bool = False,
    scale: bool = False,
    map: Any = None,
    features: int | None = None,
    min_recall: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    recheck_rows: int | None = None,
    after: ModelSource | Sequence[ModelSource] = (),
    when_predicted: Any = None,
    target: Any = None,
    seed: int = 0,
    data_date: Any = None,
    encoder: str | None = None,
    classifier: str | None = None,
    columns: Columns | None = None,
    prevalence: float | None = None,
    log: Any = None,
    answers: Any = None,
    text_column: str | Sequence[str] = (),
    support_groups: Any = None,
    legacy_groups: Any = None,
    new_groups: Any = None,
    independent_rows: bool = False,
) -> Model:
    """Build a corrector from `support` (k × n), with θ calibrated on `legacy` (N × n).

    A random part of `legacy` gives the origin and the feature space. θ goes just above an order
    statistic of the other rows' scores, so that retention ≥ `min_retention` with the stated
    confidence. θ is then raised to where the expected gain is greatest, at the `prevalence`, or
    the project's, or the `log`'s, or else a cautious 0.5%. With none of those, a call that gives
    `min_retention` or `min_recall` keeps the calibrated θ.

    `answers` are sheets of that log, which teach it. `new` is stored
    for `check`, unseen. With `when_predicted` it mends errors; see docs/guides/patch-errors.md.
    Rows, labels and groups are arrays or paths, and each other argument is the flag of the same
    name; see docs/commands.md.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> fit(rows[:10] + 3, rows[10:]).fires([[3] * 8, [0] * 8])
    array([ True, False])
    """
    options = SpaceOptions(kernel, sigma, gamma, norm, degree, coef0, whiten, scale, map, features)
    flags = {"min_recall": min_recall, "min_retention": min_retention, "confidence": confidence}
    settings = resolve(flags)
    # The project's prevalence is that of new classes, not of a family of errors.
    share = (
        settings.get("prevalence") if prevalence is None and when_predicted is None else prevalence
    )
    aims = Aims(
        settings["min_retention"],
        settings["confidence"],
        None if recheck_rows is None else require_count("recheck_rows", recheck_rows, 1),
        None if share is None else require_probability("prevalence", share),
        require_count("seed", seed),
        for_gain=share is not None or log is not None or min_recall is min_retention is None,
    )
    sheets, columns = as_sheets(answers), columns or Columns()
    columns = replace(columns, independent=columns.independent or independent_rows)
    _require_coherent(aims, prevalence, when_predicted, log, sheets)
    unread = log is not None and not sheets and share is not None
    log = None if unread else log
    legacy, new = for_several_reads(legacy, "legacy"), for_several_reads(new, "new")
    examples, traffic, held_out = _open_samples(
        {"sources": support, "labels": support_labels, "groups": support_groups},
        {
            "sources": legacy,
            "labels": legacy_labels,
            "predictions": legacy_predictions,
            "groups": legacy_groups,
        },
        {"sources": new, "labels": new_labels, "groups": new_groups},
        columns if log is None else _lacking_dropped(columns, legacy, "legacy", _THE_LOGS),
    )
    earlier = load_stack(after)
    require_stackable(earlier, examples.width)
    keys = {
        "support": examples.load(),
        **column_arrays("support", replace(examples, predictions=None)),
        **{key: settings[key] for key in REQUIREMENTS[1:] if key in settings},
        **({} if min_recall is None else {"min_recall": settings["min_recall"]}),
        **read_about({"data_date": data_date, "encoder": encoder, "classifier": classifier}),
        **naming_keys(when_predicted, target, examples, traffic, columns.classes),
    }
    if held_out is not None:
        keys |= {
            "new": held_out.load(),
            **column_arrays("new", replace(held_out, predictions=None)),
        }
    if len(set(names := traffic.features or examples.features) - {""}) == examples.width:
        keys["feature_names"] = np.array(names)
    lesson = logged = None
    if log is not None:
        opened = _open_log(log, columns, text_column, traffic)
        lesson, logged = _lesson(opened, sheets, keys, traffic, aims), opened.rows
    with naming_zero_rows(examples, traffic, held_out, logged):
        model = train(keys, traffic, earlier, options, aims, lesson)
        model = with_samples_seen(model, traffic, held_out, independent=columns.independent)
    notes = [*_left_out(examples, traffic, held_out, logged), *model.notes]
    if unread:
        notes.append("The log was not read, since [tool.certify] gives the prevalence.")
    if columns.group and traffic.groups is None:
        notes.append(f"The legacy rows have no {columns.group!r}, so they count as independent.")
    return replace(model, notes=tuple(notes))


def _left_out(*samples: Rows | None) -> list[str]:
    return [
        f"Left out of the {sample.name} rows{f', in {source.name}' * bool(source.name)}: {what}."
        for sample in samples
        if sample
        for source in sample.read
        for what in source.left_out
    ]


def _require_coherent(
    aims: Aims, prevalence: float | None, when_predicted: Any, log: Any, sheets: list[Any]
) -> None:
    if sheets and log is None:
        raise InputError("A sheet names rows of a log. Give that log with --log.")
    if log is not None and not sheets and prevalence is not None:
        raise InputError(
            "--log without --answers only estimates the prevalence, which --prevalence gives. "
            "Leave one of them out."
        )
    if when_predicted is not None and aims.recheck_rows:
        raise InputError(
            "An error patch's θ is chosen for net gain, not for a retention budget. "
            "Leave out --recheck-rows."
        )


def _open_samples(
    support: dict[str, Any], legacy: dict[str, Any], new: dict[str, Any], columns: Columns
) -> tuple[Rows, Rows, Rows | None]:
    examples = open_rows(role="support", columns=columns, **support)
    limits.require_at_most(
        "The number of support rows", examples.count, limits.SUPPORT_ROWS, "Hold the rest out."
    )
    alike: dict[str, Any] = {"width": examples.width, "columns": columns}
    traffic, held_out = open_rows(role="legacy", **alike, **legacy), None
    if new["sources"] is not None:
        require_not_picked(new["sources"], columns)
        held_out = open_rows(role="new", **alike, **new)
    elif new["groups"] is not None:
        raise InputError("There are groups for new rows, but no such rows. Give `new` too.")
    require_same_columns(examples, traffic, held_out)
    return examples, traffic, held_out


def _lacking_dropped(columns: Columns, source: Any, role: str, optional: Sequence[str]) -> Columns:
    """One set of flags names the columns of both the legacy rows and the log."""
    named = {what: name for what in optional if (name := getattr(columns, what))}
    cells = open_cells(source, role, columns) if named else None
    lacking = {what: name for what, name in named.items() if cells and not cells.find(name)}
    dropped: dict[str, Any] = dict.fromkeys(lacking)
    return replace(columns, **dropped, ids=(*columns.ids, *lacking.values()))


def _open_log(log: Any, columns: Columns, texts: str | Sequence[str], traffic: Rows) -> Log:
    """The legacy rows' labels and groups need not be in it."""
    optional = ("label",) if traffic.groups is None else ("label", "group")
    log = for_several_reads(log, "log")
    columns = _lacking_dropped(columns, log, "log", optional)
    texts = [texts] if isinstance(texts, str) else texts
    opened = open_log(log, columns, width=traffic.width, texts=texts)
    assert opened.rows is not None
    require_column_order(opened.rows.features, "The log", traffic.features, "the legacy rows")
    return opened


def _lesson(log: Log, sheets: list[Any], keys: dict[str, Any], traffic: Rows, aims: Aims) -> Lesson:
    names = [keys["target"]] if "target" in keys else keys.get("support_labels", ())
    return read_lesson(
        log,
        sheets,
        keys["support"],
        tuple(sorted(set(map(str, names)))),
        keys.get("when_predicted"),
        traffic.labels.names if traffic.labels else (),
        sampled=aims.prevalence is None,
    )
