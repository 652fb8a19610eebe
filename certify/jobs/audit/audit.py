"""`sample` and `audit`: their arguments, read and validated."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.log import open_log
from certify.files.sheet import Sheet, is_started, require_unanswered
from certify.files.sheet_answers import Line, as_sheets, raw_lines
from certify.jobs.audit.advice import queue_warnings
from certify.jobs.audit.answers import from_label_column, from_sheets
from certify.jobs.audit.assemble import certify_answers
from certify.jobs.audit.queue import COUNTED_ROWS, Queue, open_queue
from certify.jobs.settings import require_count, resolve_audit
from certify.jobs.teach import ROUND_ROWS, Questions
from certify.models.model import Model, ModelSource, columns_for
from certify.models.stack import load_stack
from certify.report.certificate import Audit

Models = ModelSource | Sequence[ModelSource] | None
Names = str | Sequence[str]


def sample(
    model: Models = None,
    *,
    log: Any,
    prediction_column: str | None = None,
    candidate_column: str | None = None,
    answers: Any = None,
    rows: int | None = None,
    teach: bool = False,
    show: Names = (),
    text_column: Names = (),
    encoder: str | None = None,
    independent_rows: bool = False,
    output: str | os.PathLike[str] | None = None,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Sheet:
    """The next rows of `log` to label: those that the change alters, in an order of its own.

    The change is `model` (a list is a stack), or else the step from one of the log's columns of
    predictions to another. `answers` are the sheets so far. With `teach`, the rows are those that
    would teach the last patch most, and never vouch. Each argument is the flag of the same name;
    see docs/guides/audit.md.

    >>> log = {"text": ["hi", "refund me"], "old": ["greet", "greet"], "new": ["greet", "refund"]}
    >>> sheet = sample(log=log, prediction_column="old", candidate_column="new")
    >>> [(line["row"], line["text"], line["proposed"]) for line in sheet]
    [(1, 'refund me', 'refund')]
    """
    rows = (ROUND_ROWS if teach else 30) if rows is None else require_count("rows", rows, 1)
    limits.require_at_most("rows", rows, COUNTED_ROWS, "A few dozen usually decide an audit.")
    if output is not None:
        if Path(output).suffix.lower() not in ("", ".csv", ".txt"):
            raise InputError(f"A sheet is a CSV file, but {output} is named otherwise. Use .csv.")
        require_unanswered(output)
    columns = (columns or Columns()).given(encoder=encoder)
    models, lines = load_models(model), list(raw_lines(answers))
    names = prediction_column, candidate_column, text_column, show
    if teach:
        if not models or candidate_column is not None:
            raise InputError("Only a patch can be taught. Give MODEL, and no --candidate-column.")
        columns, width = (
            _columns(columns, prediction_column, independent_rows),
            models[0].corrector.width,
        )
        columns = columns_for(models, columns, workers)
        opened = open_log(log, columns, width=width, texts=_listed(text_column), show=_listed(show))
        sheet = Questions(models, opened).sheet(rows, answers)
    else:
        queue = read_queue(models, log, *names, columns, workers, lines, independent_rows)
        skipped, later = from_sheets(queue, lines).unanswered()
        chosen = (later or skipped)[:rows]
        sheet = Sheet(
            queue.header,
            [queue.line(question) for question in chosen],
            _notes(queue, len(chosen), len(skipped), len(later)),
            tuple(queue_warnings(queue)),
        )
    if output is not None:
        sheet.save(output)
    return sheet


def audit(
    model: Models = None,
    *,
    log: Any,
    prediction_column: str | None = None,
    candidate_column: str | None = None,
    answers: Any = None,
    ask: bool = False,
    min_gain: float | None = None,
    min_precision: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    same_encoder: bool = False,
    show: Names = (),
    text_column: Names = (),
    encoder: str | None = None,
    independent_rows: bool = False,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Audit:
    """Bound what a change gains on traffic like `log`, from the `answers` to its `sample`.

    The net gain is P(a row changes) × the mean of +1 (fixed), 0 and −1 (broken) over such rows.
    The bounds hold however often you look. The caller ensures that the log's rows, or else its
    groups, are independent draws. `log_gain`, the gain on the log itself, needs no such thing.

    >>> log = {"old": ["other"] * 1000, "new": ["refund"] * 20 + ["other"] * 980}
    >>> change = {"log": log, "prediction_column": "old", "candidate_column": "new"}
    >>> sheet = sample(**change, rows=7)
    >>> for line in sheet:
    ...     line["correct"] = "yes"
    >>> audit(**change, answers=sheet).verdict
    'certified'
    """
    columns = (columns or Columns()).given(encoder=encoder)
    models, sheets = load_models(model), as_sheets(answers)
    flags = {"min_gain": min_gain, "min_precision": min_precision, "min_retention": min_retention}
    settings = resolve_audit(flags | {"confidence": confidence}, models)
    if ask and not (sheets and isinstance(sheets[-1], str | os.PathLike)):
        raise InputError(
            "--ask saves each answer on a sheet. Name one with --answers sheet.csv; it is made if "
            "it does not exist."
        )
    unmade = ask and not is_started(sheets[-1])
    lines = list(raw_lines(sheets[:-1] if unmade else sheets))
    names = prediction_column, candidate_column, text_column, show
    queue = read_queue(models, log, *names, columns, workers, lines, independent_rows)
    queue = queue.of_one_encoder() if same_encoder else queue
    if ask:
        from certify.jobs.audit.ask import ask_until_decided

        return certify_answers(ask_until_decided(queue, sheets, settings), settings)
    given = from_sheets(queue, lines) if sheets else from_label_column(queue)
    return certify_answers(given, settings)


def load_models(model: Models) -> list[Model]:
    absent = model is None or (isinstance(model, list | tuple) and not model)
    return [] if absent else load_stack(model)  # type: ignore[arg-type]


def read_queue(
    models: Sequence[Model],
    log: Any,
    prediction: str | None,
    candidate: str | None,
    texts: Names,
    show: Names,
    columns: Columns | None,
    workers: Workers | None,
    lines: Sequence[Line] = (),
    independent: bool = False,
) -> Queue:
    """The queue that the sheets' `lines` were drawn from, or else a new one."""
    columns, texts, show = _columns(columns, prediction, independent), _listed(texts), _listed(show)
    tie = (lines[0].row, lines[0].tie, lines[0].change) if lines else None
    workers = workers or Workers()
    return open_queue(
        models, log, columns, workers, candidate=candidate, texts=texts, show=show, tie=tie
    )


def _columns(columns: Columns | None, prediction: str | None, independent: bool) -> Columns:
    columns = columns or Columns()
    if prediction is not None and columns.prediction not in (None, prediction):
        raise InputError("prediction_column and columns.prediction differ. Give one of them.")
    independent = columns.independent or bool(independent)
    return replace(columns, prediction=prediction or columns.prediction, independent=independent)


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _notes(queue: Queue, chosen: int, skipped: int, later: int) -> tuple[str, ...]:
    rows, changed = queue.traffic.rows, queue.traffic.changed
    notes = [f"The change alters {changed:,} of {rows:,} rows."]
    if groups := queue.traffic.groups:
        notes.append(
            f"They come from {groups.touched:,} of the {groups.count:,} groups in "
            f"{queue.log.columns.group!r}."
        )
    if left_out := sum(queue.left_out.values()):
        notes.append(f"The log's other {left_out:,} rows cannot vouch for it, and are left out.")
    if chosen == later or not later:
        again = ", so these are the ones that were skipped" if skipped and not later else ""
        notes.append(f"The log has no more changed rows{again}.")
    if chosen and not queue.log.columns.shown:
        notes.append("The log has no text to show: look each row up, or give --show COLUMN.")
    return tuple(notes)
