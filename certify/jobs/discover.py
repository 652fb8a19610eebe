"""`discover`: the candidates for classes that the classifier lacks, from a log."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.atomic import replacing
from certify.files.columns import Columns, as_words
from certify.files.found import found_content, found_lines, require_unedited
from certify.files.log import Log, open_log
from certify.files.opening import (
    embedded_like,
    for_several_reads,
    open_rows,
    read_column,
    require_same_columns,
    stated_encoder,
)
from certify.files.rows import Rows
from certify.jobs.settings import require_count, resolve
from certify.training.discovery import Find, find_candidates
from certify.training.lesson import teaching_part

_FEWEST_ROWS, _LINES = 20, 20
_LABEL_NAMES = ("label", "class", "intent", "category", "y")


@dataclass(frozen=True)
class CandidateClass:
    """`share` is that of its rows in the log. A class usually reaches beyond them."""

    rows: list[int] = field(repr=False)  # positions in the log, the most typical first
    share: float
    nearest_class: str | None
    stands_out: bool
    p_value: float  # allows for the search
    messages: list[str]  # of its lines, or their ids
    lines: list[dict[str, Any]] = field(repr=False)  # in the file

    def support(self) -> Any:
        """Its lines as a table that `fit` takes for the examples of one class."""
        import pyarrow as pa

        return pa.Table.from_pylist(self.lines)


@dataclass(frozen=True)
class Discovery:
    """The `candidates`, best first. In a log with no new class, the chance that any stands out is
    at most 1 − `confidence`, on what `rests_on` states.
    """

    candidates: tuple[CandidateClass, ...]
    confidence: float
    log_rows: int
    legacy_rows: int
    rests_on: str
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        listed = [{k: v for k, v in vars(each).items() if k != "lines"} for each in self.candidates]
        return vars(self) | {"candidates": listed, "notes": list(self.notes)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the CSV file to edit and give to `fit`, but never over one that was edited."""
        require_unedited(path)
        with replacing(path, sheet=True) as file:
            file.write(found_content([line for each in self.candidates for line in each.lines]))


def discover(
    log: Any,
    legacy: Any,
    *,
    legacy_labels: Any = None,
    legacy_groups: Any = None,
    columns: Columns | None = None,
    text_column: str | Sequence[str] = (),
    encoder: str | None = None,
    show: Sequence[str] = (),
    independent_rows: bool = False,
    confidence: float | None = None,
    seed: int = 0,
    set_aside: bool = False,
) -> Discovery:
    """List the parts of `log` that no mix of the classes in `legacy` explains.

    With `set_aside` it searches only the part that teaches, and the rest stays fresh for an audit.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> rows[:50] += 4
    >>> best = discover(rows[:500], rows[500:]).candidates[0]
    >>> best.stands_out, best.rows[0] < 50
    (True, True)
    """
    confidence, columns = resolve({"confidence": confidence})["confidence"], columns or Columns()
    columns = replace(columns, independent=columns.independent or independent_rows)
    log, legacy = for_several_reads(log, "log"), for_several_reads(legacy, "legacy")
    columns = embedded_like(
        stated_encoder(legacy, log), columns.given(encoder=encoder, texts=text_column)
    )
    known = open_rows(
        legacy,
        "legacy",
        labels=legacy_labels,
        groups=legacy_groups,
        columns=_may_lack(columns, columns.prediction, columns.group),
    )
    columns = embedded_like(known.encoder, columns)
    opened = open_log(
        log,
        _may_lack(columns, columns.label, None if known.groups is None else columns.group),
        width=known.width,
        show=[show] if isinstance(show, str) else show,
    )
    assert opened.rows is not None
    require_same_columns(known, traffic := opened.rows)
    if (fewest := min(known, traffic, key=lambda each: each.count)).count < _FEWEST_ROWS:
        raise InputError(
            f"There are {fewest.count} {fewest.name} rows, too few to compare. Give at least "
            f"{_FEWEST_ROWS}, and thousands if you can."
        )
    if group := opened.columns.group:
        traffic = replace(traffic, groups=np.concatenate(list(opened.cells.keys(group))))
    part, searched = teaching_part(opened) if set_aside else np.arange(traffic.count), traffic
    if set_aside:
        groups = None if traffic.groups is None else traffic.groups[part]
        searched = replace(open_rows(traffic.take(part), "log"), groups=groups)
    finds = find_candidates(searched, known := _labelled(known), require_count("seed", seed))
    finds = [find._replace(rows=part[find.rows]) for find in finds]
    notes = [
        f"Left out of the {sample.name} rows: {what}."
        for sample in (traffic, known)
        for source in sample.read
        for what in source.left_out
    ]
    return Discovery(
        tuple(_candidates(finds, opened, len(part), confidence)),
        confidence,
        len(part),
        known.count,
        _rests_on(known, group),
        (*notes, *traffic.notes, *known.notes),
    )


def _may_lack(columns: Columns, *names: str | None) -> Columns:
    return replace(columns, optional=columns.optional | set(filter(None, names)))


def _labelled(known: Rows) -> Rows:
    """With the classes of an obvious column, if none was named."""
    if known.labels is None and (cells := known.cells):
        with suppress(InputError, ValueError):  # there is not just one, or it is incomplete
            (name,) = (name for name in cells.names if as_words(name) in _LABEL_NAMES)
            return replace(known, labels=read_column(cells, name, "label", known.count))
    return known


def _candidates(
    finds: list[Find], log: Log, searched: int, confidence: float
) -> list[CandidateClass]:
    finds = sorted(finds, key=lambda find: find.p_value > 1 - confidence)
    # The most typical rows alone make too narrow a patch, so the lines reach to the fringe.
    steps = np.arange(_LINES)
    ranks = (np.maximum(steps, steps**2 * find.distinct // _LINES**2) for find in finds)
    shown = [find.rows[at[: find.distinct]] for find, at in zip(finds, ranks, strict=True)]
    lines = iter(found_lines(log, np.concatenate([np.empty(0, int), *shown])))
    candidates = []
    for number, (find, rows) in enumerate(zip(finds, shown, strict=True), 1):
        own = [{"candidate": number, "label": "", **next(lines)} for _ in rows]
        nearest = find.nearest_class
        if nearest is None and log.predictions:
            nearest = log.predictions.names[np.bincount(log.predictions.codes[find.rows]).argmax()]
        worded = list(own[0])[2 : 2 + max(1, len(log.columns.texts))]
        bare = not (log.columns.texts or log.columns.shown or log.columns.ids)
        messages = [
            f"row {line['row']}" if bare else " | ".join(line[name] for name in worded)
            for line in own
        ]
        share, stands_out = len(find.rows) / searched, find.p_value <= 1 - confidence
        candidates.append(
            CandidateClass(
                find.rows.tolist(), share, nearest, stands_out, find.p_value, messages, own
            )
        )
    return candidates


def _rests_on(known: Rows, group: str | None) -> str:
    classes = "known classes" if known.labels else "clusters of the unlabelled legacy rows"
    draws = f"so does each {group}" if group else "other rows count as independent"
    return (
        f"Repeats count once, and {draws}. A candidate is compared with the {classes} nearest to "
        "it, which may have grown more common but are otherwise as they were."
    )
