"""`discover`: the candidates for classes that the classifier lacks, and their screen and page."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.base.text import printable
from certify.files.atomic import replacing
from certify.files.columns import CLASS_COLUMNS, Columns, as_words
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
from certify.report.html import framed
from certify.report.page import as_percent
from certify.report.terminal import Part, titled
from certify.training.discovery import Find, find_candidates
from certify.training.lesson import teaching_part

_FEWEST_ROWS, _LINES = 20, 20
_ON_SCREEN, _MESSAGES, _TYPICAL = 5, 3, 5
_EDIT = (
    "delete a candidate's wrong lines, and write its class's name under `label`: on one line for "
    "all of them, or on each line to keep. Then give the file to `certify fit` as --support."
)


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

    >>> import numpy as np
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
        show=show,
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
            (name,) = (name for name in cells.names if as_words(name) in CLASS_COLUMNS)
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


def screen(found: Discovery, files: Sequence[str]) -> Iterator[Part]:
    standing = sum(each.stands_out for each in found.candidates)
    mark, colour = " FOUND " if standing else " NONE ", f"reverse {_colour(standing > 0)}"
    yield titled(mark, _headline(found), "bold", colour)
    yield titled("", _basis(found), "dim")
    shown = found.candidates[: max(_ON_SCREEN, standing)]
    for number, each in enumerate(shown, 1):
        summary = f"{_status(each)}: {_summary(each)}"
        yield from ("", titled(f"{number:>2}", summary, colour=_colour(each.stands_out)))
        for message in each.messages[:_MESSAGES]:
            line = " ".join(message.split())
            yield titled("", line[:85] + "…" * (len(line) > 85), indent=14)
    yield ""
    if more := len(found.candidates) - len(shown):
        yield titled("More", f"{more} weaker: see {' or '.join(files) or '-o found.html'}.")
    if found.candidates:
        table = next((name for name in files if name.lower().endswith(".csv")), None)
        yield titled("Next", f"In {table or 'the file that -o found.csv writes'}, {_EDIT}")


def as_json(found: Discovery) -> str:
    return json.dumps(found.to_dict(), allow_nan=False) + "\n"


def page(found: Discovery) -> str:
    standing = any(each.stands_out for each in found.candidates)
    parts = [
        f'<header class="{"certified" if standing else "undecided"}"><p class="kind">Discovery</p>',
        f'<h1>What is the classifier missing?</h1><p class="headline">{_headline(found)}</p>',
        f'<p class="summary quiet">{_text(" ".join([_basis(found), *found.notes]))}</p></header>',
    ]
    for number, each in enumerate(found.candidates, 1):
        items = [f"<li>{_text(message)}</li>" for message in each.messages]
        rest = "".join(items[_TYPICAL:])
        parts += [
            f'<section class="card candidate {"certified" * each.stands_out}">',
            f"<h2>Candidate {number}</h2><p>{_text(_summary(each))}</p>",
            f'<span class="{"mark" if each.stands_out else "quiet"}">{_status(each)}</span>',
            f"<ul>{''.join(items[:_TYPICAL])}</ul>",
            rest and f"<details><summary>Less typical rows</summary><ul>{rest}</ul></details>",
            "</section>",
        ]
    advice = f"In the CSV file that discover writes, {_EDIT}".replace("`", "")
    return framed("Candidates for missing classes", [*parts, f"<footer>{advice}</footer>"])


FORMATS = {".html": page, ".json": as_json}


def _headline(found: Discovery) -> str:
    count = sum(each.stands_out for each in found.candidates)
    level = f"beyond chance, at {as_percent(found.confidence)} confidence."
    if count:
        return f"{count} candidate{'s stand' if count > 1 else ' stands'} out {level}"
    unproved = " A small class may still be among those below." * bool(found.candidates)
    return f"Nothing stands out {level}{unproved}"


def _basis(found: Discovery) -> str:
    return f"{found.log_rows:,} log rows against {found.legacy_rows:,} legacy. {found.rests_on}"


def _summary(candidate: CandidateClass) -> str:
    nearest = f", nearest to {candidate.nearest_class}" * (candidate.nearest_class is not None)
    return f"{100 * candidate.share:.2g}% of the log ({len(candidate.rows):,} rows){nearest}"


def _status(candidate: CandidateClass) -> str:
    return "Stands out" if candidate.stands_out else "May be chance"


def _colour(stands_out: bool) -> str:
    return "green" if stands_out else "yellow"


def _text(content: str) -> str:
    return escape(printable(content))
