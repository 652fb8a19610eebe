"""`sample` and `audit`: their arguments, read and validated."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.log import RECALL, Mark, open_log
from certify.files.sheet import Sheet, is_started, require_unanswered
from certify.files.sheet_answers import Line, as_sheets, raw_lines
from certify.jobs.audit.advice import queue_warnings
from certify.jobs.audit.answers import Answers, from_label_column, from_sheets
from certify.jobs.audit.assemble import certify_answers
from certify.jobs.audit.changes import Change
from certify.jobs.audit.lineup import COUNTED_ROWS
from certify.jobs.audit.queue import Queue, Tie, open_queue
from certify.jobs.audit.recall import RECALL_ROWS, recall_sheet
from certify.jobs.settings import require_count, resolve_audit
from certify.jobs.teach import ROUND_ROWS, Questions
from certify.models.model import Model, ModelSource, columns_for
from certify.models.stack import load_stack
from certify.record.audit import AuditSettings
from certify.report.certificate import Audit

Models = ModelSource | Sequence[ModelSource] | None
Names = str | Sequence[str]


def sample(
    model: Models = None,
    *,
    log: Any,
    prediction_column: str | None = None,
    candidate_column: str | None = None,
    baseline: Models = None,
    judge_column: str | None = None,
    answers: Any = None,
    rows: int | None = None,
    each_class: bool = False,
    recall: bool = False,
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

    The change leads from the log's predictions, under the patches of `baseline`, to its candidate
    column or else its predictions, under `model`. A list is a stack. `answers` are the sheets so
    far, whose rows do not come again. With `teach`, the rows are those that would teach the last
    patch most, and with `recall` those that it may have missed; neither kind ever vouches. Each
    argument is the flag of the same name; see docs/guides/audit.md.

    >>> log = {"text": ["hi", "refund me"], "old": ["greet", "greet"], "new": ["greet", "refund"]}
    >>> sheet = sample(log=log, prediction_column="old", candidate_column="new")
    >>> [(line["row"], line["text"], line["proposed"]) for line in sheet]
    [(1, 'refund me', 'refund')]
    """
    if teach and recall:
        raise InputError("--teach and --recall ask about different rows. Draw a sheet for each.")
    usual = ROUND_ROWS if teach else RECALL_ROWS if recall else 30
    rows = usual if rows is None else require_count("rows", rows, 1)
    limits.require_at_most("rows", rows, COUNTED_ROWS, "A few dozen usually decide an audit.")
    if output is not None:
        if Path(output).suffix.lower() not in ("", ".csv", ".txt"):
            raise InputError(f"A sheet is a CSV file, but {output} is named otherwise. Use .csv.")
        require_unanswered(output)
    columns = _columns(columns, prediction_column, independent_rows)
    columns = columns.given(encoder=encoder, texts=text_column)
    change = Change(load_models(model), load_models(baseline), candidate_column)
    workers = workers or Workers()
    if teach:
        if not change.models or candidate_column is not None:
            raise InputError("Only a patch can be taught. Give MODEL, and no --candidate-column.")
        columns = columns_for(change.models, columns, workers)
        width = change.models[0].corrector.width
        opened = open_log(log, columns, width=width, judge=judge_column, show=show)
        sheet = Questions(change.models, opened).sheet(rows, answers)
    else:
        lines = list(raw_lines(answers))
        queue = open_queue(
            change, log, columns, workers, judge_column, each_class, show, _tie(lines)
        )
        given = from_sheets(queue, lines)
        sheet = (
            recall_sheet(given, rows)
            if recall
            else _next_sheet(given, rows, resolve_audit({}, change.models))
        )
        sheet = replace(sheet, warnings=tuple(queue_warnings(queue)))
    if output is not None:
        sheet.save(output)
    return sheet


def audit(
    model: Models = None,
    *,
    log: Any,
    prediction_column: str | None = None,
    candidate_column: str | None = None,
    baseline: Models = None,
    judge_column: str | None = None,
    answers: Any = None,
    ask: bool = False,
    each_class: bool = False,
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
    columns = _columns(columns, prediction_column, independent_rows)
    columns = columns.given(encoder=encoder, texts=text_column)
    change = Change(load_models(model), load_models(baseline), candidate_column)
    sheets = as_sheets(answers)
    flags = {"min_gain": min_gain, "min_precision": min_precision, "min_retention": min_retention}
    settings = resolve_audit(flags | {"confidence": confidence}, change.models)
    if ask and not (sheets and isinstance(sheets[-1], str | os.PathLike)):
        raise InputError(
            "--ask saves each answer on a sheet. Name one with --answers sheet.csv; it is made if "
            "it does not exist."
        )
    unmade = ask and not is_started(sheets[-1])
    lines = list(raw_lines(sheets[:-1] if unmade else sheets))
    workers = workers or Workers()
    queue = open_queue(change, log, columns, workers, judge_column, each_class, show, _tie(lines))
    queue = queue.of_one_encoder() if same_encoder else queue
    if ask:
        from certify.jobs.audit.ask import ask_until_decided

        return certify_answers(ask_until_decided(queue, sheets, settings), settings)
    given = from_sheets(queue, lines) if sheets else from_label_column(queue)
    return certify_answers(given, settings)


def load_models(model: Models) -> list[Model]:
    absent = model is None or (isinstance(model, list | tuple) and not model)
    return [] if absent else load_stack(model)  # type: ignore[arg-type]


def _tie(lines: Sequence[Line]) -> Tie | None:
    """That of a line from which the queue of these sheets can be found again."""
    line = min(lines, key=lambda line: Mark.read(line.change).kind == RECALL, default=None)
    return (line.row, line.tie, line.change) if line else None


def _columns(columns: Columns | None, prediction: str | None, independent: bool) -> Columns:
    columns = columns or Columns()
    if prediction is not None and columns.prediction not in (None, prediction):
        raise InputError("prediction_column and columns.prediction differ. Give one of them.")
    return columns.given(prediction=prediction, independent=bool(independent))


def _next_sheet(answers: Answers, rows: int, settings: AuditSettings) -> Sheet:
    """Rows that are on no sheet yet, so that someone else can take them; or else the blank ones."""
    queue, new = answers.queue, answers.upcoming(settings, new=True)
    blank = [each for each in answers.upcoming(settings) if each.topic in answers.by_topic]
    lines, notes = [queue.line(each) for each in (new or blank)[:rows]], [*_notes(queue)]
    if len(new) <= rows:
        again = ", so these are the ones that were skipped" if blank and not new else ""
        notes.append(f"The log has no more changed rows{again}.")
    if blank and new:
        notes.append(
            f"{len(blank):,} rows on the earlier sheets have no answer yet, and are not repeated. "
            "Rows count in their order, so have those answered too."
        )
    if lines and not queue.log.columns.shown:
        notes.append("The log has no text to show: look each row up, or give --show COLUMN.")
    return Sheet(queue.header, lines, tuple(notes))


def _notes(queue: Queue) -> Iterator[str]:
    yield f"The change alters {queue.traffic.changed:,} of {queue.traffic.rows:,} rows."
    if groups := queue.traffic.groups:
        yield (
            f"They come from {groups.touched:,} of the {groups.count:,} groups in "
            f"{queue.log.columns.group!r}."
        )
    if left_out := sum(queue.left_out.values()):
        yield f"The log's other {left_out:,} rows cannot vouch for it, and are left out."
